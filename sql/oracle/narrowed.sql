-- The tables and views with a policy of Virtual Private Database that holds for this user's reads. One on a synonym
-- counts for what that stands for.
SELECT NVL(s.table_owner, p.object_owner), NVL(s.table_name, p.object_name)
FROM all_policies p
LEFT JOIN all_synonyms s ON s.owner = p.object_owner AND s.synonym_name = p.object_name
WHERE p.sel = 'YES' AND p.enable = 'YES' AND USER <> 'SYS'
  AND NOT EXISTS (SELECT 1 FROM session_privs WHERE privilege = 'EXEMPT ACCESS POLICY')
