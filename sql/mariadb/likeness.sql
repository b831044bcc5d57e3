-- Whether table $1.$2 is a plain one of InnoDB, and how many checks and triggers it has.
SELECT CASE WHEN table_type = 'BASE TABLE' AND engine = 'InnoDB' THEN 'YES' ELSE 'NO' END,
       (SELECT CAST(COUNT(*) AS CHAR) FROM information_schema.table_constraints
        WHERE table_schema = $1 AND table_name = $2 AND constraint_type = 'CHECK'),
       (SELECT CAST(COUNT(*) AS CHAR) FROM information_schema.triggers
        WHERE event_object_schema = $1 AND event_object_table = $2)
FROM information_schema.tables
WHERE table_schema = $1 AND table_name = $2
