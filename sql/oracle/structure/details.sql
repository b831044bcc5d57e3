-- The comments of table $2.$3, and whatever else is attached to it.
SELECT 'comment', NULL, comments, NULL, NULL FROM all_tab_comments WHERE owner = $2 AND table_name = $3 AND comments IS NOT NULL
UNION ALL
SELECT 'comment', column_name, comments, NULL, NULL FROM all_col_comments WHERE owner = $2 AND table_name = $3 AND comments IS NOT NULL
UNION ALL
SELECT 'other', 'the trigger ' || trigger_name, NULL, NULL, NULL FROM all_triggers WHERE table_owner = $2 AND table_name = $3
UNION ALL
SELECT DISTINCT 'other', 'its partitions', NULL, NULL, NULL FROM all_tab_partitions WHERE table_owner = $2 AND table_name = $3
UNION ALL
SELECT 'other', 'the constraint ' || constraint_name, NULL, NULL, NULL
FROM all_constraints
WHERE owner = $2 AND table_name = $3 AND (status <> 'ENABLED' OR validated <> 'VALIDATED')
