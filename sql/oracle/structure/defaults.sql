-- The defaults of table $2.$3. That of an identity names its sequence.
SELECT 'default', column_name, data_default, NULL, NULL
FROM all_tab_cols
WHERE owner = $2 AND table_name = $3 AND default_length > 0 AND virtual_column = 'NO'
