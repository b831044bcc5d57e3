//! Each `mode`, on a table that exists and on one that does not.

use longshore_model::names;
use serde_json::json;

use super::{Check, change, stored_and};
use crate::connections::thorough::rows::{self, Columns};
use crate::connections::thorough::scratch::{Scratch, ScratchTable};
use crate::connections::thorough::verdict::{Checked, Problem, ensure};

pub const CHECKS: &[Check] = &[
    ("auto", auto),
    ("create", create),
    ("append", append),
    ("replace", replace),
    ("truncate", |scratch| empty_first(scratch, "truncate")),
    ("clear", |scratch| empty_first(scratch, "clear")),
    ("clear within a scope", scope),
];

/// The job must be refused for `option`.
fn expect_refusal(scratch: &mut Scratch, table: &ScratchTable, mode: &str, option: &str) -> Checked {
    match scratch.write(table, &["9|nine"], json!({"mode": mode})) {
        Ok(_) => Err(Problem::failed(format!("{} was written, where {mode} should be refused", table.id))),
        Err(problem) if problem.is_refusal_of(option) => Ok(()),
        Err(problem) => Err(problem),
    }
}

fn auto(scratch: &mut Scratch) -> Checked {
    let table = scratch.new_table();
    scratch.write(&table, &["1|made"], json!({}))?;
    scratch.write(&table, &["2|added"], json!({}))?;
    scratch.expect(&table, &["1|made", "2|added"])
}

/// The names of the columns need quotes, each for another reason.
fn create(scratch: &mut Scratch) -> Checked {
    const COLUMNS: Columns<'static> =
        &[("select", "integer"), ("unitPrice", "integer"), ("two words", "integer"), ("größe", "integer")];
    let table = scratch.new_table();
    let job = scratch.job(&table, COLUMNS, &rows::parse(COLUMNS, &["1|2|3|4"]), json!({"mode": "create"}))?;
    scratch.run(&job)?;
    expect_refusal(scratch, &table, "create", "mode")?;
    let found = scratch.read(&table, json!({}))?;
    rows::expect("the table", &found, &["1|2|3|4"])?;
    found.iter().try_for_each(|row| {
        let has_names = row.keys().eq(COLUMNS.iter().map(|(name, _)| name));
        ensure(has_names, format!("the columns came back as {}", names::list(row.keys())))
    })
}

fn append(scratch: &mut Scratch) -> Checked {
    let missing = scratch.new_table();
    expect_refusal(scratch, &missing, "append", "table")?;
    change(scratch, json!({"mode": "append"}), &["4|four"], &stored_and(&["4|four"]), &[])
}

/// The old table's key and check would refuse these rows.
fn replace(scratch: &mut Scratch) -> Checked {
    let input = ["1|bad", "1|again"];
    change(scratch, json!({"mode": "replace"}), &input, &input, &[])
}

/// The table keeps its key and its check, also where another has taken its place.
fn empty_first(scratch: &mut Scratch, mode: &str) -> Checked {
    let table = scratch.stored_table()?;
    scratch.write(&table, &["1|new", "4|four"], json!({"mode": mode}))?;
    scratch.run_with_rejects(scratch.simple_job(&table, &["4|again", "5|bad"], json!({}))?)?;
    scratch.expect(&table, &["1|new", "4|four"])
}

fn scope(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let job = scratch.simple_job(&table, &["2|new", "0|outside"], json!({"mode": "clear", "scope": "id >= 2"}))?;
    let (_, rejects) = scratch.run_with_rejects(job)?;
    rows::expect("the file of rejects", &rows::project(&rejects, &["id"]), &["0"])?;
    scratch.expect(&table, &["1|one", "2|new"])
}
