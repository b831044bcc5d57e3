-- The transactions that have written to a table which this one has read, or drawn from its sequence. Every role sees all locks.
WITH RECURSIVE source (relation) AS (
    SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation::bigint >= 16384
    UNION
    SELECT inhrelid FROM pg_inherits JOIN source ON inhparent = source.relation
)
SELECT DISTINCT virtualtransaction
FROM pg_locks
WHERE mode = 'RowExclusiveLock' AND granted AND pid IS DISTINCT FROM pg_backend_pid()
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND relation IN (
      SELECT relation FROM source
      UNION ALL
      SELECT objid FROM pg_depend JOIN pg_class ON pg_class.oid = objid AND relkind = 'S'
      WHERE classid = 'pg_class'::regclass AND refobjid IN (SELECT relation FROM source)
  )
