-- The columns of the table whose quoted name is $1 that follow from its other columns.
SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass($1) AND attgenerated <> '' AND NOT attisdropped
