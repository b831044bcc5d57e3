-- The foreign keys of the table whose quoted name is $1 that all its rows keep, with a row for each column. A key to a
-- partitioned table has a copy for each partition, which is left out.
WITH rules (code, words) AS (
    VALUES ('a', 'NO ACTION'), ('r', 'RESTRICT'), ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT')
)
SELECT k.conname::text, own.attname::text, s.nspname::text, p.relname::text, other.attname::text,
       (SELECT words FROM rules WHERE code = confdeltype::text), (SELECT words FROM rules WHERE code = confupdtype::text),
       CASE WHEN condeferred THEN 'DEFERRABLE INITIALLY DEFERRED' WHEN condeferrable THEN 'DEFERRABLE' ELSE '' END
FROM pg_constraint k
JOIN pg_class p ON p.oid = k.confrelid
JOIN pg_namespace s ON s.oid = p.relnamespace
CROSS JOIN generate_subscripts(k.conkey, 1) n
JOIN pg_attribute own ON own.attrelid = k.conrelid AND own.attnum = k.conkey[n]
JOIN pg_attribute other ON other.attrelid = k.confrelid AND other.attnum = k.confkey[n]
WHERE k.conrelid = to_regclass($1) AND k.contype = 'f' AND k.convalidated AND k.confmatchtype = 's'
  AND pg_get_constraintdef(k.oid) !~ ' SET (NULL|DEFAULT) \(|, PERIOD '
  AND NOT EXISTS (SELECT FROM pg_constraint whole WHERE whole.oid = k.conparentid AND whole.conrelid = k.conrelid)
ORDER BY k.conname, n
