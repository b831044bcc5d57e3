-- The schema and name of each table that has rows in common with the one whose quoted name is $1, and Y if it is a
-- partition or a child table of that, at any depth.
WITH RECURSIVE whole (oid) AS (
    SELECT inhparent FROM pg_inherits WHERE inhrelid = to_regclass($1)
    UNION
    SELECT inhparent FROM pg_inherits JOIN whole ON inhrelid = whole.oid
), part (oid) AS (
    SELECT inhrelid FROM pg_inherits WHERE inhparent = to_regclass($1)
    UNION
    SELECT inhrelid FROM pg_inherits JOIN part ON inhparent = part.oid
)
SELECT n.nspname::text, c.relname::text, is_part
FROM (SELECT oid, 'N'::text FROM whole UNION ALL SELECT oid, 'Y' FROM part) relatives (oid, is_part)
JOIN pg_class c USING (oid)
JOIN pg_namespace n ON n.oid = c.relnamespace
