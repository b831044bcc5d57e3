-- A row if the server has row-level security, and this user has neither right that shows all of the database's policies.
SELECT 'Y'
WHERE OBJECT_ID('sys.security_policies') IS NOT NULL
  AND ISNULL(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION'), 0) = 0
  AND ISNULL(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'ALTER ANY SECURITY POLICY'), 0) = 0
