-- The settings that decide whether a table may lack a primary key. Each server has only some of them.
SHOW VARIABLES
WHERE variable_name IN ('sql_require_primary_key', 'sql_generate_invisible_primary_key', 'innodb_force_primary_key')
