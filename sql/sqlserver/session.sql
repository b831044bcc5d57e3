-- The server's identity and this session's.
SELECT COALESCE(@@SERVERNAME, ''), CAST(@@SPID AS varchar(11))
