-- A role sees the start of its own sessions, and of all with pg_read_all_stats.
SELECT floor(extract(epoch FROM min(xact_start)))::bigint::text
FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
  AND application_name <> 'longshore'
