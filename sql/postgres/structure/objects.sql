-- The views, routines, types and free sequences of the schema $2, but for those of extensions.
SELECT kind, name::text
FROM (
    SELECT 'pg_class'::regclass, oid, relnamespace, CASE relkind WHEN 'S' THEN 'sequence' ELSE 'view' END, relname
    FROM pg_class c
    WHERE relkind IN ('v', 'm')
       OR relkind = 'S' AND NOT EXISTS (SELECT FROM pg_depend WHERE refobjid = c.oid AND classid = 'pg_attrdef'::regclass)
    UNION ALL
    SELECT 'pg_proc'::regclass, oid, pronamespace, 'routine', proname FROM pg_proc
    UNION ALL
    SELECT 'pg_type'::regclass, t.oid, typnamespace, 'type', typname
    FROM pg_type t LEFT JOIN pg_class c ON c.oid = typrelid
    WHERE typtype IN ('d', 'e', 'r') OR relkind = 'c'
) objects (catalog, id, namespace, kind, name)
WHERE namespace = (SELECT oid FROM pg_namespace WHERE nspname::text = $2)
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (catalog, id) AND deptype IN ('e', 'i'))
ORDER BY 1 DESC, 2
