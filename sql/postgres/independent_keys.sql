-- A row if the keys of the table whose quoted name is $1 are independent: a key has at most one row, an index finds it,
-- and writing one key does nothing to another. $2 is an array with the names of the key's columns.
WITH RECURSIVE tree (oid) AS (
    SELECT to_regclass($1)::oid
    UNION
    SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid
)
SELECT 'yes'::text
FROM pg_class c
WHERE c.oid = to_regclass($1)
  -- A unique index covers partitions, but not the tables that inherit.
  AND (c.relkind = 'p' OR (SELECT count(*) FROM tree) = 1)
  AND EXISTS (
      SELECT FROM pg_index i
      WHERE indrelid = c.oid AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL
        -- Each column of the index is in the key, and finds the same values equal as the column itself does.
        AND indnkeyatts = (
            SELECT count(*)
            FROM generate_series(0, indnkeyatts - 1) AS place
            JOIN pg_attribute a ON attrelid = c.oid AND attnum = indkey[place] AND attcollation = indcollation[place]
            JOIN pg_opclass o ON o.oid = indclass[place] AND opcdefault
            WHERE attname::text = ANY ($2)))
  -- A trigger may change other rows, and a policy may hide a row once others have changed.
  -- The bits of tgtype: 4 insert, 16 update.
  AND NOT EXISTS (SELECT FROM pg_trigger JOIN tree ON tgrelid = tree.oid
                  WHERE NOT tgisinternal AND tgenabled <> 'D' AND tgtype & 20 <> 0)
  AND NOT row_security_active(c.oid)
  -- A domain may refuse a value that is stored already.
  AND NOT EXISTS (SELECT FROM pg_constraint WHERE contypid <> 0 AND NOT convalidated)
