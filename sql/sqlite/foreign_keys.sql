-- Each child and parent of which one is table ?1. A foreign key may spell its parent in any letter case.
-- CROSS JOIN fixes the order of the loops. Left to itself, SQLite goes through every pair of tables.
SELECT DISTINCT child.name, parent.name
  FROM sqlite_schema child
 CROSS JOIN pragma_foreign_key_list(child.name) foreign_key
 CROSS JOIN sqlite_schema parent
 WHERE child.type = 'table' AND child.sql LIKE '%references%'
   AND (child.name = ?1 OR foreign_key."table" = ?1 COLLATE NOCASE)
   AND parent.type = 'table' AND parent.name = foreign_key."table" COLLATE NOCASE
 ORDER BY 1, 2
