-- The checks, defaults, identities and comments of the table whose quoted name is $1, and whatever else is attached to it.
-- Built-in objects have numbers below 16384. Another database may lack any other that an expression uses.
WITH own AS (SELECT * FROM pg_class WHERE oid = to_regclass($1)),
columns AS (SELECT a.* FROM pg_attribute a JOIN own ON a.attrelid = own.oid WHERE attnum > 0 AND NOT attisdropped),
defaults AS (
    SELECT d.oid, attname, pg_get_expr(adbin, adrelid) AS expression,
           (SELECT min(refobjid::bigint) FROM pg_depend
            WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid AND refobjid >= 16384 AND refobjid <> adrelid) AS used
    FROM pg_attrdef d JOIN columns ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attgenerated = ''
),
-- A sequence counts as an identity if the column takes its values as they are, and no other table draws from it.
numbered AS (
    SELECT attname, attidentity = 'a' AS is_always, pg_get_serial_sequence($1, attname)::regclass::oid AS sequence
    FROM columns WHERE attidentity <> ''
    UNION ALL
    SELECT attname, false, used::oid
    FROM defaults
    WHERE expression = format('nextval(%L::regclass)', used::oid::regclass)
      AND NOT EXISTS (SELECT FROM pg_depend
                      JOIN pg_attrdef d ON classid = 'pg_attrdef'::regclass AND d.oid = objid
                      JOIN pg_class c ON c.oid = d.adrelid
                      WHERE (refclassid, refobjid) = ('pg_class'::regclass, used::oid)
                        AND d.oid <> defaults.oid AND NOT c.relispartition)
)
SELECT 'check', conname::text, pg_get_expr(conbin, conrelid),
       CASE WHEN EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_constraint'::regclass AND objid = k.oid
                                                 AND refobjid >= 16384 AND refobjid <> conrelid) THEN 'Y' ELSE '' END, ''
FROM pg_constraint k JOIN own ON conrelid = own.oid
WHERE contype = 'c' AND convalidated
UNION ALL
SELECT 'default', attname::text, expression, CASE WHEN used IS NULL THEN '' ELSE 'Y' END, ''
FROM defaults WHERE attname NOT IN (SELECT attname FROM numbered)
UNION ALL
SELECT 'identity', attname::text, seqstart::text, CASE WHEN is_always THEN 'Y' ELSE '' END, seqincrement::text
FROM numbered JOIN pg_sequence ON seqrelid = sequence
UNION ALL
SELECT 'sequence', attname::text, sequence::regclass::text, '', '' FROM numbered WHERE has_sequence_privilege(sequence, 'SELECT')
UNION ALL
SELECT 'comment', coalesce(attname::text, ''), description, '', ''
FROM own
JOIN pg_description ON (classoid, objoid) = ('pg_class'::regclass, own.oid)
LEFT JOIN columns ON attnum = objsubid
UNION ALL
SELECT 'other', what, '', '', ''
FROM (
    SELECT 'the trigger ' || tgname FROM pg_trigger JOIN own ON tgrelid = own.oid WHERE NOT tgisinternal
    UNION ALL
    SELECT 'the policy ' || polname FROM pg_policy JOIN own ON polrelid = own.oid
    UNION ALL
    SELECT 'the rule ' || rulename FROM pg_rewrite JOIN own ON ev_class = own.oid WHERE rulename <> '_RETURN'
    UNION ALL
    SELECT 'its partitions, with what only they have' FROM own WHERE relkind = 'p'
    UNION ALL
    SELECT 'its inheritance from ' || inhparent::regclass FROM pg_inherits JOIN own ON inhrelid = own.oid
    UNION ALL
    SELECT 'its row level security' FROM own WHERE relrowsecurity
    UNION ALL
    SELECT 'the deferral of its primary key' FROM pg_constraint JOIN own ON conrelid = own.oid WHERE contype = 'p' AND condeferrable
    UNION ALL
    SELECT 'the next value of ' || attname || ', whose sequence this user may not read'
    FROM numbered WHERE NOT has_sequence_privilege(sequence, 'SELECT')
    UNION ALL
    SELECT 'the limit of the sequence of ' || attname
    FROM numbered JOIN pg_sequence ON seqrelid = sequence
    WHERE seqincrement > 0 AND (seqcycle OR seqmax NOT IN (32767, 2147483647, 9223372036854775807))
    UNION ALL
    SELECT 'its grants' FROM own WHERE EXISTS (SELECT FROM aclexplode(relacl) WHERE grantee <> relowner)
    UNION ALL
    SELECT 'the constraint ' || conname
    FROM pg_constraint k JOIN own ON conrelid = own.oid
    WHERE contype IN ('c', 'f')
      AND (NOT convalidated OR confmatchtype = 'f' OR contype = 'f' AND pg_get_constraintdef(k.oid) ~ ' SET (NULL|DEFAULT) \(|, PERIOD ')
    UNION ALL
    SELECT 'the domain ' || format_type(atttypid, NULL) || ' of ' || attname
    FROM columns JOIN pg_type t ON t.oid = atttypid WHERE typtype = 'd'
    UNION ALL
    SELECT 'the collation of ' || attname
    FROM columns JOIN pg_type t ON t.oid = atttypid WHERE attcollation <> typcollation
) others (what)
