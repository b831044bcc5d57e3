-- Selects a row if another session has a lock on the table whose quoted name is $1, and waits for this one.
SELECT pid::text
FROM pg_locks
WHERE locktype = 'relation' AND relation = to_regclass($1) AND granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))
