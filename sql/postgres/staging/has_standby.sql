-- Whether a standby streams from this server, or has a slot by which it may do so again. One that replays archived WAL
-- cannot be seen, so any archiving counts.
SELECT current_setting('archive_mode') <> 'off'
       OR EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical')
       OR EXISTS (SELECT FROM pg_stat_replication r
                  WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = r.pid)) AS has_standby
