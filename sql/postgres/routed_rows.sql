-- How many rows this transaction has inserted into the tables that inherit from the one whose quoted name is $1.
-- There is no answer unless that has a trigger which could send a row there in place of storing it.
WITH RECURSIVE below (oid) AS (
    SELECT inhrelid FROM pg_inherits WHERE inhparent = to_regclass($1)
    UNION
    SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = below.oid
)
SELECT (SELECT coalesce(sum(pg_stat_get_xact_tuples_inserted(oid)), 0) FROM below)::text AS routed
FROM pg_class c
WHERE c.oid = to_regclass($1) AND c.relkind = 'r'
  -- The bits of tgtype: 1 for each row, 2 before, 4 insert.
  AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled <> 'D' AND tgtype & 7 = 7)
