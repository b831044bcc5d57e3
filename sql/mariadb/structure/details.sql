-- The triggers of table $2.$3. All other details are taken from its definition, which both servers spell alike.
SELECT 'other', CONCAT('the trigger ', trigger_name), '', '', ''
FROM information_schema.triggers
WHERE event_object_schema = $2 AND event_object_table = $3
