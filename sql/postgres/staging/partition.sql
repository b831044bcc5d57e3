-- The partition of the table whose quoted name is $1 that the plan $2 scans, if it scans nothing else. With it come its
-- bounds as a condition, and what in the tables above it rules out a swap.
WITH scanned AS (
    SELECT DISTINCT node ->> 'Schema' AS schema, node ->> 'Relation Name' AS name
    FROM jsonb_path_query($2::jsonb, 'strict $.** ? (exists (@."Relation Name"))') AS node
),
leaf AS (
    SELECT c.oid, schema, name
    FROM scanned
    JOIN pg_class c ON c.oid = to_regclass(format('%I.%I', schema, name))
    JOIN pg_partition_tree(to_regclass($1)) tree ON tree.relid = c.oid AND tree.isleaf AND tree.level > 0
    WHERE (SELECT count(*) FROM scanned) = 1
),
above AS (
    SELECT c.* FROM leaf, pg_partition_ancestors(leaf.oid) a JOIN pg_class c ON c.oid = a.relid WHERE c.oid <> leaf.oid
),
defaults AS (
    SELECT attrelid, attname, attidentity, pg_get_expr(adbin, adrelid) AS expression
    FROM leaf
    JOIN pg_attribute ON attrelid IN (leaf.oid, to_regclass($1)) AND attnum > 0 AND NOT attisdropped
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
)
SELECT schema, name, coalesce(pg_get_partition_constraintdef(leaf.oid), 'true') AS bounds,
       (SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = leaf.oid) AS parent,
       (SELECT obstacle FROM (VALUES
            (EXISTS (SELECT FROM above WHERE NOT pg_has_role(relowner, 'USAGE')), 'the table belongs to another role'),
            (EXISTS (SELECT FROM above WHERE relrowsecurity OR relhasrules), 'the table has row security or a rule'),
            (EXISTS (SELECT FROM above JOIN pg_trigger ON tgrelid = above.oid AND NOT tgisinternal),
             'the table has a trigger'),
            (EXISTS (SELECT FROM above JOIN pg_publication_rel ON prrelid = above.oid)
                 OR EXISTS (SELECT FROM above JOIN pg_subscription_rel ON srrelid = above.oid)
                 OR EXISTS (SELECT FROM above JOIN pg_depend ON (refclassid, refobjid) = ('pg_namespace'::regclass, relnamespace)
                            WHERE classid = to_regclass('pg_catalog.pg_publication_namespace')),
             'the table is part of a publication or subscription'),
            (EXISTS (SELECT FROM above JOIN pg_partitioned_table ON partrelid = above.oid
                     WHERE partdefid <> 0 AND pg_relation_size(partdefid) > 0),
             'to attach it would scan the default partition'),
            (EXISTS (SELECT FROM defaults a JOIN defaults b USING (attname)
                     WHERE a.attidentity <> '' OR a.expression IS DISTINCT FROM b.expression),
             'it lacks a default or the identity of the table')
        ) AS checks (holds, obstacle) WHERE holds LIMIT 1) AS obstacle
FROM leaf
