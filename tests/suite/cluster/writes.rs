//! Workers fill staging tables and the parts of data sets, with the rows, rejects and counts of one machine.

use std::process::Command;

use rustix::process::Signal;

use super::answers::counts;
use super::reads::name_the_database;
use crate::harness::needs::need_cluster;
use crate::harness::workers::Workers;
use crate::harness::{Sandbox, trials};

trials! {
    NoDatabase: [each_worker_writes_a_part, a_folder_that_is_not_shared_is_written_by_the_coordinator],
    Postgres: [
        workers_stage_a_table, an_early_reject_stops_the_load, an_empty_input_is_still_refused,
        a_lost_writer_leaves_the_table, workers_without_the_password_leave_it_to_the_coordinator,
    ],
    Oracle: [workers_stage_for_a_direct_path],
}

const WORKERS: [&str; 3] = ["--partitions 1", "--partitions 3", "--partitions 2"];
/// What the coordinator logs when the workers write.
const AGREED: &str = "the workers write";

fn workers_with_the_password(sandbox: &Sandbox) -> Workers {
    name_the_database(sandbox);
    sandbox.set_env("DW", &sandbox.expand("$PASSWORD"));
    Workers::start(sandbox, &WORKERS)
}

/// Some keys come twice and far apart, some kinds have no parent, and some notes are too long or missing.
fn write_load(sandbox: &Sandbox, rows: usize, target: &str) {
    let row = |number: usize| {
        let id = if number % 211 == 210 { number / 3 } else { number };
        let note = match number % 307 {
            5 => "far too long for it".to_owned(),
            6 => String::new(),
            _ => format!("n{number}"),
        };
        format!("{id},{},{note}", number % 401)
    };
    sandbox.write_rows("in.csv", "id,kind,note", (0..rows).map(row));
    sandbox.write(
        "job.yaml",
        &format!(
            "stages:
  rows: {{type: read_file, path: in.csv, columns: {{id: integer, kind: integer, note: text}}}}
  load: {{type: write_db, input: rows, db: dw, table: t, route: staged, {target}}}
  bad: {{type: write_file, input: load.rejects, path: bad.csv}}"
        ),
    );
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "40");
}

/// Runs the job on one machine and on the workers, each time on the table that `create` makes.
fn compare_loads(sandbox: &Sandbox, create: &str, workers: &Workers) {
    let [alone, shared] = [String::new(), workers.flag()].map(|flags| {
        sandbox.db().execute(create);
        let outcome = sandbox.run(&format!("run job.yaml --report run.json --verbose {flags}"));
        assert_eq!(outcome.succeeds().stderr.contains(AGREED), !flags.is_empty(), "{}", outcome.stderr);
        let rows = sandbox.db().query("select id, kind, note from t order by id, note");
        sandbox.db().execute("drop table t");
        (counts(sandbox), sandbox.read("bad.csv"), rows)
    });
    assert!(alone.1.lines().count() > 2 && alone.2.len() > 200, "{create} should take some rows and refuse some");
    assert_eq!((&shared.0, &shared.1), (&alone.0, &alone.1), "{create}");
    assert!(shared.2 == alone.2, "the rows differ in {create}");
    assert!(sandbox.db().tables().iter().all(|table| !table.contains("staging")));
}

fn workers_stage_a_table(sandbox: &Sandbox) {
    sandbox
        .db()
        .execute("create table kinds as select generate_series(0, 397) as kind; alter table kinds add unique (kind)");
    write_load(sandbox, 4_000, "");
    let workers = workers_with_the_password(sandbox);
    let keyed =
        "create table t (id int primary key, kind int references kinds (kind) check (kind <> 7), note varchar(8))";
    for create in [
        "create table t (id int, kind int, note varchar(8) not null)",
        keyed,
        // This one cannot be swapped, and refuses the staged rows as a set, so all are sent again.
        &format!("{keyed}; insert into t values (3000, 1, 'old')"),
        "create table t (id int, kind int, note varchar(8)); insert into t values (-1, 1, 'old')",
    ] {
        compare_loads(sandbox, create, &workers);
    }
}

fn workers_stage_for_a_direct_path(sandbox: &Sandbox) {
    write_load(sandbox, 400, "");
    let workers = workers_with_the_password(sandbox);
    compare_loads(sandbox, "create table t (id integer, kind integer, note varchar(8) not null)", &workers);
}

/// `rows` is the count of those that are generated, and `note` their second column.
fn start_with_generated(sandbox: &Sandbox, rows: &str, note: &str) -> Workers {
    sandbox.db().execute("create table t (id bigint, note varchar(3)); insert into t values (-1, 'old')");
    sandbox.write(
        "job.yaml",
        &format!(
            "stages:
  rows: {{type: generate, rows: {rows}, columns: {{id: '@INROWNUM', note: \"{note}\"}}}}
  load: {{type: write_db, input: rows, db: dw, table: t, mode: truncate}}"
        ),
    );
    workers_with_the_password(sandbox)
}

fn the_table_is_as_it_was(sandbox: &Sandbox) {
    assert_eq!(sandbox.db().query("select id from t"), ["-1"]);
    assert_eq!(sandbox.db().tables(), ["t"]);
}

/// The input would last for days.
fn an_early_reject_stops_the_load(sandbox: &Sandbox) {
    let workers = start_with_generated(sandbox, "1000000000000", "If @INROWNUM = 5 Then 'too long' Else 'ok'");
    (sandbox.run(&format!("run job.yaml --verbose {}", workers.flag())).exits(&[1]))
        .says(AGREED)
        .says("nothing reads the rejects")
        .says("too long");
    the_table_is_as_it_was(sandbox);
}

fn an_empty_input_is_still_refused(sandbox: &Sandbox) {
    let workers = start_with_generated(sandbox, "0", "'ok'");
    let [alone, shared] = [String::new(), workers.flag()].map(|flags| sandbox.run(&format!("run job.yaml {flags}")));
    assert_eq!(shared.exits(&[1]).stderr, alone.exits(&[1]).stderr);
    the_table_is_as_it_was(sandbox);
}

fn a_lost_writer_leaves_the_table(sandbox: &Sandbox) {
    let workers = start_with_generated(sandbox, "1000000000000", "'ok'");
    let mut job = sandbox.start(&format!("run job.yaml --verbose {}", workers.flag()));
    let copies = "select count(*) >= 3 from pg_stat_activity where datname = current_database() and query like 'COPY%'";
    job.wait_until("all workers write", || sandbox.db().query(copies) == ["t"]);
    workers.running[1].signal(Signal::KILL);
    job.wait().exits(&[1]).says(AGREED).says(&format!("lost worker localhost:{}", workers.ports[1]));
    the_table_is_as_it_was(sandbox);
}

fn workers_without_the_password_leave_it_to_the_coordinator(sandbox: &Sandbox) {
    sandbox.db().execute("create table s as select generate_series(1, 500) as id");
    let workers = Workers::start(sandbox, &WORKERS[..2]);
    name_the_database(sandbox);
    sandbox.set_env("DW", &sandbox.expand("$PASSWORD"));
    sandbox.write(
        "job.yaml",
        "stages:
  rows: {type: read_db, db: dw, table: s}
  next: {type: transform, input: rows, set: {id: id + 1}}
  load: {type: write_db, input: next, db: dw, table: t, route: staged}",
    );
    (sandbox.run(&format!("run job.yaml {}", workers.flag())).succeeds())
        .says("note: rows runs on the coordinator: worker localhost:")
        .says("note: load runs on the coordinator");
    assert_eq!(sandbox.db().query("select count(*), max(id) from t"), ["500|501"]);
}

/// Writes a data set in `folder`, reads it back, and returns the count of its parts.
fn parts_written(sandbox: &Sandbox, folder: &str, flags: &str) -> usize {
    let rows = "rows: {type: generate, rows: 3000, columns: {id: '@INROWNUM'}}";
    let few = "few: {type: filter, input: rows, where: 'Mod(id, 700) > 100'}";
    let out = format!("out: {{type: write_file, input: few, path: {folder}/rows.ds}}");
    sandbox.write("job.yaml", &format!("stages:\n  {rows}\n  {few}\n  {out}"));
    sandbox.run(&format!("run job.yaml --partitions 2 {flags}")).succeeds();
    sandbox.run(&format!("copy {folder}/rows.ds out.csv")).succeeds();
    assert_eq!(sandbox.csv("out.csv").integers("id"), Vec::from_iter((1..=3000).filter(|id| id % 700 > 100)));
    assert!(!sandbox.files().iter().any(|name| name.ends_with(".tmp")));
    sandbox.files().iter().filter(|name| name.ends_with(".arrow")).count()
}

fn each_worker_writes_a_part(sandbox: &Sandbox) {
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "30");
    let workers = Workers::start(sandbox, &WORKERS);
    // The second run replaces the parts of the first.
    for _ in 0..2 {
        assert_eq!(parts_written(sandbox, "new/folder", &workers.flag()), WORKERS.len());
    }

    // Partitions that the job chooses are kept, so the coordinator writes those.
    let job = sandbox.read("job.yaml").replace("input: few,", "input: few, partition: {method: hash, keys: [id]},");
    sandbox.write("job.yaml", &job);
    (sandbox.run(&format!("explain job.yaml {}", workers.flag())).succeeds())
        .says("out (write_file) runs on the coordinator: a result depends on which partition");
}

/// The worker has a folder of its own in that place, as it would on another machine.
fn a_folder_that_is_not_shared_is_written_by_the_coordinator(sandbox: &Sandbox) {
    need_cluster();
    crate::harness::need("privileges");
    sandbox.write("sets/other", "");
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "30");
    let mut elsewhere = Command::new("unshare");
    let script = r#"mount -t tmpfs none sets && exec "$0" "$@""#;
    elsewhere.args(["--map-root-user", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_longshore")]);
    let mut apart = sandbox.spawn(elsewhere, "worker --listen 127.0.0.1:0");
    let workers = Workers::start(sandbox, &WORKERS[..2]);
    let flag = format!("{},{}", workers.flag(), apart.wait_for_words("listening on "));
    assert_eq!(parts_written(sandbox, "sets", &flag), 2);
}
