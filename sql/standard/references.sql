-- What the foreign keys that refer to table $2.$3 do, for each column that they refer to.
SELECT child.table_schema, child.table_name, parent.column_name, r.delete_rule, r.update_rule
FROM information_schema.referential_constraints r
JOIN information_schema.table_constraints child
  ON child.constraint_schema = r.constraint_schema AND child.constraint_name = r.constraint_name
JOIN information_schema.key_column_usage parent
  ON parent.constraint_schema = r.unique_constraint_schema AND parent.constraint_name = r.unique_constraint_name
WHERE parent.table_schema = $2 AND parent.table_name = $3
