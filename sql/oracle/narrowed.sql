-- The tables, views and synonyms with a policy of Virtual Private Database that holds for this user's reads.
SELECT object_owner, object_name
FROM all_policies
WHERE sel = 'YES' AND enable = 'YES' AND USER <> 'SYS'
  AND NOT EXISTS (SELECT 1 FROM session_privs WHERE privilege = 'EXEMPT ACCESS POLICY')
