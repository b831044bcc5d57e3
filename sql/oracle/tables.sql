-- The tables and views of schema $1. Only a temporary table has a duration.
SELECT table_name, CASE WHEN duration IS NULL THEN 'TABLE' ELSE 'TEMPORARY' END
FROM all_tables
WHERE owner = $1 AND table_name NOT LIKE 'BIN$%'
UNION ALL
SELECT view_name, 'VIEW' FROM all_views WHERE owner = $1
ORDER BY 1
