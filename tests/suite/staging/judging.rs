//! Both routes give the same rows, and the same rejects in the same order.

use proptest::prelude::*;

use super::{oid_of, staging_tables};
use crate::harness::random::seeded;
use crate::harness::{Sandbox, trials};

trials! {
    NativePostgres: [
        rows_that_break_rules_are_rejected_alike, undecoded_rows_end_as_decoded_ones_do,
        a_load_that_gives_up_claims_no_exact_count,
    ],
    Postgres: [a_rule_that_cannot_be_judged_as_a_set_gives_the_same_rejects, an_unread_reject_fails_the_job],
}

/// Loads `in.csv` into `t` by each route. Returns the count of rejects, and whether the table was swapped.
fn load_by_both_routes(sandbox: &Sandbox, flags: &str) -> (usize, bool) {
    let old = oid_of(sandbox, "t");
    let [direct, staged] = ["direct", "staged"].map(|route| {
        let copy = format!("copy in.csv $DB --table t --mode truncate --rejects bad.csv --route {route} {flags}");
        sandbox.run(&format!("{copy} --report report.json")).succeeds();
        let stages = sandbox.json("report.json")["stages"].as_array().unwrap().clone();
        let counts: Vec<_> =
            stages.iter().map(|stage| (stage["rows_out"].as_u64(), stage["rejected"].as_u64())).collect();
        assert!(counts.iter().all(|(written, rejected)| written.is_some() && rejected.is_some()));
        (sandbox.db().query("select t::text from t order by 1"), sandbox.read("bad.csv"), counts)
    });
    assert_eq!(direct, staged);
    assert_eq!(staging_tables(sandbox), [""; 0]);
    (staged.1.lines().count() - 1, oid_of(sandbox, "t") != old)
}

fn rows_that_break_rules_are_rejected_alike(sandbox: &Sandbox) {
    sandbox.db().execute(
        "create table parent as select generate_series(1, 48) id; alter table parent add primary key (id);
         create domain even as integer check (value % 2 = 0);
         create table t (id integer primary key, code text, parent integer references parent, size smallint check (size < 98),
                         pair even, loaded date default current_date);
         create unique index on t (lower(code)) where size > 10",
    );
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "50");
    let size = prop_oneof![99 => 0..100, 1 => Just(70_000)];
    let pair = prop_oneof![99 => Just(0), 1 => Just(1)];
    let row = (0..6000, "([cC][0-9]{3})?", 1..=50, size, pair)
        .prop_map(|(id, code, parent, size, pair)| format!("{id},{code},{parent},{size},{pair}"));
    for rows in seeded(prop::collection::vec(row, 1500), 2) {
        sandbox.write_rows("in.csv", "id,code,parent,size,pair", rows);
        let (rejects, is_swapped) = load_by_both_routes(sandbox, "--memory 16MB --partitions 2");
        assert!(rejects > 200 && is_swapped, "{rejects} rejects");
    }
}

fn undecoded_rows_end_as_decoded_ones_do(sandbox: &Sandbox) {
    let db = sandbox.db();
    db.execute(
        "create table s as
         select n id, n % 2 = 0 flag, (n / 7.0)::numeric(9, 2) price, n / 7.0 ratio, n::real weight, nullif(n % 9, 0)::char(3) code,
                repeat('é', n % 5) note, int4send(n) bytes, date '2026-01-01' + n as day, time '08:05:09' + (n / 900) * interval '0.5 s' clock,
                timestamptz '2026-01-01 00:00Z' + n * interval '1 hour' moment
         from generate_series(1, 900) n;
         update s set price = 'NaN' where id = 100; update s set day = 'infinity' where id = 200;
         update s set clock = '24:00' where id = 300; update s set moment = '-infinity' where id = 400;
         update s set ratio = 'NaN' where id = 500; update s set id = 1 where id = 600;
         alter table s alter id set not null;
         create domain short as char(3);
         create domain small as integer check (value <> 700)",
    );
    sandbox.set_env("LONGSHORE_BATCH_ROWS", "64");
    let job = |route: &str, options: &str| {
        format!(
            "stages:
               s: {{type: read_db, db: '$DB', table: s, order_by: [id, day]}}
               t: {{type: write_db, input: s, db: '$DB', table: t, mode: truncate, route: {route}{options}}}
               unread: {{type: write_file, input: s.rejects, path: unread.csv}}
               refused: {{type: write_file, input: t.rejects, path: refused.csv}}"
        )
    };
    let changes = [
        ("select 1", true, 896),
        ("alter table t add primary key (id), add check (id <> 800)", true, 894),
        ("alter table t alter id type small", true, 895),
        ("create index on t ((1 / (id - 5)))", true, 895),
        ("alter table t alter code type short", false, 896),
        ("alter table t alter code set not null", false, 796),
        ("alter table t alter clock type time(0)", false, 895),
        ("alter table t alter id type bigint", false, 896),
    ];
    for (change, is_undecoded, count) in changes {
        db.execute(&format!("drop table if exists t; create table t (like s); {change}"));
        let [direct, staged] = ["direct", "staged"].map(|route| {
            sandbox.write("job.yaml", &job(route, ""));
            let explained = sandbox.run("explain job.yaml").succeeds().stdout.contains("undecoded");
            assert_eq!(explained, is_undecoded && route == "staged", "{change}");
            sandbox.run("run job.yaml").succeeds();
            (db.query("select t::text from t order by 1"), sandbox.read("unread.csv"), sandbox.read("refused.csv"))
        });
        assert_eq!((staged.0.len(), staged.1.lines().count()), (count, 5), "{change}");
        assert_eq!(direct, staged, "{change}");
    }
    db.execute("drop table t; create table t (like s)");
    sandbox.write("job.yaml", &job("staged", ", rename: {id: n}"));
    db.execute("alter table t rename id to n");
    sandbox.run("explain job.yaml").succeeds().never_says("undecoded");
}

fn a_rule_that_cannot_be_judged_as_a_set_gives_the_same_rejects(sandbox: &Sandbox) {
    let too_long_for_an_index = seeded("[a-z]{9000}", 1).concat();
    sandbox.write("in.csv", &format!("id,note\n1,a\n0,{too_long_for_an_index}\n2,b\n"));
    for rule in ["alter table t add check (2 / id > 0)", "create index on t ((1 / id))", "create index on t (note)"] {
        sandbox.db().execute(&format!("drop table if exists t; create table t (id integer, note text); {rule}"));
        assert_eq!(load_by_both_routes(sandbox, ""), (1, false), "{rule}");
    }
}

fn an_unread_reject_fails_the_job(sandbox: &Sandbox) {
    let db = sandbox.db();
    db.execute("create table t (id integer primary key, note varchar(600)); insert into t values (0, 'old')");
    for (bad_row, reason) in [("7,again", "t_pkey"), (",no key", "the column is not null")] {
        let rows = (1..=20_000).map(|id| if id == 100 { bad_row.to_owned() } else { crate::harness::feed::row(id) });
        sandbox.write_rows("in.csv", "id,note", rows);
        let copy = "copy in.csv $DB --table t --mode truncate --columns id=integer,note=text";
        sandbox.run(copy).exits(&[1]).says(reason).never_says("longshore_staging");
        assert_eq!((db.query("select note from t"), db.tables()), (vec!["old".to_owned()], vec!["t".to_owned()]));
    }
}

/// The duplicate would be found only by the index, which is never built.
fn a_load_that_gives_up_claims_no_exact_count(sandbox: &Sandbox) {
    sandbox.db().execute("create table t (id integer primary key, note varchar(600))");
    let rows =
        [",no key".to_owned(), "7,again".to_owned()].into_iter().chain((1..=20_000).map(crate::harness::feed::row));
    sandbox.write_rows("in.csv", "id,note", rows);
    let copy = "copy in.csv $DB --table t --route staged --memory 32MiB --columns id=integer,note=text";
    sandbox.run(copy).exits(&[1]).says("rejected at least 1 row");
}
