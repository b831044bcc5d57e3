-- The parent and the child of each foreign key that table $1.$2 has, or that refers to it.
SELECT referenced_table_schema, referenced_table_name, table_schema, table_name
FROM information_schema.key_column_usage
WHERE table_schema = $1 AND table_name = $2 AND referenced_table_name IS NOT NULL
UNION ALL
SELECT referenced_table_schema, referenced_table_name, table_schema, table_name
FROM information_schema.key_column_usage
WHERE referenced_table_schema = $1 AND referenced_table_name = $2
