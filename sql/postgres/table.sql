-- The table or view whose quoted name is $1.
SELECT c.oid,
       n.nspname::text AS schema,
       c.relname::text AS name,
       c.relkind IN ('v', 'm') AS is_view,
       -- A foreign key puts triggers on both of its tables, or on their partitions.
       c.relhastriggers OR c.relkind = 'p' OR c.relhassubclass AS may_have_foreign_keys,
       coalesce((SELECT conkey FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'), '{}') AS primary_key,
       -- The bits of tgtype: 1 for each row, 2 before, 4 insert, 64 instead of.
       EXISTS (SELECT FROM pg_trigger
               WHERE tgrelid = c.oid AND tgenabled <> 'D' AND tgtype & 5 = 5 AND tgtype & 66 <> 0) AS has_before_trigger,
       has_any_column_privilege(c.oid, 'INSERT') AS may_insert,
       has_any_column_privilege(c.oid, 'UPDATE') AS may_update,
       has_table_privilege(c.oid, 'DELETE') AS may_delete,
       has_any_column_privilege(c.oid, 'SELECT') AS may_select,
       has_database_privilege(current_database(), 'TEMPORARY') AS may_stage,
       pg_has_role(c.relowner, 'USAGE') AS is_owner,
       row_security_active(c.oid) AS has_row_security,
       -- The values of ev_type: 1 select, 3 insert.
       EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled IN ('O', 'A') AND ev_type = '3') AS has_insert_rules,
       EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled IN ('O', 'A') AND ev_type <> '1') AS has_rules
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = to_regclass($1) AND c.relkind IN ('r', 'p', 'f', 'v', 'm')
