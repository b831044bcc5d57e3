-- The synonyms of schema $1 and the public ones that are named $2 or else $3, and what they stand for.
SELECT owner, synonym_name, table_owner, table_name, db_link
FROM all_synonyms
WHERE owner IN ($1, 'PUBLIC') AND synonym_name IN ($2, $3)
ORDER BY CASE synonym_name WHEN $2 THEN 1 ELSE 2 END
