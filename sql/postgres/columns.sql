-- The columns of the table whose quoted name is $1, each with the type under any domains.
WITH RECURSIVE tree (oid) AS (
    SELECT to_regclass($1)::oid
    UNION
    SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid
),
-- NOT NULL need not hold in a table that inherits, in a foreign table, or for rows older than one that is NOT VALID.
may_be_null AS (
    SELECT attname
    FROM pg_attribute a
    WHERE attrelid = ANY (ARRAY(TABLE tree)) AND attnum > 0
      AND (NOT attnotnull
           OR (SELECT relkind = 'f' FROM pg_class WHERE oid = attrelid)
           OR EXISTS (SELECT FROM pg_constraint
                      WHERE conrelid = attrelid AND contype = 'n' AND NOT convalidated AND a.attnum = ANY (conkey)))
),
typed AS (
    SELECT attnum, attname, attgenerated, atttypid AS type, atttypmod AS modifier,
           format_type(atttypid, atttypmod) AS declared,
           atthasdef OR attidentity <> '' AS has_default,
           attname = ANY (ARRAY(TABLE may_be_null)) AS nullable
    FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, attname, attgenerated, t.typbasetype, t.typtypmod,
           declared, has_default OR t.typdefault IS NOT NULL, nullable
    FROM typed
    JOIN pg_type t ON t.oid = typed.type AND t.typtype = 'd'
)
SELECT attnum AS number, attname::text AS name, type, modifier, format_type(type, modifier) AS base, declared,
       nullable, has_default, attgenerated <> '' AS is_generated
FROM typed
WHERE (SELECT typtype <> 'd' FROM pg_type WHERE oid = typed.type)
ORDER BY attnum
