-- How many more connections this user would get, by the limits of the server, the role and the database.
WITH sessions AS (SELECT usesysid, datid FROM pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL)
SELECT greatest(0, least(
    current_setting('max_connections')::bigint - current_setting('superuser_reserved_connections')::bigint
        - coalesce(current_setting('reserved_connections', true)::bigint, 0) - (SELECT count(*) FROM sessions),
    (SELECT rolconnlimit - (SELECT count(*) FROM sessions WHERE usesysid = r.oid)
     FROM pg_roles r WHERE rolname = session_user AND rolconnlimit >= 0),
    (SELECT datconnlimit - (SELECT count(*) FROM sessions WHERE datid = d.oid)
     FROM pg_database d WHERE datname = current_database() AND datconnlimit >= 0)
)) AS free
