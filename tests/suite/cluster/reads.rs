//! Each worker reads only its share of a source.

use std::fs;

use super::answers::counts;
use crate::harness::process::Running;
use crate::harness::workers::Workers;
use crate::harness::{Sandbox, trials};

trials! {
    NoDatabase: [no_worker_reads_all_of_a_text_file, text_that_cannot_be_sought_comes_from_the_coordinator],
    Oracle: [splits_run_on_workers],
    OdbcPostgres: [splits_share_the_coordinators_snapshot],
    Mariadb: [splits_without_a_common_moment_must_be_asked_for],
}

/// The bytes that it has asked the system for, from files and sockets alike.
fn bytes_read(worker: &Running) -> u64 {
    let counters = fs::read_to_string(format!("/proc/{}/io", worker.id())).unwrap();
    counters.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

/// Its records have line breaks within quotes, and only the last value tells a column's type.
fn notes(rows: usize) -> String {
    let row = |id: usize| {
        let amount = if id + 1 == rows { "0.25" } else { "7" };
        if id % 9_001 == 3 { "short\n".to_owned() } else { format!("{id},\"é,\n\"\"{id:n>150}\"\"\",{amount}\n") }
    };
    format!("\u{feff}id,note,amount\n{}", String::from_iter((0..rows).map(row)))
}

/// Reads `path` on one machine and on the workers, which must give the same.
fn compare(sandbox: &Sandbox, path: &str, workers: &Workers) {
    sandbox.write(
        "job.yaml",
        &format!(
            "stages:
  rows: {{type: read_file, path: {path}, line_column: line}}
  out: {{type: write_file, input: rows, path: out.jsonl}}
  bad: {{type: write_file, input: rows.rejects, path: bad.csv}}"
        ),
    );
    let [alone, shared] = [String::new(), workers.flag()].map(|flags| {
        sandbox.run(&format!("run job.yaml --report run.json {flags}")).succeeds();
        (counts(sandbox), ["out.jsonl", "bad.csv"].map(|name| sandbox.read(name)))
    });
    assert!(alone.1[0].contains("\"amount\":7.00") && alone.1[1].contains("short"));
    assert!(shared == alone, "{path} differs");
}

fn no_worker_reads_all_of_a_text_file(sandbox: &Sandbox) {
    let text = notes(100_000);
    sandbox.write("in.csv", &text);
    let workers = Workers::start(sandbox, &["", "", ""]);
    compare(sandbox, "in.csv", &workers);
    for worker in &workers.running {
        let share = bytes_read(worker) as f64 / text.len() as f64;
        assert!((0.2..0.6).contains(&share), "a worker has read {share} of the file");
    }
}

fn text_that_cannot_be_sought_comes_from_the_coordinator(sandbox: &Sandbox) {
    let text = notes(3_000);
    sandbox.write_bytes("wide.csv", &Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    sandbox.write("packed.csv", &text);
    sandbox.judge("gzip", "packed.csv");
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "100");
    let workers = Workers::start(sandbox, &["", ""]);
    for path in ["wide.csv", "packed.csv.gz"] {
        compare(sandbox, path, &workers);
    }
}

/// Names the database `dw`, with its password in the environment.
pub fn name_the_database(sandbox: &Sandbox) {
    let url = sandbox.expand("$DB");
    let password = sandbox.expand("$PASSWORD");
    let url = url.replace(&format!(":{password}@"), "@").replace(&format!(";Pwd={password}"), "");
    sandbox.write("connections.yaml", &format!("dw: {{url: '{url}', password_env: DW}}"));
}

/// Extracts a table in splits, and returns what `explain` has said.
fn extract(sandbox: &Sandbox, options: &str, workers: &Workers) -> String {
    let rows = format!("rows: {{type: read_db, db: dw, table: t, split_by: id, {options}}}");
    sandbox.write("job.yaml", &format!("stages:\n  {rows}\n  out: {{type: write_file, input: rows, path: out.csv}}"));
    sandbox.run(&format!("run job.yaml {}", workers.flag())).succeeds().never_says("note:");
    let mut keys = sandbox.csv("out.csv").integers("id");
    keys.sort_unstable();
    assert_eq!(keys, Vec::from_iter(1..=60));
    sandbox.run(&format!("explain job.yaml {}", workers.flag())).succeeds().stdout.clone()
}

fn table_and_workers(sandbox: &Sandbox) -> Workers {
    sandbox.write_rows("in.csv", "id", (1..=60).map(|id| id.to_string()));
    sandbox.run("copy in.csv $DB --table t").succeeds();
    name_the_database(sandbox);
    sandbox.set_env("DW", &sandbox.expand("$PASSWORD"));
    Workers::start(sandbox, &["--partitions 1", "--partitions 2"])
}

/// The emulator has no SCN. The connector's own tests show that one is passed on.
fn splits_run_on_workers(sandbox: &Sandbox) {
    let plan = extract(sandbox, "snapshot: false", &table_and_workers(sandbox));
    assert!(plan.contains("every worker"), "{plan}");
}

fn splits_share_the_coordinators_snapshot(sandbox: &Sandbox) {
    let workers = table_and_workers(sandbox);
    let plan = extract(sandbox, "", &workers);
    assert!(plan.contains("every worker"), "{plan}");

    // The table changes after the snapshot is taken, and before any worker has begun to read. The driver runs a query to
    // describe it, so only a transaction that has the snapshot is held.
    sandbox.db().execute(
        "create function held() returns boolean language sql as $$ select case current_setting('transaction_isolation')
             when 'repeatable read' then pg_advisory_xact_lock_shared(1) is not null else true end $$;
         create view gated as select id from t where (select held()); select pg_advisory_lock(1)",
    );
    let mut copy = sandbox.start(&format!("copy dw out.csv --table gated --split-by id {}", workers.flag()));
    copy.wait_until("the snapshot is taken", || sandbox.postgres().someone_waits_for_a_lock());
    sandbox.db().execute("delete from t where id > 10; select pg_advisory_unlock(1)");
    copy.wait().succeeds();
    assert_eq!(sandbox.csv("out.csv").integers("id").len(), 60);
}

fn splits_without_a_common_moment_must_be_asked_for(sandbox: &Sandbox) {
    let workers = table_and_workers(sandbox);
    let plan = extract(sandbox, "", &workers);
    assert!(plan.contains("could not read as of the same moment") && !plan.contains("every worker"), "{plan}");
    let plan = extract(sandbox, "snapshot: false", &workers);
    assert!(plan.contains("every worker"), "{plan}");
}
