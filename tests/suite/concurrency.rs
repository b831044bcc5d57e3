//! A job beside other sessions, other jobs and itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use crate::harness::csv::assert_same_rows;
use crate::harness::{Sandbox, feed, trials};

trials! {
    EachDatabase: [two_jobs_with_long_similar_names_share_nothing, a_large_table_is_refilled_from_itself],
    Postgres: [a_parallel_extract_sees_one_snapshot],
    OdbcPostgres: [a_parallel_extract_sees_one_snapshot],
}

fn two_jobs_with_long_similar_names_share_nothing(sandbox: &Sandbox) {
    // 63 bytes, the most that PostgreSQL keeps of a name. It names a table's array type after the first 62, and two
    // sessions can pick the same, so those differ.
    let tables = [1, 2].map(|job| (job, format!("{}{job}t", "t".repeat(61))));
    for (job, table) in &tables {
        sandbox.db().execute(&format!("create table {table} (job integer)"));
        sandbox.write_rows(&format!("{job}.csv"), "job", vec![job.to_string(); 20_000]);
    }
    for mode in ["replace", "truncate"] {
        let start = |(job, table): &(i32, String)| {
            sandbox.start(&format!("copy {job}.csv $DB --table {table} --mode {mode} --partitions 3"))
        };
        for running in tables.each_ref().map(start) {
            running.wait().succeeds();
        }
        for (job, table) in &tables {
            let found = sandbox.db().query(&format!("select job, count(*) from {table} group by job"));
            assert_eq!(found, [format!("{job}|20000")]);
        }
    }
    assert_eq!(sandbox.db().tables(), tables.map(|(_, table)| table));
}

/// Too large for any buffer, so the read is still going when the first rows are ready to be written.
fn a_large_table_is_refilled_from_itself(sandbox: &Sandbox) {
    sandbox.write_rows("in.csv", feed::HEADER, (1..=40_000).map(feed::row));
    sandbox.run("copy in.csv $DB --table t").succeeds();
    sandbox.run("copy $DB $DB --table t --where 'id > 10' --mode truncate --partitions 3").succeeds();
    sandbox.run("copy $DB $DB --table t --mode append --partitions 3").succeeds();
    assert_eq!(sandbox.db().query("select count(*), count(distinct id), min(id) from t"), ["79980|39990|11"]);
}

fn a_parallel_extract_sees_one_snapshot(sandbox: &Sandbox) {
    // Well over the size from which a table is split among readers.
    const ROWS: i64 = 40_000;
    sandbox.db().execute(&format!(
        "create table t as select id, 0 as balance, repeat('x', 500) as note from generate_series(1, {ROWS}) id;
         alter table t add primary key (id); analyze t"
    ));
    let mut session = sandbox.postgres().session();
    let stop = Arc::new(AtomicBool::new(false));
    let stopped = Arc::clone(&stop);
    // Each transfer keeps the total at zero and moves two distant rows to other blocks.
    // If the test fails, dropping the database ends this thread.
    let transfers = thread::spawn(move || {
        let mut from = 1;
        while !stopped.load(SeqCst) {
            from = (from + 7919) % (ROWS / 2) + 1;
            let to = from + ROWS / 2;
            let change = format!("case id when {from} then -1 else 1 end");
            session.batch_execute(&format!("update t set balance = balance + {change} where id in ({from}, {to})"))?;
        }
        Ok::<_, postgres::Error>(())
    });

    let mut moved = Vec::new();
    for split in ["--partitions 2", "--partitions 7", "--partitions 3 --split-by id"] {
        sandbox.run(&format!("copy $DB out.csv --table t {split}")).succeeds();
        let extract = sandbox.csv("out.csv");
        let mut ids = extract.integers("id");
        let balances = extract.integers("balance");
        ids.sort_unstable();
        assert_same_rows(&ids, &Vec::from_iter(1..=ROWS));
        assert_eq!(balances.iter().sum::<i64>(), 0, "with {split}");
        moved.push(balances.iter().map(|balance| balance.abs()).sum::<i64>());
    }
    stop.store(true, SeqCst);
    transfers.join().unwrap().unwrap();
    assert!(moved.is_sorted_by(|earlier, later| earlier < later), "the table did not keep changing: {moved:?}");
}
