-- Each column of table $1.$2 that SELECT * gives: its declared type, character set and comment, whether it takes NULL,
-- and whether it has a default.
SELECT column_type, character_set_name, column_comment, is_nullable,
       CASE WHEN column_default <> 'NULL' THEN 'YES' ELSE 'NO' END
FROM information_schema.columns
WHERE table_schema = $1 AND table_name = $2 AND extra NOT LIKE '%INVISIBLE%'
ORDER BY ordinal_position
