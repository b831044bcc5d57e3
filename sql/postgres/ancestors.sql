-- The schema and name of each table that the one whose quoted name is $1 is a partition of, or inherits from.
WITH RECURSIVE ancestor (oid) AS (
    SELECT inhparent FROM pg_inherits WHERE inhrelid = to_regclass($1)
    UNION
    SELECT inhparent FROM pg_inherits JOIN ancestor ON inhrelid = ancestor.oid
)
SELECT n.nspname::text, c.relname::text
FROM ancestor
JOIN pg_class c USING (oid)
JOIN pg_namespace n ON n.oid = c.relnamespace
