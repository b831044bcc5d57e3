-- The transactions of other sessions in this database that have a snapshot. Any user may see these columns.
SELECT l.virtualxid
FROM pg_locks l
JOIN pg_stat_activity a USING (pid)
WHERE l.locktype = 'virtualxid' AND l.granted AND l.mode = 'ExclusiveLock'
  AND a.datname = current_database() AND a.usesysid IS NOT NULL AND a.backend_xmin IS NOT NULL
  AND pid <> pg_backend_pid()
