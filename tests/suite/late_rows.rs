//! Rows that come at or below a watermark arrive exactly once, or stop the job.

use std::collections::BTreeSet;
use std::fs;

use longshore_model::state::id_of;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::harness::{Sandbox, repository, trials};

trials! {
    Postgres: [
        a_row_that_commits_late_arrives_once,
        an_id_that_is_drawn_before_its_insert_arrives,
        a_transaction_that_has_not_written_yet_holds_the_mark,
        too_many_rows_to_list_stop_the_job_before_one_is_missed,
    ],
    OdbcPostgres: [a_row_that_commits_late_arrives_once],
    EachDatabase: [
        a_row_below_the_watermark_arrives_once,
        a_late_change_reaches_a_keyed_target,
        without_a_key_a_changed_row_is_not_late,
    ],
    Sqlite: [the_overlap_is_the_newest_rows, a_rejected_row_in_the_overlap_is_reported_once, a_watermark_of_format_2_is_read, so_is_one_with_an_overlap],
    SqliteAndPostgres: [each_row_of_a_random_history_arrives_once],
}

fn write_job(sandbox: &Sandbox, column: &str) {
    let source = format!(
        "fresh: {{type: read_db, db: \"$DB\", table: events, incremental: {{column: {column}, skip_nulls: false}}}}"
    );
    let target = "load: {type: write_db, input: fresh, db: \"$DB\", table: loaded}";
    sandbox.write("job.yaml", &format!("stages:\n  {source}\n  {target}\n"));
}

fn loaded_after_a_run(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run("run job.yaml").succeeds();
    sandbox.db().query("select id from loaded order by id")
}

fn a_row_that_commits_late_arrives_once(sandbox: &Sandbox) {
    write_job(sandbox, "id");
    sandbox.db().execute("create table events (id serial, note text); insert into events default values");
    assert_eq!(loaded_after_a_run(sandbox), ["1"]);
    let mut slow = sandbox.postgres().session();
    slow.batch_execute("begin; insert into events default values").unwrap();
    sandbox.db().execute("insert into events default values");
    assert_eq!(loaded_after_a_run(sandbox), ["1", "3"]);
    slow.batch_execute("commit; begin; insert into events default values").unwrap();
    sandbox.db().execute("insert into events default values");
    assert_eq!(loaded_after_a_run(sandbox), ["1", "2", "3", "5"]);
    // The first transaction has ended, so the next run need not go back as far as it did.
    sandbox.run("explain job.yaml").succeeds().says("id from 3");
    slow.batch_execute("commit").unwrap();
    assert_eq!(loaded_after_a_run(sandbox), ["1", "2", "3", "4", "5"]);
    sandbox.run("explain job.yaml").succeeds().says("id from 5");
}

fn an_id_that_is_drawn_before_its_insert_arrives(sandbox: &Sandbox) {
    write_job(sandbox, "id");
    sandbox.db().execute("create table events (id serial, note text)");
    let mut slow = sandbox.postgres().session();
    slow.batch_execute("begin; select nextval('events_id_seq')").unwrap();
    sandbox.db().execute("insert into events default values");
    assert_eq!(loaded_after_a_run(sandbox), ["2"]);
    slow.batch_execute("insert into events values (currval('events_id_seq')); commit").unwrap();
    assert_eq!(loaded_after_a_run(sandbox), ["1", "2"]);
}

fn a_transaction_that_has_not_written_yet_holds_the_mark(sandbox: &Sandbox) {
    write_job(sandbox, "changed");
    sandbox.db().execute("create table events (id integer primary key, changed timestamptz default now())");
    let mut slow = sandbox.postgres().session();
    slow.batch_execute("begin; select 1").unwrap();
    sandbox.db().execute("insert into events values (1)");
    assert_eq!(loaded_after_a_run(sandbox), ["1"]);
    slow.batch_execute("insert into events values (2); commit").unwrap();
    assert_eq!(loaded_after_a_run(sandbox), ["1", "2"]);
}

fn too_many_rows_to_list_stop_the_job_before_one_is_missed(sandbox: &Sandbox) {
    write_job(sandbox, "n");
    sandbox.db().execute("create table events as select generate_series(1, 200001) as id, 7 as n");
    let mut slow = sandbox.postgres().session();
    slow.batch_execute("begin; insert into events values (0, 7)").unwrap();
    sandbox.run("run job.yaml").exits(&[1]).says("still writing to the source").says("nothing was committed");
    slow.batch_execute("commit").unwrap();
    sandbox.run("run job.yaml").succeeds();
    sandbox.run("run job.yaml").succeeds();
    sandbox.db().execute("insert into events values (-1, 7)");
    sandbox.run("run job.yaml").exits(&[1]).says("1 new row came among the rows up to 7");
    assert_eq!(sandbox.db().query("select count(*), count(distinct id) from loaded"), ["200002|200002"]);
}

/// To the job, a row that commits late is one that appears below the watermark.
fn a_row_below_the_watermark_arrives_once(sandbox: &Sandbox) {
    write_job(sandbox, "id");
    let execute = |sql: &str| sandbox.db().execute(sql);
    execute(
        "create table events (id integer primary key); insert into events values (2); insert into events values (4)",
    );
    assert_eq!(loaded_after_a_run(sandbox), ["2", "4"]);
    execute("insert into events values (3); delete from events where id = 2");
    assert_eq!(loaded_after_a_run(sandbox), ["2", "3", "4"]);
    // The row that was away has been delivered.
    execute("insert into events values (1); insert into events values (2); insert into events values (5)");
    assert_eq!(loaded_after_a_run(sandbox), ["1", "2", "3", "4", "5"]);
    assert_eq!(loaded_after_a_run(sandbox), ["1", "2", "3", "4", "5"]);
}

fn a_late_change_reaches_a_keyed_target(sandbox: &Sandbox) {
    write_job(sandbox, "n");
    sandbox.write("job.yaml", &sandbox.read("job.yaml").replace("table: loaded", "table: loaded, method: upsert"));
    sandbox.db().execute(
        "create table events (id integer primary key, n integer);
         insert into events values (1, 10); insert into events values (2, 30)",
    );
    loaded_after_a_run(sandbox);
    sandbox.db().execute("update events set n = 20 where id = 1");
    loaded_after_a_run(sandbox);
    assert_eq!(sandbox.db().query("select n from loaded order by id"), ["20", "30"]);
    // A transaction that began earlier has updated the row last.
    sandbox.db().execute("update events set n = 15 where id = 1");
    loaded_after_a_run(sandbox);
    assert_eq!(sandbox.db().query("select n from loaded order by id"), ["15", "30"]);
}

fn without_a_key_a_changed_row_is_not_late(sandbox: &Sandbox) {
    write_job(sandbox, "n");
    let insert = |id: i32, n: i32| sandbox.db().execute(&format!("insert into events values ({id}, {n}, 0)"));
    sandbox.db().execute("create table events (id integer, n integer, note integer)");
    [(1, 10), (2, 20), (3, 30)].into_iter().for_each(|(id, n)| insert(id, n));
    loaded_after_a_run(sandbox);
    sandbox.db().execute("update events set note = 1 where id = 1");
    [(4, 15), (5, 20), (6, 40)].into_iter().for_each(|(id, n)| insert(id, n));
    assert_eq!(loaded_after_a_run(sandbox), ["1", "2", "3", "4", "5", "6"]);
    sandbox.db().execute("update events set note = 2 where id = 1");
    insert(7, 10);
    sandbox.run("run job.yaml").exits(&[1]).says("some are new and others have changed");
}

fn the_overlap_is_the_newest_rows(sandbox: &Sandbox) {
    write_job(sandbox, "id");
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "3000");
    let count = || sandbox.db().query("select count(*), count(distinct id) from loaded");
    for (order, memory) in [("n", "1GB"), ("-n", "1GB"), ("n * 7919 % 50021", "16MB")] {
        sandbox.db().execute(&format!(
            "drop table if exists events; drop table if exists loaded; create table events (id integer, note text);
             with recursive each (n) as (select 1 union all select n + 1 from each where n < 50000)
             insert into events select 2 * n, printf('%.200c', 'x') from each order by {order}"
        ));
        sandbox.run("state reset job.yaml fresh").succeeds();
        sandbox.run(&format!("run job.yaml --memory {memory}")).succeeds();
        sandbox.run("explain job.yaml").succeeds().says("late rows back to 80002");
        sandbox.db().execute("insert into events values (80003, ''), (99999, ''), (100001, '')");
        for _ in 0..2 {
            sandbox.run("run job.yaml").succeeds();
            assert_eq!(count(), ["50003|50003"]);
        }
        sandbox.run("explain job.yaml").succeeds().says("late rows back to 80006");
    }
}

fn a_rejected_row_in_the_overlap_is_reported_once(sandbox: &Sandbox) {
    write_job(sandbox, "id");
    let rejects = "  bad: {type: write_file, input: fresh.rejects, path: bad.csv}\n";
    sandbox.write("job.yaml", &(sandbox.read("job.yaml") + rejects));
    sandbox.db().execute("create table events (id integer, n integer); insert into events values (1, 'one'), (5, 5)");
    loaded_after_a_run(sandbox);
    assert!(sandbox.read("bad.csv").contains("one"));
    sandbox.db().execute("insert into events values (2, 'two')");
    assert_eq!(loaded_after_a_run(sandbox), ["5"]);
    let reported = sandbox.read("bad.csv");
    assert!(reported.contains("two") && !reported.contains("one"), "{reported}");
    sandbox.db().execute("update events set n = 1 where id = 1; insert into events values (2, 2)");
    assert_eq!(loaded_after_a_run(sandbox), ["1", "2", "5"]);
}

/// The sample has the fingerprints of the rows 1 and 2, which the present code must make again.
fn a_watermark_of_format_2_is_read(sandbox: &Sandbox) {
    check_sample(sandbox, "watermark-2.json");
}

/// Here row 1 is below the watermark.
fn so_is_one_with_an_overlap(sandbox: &Sandbox) {
    check_sample(sandbox, "watermark-2-overlap.json");
    sandbox.run("explain job.yaml").succeeds().says("late rows back to 5");
}

fn check_sample(sandbox: &Sandbox, sample: &str) {
    write_job(sandbox, "n");
    sandbox.db().execute("create table events (id integer primary key, n integer); create table loaded (id, n)");
    sandbox
        .db()
        .execute("insert into events values (1, 7), (2, null), (3, 7), (4, null); insert into loaded values (1, 7)");
    sandbox.db().execute("insert into events values (5, 10)");
    let address = format!("sqlite:{}", sandbox.path("test.db").canonicalize().unwrap().display());
    let source_id = id_of(&["watermark", "job", "fresh", &format!("events of {address}"), "n"]);
    let id = id_of(&["watermark", &source_id, &format!("the table loaded of {address}")]);
    let sample = fs::read_to_string(repository(&format!("tests/formats/{sample}"))).unwrap();
    sandbox.write(&format!(".home/state/{id}.json"), &sample.replace("$ID", &id).replace("$SOURCE_ID", &source_id));
    assert_eq!(loaded_after_a_run(sandbox), ["1", "3", "4", "5"]);
}

/// Each night brings ties, late rows, greater values and NULLs, and changes some rows. Half of the histories have no key.
fn each_row_of_a_random_history_arrives_once(sandbox: &Sandbox) {
    let mut random = SmallRng::seed_from_u64(1);
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "2");
    write_job(sandbox, "n");
    for has_key in [true, false] {
        let key = if has_key { "primary key" } else { "" };
        sandbox.db().execute("drop table if exists events; drop table if exists loaded");
        sandbox.db().execute(&format!("create table events (id integer {key}, n integer, note integer)"));
        sandbox.run("state reset job.yaml fresh").succeeds();
        let mut ids = BTreeSet::new();
        let mut highest = 1;
        for night in 0..12 {
            for _ in 0..random.random_range(0..6) {
                highest += i32::from(random.random_bool(0.25));
                let value = if random.random_bool(0.2) { None } else { Some(highest - random.random_range(0..3)) };
                let value = value.map_or("null".to_owned(), |value| value.to_string());
                ids.insert(ids.len() + 1);
                sandbox.db().execute(&format!("insert into events values ({}, {value}, 0)", ids.len()));
            }
            if has_key {
                sandbox.db().execute(&format!("update events set note = {night} where id % 3 = {}", night % 3));
            }
            let partitions = random.random_range(1..4);
            sandbox.run(&format!("run job.yaml --partitions {partitions}")).succeeds();
            let expected: Vec<_> = ids.iter().map(usize::to_string).collect();
            assert_eq!(sandbox.db().query("select id from loaded order by id"), expected, "night {night}");
        }
    }
}
