-- For each foreign key of the table whose quoted name is $1, a condition that holds for a row called staged that has no
-- parent. Left out are those that a later row may satisfy, and those whose parent this user cannot read in full.
SELECT format('num_nulls(%s) %s AND NOT EXISTS (SELECT FROM %s%s parent WHERE %s)',
              string_agg(format('staged.%I', own.attname), ', '),
              -- MATCH FULL lets a key be NULL only as a whole.
              CASE k.confmatchtype WHEN 'f' THEN '< ' || count(*) ELSE '= 0' END,
              CASE WHEN parent.relkind <> 'p' THEN 'ONLY ' END, k.confrelid::regclass,
              string_agg(format('parent.%I OPERATOR(%s.%s) staged.%I', theirs.attname,
                                o.oprnamespace::regnamespace, o.oprname, own.attname), ' AND ')) AS condition
FROM pg_constraint k
JOIN pg_class parent ON parent.oid = k.confrelid
CROSS JOIN unnest(k.conkey, k.confkey, k.conpfeqop) AS pair (own, theirs, equality)
JOIN pg_attribute own ON (own.attrelid, own.attnum) = (k.conrelid, pair.own)
JOIN pg_attribute theirs ON (theirs.attrelid, theirs.attnum) = (k.confrelid, pair.theirs)
JOIN pg_operator o ON o.oid = pair.equality
WHERE k.conrelid = to_regclass($1) AND k.contype = 'f' AND NOT k.condeferred AND k.confrelid <> k.conrelid
  AND has_schema_privilege(parent.relnamespace, 'USAGE') AND NOT row_security_active(k.confrelid)
  -- A foreign key to a partitioned table has a further constraint for each partition.
  AND NOT EXISTS (SELECT FROM pg_constraint whole WHERE (whole.oid, whole.conrelid) = (k.conparentid, k.conrelid))
GROUP BY k.oid, k.confmatchtype, k.confrelid, parent.relkind
HAVING bool_and(has_column_privilege(k.confrelid, pair.theirs, 'SELECT'))
ORDER BY k.oid
