-- What the foreign keys that refer to the table whose quoted name is $1 do, for each column that they refer to.
-- A write to it also reaches its partitions, and the tables that inherit from it.
WITH RECURSIVE reached (oid) AS (
    SELECT CAST(to_regclass($1) AS oid)
    UNION
    SELECT inhrelid FROM pg_inherits JOIN reached ON inhparent = reached.oid
), rule (code, words) AS (VALUES ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT'))
SELECT DISTINCT n.nspname::text, child.relname::text, a.attname::text,
       (SELECT words FROM rule WHERE code = k.confdeltype::text), (SELECT words FROM rule WHERE code = k.confupdtype::text)
FROM pg_constraint k
JOIN pg_class child ON child.oid = coalesce(pg_partition_root(k.conrelid)::oid, k.conrelid)
JOIN pg_namespace n ON n.oid = child.relnamespace
JOIN pg_attribute a ON a.attrelid = k.confrelid AND a.attnum = ANY (k.confkey)
WHERE k.contype = 'f' AND k.confrelid IN (SELECT oid FROM reached)
