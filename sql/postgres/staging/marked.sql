-- The tables that this user may drop whose name is like $1 and whose comment is $2.
SELECT n.nspname::text, c.relname::text
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relname LIKE $1 AND c.relkind = 'r' AND obj_description(c.oid, 'pg_class') = $2
  AND pg_has_role(c.relowner, 'USAGE') AND has_schema_privilege(n.oid, 'USAGE')
ORDER BY 1, 2
