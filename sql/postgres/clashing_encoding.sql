-- The session's encoding, if its characters take several bytes and it is not UTF-8.
SELECT pg_client_encoding()::text
WHERE pg_client_encoding() <> 'UTF8' AND pg_encoding_max_length(pg_char_to_encoding(pg_client_encoding())) > 1
