-- The foreign keys of table $2.$3 that all its rows keep, with a row for each column.
SELECT k.constraint_name, own.column_name, other.owner, other.table_name, other.column_name, k.delete_rule, 'NO ACTION',
       CASE WHEN k.deferred = 'DEFERRED' THEN 'DEFERRABLE INITIALLY DEFERRED' WHEN k.deferrable = 'DEFERRABLE' THEN 'DEFERRABLE' END
FROM all_constraints k
JOIN all_cons_columns own ON own.owner = k.owner AND own.constraint_name = k.constraint_name AND own.table_name = k.table_name
JOIN all_cons_columns other
  ON other.owner = k.r_owner AND other.constraint_name = k.r_constraint_name AND other.position = own.position
WHERE k.owner = $2 AND k.table_name = $3 AND k.constraint_type = 'R' AND k.status = 'ENABLED' AND k.validated = 'VALIDATED'
ORDER BY k.constraint_name, own.position
