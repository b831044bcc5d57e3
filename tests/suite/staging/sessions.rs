//! What other sessions can do, and see, while rows are staged.

use std::thread;

use rustix::process::Signal;

use super::{oid_of, staging_tables};
use crate::harness::feed::{self, Feed};
use crate::harness::process::Running;
use crate::harness::server::PRIMARY;
use crate::harness::{Sandbox, trials, wait_until};

trials! {
    Postgres: [
        readers_keep_the_old_rows,
        a_row_written_during_a_reload_is_kept,
        a_row_written_during_a_first_load_is_kept,
        what_is_attached_during_the_load_is_kept,
        an_open_reader_of_an_empty_table_holds_up_nothing,
        no_snapshot_shows_a_row_that_is_rejected,
        a_killed_run_leaves_a_private_table_that_is_removed,
        a_stopped_run_leaves_nothing,
        a_large_load_wakes_the_wal_writer,
        a_transaction_that_reads_and_then_writes_fails_no_reload,
        a_lock_on_the_staging_table_holds_up_nothing,
        no_snapshot_shows_one_table_without_the_other,
    ],
    NoDatabase: [a_standby_gets_the_rows_by_one_commit],
}

const TABLE: &str = "create table t (id integer primary key, note text)";
const WITH_OLD_ROW: &str = "create table t (id integer primary key, note text); insert into t values (-1, 'old')";

/// A load that has begun to stage its rows, and goes on until the feed is finished.
fn start_load(sandbox: &Sandbox, mode: &str) -> (Running, Feed) {
    let _ = std::fs::remove_file(sandbox.path("in.csv"));
    let feed = Feed::start(&sandbox.path("in.csv"));
    let earlier = staging_tables(sandbox);
    let copy = format!("copy in.csv $DB --table t --columns id=integer,note=text --memory 64MB --mode {mode}");
    let mut running = sandbox.start(&copy);
    running.wait_until("rows are staged", || staging_tables(sandbox).iter().any(|table| !earlier.contains(table)));
    feed.hold();
    (running, feed)
}

fn count(sandbox: &Sandbox) -> usize {
    sandbox.db().query("select count(*) from t").concat().parse().unwrap()
}

fn a_large_load_wakes_the_wal_writer(sandbox: &Sandbox) {
    sandbox.db().execute(TABLE);
    let feed = Feed::start(&sandbox.path("in.csv"));
    let mut running = sandbox.start("copy in.csv $DB --table t --columns id=integer,note=text --memory 64MB");
    let wakers = "select count(*) from pg_stat_activity where datname = current_database() and query like '-- %WAL%'";
    running.wait_until("a session wakes it", || sandbox.db().query(wakers) == ["1"]);
    let rows = feed.finish();
    running.wait().succeeds();
    assert_eq!(count(sandbox), rows);
}

fn readers_keep_the_old_rows(sandbox: &Sandbox) {
    sandbox.db().execute(WITH_OLD_ROW);
    let mut rows = 1;
    for mode in ["truncate", "replace"] {
        let (running, feed) = start_load(sandbox, mode);
        assert_eq!(count(sandbox), rows);
        rows = feed.finish();
        running.wait().succeeds();
        assert_eq!(count(sandbox), rows);
    }
}

fn a_row_written_during_a_reload_is_kept(sandbox: &Sandbox) {
    write_during_a_reload(sandbox, "insert into t values (0, 'meanwhile')");
}

/// Another session runs `script`, which adds the row 0. It has to wait, and its row must be in the new table.
fn write_during_a_reload(sandbox: &Sandbox, script: &'static str) {
    sandbox.db().execute(WITH_OLD_ROW);
    let (running, feed) = start_load(sandbox, "truncate");
    let mut other = sandbox.postgres().session();
    let writing = thread::spawn(move || other.batch_execute(script).unwrap());
    wait_until("the other session waits", || sandbox.postgres().someone_waits_for_a_lock());
    let rows = feed.finish();
    running.wait().succeeds();
    writing.join().unwrap();
    assert_eq!(sandbox.db().query("select note from t where id <= 0"), ["meanwhile"]);
    assert_eq!(count(sandbox), rows + 1);
}

fn a_row_written_during_a_first_load_is_kept(sandbox: &Sandbox) {
    let db = sandbox.db();
    db.execute(TABLE);
    let (running, feed) = start_load(sandbox, "append --rejects bad.csv");
    db.execute("insert into t values (0, 'meanwhile'), (5, 'meanwhile')");
    let rows = feed.finish();
    running.wait().succeeds();
    assert_eq!(db.query("select id from t where note = 'meanwhile' order by 1"), ["0", "5"]);
    assert_eq!(count(sandbox), rows + 1);
    assert!(sandbox.read("bad.csv").contains("Key (id)=(5) already exists"));
    assert_eq!(db.tables(), ["t"]);
}

fn what_is_attached_during_the_load_is_kept(sandbox: &Sandbox) {
    let db = sandbox.db();
    for (change, trace) in [
        ("create view v as select id from t", "select count(*) > 0 from v"),
        ("create index later on t (note)", "select to_regclass('later') is not null"),
        ("alter table t add later integer default 3", "select min(later) = 3 from t"),
        ("grant select on t to by_certificate", "select has_table_privilege('by_certificate', 't', 'select')"),
    ] {
        db.execute(&format!("drop table if exists t cascade; {TABLE}"));
        let (running, feed) = start_load(sandbox, "append");
        db.execute(change);
        let rows = feed.finish();
        running.wait().succeeds();
        assert_eq!((count(sandbox), db.query(trace).concat()), (rows, "t".to_owned()), "{change}");
        assert_eq!(db.tables(), ["t"]);
    }
}

fn an_open_reader_of_an_empty_table_holds_up_nothing(sandbox: &Sandbox) {
    sandbox.db().execute(TABLE);
    let mut reader = sandbox.postgres().session();
    reader.batch_execute("begin isolation level repeatable read; select from t").unwrap();
    let (running, feed) = start_load(sandbox, "append");
    let rows = feed.finish();
    running.wait().succeeds();
    assert_eq!((count(sandbox), reader.query("select from t", &[]).unwrap().len()), (rows, 0));
}

fn no_snapshot_shows_a_row_that_is_rejected(sandbox: &Sandbox) {
    let db = sandbox.db();
    db.execute(
        "create table parent (id integer primary key); insert into parent values (1);
         create function held(integer) returns integer immutable language plpgsql
             as 'begin perform pg_advisory_xact_lock_shared(1); return $1; end';
         create table t (id integer references parent); create index on t (held(id));
         select pg_advisory_lock(1)",
    );
    let old = oid_of(sandbox, "t");
    sandbox.write("in.csv", "id\n1\n2\n");
    let mut running = sandbox.start("copy in.csv $DB --table t --route staged --rejects bad.csv");
    running.wait_until("the index is being built", || sandbox.postgres().someone_waits_for_a_lock());
    // The orphan is committed in the staging table now, and has yet to be found.
    let mut reader = sandbox.postgres().session();
    reader.batch_execute("begin isolation level repeatable read; select 1").unwrap();
    db.execute("select pg_advisory_unlock(1)");
    running.wait().succeeds();
    assert_eq!(reader.query("select from t", &[]).unwrap().len(), 0);
    assert_eq!((db.query("select id from t"), oid_of(sandbox, "t")), (vec!["1".to_owned()], old));
}

fn a_killed_run_leaves_a_private_table_that_is_removed(sandbox: &Sandbox) {
    let db = sandbox.db();
    db.execute(&format!("{WITH_OLD_ROW}; alter default privileges grant select on tables to public"));
    sandbox.write("one.csv", "id\n1\n");
    sandbox.set_env("PGPASSWORD", &sandbox.expand("$PASSWORD"));
    let another_run = "copy one.csv $DB --table other";
    for (remover, words) in [("clean", "removed the staging table"), ("recover $DB", "dropped the"), (another_run, "")]
    {
        let (running, _feed) = start_load(sandbox, "truncate");
        sandbox.run(remover).succeeds();
        let [staging] = &staging_tables(sandbox)[..] else { panic!("{remover} has taken a running job's table") };
        running.signal(Signal::KILL);
        running.wait();
        let is_alone = || db.query("select count(*) from pg_stat_activity where usename = current_user") == ["1"];
        wait_until("the server has noticed", is_alone);

        assert_eq!(db.query(&format!("select has_table_privilege('by_certificate', '{staging}', 'select')")), ["f"]);
        assert_eq!(db.query("select note from t"), ["old"]);
        sandbox.run(remover).succeeds().says(words);
        assert_eq!(staging_tables(sandbox), [""; 0]);
    }

    // The name alone does not make a table ours.
    db.execute("create table longshore_staging_000000ab_1 (id integer)");
    sandbox.run(another_run).succeeds();
    assert_eq!(staging_tables(sandbox).len(), 1);
}

fn a_stopped_run_leaves_nothing(sandbox: &Sandbox) {
    sandbox.db().execute(WITH_OLD_ROW);
    let (running, _feed) = start_load(sandbox, "replace");
    running.signal(Signal::TERM);
    running.wait().exits(&[1]);
    assert_eq!((sandbox.db().tables(), count(sandbox)), (vec!["t".to_owned()], 1));
}

fn a_transaction_that_reads_and_then_writes_fails_no_reload(sandbox: &Sandbox) {
    write_during_a_reload(sandbox, "begin; select from t; insert into t values (0, 'meanwhile'); commit");
}

/// A dump of the database takes such a lock on every table.
fn a_lock_on_the_staging_table_holds_up_nothing(sandbox: &Sandbox) {
    sandbox.db().execute("create table t (id integer primary key check (id <> 0), note text)");
    let (running, feed) = start_load(sandbox, "append");
    let mut dump = sandbox.postgres().session();
    dump.batch_execute(&format!("begin; lock {} in access share mode", staging_tables(sandbox)[0])).unwrap();
    let rows = feed.finish();
    running.wait().succeeds();
    assert_eq!(count(sandbox), rows);
    dump.batch_execute("commit").unwrap();
    sandbox.write("more.csv", "id,note\n-1,later\n");
    sandbox.run("copy more.csv $DB --table t").succeeds();
    assert_eq!(sandbox.db().tables(), ["t"]);
}

fn no_snapshot_shows_one_table_without_the_other(sandbox: &Sandbox) {
    sandbox.db().execute(&format!("{TABLE}; create table first (id integer); create index on first (id)"));
    sandbox.write("first.csv", "id\n1\n");
    let feed = Feed::start(&sandbox.path("in.csv"));
    let job = "stages:
  one: {type: read_file, path: first.csv}
  first: {type: write_db, input: one, db: \"$DB\", table: first, route: staged}
  rows: {type: read_file, path: in.csv, columns: {id: integer, note: text}}
  t: {type: write_db, input: rows, db: \"$DB\", table: t, route: direct}
";
    sandbox.write("job.yaml", job);
    let mut running = sandbox.start("run job.yaml --memory 64MB");
    // Its index is built after its rows have been committed.
    let indexed = "select count(*) from pg_indexes where tablename like 'longshore_staging_%'";
    running.wait_until("the first table is staged", || sandbox.db().query(indexed) == ["1"]);
    feed.hold();
    let mut reader = sandbox.postgres().session();
    reader.batch_execute("begin isolation level repeatable read; select 1").unwrap();
    feed.finish();
    running.wait().succeeds();
    assert_eq!(reader.query("select from first union all select from t", &[]).unwrap().len(), 0);
    assert_eq!(sandbox.db().query("select id from first"), ["1"]);
}

fn a_standby_gets_the_rows_by_one_commit(_: &Sandbox) {
    let sandbox = &Sandbox::on_postgres(&PRIMARY);
    sandbox.db().execute(WITH_OLD_ROW);
    sandbox.postgres().execute_as_admin("select pg_create_physical_replication_slot('standby')");
    sandbox.write_rows("in.csv", feed::HEADER, (1..=10_000).map(feed::row));
    let job = |options: &str| {
        let load = format!("type: write_db, input: rows, db: '$DB', table: t, mode: truncate{options}");
        sandbox.write("job.yaml", &format!("stages:\n  rows: {{type: read_file, path: in.csv}}\n  load: {{{load}}}"));
        sandbox.run("explain job.yaml")
    };
    job(", writers: 3").says("up to 3 writers");
    job(", after_sql: select 1").says("direct: a standby");
    job("").says("one writer fills");
    let oid = oid_of(sandbox, "t");
    sandbox.run("run job.yaml").succeeds();
    assert_ne!(oid_of(sandbox, "t"), oid);

    // To take out a reject is a second commit.
    sandbox.write_rows("in.csv", feed::HEADER, (1..=9_000).chain([1]).map(feed::row));
    let oid = oid_of(sandbox, "t");
    sandbox.run("copy in.csv $DB --table t --mode truncate --rejects bad.csv").succeeds().says("standby");
    assert_eq!((oid_of(sandbox, "t"), count(sandbox)), (oid, 9_000));
}
