-- For table $1.$2, whether its engine has transactions. For a view, its definition, if the user may see that.
SELECT (SELECT e.transactions FROM information_schema.engines e WHERE e.engine = t.engine),
       (SELECT v.view_definition FROM information_schema.views v WHERE v.table_schema = $1 AND v.table_name = $2)
FROM information_schema.tables t
WHERE t.table_schema = $1 AND t.table_name = $2
