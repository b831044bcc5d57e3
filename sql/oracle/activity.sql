-- What a session is doing. One that is gone has no row.
-- A session that has changed its state in the last second is in the middle of many short round trips.
SELECT CASE
           WHEN state = 'WAITING' AND wait_class = 'Application' AND event LIKE 'enq: %' THEN 'locked'
           WHEN last_call_et < 1 THEN 'working'
           WHEN status <> 'ACTIVE' THEN 'idle'
           WHEN state = 'WAITING' AND event LIKE 'SQL*Net % client' AND seconds_in_wait >= 1 THEN 'idle'
           ELSE 'working'
       END AS activity
FROM v$session
WHERE sid = $1 AND NOT (sid = SYS_CONTEXT('USERENV', 'SID'))
