-- The checks of table $2.$3 that all its rows keep. A condition is a LONG, which cannot stand in a UNION.
SELECT 'check', constraint_name, search_condition, NULL, NULL
FROM all_constraints
WHERE owner = $2 AND table_name = $3 AND constraint_type = 'C' AND status = 'ENABLED' AND validated = 'VALIDATED'
ORDER BY constraint_name
