-- The other roles to which default privileges would open a table that this user makes in the schema $1.
SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
FROM pg_default_acl, aclexplode(defaclacl)
WHERE defaclrole = (SELECT oid FROM pg_roles WHERE rolname = current_user) AND defaclobjtype = 'r'
  AND (defaclnamespace = 0 OR defaclnamespace = (SELECT oid FROM pg_namespace WHERE nspname::text = $1))
  AND grantee <> defaclrole
ORDER BY 1
