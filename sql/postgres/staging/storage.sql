-- How the table whose quoted name is $1 is stored.
SELECT c.relpersistence = 'u' AS is_unlogged,
       coalesce(s.spcname::text, '') AS tablespace,
       ARRAY(SELECT format('%I = %L', option_name, option_value)
             FROM pg_options_to_table(c.reloptions) WHERE option_name <> 'autovacuum_enabled') AS options,
       -- Rows that have been deleted count too, since an older snapshot still sees them.
       pg_relation_size(c.oid) = 0 AS is_empty,
       EXISTS (SELECT FROM pg_stats WHERE schemaname = n.nspname AND tablename = c.relname) AS has_statistics
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_tablespace s ON s.oid = c.reltablespace
WHERE c.oid = to_regclass($1)
