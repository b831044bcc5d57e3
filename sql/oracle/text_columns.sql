-- The columns of table $2.$3 that store text in a form of their own. None of them can usefully be a key.
SELECT column_name,
       CASE data_type WHEN 'JSON' THEN 'JSON(v)' WHEN 'XMLTYPE' THEN 'CASE WHEN v IS NOT NULL THEN XMLTYPE(v) END'
                      ELSE 'CAST(v AS ' || data_type || ')' END,
       CAST(NULL AS VARCHAR2(1))
FROM all_tab_columns
WHERE owner = $2 AND table_name = $3 AND (data_type IN ('JSON', 'XMLTYPE') OR data_type LIKE 'INTERVAL%')
