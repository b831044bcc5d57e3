-- A row if the staging table whose quoted name is $1 cannot refuse binary rows that have passed the client's checks.
-- Each has values for $2 columns, of which those named in $3 are never NULL. The table has no other constraint yet.
SELECT 'yes'::text
FROM pg_attribute a
JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
-- No default or generated column is computed, no text is converted, and no domain checks a value.
HAVING count(*) = $2 AND current_setting('server_encoding') = 'UTF8' AND bool_and(typtype = 'b')
  AND bool_and(NOT attnotnull OR attname::text = ANY ($3))
  -- A row must fit in the 8,160 bytes of a page. A value that can move out of line leaves at most 32 there, padded.
  AND bool_and(attlen > 0 OR attstorage <> 'p') AND count(*) <= 250
