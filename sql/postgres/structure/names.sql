-- The names that an index cannot have in the schema $2, each with the table that takes it along when it is dropped.
SELECT c.relname::text, coalesce(t.relname, c.relname)::text
FROM pg_class c
JOIN pg_namespace s ON s.oid = c.relnamespace
LEFT JOIN pg_index i ON i.indexrelid = c.oid
LEFT JOIN pg_class t ON t.oid = i.indrelid
WHERE s.nspname::text = $2
