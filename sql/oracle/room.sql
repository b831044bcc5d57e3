-- Selects a row if the user may make tables in the schema $1, and no quota could stop one from growing.
SELECT username
FROM user_users
WHERE username = $1
  AND EXISTS (SELECT 1 FROM session_privs WHERE privilege IN ('CREATE TABLE', 'CREATE ANY TABLE'))
  AND (EXISTS (SELECT 1 FROM session_privs WHERE privilege = 'UNLIMITED TABLESPACE')
       OR EXISTS (SELECT 1 FROM user_ts_quotas WHERE tablespace_name = default_tablespace AND max_bytes = -1))
