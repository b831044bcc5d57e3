-- Why no staging table may be made in the schema $1, which the job may be about to make.
SELECT obstacle
FROM (SELECT (SELECT oid FROM pg_namespace WHERE nspname::text = $1) AS oid) n, LATERAL (VALUES
    (NOT has_schema_privilege(n.oid, 'CREATE'), 'the user may not create a staging table in its schema'),
    (EXISTS (SELECT FROM pg_event_trigger WHERE evtenabled <> 'D'), 'an event trigger would act on a staging table'),
    (EXISTS (SELECT FROM pg_publication WHERE puballtables)
         OR EXISTS (SELECT FROM pg_depend
                    WHERE classid = to_regclass('pg_catalog.pg_publication_namespace')
                      AND (refclassid, refobjid) = ('pg_namespace'::regclass, n.oid)),
     'a publication would include a staging table'),
    -- Only pgoutput keeps to the tables of a publication.
    (EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database() AND plugin <> 'pgoutput'),
     'a logical replication slot would pass on the rows of a staging table')
) AS checks (holds, obstacle)
WHERE holds
