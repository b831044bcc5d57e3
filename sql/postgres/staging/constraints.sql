-- The checks and foreign keys of the table whose quoted name is $1. A check has the condition for the rows that break it.
SELECT k.conname::text AS name, pg_get_constraintdef(k.oid) AS definition,
       'NOT (' || pg_get_expr(k.conbin, k.conrelid) || ')' AS breach
FROM pg_constraint k
WHERE k.conrelid = to_regclass($1) AND k.contype IN ('c', 'f')
  -- A foreign key to a partitioned table has a further constraint for each partition.
  AND NOT EXISTS (SELECT FROM pg_constraint whole WHERE (whole.oid, whole.conrelid) = (k.conparentid, k.conrelid))
ORDER BY k.oid
