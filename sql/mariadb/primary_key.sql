-- The columns of the primary key of table $1.$2 in their order, or of the unique key that the server takes for it.
-- System versioning adds a column to the key, which is the same in all current rows.
SELECT c.column_name
FROM information_schema.columns c
LEFT JOIN (SELECT DISTINCT column_name, seq_in_index FROM information_schema.statistics
           WHERE table_schema = $1 AND table_name = $2 AND index_name = 'PRIMARY') k ON k.column_name = c.column_name
WHERE c.table_schema = $1 AND c.table_name = $2 AND c.column_key = 'PRI'
  AND COALESCE(c.generation_expression, '') <> 'ROW END'
ORDER BY k.seq_in_index, c.ordinal_position
