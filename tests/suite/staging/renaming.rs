//! Where DDL commits, tables are built aside and renamed, and Oracle's rows are staged.

use rustix::process::Signal;

use super::staging_tables;
use crate::harness::feed::{self, Feed};
use crate::harness::process::Running;
use crate::harness::{Sandbox, trials, wait_until};

trials! {
    CommittingDdl: [a_failed_job_leaves_the_old_table, a_killed_run_leaves_a_table_that_is_removed],
    EachMariadb: [
        a_truncated_table_is_the_same_table,
        rows_written_meanwhile_are_kept,
        a_trigger_prevents_a_renaming,
        a_key_that_refers_to_the_table_stays_with_it,
        so_does_one_that_the_user_cannot_see,
    ],
    Mariadb: [without_a_connection_for_each_table_none_is_renamed],
    Oracle: [staged_rows_are_published_by_the_direct_path, a_row_written_meanwhile_keeps_the_old_table],
}

fn make_table(sandbox: &Sandbox, name: &str) {
    sandbox.db().execute(&format!("create table {name} (id integer primary key, note varchar(600))"));
    sandbox.db().execute(&format!("insert into {name} values (-1, 'old')"));
}

/// A load that has made its staging table, and goes on until the feed is finished.
fn start(sandbox: &Sandbox, command: &str) -> (Running, Feed) {
    let _ = std::fs::remove_file(sandbox.path("in.csv"));
    let feed = Feed::start(&sandbox.path("in.csv"));
    let mut running = sandbox.start(command);
    running.wait_until("a table is staged", || staging_tables(sandbox).iter().any(|name| !name.ends_with("_0")));
    feed.hold();
    (running, feed)
}

fn a_failed_job_leaves_the_old_table(sandbox: &Sandbox) {
    make_table(sandbox, "t");
    sandbox.write("in.csv", "id,note\n1,a\nx,b\n");
    for options in ["--table t --mode replace", "--table t --mode replace --method upsert --keys id", "--table new"] {
        sandbox.run(&format!("copy in.csv $DB --columns id=integer,note=text {options}")).exits(&[1]);
        assert_eq!(sandbox.db().tables(), ["t"]);
        assert_eq!(sandbox.db().query("select note from t"), ["old"]);
    }
    sandbox.write("in.csv", "id,note\n1,a\n1,b\n");
    sandbox.run("copy in.csv $DB --table t --mode replace --method upsert --keys id").succeeds();
    assert_eq!(sandbox.db().tables(), ["t"]);
    assert_eq!(sandbox.db().query("select note from t"), ["b"]);
}

fn a_killed_run_leaves_a_table_that_is_removed(sandbox: &Sandbox) {
    make_table(sandbox, "t");
    let copy = "copy in.csv $DB --table t --columns id=integer,note=text --memory 64MB --mode replace --route direct";
    let (running, _feed) = start(sandbox, copy);
    let staged = staging_tables(sandbox);
    sandbox.run("recover $DB").succeeds();
    assert_eq!(staging_tables(sandbox), staged, "a running job has lost its table");
    assert_eq!(sandbox.db().query("select note from t"), ["old"]);
    running.signal(Signal::KILL);
    running.wait();

    sandbox.write("one.csv", "id\n1\n");
    wait_until("the next run has cleared up", || {
        sandbox.run("copy one.csv $DB --table other").succeeds();
        staging_tables(sandbox).is_empty()
    });
    assert_eq!(sandbox.db().query("select note from t"), ["old"]);
}

fn a_truncated_table_is_the_same_table(sandbox: &Sandbox) {
    let db = sandbox.db();
    db.execute(
        "create table t (id integer auto_increment primary key, code varchar(9) collate utf8mb4_bin comment 'a code',
                         size integer default 3, unique key by_code (code), index (size)) comment 'it''s a table';
         insert into t (code) values ('old'), ('older');
         create view v as select id, code, size from t",
    );
    let definition = || db.query("show create table t").concat();
    let before = definition();
    sandbox.write("in.csv", "code\na\na\n");
    sandbox.run("copy in.csv $DB --table t --mode truncate").exits(&[1]);
    assert_eq!(db.query("select code from v order by id"), ["old", "older"]);

    sandbox.run("copy in.csv $DB --table t --mode truncate --rejects bad.csv").succeeds();
    assert_eq!(db.query("select code, size from v"), ["a|3"]);
    assert!(sandbox.read("bad.csv").contains("by_code") && !sandbox.read("bad.csv").contains("staging"));
    let without_counter =
        |text: String| text.split(' ').filter(|word| !word.starts_with("AUTO_INCREMENT=")).collect::<String>();
    assert_eq!(without_counter(definition()), without_counter(before));
    assert_eq!(staging_tables(sandbox), [""; 0]);
}

fn rows_written_meanwhile_are_kept(sandbox: &Sandbox) {
    let db = sandbox.db();
    ["a", "z"].iter().for_each(|table| make_table(sandbox, table));
    sandbox.write("late.csv", "id,note\n0,meanwhile\n");
    sandbox.write(
        "job.yaml",
        "stages:
           rows: {type: read_file, path: in.csv, columns: {id: integer, note: text}}
           a: {type: write_db, input: rows, db: '$DB', table: a, mode: truncate}
           z: {type: write_db, input: rows, db: '$DB', table: z, mode: truncate}",
    );
    let (running, feed) = start(sandbox, "run job.yaml --memory 64MB");
    wait_until("the old tables are guarded", || db.is_being_loaded());
    let writers = ["a", "z"].map(|table| sandbox.start(&format!("copy late.csv $DB --table {table} --no-lock")));
    let waiting = "select count(*) from information_schema.processlist where state like 'Waiting for table%'";
    wait_until("both writers wait", || db.query(waiting) == ["2"]);
    assert_eq!(db.query("select note from z"), ["old"]);
    let rows = feed.finish();
    running.wait().succeeds();
    for (writer, table) in writers.into_iter().zip(["a", "z"]) {
        writer.wait().succeeds();
        assert_eq!(db.query(&format!("select count(*), min(id) from {table}")), [format!("{}|0", rows + 1)]);
    }
}

fn without_a_connection_for_each_table_none_is_renamed(sandbox: &Sandbox) {
    let mut job = "stages:\n  rows: {type: read_file, path: in.csv}\n".to_owned();
    for table in (0..5).map(|number| format!("t{number}")) {
        make_table(sandbox, &table);
        job += &format!("  {table}: {{type: write_db, input: rows, db: '$DB', table: {table}, mode: truncate}}\n");
    }
    sandbox.write("in.csv", "id,note\n1,new\n");
    sandbox.write("job.yaml", &job);
    assert!(!sandbox.run("explain job.yaml").succeeds().stdout.contains("cannot spare"));
    sandbox.db().execute_as_admin(&sandbox.expand("alter user $DATABASE with max_user_connections 8"));
    sandbox.run("explain job.yaml").succeeds().says("cannot spare a connection");
    sandbox.run("run job.yaml").succeeds();
    assert_eq!(sandbox.db().query("select note from t4"), ["new"]);
}

fn a_row_written_meanwhile_keeps_the_old_table(sandbox: &Sandbox) {
    make_table(sandbox, "t");
    let copy = "copy in.csv $DB --table t --columns id=integer,note=text --memory 64MB --mode replace --route direct";
    let (running, feed) = start(sandbox, copy);
    sandbox.write("late.csv", "id,note\n0,meanwhile\n");
    let mut writer = sandbox.start("copy late.csv $DB --table t --no-lock");
    let waiting = "select count(*) from v$session where wait_class = 'Application' and username = user";
    writer.wait_until("the writer waits", || sandbox.db().query(waiting) == ["1"]);
    feed.finish();
    running.wait().exits(&[1]).says("another session has written");
    writer.wait().succeeds();
    sandbox.run("copy late.csv $DB --table t --method upsert").succeeds();
    assert_eq!(sandbox.db().query("select note from t order by id"), ["old", "meanwhile"]);
    assert_eq!(sandbox.db().tables(), ["t"]);
}

fn a_trigger_prevents_a_renaming(sandbox: &Sandbox) {
    make_table(sandbox, "t");
    sandbox.db().execute("create trigger shout before insert on t for each row set new.note = upper(new.note)");
    sandbox.write("in.csv", "id,note\n1,new\n");
    for _ in 0..2 {
        sandbox.run("copy in.csv $DB --table t --mode truncate").succeeds();
        assert_eq!(sandbox.db().query("select note from t"), ["NEW"]);
    }
}

fn a_key_that_refers_to_the_table_stays_with_it(sandbox: &Sandbox) {
    sandbox.db().execute(
        "create table t (id integer primary key, code integer unique); insert into t values (1, 1);
         create table child (code integer, foreign key (code) references t (code)); insert into child values (1)",
    );
    sandbox.write("in.csv", "id,code\n2,2\n");
    for mode in ["truncate", "replace"] {
        sandbox.run(&format!("copy in.csv $DB --table t --mode {mode}")).exits(&[1, 2]);
        assert_eq!(sandbox.db().query("select id from t join child using (code)"), ["1"]);
    }
}

fn so_does_one_that_the_user_cannot_see(sandbox: &Sandbox) {
    let db = sandbox.db();
    make_table(sandbox, "t");
    db.execute_as_admin(&sandbox.expand(
        "create database hidden_$DATABASE;
         create table hidden_$DATABASE.child (id integer, foreign key (id) references $DATABASE.t (id))",
    ));
    sandbox.write("in.csv", "id,note\n1,new\n");
    for mode in ["truncate", "replace"] {
        sandbox.run(&format!("copy in.csv $DB --table t --mode {mode}")).exits(&[1, 2]);
        assert_eq!((db.query("select note from t").concat(), db.tables()), ("old".to_owned(), vec!["t".to_owned()]));
    }
    db.execute_as_admin(
        &sandbox.expand("insert into hidden_$DATABASE.child values (-1); drop database hidden_$DATABASE"),
    );
}

fn staged_rows_are_published_by_the_direct_path(sandbox: &Sandbox) {
    let db = sandbox.db();
    make_table(sandbox, "t");
    sandbox.write_rows("in.csv", feed::HEADER, (1..=10_000).map(feed::row));
    sandbox.write(
        "job.yaml",
        "stages:
           rows: {type: read_file, path: in.csv}
           load: {type: write_db, input: rows, db: '$DB', table: t}",
    );
    sandbox.run("explain job.yaml").succeeds().says("staged: up to 4 writers").says("INSERT /*+ APPEND */ INTO");
    sandbox.run("run job.yaml").succeeds();
    assert_eq!(db.query("select count(*), max(id) from t"), ["10001|10000"]);
    assert_eq!(db.tables(), ["t"]);

    sandbox.write("in.csv", "id,note\n0,new\n-1,again\n0,twice\n");
    sandbox.run("copy in.csv $DB --table t --route staged --rejects bad.csv").succeeds();
    assert_eq!(db.query("select note from t where id <= 0 order by id"), ["old", "new"]);
    assert_eq!(sandbox.read("bad.csv").lines().filter(|line| line.contains("ORA-00001")).count(), 2);
    assert_eq!(db.tables(), ["t"]);
}
