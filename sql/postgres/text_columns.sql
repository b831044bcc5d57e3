-- The columns of the table whose quoted name is $1 that store text in a form of their own, or find different texts
-- equal.
WITH RECURSIVE typed AS (
    SELECT attname, attcollation, atttypid AS type, atttypmod AS modifier
    FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attname, attcollation, t.typbasetype, t.typtypmod FROM typed JOIN pg_type t ON t.oid = typed.type AND t.typtype = 'd'
), described AS (
    SELECT attname, typname, modifier, attcollation,
           t.oid IN ('text'::regtype, 'varchar'::regtype, 'bpchar'::regtype) AS is_text,
           format('CAST(v AS %s)', format_type(t.oid, modifier)) AS sized,
           format('CAST(v AS %s)', format_type(t.oid, -1)) AS unsized
    FROM typed JOIN pg_type t ON t.oid = typed.type AND t.typtype <> 'd'
)
SELECT attname::text,
       CASE WHEN is_text OR typname = 'citext' THEN NULL
            WHEN modifier < 0 THEN unsized
            -- A cast to a type with a size rounds and cuts, and no value may be changed by that.
            ELSE format('CASE WHEN %s = %s THEN %s END', sized, unsized, sized) END,
       CASE WHEN typname = 'citext' THEN 'lower(v)'
            WHEN NOT is_text THEN format('CAST(%s AS text)', unsized)
            -- Texts that a collation finds equal have one hash, and two seeds make a false match too rare to count.
            WHEN NOT c.collisdeterministic THEN format(
                'hashtextextended(v COLLATE %s, 1) || '' '' || hashtextextended(v COLLATE %s, 2)', c.name, c.name) END
FROM described
LEFT JOIN (SELECT oid, collisdeterministic, format('%s.%I', collnamespace::regnamespace, collname) AS name FROM pg_collation) c
       ON c.oid = attcollation
