-- What the foreign keys that refer to table $2.$3 do. No update cascades here, so the column does not matter.
SELECT DISTINCT c.owner, c.table_name, 'any', c.delete_rule, 'NO ACTION'
FROM all_constraints c
JOIN all_constraints p ON p.owner = c.r_owner AND p.constraint_name = c.r_constraint_name
WHERE c.constraint_type = 'R' AND c.status = 'ENABLED' AND p.owner = $2 AND p.table_name = $3
