-- Whether a write to the table whose quoted name is $1 may run code that reads or writes other tables.
WITH RECURSIVE tree (oid) AS (
    SELECT to_regclass($1)::oid
    UNION
    SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid
),
expressions (classid, objid) AS (
    SELECT 'pg_attrdef'::regclass, oid FROM pg_attrdef WHERE adrelid IN (TABLE tree)
    UNION ALL
    SELECT 'pg_constraint'::regclass, oid FROM pg_constraint WHERE conrelid IN (TABLE tree)
)
SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE tree) AND NOT tgisinternal)
    OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class IN (TABLE tree))
    OR EXISTS (SELECT FROM pg_policy WHERE polrelid IN (TABLE tree))
    OR EXISTS (SELECT FROM expressions
               JOIN pg_depend d USING (classid, objid)
               JOIN pg_proc f ON (d.refclassid, d.refobjid) = ('pg_proc'::regclass, f.oid)
               WHERE f.provolatile <> 'i' AND f.prolang <> (SELECT oid FROM pg_language WHERE lanname = 'c')) AS runs_code
