-- The views, routines, types and sequences of the schema $2.
SELECT CASE WHEN object_type IN ('PROCEDURE', 'FUNCTION', 'PACKAGE') THEN 'routine' ELSE LOWER(object_type) END, object_name
FROM all_objects
WHERE owner = $2
  AND object_type IN ('VIEW', 'MATERIALIZED VIEW', 'PROCEDURE', 'FUNCTION', 'PACKAGE', 'TYPE', 'SEQUENCE', 'SYNONYM')
ORDER BY 1 DESC, 2
