-- What the foreign keys that refer to table $2.$3 do, for each column that they refer to.
SELECT DISTINCT c.table_schema, c.table_name, c.referenced_column_name, r.delete_rule, r.update_rule
FROM information_schema.key_column_usage c
JOIN information_schema.referential_constraints r
  ON r.constraint_schema = c.constraint_schema AND r.table_name = c.table_name AND r.constraint_name = c.constraint_name
WHERE c.referenced_table_schema = $2 AND c.referenced_table_name = $3
