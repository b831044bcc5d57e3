-- Whether the server allows LOAD DATA LOCAL, and of table $1.$2 its kind, whether its engine has transactions, and how many
-- triggers it has for an INSERT. A table that is still to be made gets the default engine.
SELECT CASE WHEN @@local_infile THEN 'YES' ELSE 'NO' END,
       (SELECT table_type FROM information_schema.tables WHERE table_schema = $1 AND table_name = $2 LIMIT 1),
       (SELECT transactions FROM information_schema.engines
        WHERE engine = COALESCE(
            (SELECT engine FROM information_schema.tables WHERE table_schema = $1 AND table_name = $2 LIMIT 1),
            @@default_storage_engine)),
       (SELECT CAST(COUNT(*) AS CHAR) FROM information_schema.triggers
        WHERE event_object_schema = $1 AND event_object_table = $2 AND event_manipulation = 'INSERT')
