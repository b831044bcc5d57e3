-- The columns of the table whose quoted name is $1 that store text in a form of their own, or find different texts
-- equal. Every collation ignores trailing spaces.
SELECT name,
       CASE WHEN collation_name IS NULL THEN 'TRY_CAST(v AS uniqueidentifier)' END,
       CASE WHEN collation_name IS NULL THEN 'CAST(TRY_CAST(v AS uniqueidentifier) AS char(36))'
            WHEN collation_name LIKE '%[_]CI[_]%' THEN 'LOWER(RTRIM(v) COLLATE ' + collation_name + ')'
            ELSE 'RTRIM(v)' END
FROM sys.columns
WHERE object_id = OBJECT_ID($1) AND (collation_name IS NOT NULL OR TYPE_NAME(system_type_id) = 'uniqueidentifier')
