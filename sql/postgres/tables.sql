-- The tables and views of schema $1, or of the search path if that is NULL. Staging tables are left out.
SELECT n.nspname::text AS schema, c.relname::text AS name, c.relkind IN ('v', 'm') AS is_view, c.relispartition
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND c.relname !~ '^longshore_staging_[0-9a-f]{16}_[0-9]+\Z'
  AND CASE WHEN $1 IS NULL THEN n.nspname <> 'pg_catalog' AND pg_table_is_visible(c.oid) ELSE n.nspname::text = $1 END
ORDER BY c.relname
