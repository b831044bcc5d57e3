-- The indexes of table $2.$3, but for its primary key, with a row for each column. One that has only the start of a value
-- is no plain index where it is unique, since another database would allow more rows.
SELECT CONCAT(index_name, ''), COALESCE(column_name, ''), IF(non_unique = 0, 'unique', ''), IF(collation = 'D', 'Y', ''), '',
       IF(index_type IN ('BTREE', 'HASH') AND column_name IS NOT NULL AND (sub_part IS NULL OR non_unique = 1), 'Y', '')
FROM information_schema.statistics
WHERE table_schema = $2 AND table_name = $3 AND index_name <> 'PRIMARY'
ORDER BY index_name, seq_in_index
