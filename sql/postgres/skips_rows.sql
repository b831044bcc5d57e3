-- A row if the table whose quoted name is $1 has a trigger or rule that may skip a row. Under row security there is
-- none, since a row that a policy holds back must not pass for one that was skipped on purpose.
WITH RECURSIVE reached (oid) AS (
    SELECT CAST(to_regclass($1) AS oid)
    UNION
    SELECT inhrelid FROM pg_inherits JOIN reached ON inhparent = reached.oid
)
SELECT 'yes'::text
WHERE NOT row_security_active(CAST(to_regclass($1) AS oid))
  -- The bits of tgtype: 1 for each row, 2 before, 64 instead of.
  AND (EXISTS (SELECT FROM pg_trigger JOIN reached ON tgrelid = reached.oid
               WHERE tgenabled <> 'D' AND tgtype & 1 = 1 AND tgtype & 66 <> 0)
       OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = to_regclass($1) AND ev_type <> '1'))
