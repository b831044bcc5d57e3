-- What a session is doing. Ending it takes a privilege that loaders do not have.
-- Another server gives no row, and nor does a user who would see no session but this one.
SELECT CASE
           WHEN EXISTS (SELECT 1 FROM sys.dm_exec_requests
                        WHERE session_id = $2 AND wait_type LIKE 'LCK%') THEN 'locked'
           WHEN EXISTS (SELECT 1 FROM sys.dm_exec_requests
                        WHERE session_id = $2 AND session_id <> @@SPID
                          AND NOT (COALESCE(wait_type, '') = 'ASYNC_NETWORK_IO' AND wait_time >= 1000)) THEN 'working'
           WHEN EXISTS (SELECT 1 FROM sys.dm_exec_sessions
                        WHERE session_id = $2 AND session_id <> @@SPID
                          AND last_request_end_time > DATEADD(second, -1, GETDATE())) THEN 'working'
           ELSE 'idle'
       END,
       ''
WHERE COALESCE(@@SERVERNAME, '') = $1 AND HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW SERVER STATE') = 1
