-- The user's tables and views in database $1 that meet the condition $2.
SELECT table_schema, table_name, table_type
FROM information_schema.tables
WHERE table_schema = $1 AND $2 AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED', 'VIEW')
ORDER BY table_name
