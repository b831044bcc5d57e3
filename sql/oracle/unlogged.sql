-- Selects a row if table $1.$2 or a part of it is NOLOGGING, or if it is missing and would be made so.
SELECT table_name FROM all_tables WHERE owner = $1 AND table_name = $2 AND logging = 'NO'
UNION ALL
SELECT table_name FROM all_tab_partitions WHERE table_owner = $1 AND table_name = $2 AND logging = 'NO'
UNION ALL
SELECT table_name FROM all_tab_subpartitions WHERE table_owner = $1 AND table_name = $2 AND logging = 'NO'
UNION ALL
SELECT tablespace_name
FROM user_tablespaces JOIN user_users ON tablespace_name = default_tablespace
WHERE logging = 'NOLOGGING' AND NOT EXISTS (SELECT 1 FROM all_tables WHERE owner = $1 AND table_name = $2)
