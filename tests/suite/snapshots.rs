//! What a job's reads, and the SQL around them, see of another session's commits.

use crate::harness::process::Outcome;
use crate::harness::{Profile, Sandbox, feed, trials};

trials! {
    EachDatabase: [
        after_sql_removes_no_unread_row,
        after_sql_beside_a_target_removes_no_unread_row,
        a_marked_batch_passes_while_rows_keep_coming,
        tables_are_read_as_of_one_moment,
        reads_that_wait_for_each_other_both_end,
    ],
    EachMariadb: [a_table_without_a_snapshot_is_read_in_one_statement],
    Sqlite: [more_sources_than_connections_all_end],
    EachPostgres: [a_table_is_locked_until_it_is_read],
}

/// The program holds its rows back until the test lets it go.
const GATE: &str = "{type: generic, input: source, sequential: true,
    command: [sh, -c, 'cat >held; touch waiting; until [ -e go ]; do sleep 0.02; done; cat held']}";

/// Lets a reader and a writer of SQLite work side by side, as they do on the other databases.
fn allow_writers(sandbox: &Sandbox) {
    if sandbox.profile().database() == Profile::Sqlite {
        sandbox.db().query("pragma journal_mode = wal");
    }
}

/// Runs the job, and commits `sql` once the stage `source` has ended.
fn run_beside(sandbox: &Sandbox, job: &str, sql: &str) -> Outcome {
    allow_writers(sandbox);
    sandbox.write("job.yaml", job);
    let mut running = sandbox.start("run job.yaml --partitions 2");
    running.wait_until("the rows are read", || sandbox.path("waiting").exists());
    sandbox.db().execute(sql);
    sandbox.write("go", "");
    running.wait()
}

fn fill_outbox(sandbox: &Sandbox) {
    sandbox.db().execute(
        "create table outbox (id integer, state text); create table sent (id integer, state text);
         insert into outbox values (1, 'new'); insert into outbox values (2, 'new')",
    );
}

fn emptying_outbox(target: &str) -> String {
    format!(
        "stages:
  source: {{type: read_db, db: '$DB', table: outbox, after_sql: delete from outbox}}
  gate: {GATE}
  target: {target}"
    )
}

fn after_sql_removes_no_unread_row(sandbox: &Sandbox) {
    fill_outbox(sandbox);
    let job = emptying_outbox("{type: write_file, input: gate, path: out.csv}");
    let outcome = run_beside(sandbox, &job, "insert into outbox values (3, 'new')");
    let left = || sandbox.db().query("select id from outbox order by id");
    if sandbox.profile().database() == Profile::Postgres {
        outcome.succeeds();
        assert_eq!(left(), ["3"]);
    } else {
        outcome.exits(&[1]).says("changed during the run");
        assert_eq!(left(), ["1", "2", "3"]);
        assert!(!sandbox.path("out.csv").exists());
    }
    sandbox.run("run job.yaml").succeeds();
    assert!(left().is_empty());
}

/// The row that was read is changed in place, so the count of rows tells nothing.
fn after_sql_beside_a_target_removes_no_unread_row(sandbox: &Sandbox) {
    fill_outbox(sandbox);
    let job = emptying_outbox("{type: write_db, input: gate, db: '$DB', table: sent}");
    run_beside(sandbox, &job, "update outbox set state = 'edited' where id = 2")
        .exits(&[1])
        .says("changed during the run");
    assert_eq!(sandbox.db().query("select count(*) from outbox union all select count(*) from sent"), ["2", "0"]);
    sandbox.run("run job.yaml").succeeds();
    assert_eq!(sandbox.db().query("select state from sent order by id"), ["new", "edited"]);
    assert_eq!(sandbox.db().query("select count(*) from outbox"), ["0"]);
}

fn a_marked_batch_passes_while_rows_keep_coming(sandbox: &Sandbox) {
    fill_outbox(sandbox);
    let job = format!(
        "stages:
  source:
    type: read_db
    db: '$DB'
    table: outbox
    before_sql: update outbox set state = 'taken'
    where: state = 'taken'
    after_sql: delete from outbox where state = 'taken'
  gate: {GATE}
  target: {{type: write_db, input: gate, db: '$DB', table: sent}}"
    );
    run_beside(sandbox, &job, "insert into outbox values (3, 'new')").succeeds();
    assert_eq!(sandbox.db().query("select id from outbox"), ["3"]);
    assert_eq!(sandbox.db().query("select id from sent order by id"), ["1", "2"]);
}

/// The second table is read only at its target's turn, which comes after the gate has opened.
fn two_tables() -> String {
    format!(
        "stages:
  source: {{type: read_db, db: '$DB', table: outbox}}
  gate: {GATE}
  first: {{type: write_db, input: gate, db: 'sqlite:copy.db', table: outbox}}
  later: {{type: read_db, db: '$DB', query: select * from sent, split_by: id}}
  late: {{type: write_db, input: later, db: 'sqlite:copy.db', table: sent}}"
    )
}

fn copy_of_sent(sandbox: &Sandbox) -> String {
    sandbox.run("copy sqlite:copy.db out.csv --table sent").succeeds();
    sandbox.read("out.csv")
}

fn tables_are_read_as_of_one_moment(sandbox: &Sandbox) {
    fill_outbox(sandbox);
    sandbox.db().execute("insert into sent values (1, 'old')");
    run_beside(sandbox, &two_tables(), "insert into sent select * from outbox").succeeds().never_says("no_snapshot");
    assert_eq!(copy_of_sent(sandbox), "id,state\n1,old\n");
}

/// The lookup asks for keys while the source, on the same connection, has more rows than any buffer holds.
fn reads_that_wait_for_each_other_both_end(sandbox: &Sandbox) {
    const ROWS: usize = 600;
    sandbox.write_rows("in.csv", feed::HEADER, (1..=ROWS).map(feed::row));
    sandbox.run("copy in.csv $DB --table t").succeeds();
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "10");
    sandbox.write(
        "job.yaml",
        "stages:
  source: {type: read_db, db: '$DB', query: select id from t}
  found:
    type: lookup
    input: source
    references:
      - {db: '$DB', table: t, keys: {id: id}}
  target: {type: write_file, input: found, path: out.csv}",
    );
    sandbox.run("run job.yaml --partitions 2").succeeds();
    let mut ids = sandbox.csv("out.csv").integers("id");
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(1..=ROWS as i64));
}

/// A table that is truncated after a snapshot would look empty in it.
fn a_table_is_locked_until_it_is_read(sandbox: &Sandbox) {
    fill_outbox(sandbox);
    sandbox.db().execute("insert into sent values (1, 'old')");
    let attempt = "do 'begin lock table sent nowait; truncate sent; exception when lock_not_available then null; end'";
    run_beside(sandbox, &two_tables(), attempt).succeeds();
    assert_eq!(copy_of_sent(sandbox), "id,state\n1,old\n");
}

/// Splits would give the rows by their ranges, and one statement gives them as they are stored.
fn a_table_without_a_snapshot_is_read_in_one_statement(sandbox: &Sandbox) {
    sandbox.db().execute("create table t (id integer) engine = MyISAM; insert into t values (9), (1), (8), (2)");
    sandbox.write(
        "job.yaml",
        "stages:
  source: {type: read_db, db: '$DB', table: t, split_by: id}
  target: {type: write_file, input: source, path: out.csv}",
    );
    sandbox.run("run job.yaml --partitions 2").succeeds().says("is read in one stream");
    assert_eq!(sandbox.read("out.csv"), "id\n9\n1\n8\n2\n");
}

/// The funnel takes its inputs in turn, so the later sources stand still on the connections that they share with others.
fn more_sources_than_connections_all_end(sandbox: &Sandbox) {
    const SOURCES: usize = 70;
    sandbox.db().execute(
        "create table t (id integer);
         with recursive each (n) as (select 1 union all select n + 1 from each where n < 200) insert into t select n from each",
    );
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "10");
    let names: Vec<_> = (0..SOURCES).map(|number| format!("s{number}")).collect();
    let sources: String =
        names.iter().map(|name| format!("  {name}: {{type: read_db, db: '$DB', table: t}}\n")).collect();
    let rest = format!(
        "  all: {{type: funnel, inputs: [{}], mode: sequence}}\n  load: {{type: write_db, input: all, db: '$DB', table: copies}}",
        names.join(", ")
    );
    sandbox.write("job.yaml", &format!("stages:\n{sources}{rest}"));
    sandbox.run("run job.yaml --partitions 2").succeeds();
    assert_eq!(
        sandbox.db().query("select count(*), sum(id) from copies"),
        [format!("{}|{}", SOURCES * 200, SOURCES * 20_100)]
    );
}
