//! Workers give the rows, counts and messages of one machine.

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::needs::need_cluster;
use crate::harness::workers::Workers;
use crate::harness::{Sandbox, trials};

trials! {
    NoDatabase: [
        a_job_of_forks_and_shuffles, order_is_given_up_where_nothing_sees_it, a_slow_worker_changes_nothing,
        groups_are_added_up_before_they_travel, a_long_chain_of_boundaries, failures_have_the_same_text,
        explain_shows_what_runs_where, a_sequence_gives_its_jobs_to_the_workers,
        a_decimal_comma_is_not_missed_between_workers,
    ],
    Postgres: [a_table_is_read_by_all_as_of_one_moment, rejects_on_a_worker_keep_keys_from_expiring],
}

/// Unlike each other, as real machines are.
const WORKERS: [&str; 3] = ["--partitions 1", "--partitions 3", "--partitions 2"];

const JOB: &str = "stages:
  sales: {type: read_file, path: 'in/*.csv', line_column: line, columns: {id: integer, store: integer, units: integer}}
  stores: {type: generate, rows: 30, columns: {store: '@INROWNUM', name: \"'s' : @INROWNUM\"}}
  named:
    {type: lookup, input: sales, references: [{input: stores, keys: {store: store}, on_missing: reject}]}
  priced: {type: transform, input: named, set: {share: 100 / units}}
  totals: {type: aggregate, input: priced, keys: [store], columns: {sold: sum(units), odd: 'last(7 / (units - 1))'}}
  joined: {type: join, inputs: [priced, totals], keys: [store desc], kind: left}
  firsts: {type: remove_duplicates, input: joined, keys: [units], order_by: [name]}
  by_units: {type: sort, input: sales, keys: [units]}
  running: {type: transform, input: by_units, set: {place: '@INROWNUM'}}
";
const LINKS: [&str; 9] = [
    "priced",
    "joined",
    "firsts",
    "firsts.duplicates",
    "running",
    "sales.rejects",
    "named.rejects",
    "priced.rejects",
    "totals.rejects",
];

fn write_sales(sandbox: &Sandbox, rows: usize) {
    let row =
        |id: usize| if id % 997 == 5 { "short".to_owned() } else { format!("{id},{},{}", id * 7 % 33, id * 13 % 17) };
    sandbox.write("in/b.csv", "id,store,units\n");
    sandbox.write_rows("in/a.csv", "id,store,units", (0..rows).map(row));
    sandbox.write_rows("in/c.csv", "id,store,units", (rows..rows + 70).map(row));
}

/// What a report has in common with that of another run.
pub fn counts(sandbox: &Sandbox) -> [Value; 3] {
    let mut report = sandbox.json("run.json");
    report["stages"].as_array_mut().into_iter().flatten().for_each(|stage| stage["usage"] = Value::Null);
    ["stages", "warnings", "error"].map(|key| report[key].take())
}

fn a_job_of_forks_and_shuffles(sandbox: &Sandbox) {
    let target = |(at, link)| format!("  out{at}: {{type: write_file, input: {link}, path: out/{at}.csv}}\n");
    sandbox.write("job.yaml", &(JOB.to_owned() + &String::from_iter(LINKS.iter().enumerate().map(target))));
    let result = |flags: &str| {
        sandbox.run(&format!("run job.yaml --report run.json {flags}")).succeeds();
        (counts(sandbox), Vec::from_iter((0..LINKS.len()).map(|at| sandbox.read(&format!("out/{at}.csv")))))
    };
    // The second is past what the shuffles, the spools and the sorts hold in memory.
    for (rows, batch, memory, workers) in
        [(2_000, "20", "1GiB", 1), (60_000, "500", "8MiB", 2), (2_000, "7", "1GiB", 3)]
    {
        write_sales(sandbox, rows);
        sandbox.set_env("LONGSHORE_BATCH_ROWS", batch);
        let ((counts, files), workers) = (result(""), Workers::start(sandbox, &WORKERS[..workers]));
        assert!(files.iter().all(|file| file.lines().count() > 2), "each link should have rows");
        let (own_counts, own_files) = result(&format!("--memory {memory} {}", workers.flag()));
        assert_eq!(own_counts, counts);
        (0..LINKS.len()).for_each(|at| assert!(own_files[at] == files[at], "{} differs on {rows} rows", LINKS[at]));
    }
}

fn order_is_given_up_where_nothing_sees_it(sandbox: &Sandbox) {
    write_sales(sandbox, 5_000);
    sandbox.write(
        "job.yaml",
        "stages:
  sales: {type: read_file, path: 'in/*.csv', columns: {id: integer, store: integer, units: integer}}
  bad: {type: write_file, input: sales.rejects, path: bad.csv}
  stores: {type: generate, rows: 40, columns: {store: '@INROWNUM', region: 'Mod(@INROWNUM, 7)'}}
  joined: {type: join, inputs: [sales, stores], keys: [store], kind: full}
  doubled: {type: transform, input: joined, set: {twice: units * 2}}
  totals: {type: aggregate, input: doubled, keys: [region], columns: {rows: count(), sold: sum(twice)}}
  out: {type: write_file, input: totals, path: out.csv}
  best: {type: sort, input: sales, keys: [units desc, store]}
  top: {type: head, input: best, count: 5}
  few: {type: write_file, input: top, path: few.csv}",
    );
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "50");
    let workers = Workers::start(sandbox, &WORKERS);
    (sandbox.run(&format!("explain job.yaml {}", workers.flag())).succeeds())
        .says("joined (join) runs on every worker, each with some of the keys input")
        .says("fits in a hash table");
    let [alone, shared] = [String::new(), workers.flag()].map(|flags| {
        sandbox.run(&format!("run job.yaml --report run.json {flags}")).succeeds();
        (counts(sandbox), ["out.csv", "few.csv", "bad.csv"].map(|name| sandbox.read(name)))
    });
    assert_eq!(shared, alone);
}

/// The last rows of `huge` cancel its first, so that only the whole sum has at most 38 digits.
fn groups_are_added_up_before_they_travel(sandbox: &Sandbox) {
    sandbox.write(
        "job.yaml",
        "params: {groups: {type: integer}}
stages:
  rows: {type: read_file, path: in.csv, columns: {id: integer, units: integer, price: 'decimal(9,2)', huge: 'decimal(38,0)', note: text}}
  keyed: {type: transform, input: rows, set: {kind: 'Mod(id, ${groups})'}}
  totals:
    type: aggregate
    input: keyed
    keys: [kind desc]
    columns: {rows: count(), known: count(units), unknown: count_missing(units), sold: sum(units), usual: mean(units),
      paid: sum(price), fair: mean(price), least: min(price), word: max(note), many: sum(units > 3), big: sum(huge),
      share: 'min(Mod(100, Mod(id, 5000)))'}
  out: {type: write_file, input: totals, path: out.csv}
  bad: {type: write_file, input: totals.rejects, path: bad.csv}",
    );
    let workers = Workers::start(sandbox, &WORKERS[..2]);
    // The second fills the tables of both steps, and the third has too many groups to gain by the first.
    for (rows, groups, flags) in
        [(12_000, 6, ""), (30_000, 6000, "--memory 2MiB"), (240_000, 239_988, "--partitions 1")]
    {
        let row = |id: usize| {
            let units = if id % 6 == 1 || id % 7 == 2 { String::new() } else { (id % 11).to_string() };
            let huge = match id {
                _ if id % 6 != 5 => "1".to_owned(),
                ..12 => "9".repeat(38),
                _ if id >= rows - 12 => format!("-{}", "9".repeat(38)),
                _ => "0".to_owned(),
            };
            format!("{id},{units},{}.{:02},{huge},n{}", id % 977, id % 89, id * 31 % 1009)
        };
        sandbox.write_rows("in.csv", "id,units,price,huge,note", (0..rows).map(row));
        sandbox.set_env("LONGSHORE_BATCH_ROWS", "400");
        let [alone, shared] = [String::new(), format!("{flags} {}", workers.flag())].map(|flags| {
            sandbox.run(&format!("run job.yaml -p groups={groups} --report run.json {flags}")).succeeds();
            (counts(sandbox), sandbox.read("out.csv"), sandbox.read("bad.csv"))
        });
        assert!(alone.1.lines().count() > 6 && alone.2.lines().count() > 2);
        assert!(shared == alone, "{groups} groups differ");
    }
}

/// The other worker runs on meanwhile, so its rows wait on disk on both sides of the shuffle.
fn a_slow_worker_changes_nothing(sandbox: &Sandbox) {
    sandbox.write(
        "job.yaml",
        "stages:
  rows: {type: generate, rows: 150000, columns: {id: '@INROWNUM', kind: 'Mod(@INROWNUM, 101)', note: 'Space(200)'}}
  ends: {type: aggregate, input: rows, keys: [kind], columns: {first: first(id), last: last(id), note: max(note)}}
  out: {type: write_file, input: ends, path: out.csv}",
    );
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "500");
    sandbox.run("run job.yaml").succeeds();
    let expected = sandbox.read("out.csv");
    let mut workers = Workers::start(sandbox, &["", ""]);
    let job = sandbox.start(&format!("run job.yaml --memory 8MiB {}", workers.flag()));
    workers.running[1].wait_for_words(": started");
    workers.running[1].signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(1));
    workers.running[1].signal(Signal::CONT);
    job.wait().succeeds();
    assert_eq!(sandbox.read("out.csv"), expected);
}

/// The rows go from the workers to one of them, to the coordinator and back, again and again.
fn a_long_chain_of_boundaries(sandbox: &Sandbox) {
    let stage = |number: usize| {
        let options = match number % 3 {
            0 => "type: sort, keys: [id desc]",
            1 => "type: transform, set: {home: \"GetEnvironment('HOME')\"}, drop: [home]",
            _ => "type: transform, set: {id: -id}",
        };
        format!("  s{}: {{input: s{number}, {options}}}\n", number + 1)
    };
    let ends = "s0: {type: generate, rows: 4, columns: {id: '@INROWNUM'}}\n  out: {type: write_file, input: s120, path: out.csv}";
    sandbox.write("job.yaml", &format!("stages:\n  {ends}\n{}", String::from_iter((0..120).map(stage))));
    let workers = Workers::start(sandbox, &WORKERS[..2]);
    sandbox.run(&format!("run job.yaml {}", workers.flag())).succeeds();
    assert_eq!(sandbox.read("out.csv"), "id\n1\n2\n3\n4\n");
}

fn failures_have_the_same_text(sandbox: &Sandbox) {
    sandbox.write_rows("in.csv", "id,units", (1..=40).map(|id| format!("{id},{}", id % 13)));
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "3");
    let workers = Workers::start(sandbox, &WORKERS[..2]);
    let bad = "bad: {type: write_file, input: s.rejects, path: bad.csv}";
    for (stage, more, words) in [
        ("type: transform, set: {share: 100 / (id - 20)}", "", "nothing reads the rejects"),
        ("type: aggregate, keys: [units], columns: {n: sum(1 / units)}", "", "rejected 3 rows"),
        ("type: transform, set: {share: 100 / units}, max_rejects: 2", bad, "more than the limit of 2"),
        ("type: transform, set: {share: 100 / units}, max_rejects: 5%", bad, "3 rows of 40"),
        ("type: transform, set: {a: \"If id = 9 Then ForceError('nine') Else 1\"}", "", "nine"),
        (
            "type: lookup, references: [{input: rows, keys: {units: units}, columns: []}]",
            "\nmax_warnings: 0",
            "1 warning",
        ),
    ] {
        let ends = "rows: {type: read_file, path: in.csv}\n  out: {type: write_file, input: s, path: out.csv}";
        sandbox.write("job.yaml", &format!("stages:\n  {ends}\n  s: {{input: rows, {stage}}}\n  {more}\n"));
        let [alone, shared] =
            ["--partitions 1", &workers.flag()].map(|flags| sandbox.run(&format!("run job.yaml {flags}")));
        assert_eq!(shared.exits(&[1]).stderr, alone.exits(&[1]).says(words).stderr);
        assert_eq!(sandbox.files(), ["in.csv", "job.yaml"]);
    }
}

fn explain_shows_what_runs_where(sandbox: &Sandbox) {
    need_cluster();
    write_sales(sandbox, 10);
    let more = "  home: {type: transform, input: running, set: {home: \"GetEnvironment('HOME')\"}}
  out: {type: write_file, input: home, path: out.csv}\n";
    sandbox.write("job.yaml", &(JOB.to_owned() + more));
    sandbox.write("hosts", "one\none\ntwo:9\n");
    (sandbox.run("explain job.yaml --workers @hosts").succeeds())
        .says("sales (read_file) runs on every worker")
        .says("totals (aggregate) runs on every worker, each with some of the keys; merged on one:7400")
        .says("running (transform) runs on worker two:9: it takes all rows in their order")
        .says("joined (join) runs on every worker, each with some of the keys; merged on one:7400")
        .says("home (transform) runs on the coordinator: it reads the environment")
        .says("out (write_file) runs on the coordinator");
    sandbox.run("explain job.yaml").succeeds().never_says("runs on");
}

fn a_sequence_gives_its_jobs_to_the_workers(sandbox: &Sandbox) {
    let rows = "rows: {type: generate, rows: 2, columns: {id: '@INROWNUM'}}";
    sandbox.write("inner.yaml", &format!("stages:\n  {rows}\n  out: {{type: write_file, input: rows, path: out.csv}}"));
    sandbox.write("all.yaml", "steps: {only: {type: job, path: inner.yaml}}");
    let mut workers = Workers::start(sandbox, &[""]);
    sandbox.run(&format!("run all.yaml {}", workers.flag())).succeeds();
    assert_eq!(sandbox.read("out.csv"), "id\n1\n2\n");
    workers.running[0].wait_for_words("job \"inner\"");
}

/// Each of the two values is harmless by itself, and they lie past what planning looks at.
fn a_decimal_comma_is_not_missed_between_workers(sandbox: &Sandbox) {
    let amount = |id| [(150_000, "1.234"), (165_000, "1,5")].iter().find(|(at, _)| *at == id).map_or("1", |own| own.1);
    sandbox.write_rows("in.csv", "id;amount", (0..170_000).map(|id| format!("{id};{}", amount(id))));
    let copy = "copy in.csv out.csv --columns id=integer --columns 'amount=decimal(9,3)'";
    let workers = Workers::start(sandbox, &["", ""]);
    let [alone, shared] = [String::new(), workers.flag()].map(|flags| sandbox.run(&format!("{copy} {flags}")));
    assert_eq!(shared.exits(&[1]).stderr, alone.exits(&[1]).says("decimal-mark").stderr);
}

/// The job empties the table that it reads, so the coordinator must let go of the snapshot when the workers are done.
fn a_table_is_read_by_all_as_of_one_moment(sandbox: &Sandbox) {
    sandbox.db().execute("create table t as select id, repeat('x', 500) as note from generate_series(1, 40000) id");
    sandbox.write("connections.yaml", "dw: {url: 'postgres://$USER@$HOST:$PORT/$DATABASE', password_env: DW}");
    sandbox.set_env("DW", &sandbox.expand("$PASSWORD"));
    sandbox.write(
        "job.yaml",
        "stages:
  old: {type: read_db, db: dw, table: t}
  few: {type: read_db, db: dw, query: select max(id) * 3 as id from t}
  new: {type: transform, input: old, set: {id: id + 1}}
  out: {type: write_db, input: new, db: dw, table: t, mode: truncate}
  top: {type: write_file, input: few, path: top.csv}",
    );
    let workers = Workers::start(sandbox, &WORKERS);
    (sandbox.run(&format!("explain job.yaml {}", workers.flag())).succeeds())
        .says("old (read_db) runs on every worker")
        .says("few (read_db) runs on worker");
    sandbox.run(&format!("run job.yaml {}", workers.flag())).succeeds();
    assert_eq!(
        sandbox.db().query("select count(*), count(distinct id), min(id), max(id) from t"),
        ["40000|40000|2|40001"]
    );
    assert_eq!(sandbox.read("top.csv"), "id\n120000\n");

    // The table changes after the snapshot is taken, and before any worker has logged in.
    sandbox.db().execute(
        "create function held() returns boolean language sql as 'select pg_advisory_xact_lock_shared(1) is not null';
         create view gated as select id from t where (select held()); select pg_advisory_lock(1)",
    );
    let mut copy = sandbox.start(&format!("copy dw out.csv --table gated --split-by id {}", workers.flag()));
    copy.wait_until("the snapshot is taken", || sandbox.postgres().someone_waits_for_a_lock());
    sandbox.db().execute("delete from t where id > 100; select pg_advisory_unlock(1)");
    copy.wait().succeeds();
    let mut keys = sandbox.csv("out.csv").integers("id");
    keys.sort_unstable();
    assert!(keys == Vec::from_iter(2..=40001), "there are {} keys", keys.len());
}

fn rejects_on_a_worker_keep_keys_from_expiring(sandbox: &Sandbox) {
    sandbox.write(
        "job.yaml",
        "stages:
  rows: {type: read_file, path: in.csv, columns: {id: integer, size: integer}}
  bad: {type: write_file, input: rows.rejects, path: bad.csv}
  dim: {type: scd, input: rows, db: $DB, table: dim, keys: [id], surrogate_key: sk, type2: [size], on_absent: expire}",
    );
    let workers = Workers::start(sandbox, &WORKERS);
    sandbox.write("in.csv", "id,size\n1,1\n2,2\n");
    sandbox.run(&format!("run job.yaml {}", workers.flag())).succeeds();
    sandbox.write("in.csv", "id,size\n1,1\n2,big\n");
    for _ in 0..5 {
        sandbox.run(&format!("run job.yaml {}", workers.flag())).exits(&[1]).says("reject");
    }
    assert_eq!(sandbox.db().query("select count(*) from dim where is_current"), ["2"]);
}
