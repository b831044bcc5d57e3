-- The indexes of table $3, but for its primary key, with a row for each key column. The whole statement of one that was
-- made by CREATE INDEX stands in the place of its definition.
SELECT list.name, coalesce(part.name, ''), CASE WHEN list."unique" THEN 'unique' ELSE '' END, CASE WHEN part."desc" THEN 'Y' ELSE '' END,
       coalesce((SELECT sql FROM sqlite_schema WHERE type = 'index' AND name = list.name), ''),
       CASE WHEN list.partial OR part.name IS NULL OR (list."unique" AND part.coll <> 'BINARY') THEN '' ELSE 'Y' END
  FROM pragma_index_list($3) list
 CROSS JOIN pragma_index_xinfo(list.name) part
 WHERE list.origin <> 'pk' AND part."key"
 ORDER BY list.name, part.seqno
