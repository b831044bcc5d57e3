-- The routines of the schema $2.
SELECT 'routine', CONCAT(routine_name, '') FROM information_schema.routines WHERE routine_schema = $2 ORDER BY 2
