-- What the foreign keys that refer to the table whose quoted name is $1 do, for each column that they refer to.
-- A write to it also reaches its partitions, the tables that inherit from it, and those under a view.
WITH RECURSIVE reached (oid) AS (
    SELECT CAST(to_regclass($1) AS oid)
    UNION
    SELECT below.oid
    FROM reached, LATERAL (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = reached.oid
        UNION ALL
        SELECT d.refobjid
        FROM pg_rewrite r
        JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass
        WHERE r.ev_class = reached.oid AND r.ev_type = '1'
    ) below (oid)
), rule (code, words) AS (VALUES ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT'))
SELECT DISTINCT n.nspname::text, child.relname::text, a.attname::text,
       (SELECT words FROM rule WHERE code = k.confdeltype::text), (SELECT words FROM rule WHERE code = k.confupdtype::text)
FROM pg_constraint k
JOIN pg_class child ON child.oid = coalesce(pg_partition_root(k.conrelid)::oid, k.conrelid)
JOIN pg_namespace n ON n.oid = child.relnamespace
JOIN pg_attribute a ON a.attrelid = k.confrelid AND a.attnum = ANY (k.confkey)
WHERE k.contype = 'f' AND k.confrelid IN (SELECT oid FROM reached)
