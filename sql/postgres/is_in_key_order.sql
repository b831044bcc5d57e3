-- A row if the table whose quoted name is $1 is stored in about the order of its key, and the session allows hash joins.
-- $2 is an array with the names of the key's columns. The statistics tell only of a key of one column.
SELECT 'yes'::text
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_stats s ON s.schemaname = n.nspname AND s.tablename = c.relname
WHERE c.oid = to_regclass($1) AND ARRAY[s.attname::text] = $2 AND s.correlation > 0.9
  AND current_setting('enable_hashjoin')::boolean
