-- The columns of the unique keys of table $2.$3 that find different texts equal. No copy does.
SELECT DISTINCT 'other', CONCAT('the collation ', c.collation_name, ' by which ', c.column_name, ' is unique'), '', '', ''
FROM information_schema.columns c
JOIN information_schema.statistics s ON s.column_name = c.column_name
WHERE c.table_schema = $2 AND c.table_name = $3 AND c.collation_name NOT LIKE '%bin'
  AND s.table_schema = $2 AND s.table_name = $3 AND s.non_unique = 0
