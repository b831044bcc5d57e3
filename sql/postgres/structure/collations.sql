-- The columns of the table whose quoted name is $1 that have a collation of their own, which a new type would reset.
SELECT attname::text, format('%I.%I', nspname, collname)
FROM pg_attribute
JOIN pg_type t ON t.oid = atttypid AND attcollation <> typcollation
JOIN pg_collation c ON c.oid = attcollation
JOIN pg_namespace s ON s.oid = collnamespace
WHERE attrelid = to_regclass($1)
