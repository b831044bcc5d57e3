-- The tables and views with a filter of row-level security, as far as this user may see the policies.
SELECT OBJECT_SCHEMA_NAME(f.target_object_id), OBJECT_NAME(f.target_object_id)
FROM sys.security_predicates f
JOIN sys.security_policies p ON p.object_id = f.object_id
WHERE f.predicate_type = 0 AND p.is_enabled = 1
