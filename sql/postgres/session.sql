-- The server's identity, and a new name for this session that ends in its process number.
-- A pooler may move the session to another process, and then takes the name along.
SELECT extract(epoch FROM pg_postmaster_start_time())::text || '/' || current_database(),
       set_config('application_name',
                  coalesce(nullif(left(current_setting('application_name'), 40), ''), 'longshore')
                      || ' ' || left(md5(random()::text), 8) || '#' || pg_backend_pid(),
                  false)
