-- What the foreign keys that refer to the table whose quoted name is $1 do, for each column that they refer to.
SELECT OBJECT_SCHEMA_NAME(k.parent_object_id), OBJECT_NAME(k.parent_object_id),
       COL_NAME(c.referenced_object_id, c.referenced_column_id),
       REPLACE(k.delete_referential_action_desc, '_', ' '), REPLACE(k.update_referential_action_desc, '_', ' ')
FROM sys.foreign_keys k
JOIN sys.foreign_key_columns c ON c.constraint_object_id = k.object_id
WHERE k.referenced_object_id = OBJECT_ID($1) AND k.is_disabled = 0
