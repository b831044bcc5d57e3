-- Each child and parent of which one is table $1.$2, and whether the key is enabled.
SELECT DISTINCT c.owner, c.table_name, p.owner, p.table_name, c.status
FROM all_constraints c
JOIN all_constraints p ON p.owner = c.r_owner AND p.constraint_name = c.r_constraint_name
WHERE c.constraint_type = 'R' AND (c.owner = $1 AND c.table_name = $2 OR p.owner = $1 AND p.table_name = $2)
