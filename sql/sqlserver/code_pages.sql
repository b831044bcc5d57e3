-- The text, varchar and char columns of the table whose quoted name is $1, each with the code page of its collation.
SELECT name, CAST(COLLATIONPROPERTY(collation_name, 'CodePage') AS varchar(10))
FROM sys.columns
WHERE object_id = OBJECT_ID($1) AND system_type_id IN (35, 167, 175)
