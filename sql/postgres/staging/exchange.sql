-- The statements that drop the table whose quoted name is $1, and give its name and all of its settings to the staging
-- table $2. That one has the same columns, checks and foreign keys already, and indexes under other names.
WITH t AS (SELECT * FROM pg_class WHERE oid = to_regclass($1)),
s AS (SELECT * FROM pg_class WHERE oid = to_regclass($2)),
columns AS (
    SELECT a.*, pg_get_expr(d.adbin, d.adrelid) AS expression
    FROM t
    JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
),
sequences AS (
    SELECT c.attname, c.attidentity, q.*,
           format('%s.%I', x.relnamespace::regnamespace, x.relname) AS name,
           format('%s.%I', x.relnamespace::regnamespace, s.relname || '_sequence_' || c.attnum) AS retired,
           s.relname || '_sequence_' || c.attnum AS retired_name
    FROM s, columns c
    JOIN pg_depend d ON (d.refclassid, d.refobjid, d.refobjsubid, d.classid)
                      = ('pg_class'::regclass, c.attrelid, c.attnum, 'pg_class'::regclass)
    JOIN pg_sequence q ON q.seqrelid = d.objid
    JOIN pg_class x ON x.oid = d.objid
),
-- An index is known by its definition, and among equal ones by its place.
all_indexes AS (
    SELECT i.*, x.relname, x.relnamespace, definition,
           row_number() OVER (PARTITION BY i.indrelid, i.indisunique, definition ORDER BY x.oid) AS place
    FROM pg_index i
    JOIN pg_class x ON x.oid = i.indexrelid
    JOIN pg_class owner ON owner.oid = i.indrelid,
    substr(pg_get_indexdef(x.oid),
           length(format('CREATE %sINDEX %I ON %s.%I  ', CASE WHEN i.indisunique THEN 'UNIQUE ' END,
                         x.relname, owner.relnamespace::regnamespace, owner.relname))) AS definition
    WHERE i.indrelid IN (to_regclass($1), to_regclass($2))
),
indexes AS (
    SELECT old.*, format('%s.%I', new.relnamespace::regnamespace, new.relname) AS staged
    FROM all_indexes old JOIN all_indexes new USING (indisunique, definition, place)
    WHERE old.indrelid = to_regclass($1) AND new.indrelid = to_regclass($2)
),
constraints AS (
    SELECT k.* FROM t JOIN pg_constraint k ON k.conrelid = t.oid
    WHERE NOT EXISTS (SELECT FROM pg_constraint whole WHERE (whole.oid, whole.conrelid) = (k.conparentid, k.conrelid))
),
-- The server keeps grants in the order in which they were given, and a dump shows that order.
grants AS (
    SELECT 0 AS attnum, '' AS of_column, given.*
    FROM t, s, aclexplode(coalesce(t.relacl, acldefault('r', t.relowner))) WITH ORDINALITY given
    WHERE t.relacl IS NOT NULL OR s.relacl IS NOT NULL
    UNION ALL
    SELECT attnum, format(' (%I)', attname), given.* FROM columns, aclexplode(attacl) WITH ORDINALITY given
),
steps (step, place, sql) AS (
    SELECT 1, 0, format('ALTER TABLE %s OWNER TO %s', $2, t.relowner::regrole) FROM t, s WHERE t.relowner <> s.relowner
    UNION ALL
    SELECT 2, 0, format('ALTER TABLE %s ALTER %I DROP DEFAULT', $2, attname)
    FROM s JOIN pg_attribute ON attrelid = s.oid AND atthasdef AND attgenerated = ''
    UNION ALL
    SELECT 3, 0, format('ALTER SEQUENCE %s OWNED BY %s.%I', name, $2, attname) FROM sequences WHERE attidentity = ''
    UNION ALL
    -- An identity's sequence cannot change tables, so a new one takes over its name and its position.
    SELECT 3, place, sql
    FROM sequences, unnest(ARRAY[
        format('ALTER SEQUENCE %s RENAME TO %I', name, retired_name),
        format('ALTER TABLE %s ALTER %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s START %s INCREMENT %s '
                   || 'MINVALUE %s MAXVALUE %s CACHE %s %s)',
               $2, attname, CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, name, seqstart, seqincrement,
               seqmin, seqmax, seqcache, CASE WHEN seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END),
        format('SELECT setval(%L, last_value, is_called) FROM %s', name, retired)
    ]) WITH ORDINALITY AS given (sql, place)
    WHERE attidentity <> ''
    UNION ALL
    SELECT 4, 0, format('DROP TABLE %s', $1)
    UNION ALL
    SELECT 5, 0, format('ALTER TABLE %s RENAME TO %I', $2, relname) FROM t
    UNION ALL
    SELECT 6, 0, format('ALTER INDEX %s RENAME TO %I', staged, relname) FROM indexes
    UNION ALL
    -- From release 18 on, NOT NULL is a constraint with a name.
    SELECT 6, 0, format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', $1, new.conname, old.conname)
    FROM constraints old
    JOIN columns c ON old.contype = 'n' AND c.attnum = old.conkey[1]
    JOIN pg_attribute a ON a.attname = c.attname AND a.attrelid = to_regclass($2)
    JOIN pg_constraint new ON new.contype = 'n' AND new.conrelid = a.attrelid AND new.conkey[1] = a.attnum
    UNION ALL
    SELECT 7, 0, format('ALTER TABLE %s ADD CONSTRAINT %I %s USING INDEX %I%s', $1, k.conname,
                        CASE k.contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, i.relname,
                        CASE WHEN k.condeferrable THEN ' DEFERRABLE' END)
    FROM constraints k JOIN indexes i ON i.indexrelid = k.conindid AND k.contype IN ('p', 'u')
    UNION ALL
    SELECT 8, 0, format('ALTER TABLE %s ALTER %I SET DEFAULT %s', $1, attname, expression)
    FROM columns WHERE expression IS NOT NULL AND attgenerated = ''
    UNION ALL
    SELECT 8, 0, format('ALTER TABLE %s CLUSTER ON %I', $1, relname) FROM indexes WHERE indisclustered
    UNION ALL
    SELECT 8, 0, format('ALTER TABLE %s REPLICA IDENTITY %s', $1,
                        CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING'
                            ELSE 'USING INDEX ' || (SELECT quote_ident(relname) FROM indexes WHERE indisreplident) END)
    FROM t WHERE relreplident <> 'd'
    UNION ALL
    SELECT 8, 1, format('ALTER TABLE %s RESET (%s)', $1, string_agg(quote_ident(option_name), ', '))
    FROM s, pg_options_to_table(s.reloptions) HAVING count(*) > 0
    UNION ALL
    SELECT 8, 2, format('ALTER TABLE %s SET (%s)', $1, string_agg(format('%I = %L', option_name, option_value), ', '))
    FROM t, pg_options_to_table(t.reloptions) HAVING count(*) > 0
    UNION ALL
    SELECT 8, 3, format('ALTER TABLE %s ATTACH PARTITION %s %s', inhparent::regclass, $1, pg_get_expr(relpartbound, oid))
    FROM t JOIN pg_inherits ON inhrelid = t.oid
    UNION ALL
    SELECT 9, 0, format('COMMENT ON TABLE %s IS %L', $1, obj_description(oid, 'pg_class')) FROM t
    UNION ALL
    SELECT 9, 0, format('COMMENT ON COLUMN %s.%I IS ', $1, attname) || quote_literal(col_description(attrelid, attnum))
    FROM columns
    UNION ALL
    SELECT 9, 0, format('COMMENT ON INDEX %s.%I IS ', relnamespace::regnamespace, relname)
                     || quote_literal(obj_description(indexrelid, 'pg_class'))
    FROM indexes
    UNION ALL
    SELECT 9, 0, format('COMMENT ON CONSTRAINT %I ON %s IS ', conname, $1) || quote_literal(obj_description(oid, 'pg_constraint'))
    FROM constraints
    UNION ALL
    SELECT 10, 0, format('REVOKE ALL ON %s FROM %s', $1, t.relowner::regrole)
    FROM t, s WHERE t.relacl IS NOT NULL OR s.relacl IS NOT NULL
    UNION ALL
    SELECT 11 + attnum, min(ordinality),
           format('GRANT %s ON %s TO %s%s', string_agg(privilege_type || of_column, ', '), $1,
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                  CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM grants GROUP BY attnum, grantee, is_grantable
)
SELECT sql FROM steps WHERE sql IS NOT NULL ORDER BY step, place
