-- What the foreign keys that refer to table $2.$3 do, for each column that they refer to. No update cascades here.
-- Db2 has this view on every platform, and its rules are the numbers of ODBC.
SELECT RTRIM(fktable_schem), fktable_name, pkcolumn_name,
       CASE delete_rule WHEN 0 THEN 'CASCADE' WHEN 2 THEN 'SET NULL' WHEN 4 THEN 'SET DEFAULT' ELSE 'NO ACTION' END,
       'NO ACTION'
FROM sysibm.sqlforeignkeys
WHERE pktable_schem = $2 AND pktable_name = $3
