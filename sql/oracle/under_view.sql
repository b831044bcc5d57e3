-- The schema and name of each table, view or synonym that the view or synonym $2.$3 selects from.
SELECT referenced_owner, referenced_name
FROM all_dependencies
WHERE owner = $2 AND name = $3 AND type IN ('VIEW', 'SYNONYM') AND referenced_type IN ('TABLE', 'VIEW', 'SYNONYM')
