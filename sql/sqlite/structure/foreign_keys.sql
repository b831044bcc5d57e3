-- The foreign keys of table $3, with a row for each column. They have no names here, and one without the parent's columns
-- refers to its primary key.
SELECT $3 || '_fk_' || (k.id + 1), k."from", '',
       coalesce((SELECT name FROM sqlite_schema WHERE type = 'table' AND name = k."table" COLLATE NOCASE), k."table"),
       coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1), ''), k.on_delete, k.on_update, ''
  FROM pragma_foreign_key_list($3) k
 ORDER BY k.id, k.seq
