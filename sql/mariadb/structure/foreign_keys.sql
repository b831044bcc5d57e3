-- The foreign keys of table $2.$3, with a row for each column. Their rules are taken from the table's definition, since
-- MariaDB lists those only for a user who may do more than select.
SELECT CONCAT(constraint_name, ''), CONCAT(column_name, ''), CONCAT(referenced_table_schema, ''),
       CONCAT(referenced_table_name, ''), CONCAT(referenced_column_name, ''), 'NO ACTION', 'NO ACTION', ''
FROM information_schema.key_column_usage
WHERE table_schema = $2 AND table_name = $3 AND referenced_table_name IS NOT NULL
ORDER BY constraint_name, ordinal_position
