-- The columns of table $1.$2. $3 tells a default on NULL, and $4 holds for a column that a user has declared. An
-- invisible column is hidden and has no number, so it comes last.
SELECT column_name, data_type, data_precision, data_scale, char_length, nullable,
       CASE WHEN default_length > 0 THEN 'Y' END, virtual_column, hidden_column, $3
FROM all_tab_cols
WHERE owner = $1 AND table_name = $2 AND $4
ORDER BY column_id NULLS LAST, column_name
