-- All that the catalog says of the table whose quoted name is $1, apart from what follows from its rows or from when it
-- was made. Whole catalog rows are taken, so that a column which a later release adds is compared too.
WITH t AS (SELECT * FROM pg_class WHERE oid = to_regclass($1)),
relations AS (
    SELECT oid FROM t
    UNION ALL SELECT indexrelid FROM t JOIN pg_index ON indrelid = t.oid
    UNION ALL SELECT d.objid
    FROM t JOIN pg_depend d ON (d.refclassid, d.refobjid, d.classid) = ('pg_class'::regclass, t.oid, 'pg_class'::regclass)
    JOIN pg_class s ON s.oid = d.objid AND s.relkind = 'S'
)
SELECT concat_ws(' ',
    to_jsonb(c) - '{oid, reltype, relfilenode, relpages, reltuples, relallvisible, relallfrozen, reltoastrelid, relnatts,
                    relhasindex, relhasrules, relhastriggers, relhassubclass, relfrozenxid, relminmxid, relacl,
                    relpartbound}'::text[],
    pg_get_expr(c.relpartbound, c.oid),
    (SELECT array_agg(inhparent) FROM pg_inherits WHERE inhrelid = c.oid),
    coalesce(c.relacl, acldefault('r', c.relowner)),
    quote_nullable(obj_description(c.oid, 'pg_class')),
    (SELECT to_jsonb(s) - 'seqrelid' FROM pg_sequence s WHERE seqrelid = c.oid),
    (SELECT (to_jsonb(i) - '{indexrelid, indrelid, indkey, indexprs, indpred, indcheckxmin}'::text[])::text
                || pg_get_indexdef(c.oid)
     FROM pg_index i WHERE indexrelid = c.oid))
FROM relations JOIN pg_class c USING (oid)
UNION ALL
SELECT concat_ws(' ',
    row_number() OVER (ORDER BY a.attnum),
    to_jsonb(a) - '{attrelid, attnum, attndims, attcacheoff, atthasmissing, attmissingval}'::text[],
    quote_nullable(pg_get_expr(d.adbin, d.adrelid)),
    quote_nullable(col_description(t.oid, a.attnum)))
FROM t
JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
UNION ALL
SELECT concat_ws(' ',
    to_jsonb(k) - '{oid, conrelid, conindid, conkey, conbin, confdelsetcols, connoinherit}'::text[],
    pg_get_constraintdef(k.oid),
    quote_nullable(obj_description(k.oid, 'pg_constraint')))
FROM t JOIN pg_constraint k ON k.conrelid = t.oid
WHERE NOT EXISTS (SELECT FROM pg_constraint whole WHERE (whole.oid, whole.conrelid) = (k.conparentid, k.conrelid))
ORDER BY 1
