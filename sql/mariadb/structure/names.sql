-- The names that a constraint cannot have in the schema $2, each with its table.
SELECT CONCAT(constraint_name, ''), CONCAT(table_name, '')
FROM information_schema.table_constraints
WHERE constraint_schema = $2 AND constraint_type IN ('FOREIGN KEY', 'CHECK')
