//! After each of many random nights, a synced table is what a plain model says, and so are the counts.

use std::collections::BTreeMap;

use proptest::collection::vec;

use crate::harness::random::seeded;
use crate::harness::{Sandbox, trials};

trials! {
    SqliteAndPostgres: [a_table_follows_its_input_night_after_night],
}

/// Enough for PostgreSQL's unchanged rows to be left out early, and for the keys to spill under little memory.
const KEYS: usize = 30_000;
const NIGHTS: [&str; 3] = ["--partitions 2", "--partitions 1 --memory 16MiB", "--partitions 3 --memory 16MiB"];

/// By id, the value and the night on which it was last written.
type Model = BTreeMap<usize, (u8, usize)>;

fn a_table_follows_its_input_night_after_night(sandbox: &Sandbox) {
    sandbox
        .db()
        .execute("create table t (code varchar(9), id integer, v integer, night integer, primary key (code, id))");
    let mut stored = Model::new();
    // For each key, a number that leaves it out, gives it another value, or mostly does neither.
    for (night, (flags, events)) in NIGHTS.into_iter().zip(seeded(vec(0..20_u8, KEYS), NIGHTS.len())).enumerate() {
        let given = events.into_iter().enumerate().filter(|(_, event)| *event > 0);
        let given: Vec<_> = given.map(|(id, event)| (id, event.min(2))).collect();
        let lines = given.iter().map(|(id, value)| format!("k{},{id},{value},{night}", id % 7));
        sandbox.write_rows("in.csv", "code,id,v,night", lines);
        let sync = "copy in.csv $DB --table t --method sync --not-compared night --report run.json";
        sandbox.run(&format!("{sync} {flags}")).succeeds();

        let mut before = std::mem::take(&mut stored);
        let mut counts = BTreeMap::from([("inserted", 0), ("updated", 0), ("unchanged", 0)]);
        for (id, value) in given {
            let (outcome, written) = match before.remove(&id) {
                None => ("inserted", night),
                Some((old, written)) if old == value => ("unchanged", written),
                Some(_) => ("updated", night),
            };
            *counts.entry(outcome).or_default() += 1;
            stored.insert(id, (value, written));
        }
        counts.insert("deleted", before.len());
        assert_eq!(sandbox.json("run.json")["stages"][1]["counts"], serde_json::json!(counts), "night {night}");
        let expected: Vec<_> = stored.iter().map(|(id, (value, written))| format!("{id}|{value}|{written}")).collect();
        assert!(sandbox.db().query("select id, v, night from t order by id") == expected, "night {night}");
    }
}
