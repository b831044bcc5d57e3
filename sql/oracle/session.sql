-- The instance's identity and this session's.
SELECT SYS_CONTEXT('USERENV', 'DB_NAME') || '/' || COALESCE(SYS_CONTEXT('USERENV', 'SERVER_HOST'), '-')
           || '/' || COALESCE(SYS_CONTEXT('USERENV', 'INSTANCE_NAME'), '-') AS server,
       SYS_CONTEXT('USERENV', 'SID') AS sid
FROM dual
