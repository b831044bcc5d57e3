//! Rows that Longshore or the database refuses. Each must be a reject with a reason, while the rows around it arrive.

use longshore_model::names;
use longshore_model::rejects::{REJECT_CODE, REJECT_REASON};
use serde_json::{Value, json};

use super::{Check, many_rows, stored_and};
use crate::connections::thorough::rows::{self, Columns};
use crate::connections::thorough::scratch::{Scratch, ScratchTable};
use crate::connections::thorough::verdict::{Checked, ensure};

pub const CHECKS: &[Check] = &[
    ("values that would be cut or rounded", misfits),
    ("a key or check that load breaks", |scratch| constraints(scratch, "load")),
    ("a key or check that insert breaks", |scratch| constraints(scratch, "insert")),
    ("a check that upsert breaks", upsert),
    ("a key that update does not find", update),
    ("a foreign key", foreign_key),
    ("a few among many rows", among_many),
];

/// Runs `job`, which must reject the rows with these ids and leave `table` with the `expected` ones.
pub fn expect_rejects(
    scratch: &mut Scratch,
    job: Value,
    rejected: &[&str],
    table: &ScratchTable,
    expected: &[impl AsRef<str>],
) -> Checked {
    let (_, rejects) = scratch.run_with_rejects(job)?;
    rows::expect("the file of rejects", &rows::project(&rejects, &["id"]), rejected)?;
    let mut codes = Vec::new();
    for reject in &rejects {
        let [code, reason] = [REJECT_CODE, REJECT_REASON].map(|column| rows::value(reject, column).unwrap_or_default());
        ensure(!code.is_empty() && !reason.is_empty(), "a reject lacks its code or its reason")?;
        codes.extend((!codes.contains(&code)).then_some(code));
    }
    scratch.notes.insert(names::list(codes));
    scratch.expect(table, expected)
}

/// The catalog must tell the limits of the columns, since many databases would store these values changed.
fn misfits(scratch: &mut Scratch) -> Checked {
    const WIDER: Columns<'static> = &[("id", "integer"), ("name", "varchar(10)"), ("price", "decimal(9,3)")];
    let table = scratch.new_table();
    let columns = "id integer NOT NULL PRIMARY KEY, name varchar(3) NOT NULL, price decimal(4,2)";
    scratch.execute(&[format!("CREATE TABLE {} ({columns})", table.sql)])?;
    let input = ["1|abc|99.99", "2|abcd|1", "3|abc|1.005", "4|abc|100", "5|NULL|1", "6|a|-0.01"];
    let job = scratch.job(&table, WIDER, &rows::parse(WIDER, &input), json!({}))?;
    expect_rejects(scratch, job, &["2", "3", "4", "5"], &table, &["1|abc|99.99", "6|a|-0.01"])
}

fn constraints(scratch: &mut Scratch, method: &str) -> Checked {
    let table = scratch.stored_table()?;
    let input = ["4|four", "2|stored", "5|bad", "6|first", "6|second", "7|seven"];
    let job = scratch.simple_job(&table, &input, json!({"method": method}))?;
    expect_rejects(scratch, job, &["2", "5", "6"], &table, &stored_and(&["4|four", "6|first", "7|seven"]))
}

fn upsert(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let job = scratch.simple_job(&table, &["1|new", "2|bad", "4|bad", "5|five"], json!({"method": "upsert"}))?;
    expect_rejects(scratch, job, &["2", "4"], &table, &["1|new", "2|two", "3|three", "5|five"])
}

fn update(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let job = scratch.simple_job(&table, &["9|nine", "1|new"], json!({"method": "update"}))?;
    expect_rejects(scratch, job, &["9"], &table, &["1|new", "2|two", "3|three"])
}

fn foreign_key(scratch: &mut Scratch) -> Checked {
    let parent = scratch.stored_table()?;
    let child = scratch.child_table(&parent)?;
    let job = scratch.simple_job(&child, &["1|first", "9|orphan", "3|last"], json!({}))?;
    expect_rejects(scratch, job, &["9"], &child, &["1|first", "3|last"])
}

/// The rows before a refused one are undone and sent again, so none may be lost or come twice.
fn among_many(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let good = many_rows();
    let mut input = good.clone();
    input.insert(20, "5000|bad".to_owned());
    input.insert(200, "1|stored".to_owned());
    let job = scratch.simple_job(&table, &input, json!({}))?;
    expect_rejects(scratch, job, &["5000", "1"], &table, &stored_and(&good))
}
