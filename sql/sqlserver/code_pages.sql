-- The position of each text, varchar and char column of the query $1, and the code page of its collation.
SELECT column_ordinal, CAST(COLLATIONPROPERTY(collation_name, 'CodePage') AS int)
FROM sys.dm_exec_describe_first_result_set($1, NULL, 0)
WHERE system_type_id IN (35, 167, 175)
