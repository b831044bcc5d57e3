-- The columns of table $2.$3 that store text in a form of their own, or find different texts equal.
SELECT column_name,
       CASE WHEN data_type IN ('uuid', 'inet4', 'inet6', 'json') THEN CONCAT('CAST(CAST(v AS ', data_type, ') AS CHAR)') END,
       CASE WHEN data_type IN ('uuid', 'inet4', 'inet6') THEN CONCAT('CAST(CAST(v AS ', data_type, ') AS CHAR)')
            WHEN RIGHT(collation_name, 3) = '_ci' THEN CONCAT(
                -- Characters that the column cannot hold would all become a question mark, and so be equal.
                'CASE WHEN HEX(CONVERT(CONVERT(v USING ', character_set_name, ') USING utf8mb4)) = HEX(v) ',
                'THEN HEX(WEIGHT_STRING(CONVERT(', IF(is_padded, 'RTRIM(v)', 'v'), ' USING ', character_set_name, ') ',
                'COLLATE ', collation_name, ')) END')
            WHEN is_padded THEN 'RTRIM(v)' END
FROM (SELECT column_name, data_type, character_set_name, collation_name,
             collation_name NOT LIKE '%nopad%' AND collation_name NOT LIKE '%0900%' AS is_padded
      FROM information_schema.columns
      WHERE table_schema = $2 AND table_name = $3) described
