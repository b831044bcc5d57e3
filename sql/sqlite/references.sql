-- What the foreign keys that refer to table $3 do, for each column that they refer to.
SELECT '', child.name || '',
       coalesce(foreign_key."to", (SELECT name FROM pragma_table_info($3) WHERE pk = foreign_key.seq + 1)),
       foreign_key.on_delete || '', foreign_key.on_update || ''
  FROM sqlite_schema child
  JOIN pragma_foreign_key_list(child.name) foreign_key
 WHERE child.type = 'table' AND foreign_key."table" = $3 COLLATE NOCASE
