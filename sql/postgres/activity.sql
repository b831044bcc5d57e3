-- What a session is doing, and the statement that ends it.
-- The constants are the identity of its server, a condition for the sessions that may be it, and one for being sure.
-- A session that has changed its state in the last second is in the middle of many short round trips.
SELECT CASE
           WHEN bool_or(state IS NULL OR state = 'disabled') THEN 'unknown'
           WHEN bool_or(wait_event_type = 'Lock') THEN 'locked'
           WHEN bool_or(state_change > now() - interval '1 second') THEN 'working'
           WHEN bool_or(state NOT LIKE 'idle%' AND coalesce(wait_event, '') NOT IN ('ClientRead', 'ClientWrite'))
               THEN 'working'
           ELSE 'idle'
       END AS activity,
       coalesce('SELECT pg_terminate_backend(' || min(pid) FILTER (WHERE $3) || ')', '') AS ending
FROM pg_stat_activity
WHERE pid <> pg_backend_pid() AND usename = session_user AND datname = current_database()
  AND coalesce(backend_type, 'client backend') = 'client backend' AND ($2)
HAVING coalesce(extract(epoch FROM pg_postmaster_start_time())::text || '/' || current_database() = $1, true)
