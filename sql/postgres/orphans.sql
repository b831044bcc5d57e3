-- For each foreign key of the table whose quoted name is $1, a condition that holds for a row called staged that has no
-- parent. Left out are those that a later row may satisfy, and those whose parent this user cannot read in full.
-- Each comes with Y if no row of the table can have a say in whether another is taken.
SELECT format('(%s) AND NOT EXISTS (SELECT FROM %s%s parent WHERE %s)',
              -- MATCH FULL lets a key be NULL only as a whole. The planner knows that this form holds for most rows.
              string_agg(format('staged.%I IS DISTINCT FROM NULL', own.attname),
                         CASE k.confmatchtype WHEN 'f' THEN ' OR ' ELSE ' AND ' END),
              CASE WHEN parent.relkind <> 'p' THEN 'ONLY ' END, k.confrelid::regclass,
              string_agg(format('parent.%I OPERATOR(%s.%s) staged.%I', theirs.attname,
                                o.oprnamespace::regnamespace, o.oprname, own.attname), ' AND ')) AS condition,
       CASE WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = k.conrelid AND (indisunique OR indisexclusion))
              OR EXISTS (SELECT FROM pg_constraint WHERE (conrelid, confrelid) = (k.conrelid, k.conrelid))
              OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = k.conrelid AND NOT tgisinternal)
              OR EXISTS (SELECT FROM pg_class WHERE oid = k.conrelid AND (relkind <> 'r' OR relhasrules))
            THEN 'N' ELSE 'Y' END::text AS are_rows_independent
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
GROUP BY k.oid, k.conrelid, k.confmatchtype, k.confrelid, parent.relkind
HAVING bool_and(has_column_privilege(k.confrelid, pair.theirs, 'SELECT'))
ORDER BY k.oid
