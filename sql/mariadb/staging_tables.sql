-- The tables whose names start with $1.
SELECT table_schema, table_name
FROM information_schema.tables
WHERE table_name LIKE CONCAT($1, '%') AND table_type = 'BASE TABLE'
ORDER BY 1, 2
