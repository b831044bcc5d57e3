-- The tables that are linked to the one whose quoted name is $1, each after its role: `parent` for those that it refers
-- to, and `child` for the others that refer to it. The foreign keys of its partitions, and of the tables that inherit from
-- it, count as its own, since it gets and loses their rows.
WITH RECURSIVE tree (oid) AS (
    SELECT to_regclass($1)::oid
    UNION
    SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid
),
-- A parent may be filled through a table that it is a part of.
parent (oid) AS (
    SELECT confrelid FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY (ARRAY(TABLE tree))
    UNION
    SELECT inhparent FROM pg_inherits JOIN parent ON inhrelid = parent.oid
),
linked (role, oid) AS (
    SELECT 'parent', oid FROM parent
    UNION
    -- A partitioned table stands for its partitions, which have copies of its foreign keys.
    SELECT 'child', conrelid FROM pg_constraint k
    WHERE contype = 'f' AND confrelid IN (TABLE tree) AND conrelid NOT IN (TABLE tree)
      AND NOT EXISTS (SELECT FROM pg_constraint whole WHERE whole.oid = k.conparentid AND whole.confrelid IN (TABLE tree))
)
SELECT role::text, n.nspname::text AS schema, c.relname::text AS name
FROM linked
JOIN pg_class c USING (oid)
JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY schema, name
