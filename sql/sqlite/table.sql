-- The row of tables.sql for the table or view ?1.
SELECT name, type = 'view', strict
  FROM pragma_table_list(?1)
 WHERE schema = 'main'
