-- The indexes of table $2.$3, with a row for each column.
SELECT i.index_name, c.column_name, CASE i.uniqueness WHEN 'UNIQUE' THEN 'unique' END, NULL, NULL,
       CASE WHEN i.index_type IN ('NORMAL', 'NORMAL/REV', 'BITMAP') THEN 'Y' END
FROM all_indexes i
JOIN all_ind_columns c ON c.index_owner = i.owner AND c.index_name = i.index_name
WHERE i.table_owner = $2 AND i.table_name = $3
ORDER BY i.index_name, c.column_position
