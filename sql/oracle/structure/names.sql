-- The names that an index or constraint cannot have in the schema $2, each with its table.
SELECT index_name, table_name FROM all_indexes WHERE owner = $2
UNION ALL
SELECT constraint_name, table_name FROM all_constraints WHERE owner = $2
