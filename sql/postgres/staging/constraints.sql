-- The checks and foreign keys of the table whose quoted name is $1, each with a condition that holds for the rows that
-- break it. In that of a foreign key, the row is called staged.
SELECT k.conname::text AS name, k.contype = 'f' AS is_foreign_key, pg_get_constraintdef(k.oid) AS definition,
       CASE k.contype
           WHEN 'c' THEN format('NOT (%s)', pg_get_expr(k.conbin, k.conrelid))
           ELSE (SELECT format('num_nulls(%s) %s AND NOT EXISTS (SELECT FROM %s%s parent WHERE %s)',
                               string_agg(format('staged.%I', own.attname), ', '),
                               -- MATCH FULL lets a key be NULL only as a whole.
                               CASE k.confmatchtype WHEN 'f' THEN '< ' || count(*) ELSE '= 0' END,
                               CASE WHEN parent.relkind <> 'p' THEN 'ONLY ' END, k.confrelid::regclass,
                               string_agg(format('parent.%I OPERATOR(%s.%s) staged.%I', theirs.attname,
                                                 o.oprnamespace::regnamespace, o.oprname, own.attname), ' AND '))
                 FROM unnest(k.conkey, k.confkey, k.conpfeqop) AS pair (own, theirs, equality)
                 JOIN pg_attribute own ON (own.attrelid, own.attnum) = (k.conrelid, pair.own)
                 JOIN pg_attribute theirs ON (theirs.attrelid, theirs.attnum) = (k.confrelid, pair.theirs)
                 JOIN pg_operator o ON o.oid = pair.equality)
       END AS breach
FROM pg_constraint k
LEFT JOIN pg_class parent ON parent.oid = k.confrelid
-- A foreign key to a partitioned table has a further constraint for each partition.
WHERE k.conrelid = to_regclass($1) AND k.contype IN ('c', 'f') AND k.conparentid = 0
ORDER BY k.oid
