-- What a session is doing, and the statement that ends it. Another server gives no row.
-- A session that has changed its state in the last second is in the middle of many short round trips.
SELECT COALESCE(MAX(CASE
           WHEN state LIKE 'Waiting for%lock' OR state = 'User lock' THEN 'locked'
           WHEN time < 1 THEN 'working'
           WHEN command = 'Sleep' THEN 'idle'
           WHEN state IN ('Writing to net', 'Reading from net', 'Sending to client', 'Receiving from client') THEN 'idle'
           ELSE 'working'
       END), 'idle'),
       COALESCE(CONCAT('KILL ', MAX(id)), '')
FROM information_schema.processlist
WHERE CONCAT(id, '/', host) = $2
HAVING CONCAT(@@hostname, ':', @@port) = $1
