-- The triggers of table $3. All other details are only in its definition.
SELECT 'other', 'the trigger ' || name, '', '', '' FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = $3 COLLATE NOCASE
