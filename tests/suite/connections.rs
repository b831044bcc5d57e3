//! `connections list` and `connections test`, and that the thorough test finds faults and leaves nothing behind.

use rustix::process::Signal;

use crate::harness::database::oracle_is_emulated;
use crate::harness::process::Outcome;
use crate::harness::sandbox::files_under;
use crate::harness::{Profile, Sandbox, trials};
use crate::stalling::relay::Relay;

trials! {
    NoDatabase: [the_list_names_each_file_and_no_password, a_missing_file_is_no_database],
    EachProfile: [the_thorough_test_proves_the_database],
    EachDatabase: [a_stop_removes_the_scratch_tables],
    Postgres: [
        the_plain_test_only_logs_in,
        values_that_are_bent_are_found,
        a_type_that_fails_its_job_hides_no_other,
        a_rollback_that_commits_is_found,
        a_table_that_cannot_be_dropped_is_named,
        a_user_who_may_not_create_tables_is_told_so,
    ],
    Mariadb: [a_user_who_may_not_drop_tables_is_left_with_one],
}

/// The checks with this result, each as `group: check`.
fn checks(outcome: &Outcome, result: &str) -> Vec<String> {
    let named = |line: &str| {
        let cells: Vec<_> = line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
        (cells.get(2) == Some(&result)).then(|| format!("{}: {}", cells[0], cells[1]))
    };
    outcome.stdout.lines().filter_map(named).collect()
}

/// Its name is as near to those of the scratch tables as a user's can be.
fn add_users_table(sandbox: &Sandbox) {
    sandbox.db().execute("create table longshore_test_00000000_1 (id integer)");
    sandbox.db().execute("insert into longshore_test_00000000_1 values (7)");
    std::fs::create_dir(sandbox.path("tmp")).unwrap();
    sandbox.set_env("TMPDIR", sandbox.path("tmp").to_str().unwrap());
}

#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox) {
    assert_eq!(sandbox.db().tables(), ["longshore_test_00000000_1"]);
    assert_eq!(sandbox.db().query("select id from longshore_test_00000000_1"), ["7"]);
    assert_eq!(sandbox.files(), [""; 0]);
    assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 0);
    assert!(files_under(&sandbox.path(".home")).is_empty());
}

fn the_list_names_each_file_and_no_password(sandbox: &Sandbox) {
    sandbox.run("connections list").succeeds().says("no connection is named");
    sandbox.write(
        "connections.yaml",
        "dw: postgres://etl:hunter2@db/dw\nerp: {url: 'odbc:DSN=erp;Pwd={swordfish}', password_env: ERP_PASSWORD}\n",
    );
    sandbox
        .write(".home/connections.yaml", "dw: sqlite:hidden.db\nold: {url: 'sqlite:old.db', password_env: opensesame}");
    sandbox.set_env("ERP_PASSWORD", "letmein");
    let listed = sandbox.run("connections list");
    listed.succeeds().says("dw postgres://etl:***@db/dw connections.yaml").says("ERP_PASSWORD connections.yaml");
    listed.says(&format!("old sqlite:old.db (a variable that is not set) {}", sandbox.path(".home").display()));
    for hidden in ["hunter2", "swordfish", "letmein", "opensesame", "hidden.db"] {
        listed.never_says(hidden);
    }
}

fn a_missing_file_is_no_database(sandbox: &Sandbox) {
    for flags in ["", "--thorough"] {
        sandbox.run(&format!("connections test sqlite:slip.db {flags}")).exits(&[2]).says("does not exist");
    }
    sandbox.run("connections test dw").exits(&[2]).says("there is no connection named");
    assert_eq!(sandbox.files(), [""; 0]);
}

fn the_plain_test_only_logs_in(sandbox: &Sandbox) {
    add_users_table(sandbox);
    sandbox.db().execute(&sandbox.expand("alter role $USER set default_transaction_read_only = on"));
    sandbox.write("connections.yaml", "dw: {url: 'postgres://$USER@$HOST:$PORT/$DATABASE', password_env: DW}");
    sandbox.set_env("DW", &sandbox.expand("$PASSWORD"));
    let version = sandbox.db().query("select version()").concat();
    let reached = sandbox.run("connections test dw");
    reached.succeeds().says(&sandbox.expand("postgres://$USER@$HOST:$PORT/$DATABASE, with 1 table")).says(&version);
    reached.says(&format!("longshore {}", env!("CARGO_PKG_VERSION"))).says("driver tokio-postgres");

    sandbox.set_env("DW", "not-the-one");
    sandbox.run("connections test dw").exits(&[2]).says("password").never_says("not-the-one");
}

/// The checks that must be refused. The list is exact, so that no fault can pass for a refusal.
fn refusals(profile: Profile) -> Vec<&'static str> {
    let database = profile.database();
    let is_oracle = database == Profile::Oracle;
    let has_staging = is_oracle || profile.base() == Profile::Postgres;
    let lacks = [
        ("types: decimal of 67 digits", is_oracle),
        ("types: decimal that is not finite", is_oracle),
        ("types: double that is not finite", [Profile::Sqlite, Profile::Mariadb].contains(&database)),
        ("types: varchar that is empty", is_oracle),
        ("types: varchar with a NUL", database == Profile::Postgres || profile == Profile::OdbcSqlite),
        ("types: date that the calendar of 1582 skips", is_oracle),
        ("types: text that is empty", is_oracle),
        ("types: binary that is empty", is_oracle),
        // MySQL cannot build a table that has a check under a staging name.
        ("rollback: truncate", is_oracle || profile.name().ends_with("mysql")),
        ("options: direct_path", !is_oracle),
        ("options: route: staged", !has_staging),
        ("reading: split_method: rowid", !has_staging),
    ];
    lacks.into_iter().filter_map(|(check, is_lacking)| is_lacking.then_some(check)).collect()
}

/// Oracle has these, and the emulator answers them with an error. So they also show that a failure ends nothing.
const FAILURES_OF_THE_EMULATOR: [&str; 5] = [
    "types: varchar with a NUL",
    "options: indexes: rebuild",
    "options: constraints: disable",
    "options: statistics: gather",
    "reading: split_method: rowid",
];

fn the_thorough_test_proves_the_database(sandbox: &Sandbox) {
    add_users_table(sandbox);
    let profile = sandbox.profile();
    let is_emulated = profile == Profile::Oracle12 || (profile == Profile::Oracle && oracle_is_emulated());
    // All groups would take the emulator minutes. The cases try its methods, modes and rejects.
    let (groups, count) = match profile {
        Profile::Oracle12 => ("reading", 7),
        _ if is_emulated => ("types,rollback,options", 46),
        _ => ("", 78),
    };
    let only = if is_emulated { "--only" } else { "" };
    let outcome = sandbox.run(&format!("connections test $DB --thorough {only} {groups}"));

    let failures = if is_emulated { FAILURES_OF_THE_EMULATOR.to_vec() } else { Vec::new() };
    for (result, mut expected) in [("FAILED", failures), ("refused", refusals(profile))] {
        expected.retain(|check| groups.split(',').any(|group| check.starts_with(group)));
        assert_eq!(checks(&outcome, result), expected, "{}", outcome.stdout);
    }
    outcome.exits(&[i32::from(is_emulated)]).says(&format!("{count} checks")).never_says("unknown");
    assert_nothing_is_left(sandbox);
}

fn a_stop_removes_the_scratch_tables(sandbox: &Sandbox) {
    add_users_table(sandbox);
    let mut running = sandbox.start("connections test $DB --thorough");
    running.wait_for_words("checking ");
    running.wait_until("it has made a table", || sandbox.db().tables().len() > 1);
    running.signal(Signal::INT);
    running.wait().exits(&[1]).says("stopped after").says("0 failed");
    assert_nothing_is_left(sandbox);
}

/// Each new table gets a trigger that drops the microseconds of a timestamp, and the blanks at the end of a text.
fn values_that_are_bent_are_found(sandbox: &Sandbox) {
    add_users_table(sandbox);
    sandbox.postgres().execute_as_admin(
        "create function bend() returns trigger language plpgsql as $$
         declare bent jsonb;
         begin
           select jsonb_object_agg(attname, case atttypid when 'text'::regtype then rtrim(to_jsonb(new) ->> attname)
             else date_trunc('milliseconds', (to_jsonb(new) ->> attname)::timestamp)::text end) into bent
           from pg_attribute where attrelid = tg_relid and atttypid in ('text'::regtype, 'timestamp'::regtype);
           return jsonb_populate_record(new, coalesce(bent, '{}'));
         end $$;
         create function add_bend() returns event_trigger language plpgsql as $$
         declare made text;
         begin
           for made in select object_identity from pg_event_trigger_ddl_commands()
             where object_type = 'table' and object_identity like '%longshore_test%'
           loop
             execute format('create trigger bend before update on %s for each row execute function bend()', made);
           end loop;
         end $$;
         create event trigger add_bend on ddl_command_end when tag in ('CREATE TABLE') execute function add_bend()",
    );
    let outcome = sandbox.run("connections test $DB --thorough --only types");
    assert_eq!(checks(&outcome, "FAILED"), ["types: timestamp", "types: text"], "{}", outcome.stdout);
    outcome.exits(&[1]).says("2 failed");
    outcome.says(r#"after update, "9999-12-31 23:59:59.999999" came back as "9999-12-31 23:59:59.999""#);
    assert_nothing_is_left(sandbox);
}

/// The types share tables, so the test has to find out which of them is at fault, or that only their company is.
fn a_type_that_fails_its_job_hides_no_other(sandbox: &Sandbox) {
    add_users_table(sandbox);
    sandbox.postgres().execute_as_admin(
        "create function refuse() returns event_trigger language plpgsql as $$
         begin
           if current_query() ~ 'c[0-9]\"? time[ ,)]' then raise 'no time here'; end if;
           if current_query() ~ 'text.*bytea' then raise 'not both'; end if;
         end $$;
         create event trigger refuse on ddl_command_start when tag in ('CREATE TABLE') execute function refuse()",
    );
    let outcome = sandbox.run("connections test $DB --thorough --only types");
    assert_eq!(
        checks(&outcome, "FAILED"),
        ["types: time", "types: the types above in one table"],
        "{}",
        outcome.stdout
    );
    outcome.exits(&[1]).says("no time here").says("not both").says("29 passed");
    assert_nothing_is_left(sandbox);
}

fn a_rollback_that_commits_is_found(sandbox: &Sandbox) {
    add_users_table(sandbox);
    let relay = Relay::meddling(sandbox.expand("$PORT").parse().unwrap(), |bytes| {
        if let Some(start) = bytes.windows(9).position(|word| word == b"ROLLBACK\0") {
            bytes[start..start + 8].copy_from_slice(b"COMMIT  ");
        }
    });
    let url = format!("postgres://$USER:$PASSWORD@$HOST:{}/$DATABASE?sslmode=disable", relay.port);
    let outcome = sandbox.run(&format!("connections test {url} --thorough --only rollback"));
    outcome.exits(&[1]).says(r#"rollback, append: the table wrongly has 1 row, such as "4|four""#);
    outcome.says("rollback, create: the table that the failed job made is still there");
    assert_eq!(checks(&outcome, "passed"), [""; 0], "{}", outcome.stdout);
    assert_nothing_is_left(sandbox);
}

fn a_table_that_cannot_be_dropped_is_named(sandbox: &Sandbox) {
    sandbox.postgres().execute_as_admin(
        "create function keep() returns event_trigger language plpgsql as $$
         begin
           if exists (select from pg_event_trigger_dropped_objects() where object_name ~ '^longshore_test_.{8}_3$') then
             raise 'this table must stay';
           end if;
         end $$;
         create event trigger keep on sql_drop execute function keep()",
    );
    let outcome = sandbox.run("connections test $DB --thorough --only rejects");
    let [left] = &sandbox.db().tables()[..] else { panic!("{:?} are left", sandbox.db().tables()) };
    outcome.exits(&[3]).says("0 failed").says("this table must stay");
    outcome.says(&format!("cannot remove the scratch table public.{left}"));
}

fn a_user_who_may_not_create_tables_is_told_so(sandbox: &Sandbox) {
    add_users_table(sandbox);
    sandbox.db().execute("create schema sand");
    sandbox.postgres().execute_as_admin("alter schema public owner to postgres");
    sandbox.run("connections test $DB").succeeds();
    let outcome = sandbox.run("connections test $DB --thorough");
    outcome.exits(&[2]).says("cannot make scratch tables").says("needs the right to create").never_says("FAILED");

    sandbox.run("connections test $DB --thorough --only rejects --schema sand").succeeds().says("sand.longshore_test_");
    assert_nothing_is_left(sandbox);
}

fn a_user_who_may_not_drop_tables_is_left_with_one(sandbox: &Sandbox) {
    sandbox.db().execute_as_admin(&sandbox.expand("revoke drop on $DATABASE.* from $USER"));
    let outcome = sandbox.run("connections test $DB --thorough");
    let [left] = &sandbox.db().tables()[..] else { panic!("{:?} are left", sandbox.db().tables()) };
    outcome
        .exits(&[3])
        .says("needs the right to create, fill and drop")
        .says("cannot remove the scratch table")
        .says(left);

    sandbox.db().execute_as_admin(&sandbox.expand("revoke create on $DATABASE.* from $USER"));
    sandbox.run("connections test $DB --thorough").exits(&[2]).says("cannot make scratch tables").says("denied");
}
