-- The indexes of the table whose quoted name is $1. A definition starts at USING.
SELECT x.relname::text AS name, i.indisunique AS is_unique, coalesce(s.spcname::text, '') AS tablespace,
       substr(pg_get_indexdef(x.oid),
              length(format('CREATE %sINDEX %I ON %I.%I  ', CASE WHEN i.indisunique THEN 'UNIQUE ' END,
                            x.relname, n.nspname, t.relname))) AS definition,
       ARRAY(SELECT format('(%s)%s', pg_get_indexdef(x.oid, key, false),
                           (SELECT format(' COLLATE %s.%I', collnamespace::regnamespace, collname)
                            FROM pg_collation WHERE oid = i.indcollation[key - 1] AND NOT collisdeterministic))
             FROM generate_series(1, i.indnkeyatts) AS key) AS keys,
       pg_get_expr(i.indpred, i.indrelid) AS predicate,
       -- Releases before 15 have no such column.
       coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::boolean, false) AS nulls_are_equal
FROM pg_index i
JOIN pg_class x ON x.oid = i.indexrelid
JOIN pg_class t ON t.oid = i.indrelid
JOIN pg_namespace n ON n.oid = t.relnamespace
LEFT JOIN pg_tablespace s ON s.oid = x.reltablespace
WHERE t.oid = to_regclass($1)
-- The server checks a row against its indexes in this order, and names the first that refuses it.
ORDER BY x.oid
