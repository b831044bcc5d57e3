-- Why the table whose quoted name is $1 cannot be swapped for the staging table $2, which need not exist yet. All that
-- depends on the table is an obstacle unless it is known here, so whatever a later release adds is one too.
-- It may be a partition if $3 is true.
WITH t AS (SELECT * FROM pg_class WHERE oid = to_regclass($1)),
indexes AS (SELECT i.* FROM t JOIN pg_index i ON i.indrelid = t.oid),
constraints AS (SELECT k.* FROM t JOIN pg_constraint k ON k.conrelid = t.oid AND k.contype IN ('c', 'f', 'n', 'p', 'u')),
-- A serial column's sequence depends on the table automatically, and an identity's internally.
sequences AS (
    SELECT s.*, d.deptype = 'i' AS is_identity
    FROM t
    JOIN pg_depend d ON (d.refclassid, d.refobjid, d.classid) = ('pg_class'::regclass, t.oid, 'pg_class'::regclass)
    JOIN pg_class s ON s.oid = d.objid AND s.relkind = 'S'
),
-- What is dropped with the table, and made again.
parts (classid, objid) AS (
    SELECT 'pg_class'::regclass, oid FROM t
    UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM indexes
    UNION ALL SELECT 'pg_class'::regclass, oid FROM sequences WHERE is_identity
    UNION ALL SELECT 'pg_type'::regclass, unnest(ARRAY[y.oid, y.typarray]) FROM t JOIN pg_type y ON y.oid = t.reltype
    UNION ALL SELECT 'pg_constraint'::regclass, oid FROM constraints
    UNION ALL SELECT 'pg_attrdef'::regclass, oid FROM pg_attrdef WHERE adrelid IN (to_regclass($1), to_regclass($2))
),
known (classid, objid) AS (
    TABLE parts
    UNION ALL SELECT 'pg_class'::regclass, reltoastrelid FROM t
    UNION ALL SELECT 'pg_class'::regclass, oid FROM sequences
    UNION ALL SELECT 'pg_trigger'::regclass, g.oid FROM constraints k JOIN pg_trigger g ON g.tgconstraint = k.oid
              WHERE g.tgenabled = 'O'
)
SELECT obstacle
FROM t, LATERAL (VALUES
    (relkind <> 'r' OR relpersistence = 't', 'it is not an ordinary table'),
    (NOT (relispartition AND $3) AND EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t.oid), 'it is part of another table'),
    (NOT pg_has_role(relowner, 'USAGE'), 'it belongs to the role ' || relowner::regrole::text),
    (relrowsecurity OR relforcerowsecurity, 'it has row security'),
    (reloftype <> 0, 'it is a typed table'),
    (relam <> (SELECT oid FROM pg_am WHERE amname = 'heap'), 'it has another access method than heap'),
    (EXISTS (SELECT FROM constraints WHERE confrelid = t.oid), 'it refers to itself'),
    (EXISTS (SELECT FROM constraints WHERE NOT convalidated), 'it has a constraint that is NOT VALID'),
    (EXISTS (SELECT FROM constraints WHERE condeferred), 'it has a deferred constraint'),
    (EXISTS (SELECT FROM indexes WHERE NOT indisvalid OR indisexclusion), 'it has an invalid or exclusion index'),
    (EXISTS (SELECT FROM constraints
                 WHERE contype = 'f'
                   AND (row_security_active(confrelid)
                        OR EXISTS (SELECT FROM unnest(confkey) AS key
                                   WHERE NOT has_column_privilege(confrelid, key, 'SELECT')
                                      OR NOT has_column_privilege(confrelid, key, 'REFERENCES')))),
     'the user may not read and refer to all rows of a parent table'),
    (EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = t.oid), 'it is part of a subscription'),
    (EXISTS (SELECT FROM parts JOIN pg_depend d USING (classid, objid) WHERE d.deptype IN ('e', 'x')),
     'it belongs to an extension'),
    (EXISTS (SELECT FROM parts JOIN pg_seclabel l ON (l.classoid, l.objoid) = (classid, objid)), 'it has a security label'),
    (EXISTS (SELECT FROM aclexplode(relacl) WHERE grantor <> relowner)
         OR EXISTS (SELECT FROM pg_attribute, aclexplode(attacl) WHERE attrelid = t.oid AND grantor <> relowner),
     'another role than its owner has granted rights on it'),
    -- Such a function may write, or read what the job has written and not yet committed.
    (EXISTS (SELECT FROM parts
                 JOIN pg_depend d USING (classid, objid)
                 JOIN pg_proc f ON (d.refclassid, d.refobjid) = ('pg_proc'::regclass, f.oid)
                 WHERE f.provolatile <> 'i' AND f.prolang <> (SELECT oid FROM pg_language WHERE lanname = 'c')),
     'a default or check calls a function that is not immutable'),
    (EXISTS (SELECT FROM pg_class WHERE oid = t.reltoastrelid AND reloptions IS NOT NULL)
         OR EXISTS (SELECT FROM indexes JOIN pg_attribute ON attrelid = indexrelid WHERE attstattarget >= 0)
         OR EXISTS (SELECT FROM sequences s
                    WHERE is_identity AND (s.relacl IS NOT NULL OR obj_description(s.oid, 'pg_class') IS NOT NULL))
         OR EXISTS (SELECT FROM pg_type y
                    WHERE y.oid = t.reltype AND (typacl IS NOT NULL OR obj_description(y.oid, 'pg_type') IS NOT NULL)),
     'its TOAST table, indexes, identity or row type have settings of their own')
) AS checks (holds, obstacle)
WHERE holds
UNION ALL
-- A view depends on a table through its rule.
SELECT DISTINCT CASE WHEN rule.rulename = '_RETURN' THEN pg_describe_object('pg_class'::regclass, rule.ev_class, 0)
                     ELSE pg_describe_object(d.classid, d.objid, 0) END || ' depends on it'
FROM parts
JOIN pg_depend d ON (d.refclassid, d.refobjid) = (parts.classid, parts.objid)
LEFT JOIN pg_rewrite rule ON (d.classid, d.objid) = ('pg_rewrite'::regclass, rule.oid)
WHERE (d.classid, d.objid) NOT IN (TABLE known)
