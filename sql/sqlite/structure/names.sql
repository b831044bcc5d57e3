-- The names that an index cannot have, each with the table that takes it along when it is dropped.
SELECT name, tbl_name FROM sqlite_schema
