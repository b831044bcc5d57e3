-- Makes a statement of this transaction fail where row security would hide rows from it, unless the login or its role
-- has asked for row security.
SELECT set_config('row_security', 'off', true)
FROM pg_settings
WHERE name = 'row_security' AND source NOT IN ('client', 'session', 'user', 'database user')
