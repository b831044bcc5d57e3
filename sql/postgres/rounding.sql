-- The columns of the table whose quoted name is $1 that round or cut the text that they are given: the name, a
-- condition that holds for such a text in given.value, and Y if its values have seconds.
WITH RECURSIVE part (name, declared, type, modifier, is_element, is_nested) AS (
    SELECT attname, format_type(atttypid, atttypmod), atttypid, atttypmod, false, false
    FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
    UNION
    SELECT name, declared, inside.type, inside.modifier, is_element OR inside.is_array,
           is_nested OR inside.is_member OR (is_element AND inside.is_array)
    FROM part
    JOIN pg_type t ON t.oid = part.type,
    LATERAL (
        SELECT t.typbasetype, t.typtypmod, false, false WHERE t.typtype = 'd'
        UNION ALL
        SELECT t.typelem, part.modifier, true, false WHERE t.typinput = 'array_in'::regproc
        UNION ALL
        SELECT atttypid, atttypmod, false, true FROM pg_attribute
        WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
        UNION ALL
        -- Servers before 14 have no multiranges, and so no such column.
        SELECT rngsubtype, -1, false, true FROM pg_range r
        WHERE rngtypid = t.oid OR to_jsonb(r) ->> 'rngmultitypid' = t.oid::text
    ) inside (type, modifier, is_array, is_member)
),
leaf AS (
    SELECT part.*, format_type(type, modifier) AS sized, format('%s.%I', typnamespace::regnamespace, typname) AS bare,
           CASE WHEN is_element THEN 'element' ELSE 'given.value' END AS text,
           type = ANY ('{time,timetz,timestamp,timestamptz,interval}'::regtype[]) AS has_seconds,
           type = ANY ('{bpchar,varchar,bit,varbit}'::regtype[]) AS has_length
    FROM part
    JOIN pg_type t ON t.oid = part.type
    WHERE t.typtype = 'b' AND t.typinput <> 'array_in'::regproc
),
judged AS (
    SELECT name, has_seconds, is_element AND NOT is_nested AS is_element, CASE
        -- A field cannot be taken out of the text of a row or a range, so each fraction must still be in the result.
        WHEN is_nested THEN CASE WHEN type = 'money'::regtype OR (modifier >= 0 AND NOT has_length) THEN format(
            'EXISTS (SELECT FROM regexp_matches(given.value, ''[.][0-9]*[1-9]'', ''g'') fraction '
            'WHERE strpos(given.value::%s::text, fraction[1]) = 0)', declared) END
        WHEN type = 'money'::regtype THEN format('%s ~ %L', text, format('[%s][0-9]{%s,}[1-9]',
            coalesce(substring(1.5::numeric::money::text FROM '1([^0-9])5'), '.'), scale(0::numeric::money::numeric)))
        WHEN type = ANY (ARRAY['name', '"char"']::regtype[]) THEN format('%s::%s::text <> %s', text, bare, text)
        WHEN type = 'date'::regtype THEN format('%s::date <> %s::timestamp', text, text)
        WHEN modifier < 0 THEN NULL
        WHEN has_seconds OR has_length OR type = 'numeric'::regtype
            THEN format('%s::%s::%s <> %s::%s', text, bare, sized, text, bare)
        -- A type from an extension need not have an equality.
        ELSE format('%s::%s::%s::text <> %s::%s::text', text, bare, sized, text, bare)
    END AS condition
    FROM leaf
    UNION ALL
    -- A type without a zone drops an offset. In a row or a range, the result then has fewer than the text.
    SELECT name, has_seconds, is_element AND NOT is_nested, CASE
        WHEN is_nested THEN format(
            '(SELECT count(*) FROM regexp_matches(given.value, %L, ''gi'')) > '
            '(SELECT count(*) FROM regexp_matches(given.value::%s::text, %L, ''gi''))', pattern, declared, pattern)
        ELSE format('%s ~* %L', text, pattern)
    END
    FROM leaf, (VALUES (':[0-9][0-9][.0-9]* *([+-][0-9]|z|utc|gmt)')) time_with_offset (pattern)
    WHERE type = ANY ('{time,timestamp}'::regtype[])
)
SELECT name::text,
       coalesce(string_agg(DISTINCT CASE WHEN is_element
           THEN 'EXISTS (SELECT FROM unnest(given.value::text[]) element WHERE ' || condition || ')'
           ELSE condition END, ' OR '), ''),
       CASE WHEN bool_or(has_seconds) THEN 'Y' ELSE 'N' END
FROM judged
WHERE condition IS NOT NULL OR has_seconds
GROUP BY name
