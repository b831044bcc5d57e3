-- The schema and name of each table or view that the view $2.$3 selects from.
SELECT TABLE_SCHEMA, TABLE_NAME FROM INFORMATION_SCHEMA.VIEW_TABLE_USAGE WHERE VIEW_SCHEMA = $2 AND VIEW_NAME = $3
