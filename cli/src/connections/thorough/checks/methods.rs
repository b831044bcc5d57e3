//! Each `method`, with the rows that it leaves and the counts that it gives.

use longshore_model::parameters::escape;
use serde_json::json;

use super::{Check, change, many_rows, stored_and};
use crate::connections::thorough::rows::{self, Columns};
use crate::connections::thorough::scratch::Scratch;
use crate::connections::thorough::verdict::Checked;

pub const CHECKS: &[Check] = &[
    ("load", |scratch| append(scratch, "load")),
    ("insert", |scratch| append(scratch, "insert")),
    ("insert_new", insert_new),
    ("update", update),
    ("upsert", upsert),
    ("sync", sync),
    ("delete", delete),
    ("delete_insert", delete_insert),
    ("sql", sql),
    ("upsert of many keys", upsert_of_many_keys),
    ("upsert by a key of several types", upsert_by_several_types),
];

fn append(scratch: &mut Scratch, method: &str) -> Checked {
    let input = ["4|four", "5|NULL"];
    change(scratch, json!({"method": method}), &input, &stored_and(&input), &[])
}

fn insert_new(scratch: &mut Scratch) -> Checked {
    let input = ["3|ignored", "4|first", "4|second"];
    let counts = [("inserted", 1), ("unchanged", 2)];
    change(scratch, json!({"method": "insert_new"}), &input, &stored_and(&["4|first"]), &counts)
}

fn update(scratch: &mut Scratch) -> Checked {
    let input = ["1|one", "2|TWO", "3|NULL"];
    change(scratch, json!({"method": "update"}), &input, &input, &[("updated", 2), ("unchanged", 1)])
}

fn upsert(scratch: &mut Scratch) -> Checked {
    let input = ["1|one", "2|new", "4|four"];
    let counts = [("inserted", 1), ("updated", 1), ("unchanged", 1)];
    change(scratch, json!({"method": "upsert"}), &input, &["1|one", "2|new", "3|three", "4|four"], &counts)
}

fn sync(scratch: &mut Scratch) -> Checked {
    let input = ["1|one", "2|new", "4|four"];
    let counts = [("inserted", 1), ("updated", 1), ("unchanged", 1), ("deleted", 1)];
    change(scratch, json!({"method": "sync"}), &input, &input, &counts)
}

fn delete(scratch: &mut Scratch) -> Checked {
    let counts = [("deleted", 1), ("absent", 1)];
    change(scratch, json!({"method": "delete"}), &["2|NULL", "9|NULL"], &["1|one", "3|three"], &counts)
}

fn delete_insert(scratch: &mut Scratch) -> Checked {
    let expected = ["1|one", "2|again", "3|three", "4|four"];
    let counts = [("deleted", 1), ("inserted", 2)];
    change(scratch, json!({"method": "delete_insert"}), &["2|again", "4|four"], &expected, &counts)
}

fn sql(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let statement = escape(&format!("UPDATE {} SET name = :name WHERE id = :id", table.sql));
    scratch.write(&table, &["1|it's; --", "3|NULL"], json!({"method": "sql", "sql": statement}))?;
    scratch.expect(&table, &["1|it's; --", "2|two", "3|NULL"])
}

/// The stored keys come last, so that a later query has to find them.
fn upsert_of_many_keys(scratch: &mut Scratch) -> Checked {
    let many = many_rows();
    let input: Vec<_> = many.iter().map(String::as_str).chain(["1|one", "2|new", "3|three"]).collect();
    let counts = [("inserted", many.len() as u64), ("updated", 1), ("unchanged", 2)];
    change(scratch, json!({"method": "upsert"}), &input, &input, &counts)
}

/// Each key differs from the first in one column, and by as little as it can.
fn upsert_by_several_types(scratch: &mut Scratch) -> Checked {
    const COLUMNS: Columns<'static> =
        &[("code", "varchar(5)"), ("price", "decimal(9,2)"), ("sold", "date"), ("seen", "timestamp"), ("n", "integer")];
    const KEYS: [&str; 5] = [
        "abc|0.10|2026-01-31|2026-01-31 08:00:00.000001",
        "ABC|0.10|2026-01-31|2026-01-31 08:00:00.000001",
        "abc|0.11|2026-01-31|2026-01-31 08:00:00.000001",
        "abc|0.10|2026-02-01|2026-01-31 08:00:00.000001",
        "abc|0.10|2026-01-31|2026-01-31 08:00:00.000002",
    ];
    let table = scratch.new_table();
    for (first, count) in [(1, "inserted"), (11, "updated")] {
        let lines: Vec<_> = KEYS.iter().zip(first..).map(|(key, number)| format!("{key}|{number}")).collect();
        let options = json!({"method": "upsert", "keys": ["code", "price", "sold", "seen"]});
        let job = scratch.job(&table, COLUMNS, &rows::parse(COLUMNS, &lines), options)?;
        scratch.run(&job)?.expect_counts(&[(count, KEYS.len() as u64)])?;
    }
    let found = rows::project(&scratch.read(&table, json!({}))?, &["code", "n"]);
    rows::expect("the table", &found, &["abc|11", "ABC|12", "abc|13", "abc|14", "abc|15"])
}
