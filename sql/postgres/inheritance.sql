-- The schema and name of each table that another inherits from, and then those of that other. No partitions.
SELECT parent_schema.nspname::text, parent.relname::text, child_schema.nspname::text, child.relname::text
FROM pg_inherits
JOIN pg_class parent ON parent.oid = inhparent
JOIN pg_class child ON child.oid = inhrelid
JOIN pg_namespace parent_schema ON parent_schema.oid = parent.relnamespace
JOIN pg_namespace child_schema ON child_schema.oid = child.relnamespace
WHERE NOT child.relispartition AND child.relpersistence <> 't'
