-- The server's identity and this session's. A restart uses the numbers again, so the client's port is part of it.
SELECT CONCAT(@@hostname, ':', @@port), CONCAT(id, '/', host)
FROM information_schema.processlist
WHERE id = CONNECTION_ID()
