-- The columns of the primary key of table $1.$2, unless it is disabled.
SELECT c.column_name
FROM all_constraints k
JOIN all_cons_columns c ON c.owner = k.owner AND c.constraint_name = k.constraint_name AND c.table_name = k.table_name
WHERE k.owner = $1 AND k.table_name = $2 AND k.constraint_type = 'P' AND k.status = 'ENABLED'
ORDER BY c.position
