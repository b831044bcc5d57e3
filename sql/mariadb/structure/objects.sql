-- The views and sequences of the schema $2.
SELECT LOWER(table_type), CONCAT(table_name, '') FROM information_schema.tables WHERE table_schema = $2 AND table_type IN ('VIEW', 'SEQUENCE')
