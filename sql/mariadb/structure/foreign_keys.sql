-- The foreign keys of table $2.$3, with a row for each column.
SELECT CONCAT(k.constraint_name, ''), CONCAT(k.column_name, ''), CONCAT(k.referenced_table_schema, ''),
       CONCAT(k.referenced_table_name, ''), CONCAT(k.referenced_column_name, ''),
       CONCAT(r.delete_rule, ''), CONCAT(r.update_rule, ''), ''
FROM information_schema.key_column_usage k
JOIN information_schema.referential_constraints r ON r.constraint_name = k.constraint_name
WHERE k.table_schema = $2 AND k.table_name = $3 AND k.referenced_table_name IS NOT NULL
  AND r.constraint_schema = $2 AND r.table_name = $3
ORDER BY k.constraint_name, k.ordinal_position
