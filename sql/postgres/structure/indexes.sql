-- The indexes of the table whose quoted name is $1, but for its primary key, with a row for each key column.
WITH indexes AS (
    SELECT i.*, c.relname, am.amname, k.oid AS constraint_id, k.contype, pg_get_indexdef(i.indexrelid) AS definition,
           format('CREATE %sINDEX %I ON %s%I.%I ', CASE WHEN i.indisunique THEN 'UNIQUE ' END, c.relname,
                  CASE WHEN c.relkind = 'I' THEN 'ONLY ' END, s.nspname, t.relname) AS prefix
    FROM pg_index i
    JOIN pg_class c ON c.oid = i.indexrelid
    JOIN pg_class t ON t.oid = i.indrelid
    JOIN pg_namespace s ON s.oid = t.relnamespace
    JOIN pg_am am ON am.oid = c.relam
    LEFT JOIN pg_constraint k ON k.conindid = i.indexrelid AND k.conrelid = i.indrelid AND k.contype IN ('u', 'x')
    WHERE i.indrelid = to_regclass($1) AND NOT i.indisprimary AND i.indisvalid
)
SELECT relname::text, coalesce(a.attname::text, ''),
       CASE WHEN contype = 'x' THEN 'exclusion' WHEN contype = 'u' THEN 'constraint' WHEN indisunique THEN 'unique' ELSE '' END,
       CASE WHEN indoption[n] & 1 = 1 THEN 'Y' ELSE '' END,
       -- Built-in objects have numbers below 16384. Another database may lack any other.
       CASE WHEN EXISTS (SELECT FROM pg_depend
                         WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid >= 16384
                           AND refclassid NOT IN ('pg_class'::regclass, 'pg_constraint'::regclass)) THEN ''
            WHEN constraint_id IS NOT NULL THEN pg_get_constraintdef(constraint_id)
            ELSE substr(definition, length(prefix) + 1) END,
       CASE WHEN amname = 'btree' AND indexprs IS NULL AND indpred IS NULL AND contype IS DISTINCT FROM 'x'
                 AND definition NOT LIKE '% NULLS NOT DISTINCT%' THEN 'Y' ELSE '' END
FROM indexes
CROSS JOIN generate_series(0, indnkeyatts - 1) n
LEFT JOIN pg_attribute a ON a.attrelid = indrelid AND a.attnum = indkey[n]
ORDER BY relname, n
