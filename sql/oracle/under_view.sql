-- The schema and name of each table or view that the view $2.$3 selects from.
SELECT referenced_owner, referenced_name
FROM all_dependencies
WHERE owner = $2 AND name = $3 AND type = 'VIEW' AND referenced_type IN ('TABLE', 'VIEW')
