//! Wide tables and long values, at and past what each database allows.

use crate::harness::{Sandbox, trials};

trials! {
    EachDatabase: [a_thousand_columns, values_of_a_megabyte, the_most_columns_or_a_refusal],
}

/// The keys `ids`, each with `count` columns in all.
fn write_wide(sandbox: &Sandbox, count: usize, ids: [usize; 2], value: impl Fn(usize) -> String) {
    let line = |first: String, rest: &dyn Fn(usize) -> String| {
        [first].into_iter().chain((1..count).map(rest)).collect::<Vec<_>>().join(",")
    };
    sandbox.write_rows(
        "in.csv",
        &line("id".into(), &|at| format!("c{at}")),
        ids.map(|id| line(id.to_string(), &value)),
    );
}

/// Loads the keys 1 and 2, upserts 2 and 3, and expects the latter back.
fn load_upsert_and_extract(sandbox: &Sandbox, write: impl Fn([usize; 2])) {
    write([1, 2]);
    sandbox.run("copy in.csv $DB --table t").succeeds();
    write([2, 3]);
    sandbox.run("copy in.csv $DB --table t --method upsert --keys id").succeeds();
    sandbox.run("copy $DB out.csv --table t --where 'id > 1' --order-by id").succeeds();
    assert!(sandbox.read("out.csv") == sandbox.read("in.csv"), "the rows came back changed");
    assert_eq!(sandbox.db().query("select count(*) from t"), ["3"]);
}

fn a_thousand_columns(sandbox: &Sandbox) {
    let columns: String = (1..1000).map(|at| format!(", c{at} integer")).collect();
    sandbox.db().execute(&format!("create table t (id integer primary key{columns})"));
    load_upsert_and_extract(sandbox, |ids| write_wide(sandbox, 1000, ids, |at| (at * ids[0]).to_string()));
}

fn values_of_a_megabyte(sandbox: &Sandbox) {
    load_upsert_and_extract(sandbox, |ids| write_wide(sandbox, 2, ids, |_| format!("é'{}", ids[0]).repeat(1 << 18)));
}

/// PostgreSQL allows 1,600 columns, and SQLite more. The others refuse while the old table still stands.
fn the_most_columns_or_a_refusal(sandbox: &Sandbox) {
    sandbox.db().execute("create table t (id integer); insert into t values (7)");
    write_wide(sandbox, 1600, [1, 2], |_| "true".into());
    let outcome = sandbox.run("copy in.csv $DB --table t --mode replace --method insert_new --keys id");
    let (status, ids) = match sandbox.profile().base().name() {
        "oracle" | "mariadb" => (2, &["7"][..]),
        _ => (0, &["1", "2"][..]),
    };
    outcome.exits(&[status]);
    assert_eq!(sandbox.db().query("select id from t order by id"), ids);
}
