//! The checks, by group. Each has tables of its own, so that one failure causes no other.

pub mod methods;
pub mod modes;
pub mod options;
pub mod reading;
pub mod rejects;
pub mod rollback;
mod samples;
pub mod types;

use serde_json::Value;

use super::scratch::{STORED, Scratch};
use super::verdict::Checked;

/// A check with its name.
pub type Check = (&'static str, fn(&mut Scratch) -> Checked);

/// Writes `input` to a table that has the rows [`STORED`]. It must then have the `expected` ones.
fn change(scratch: &mut Scratch, options: Value, input: &[&str], expected: &[&str], counts: &[(&str, u64)]) -> Checked {
    let table = scratch.stored_table()?;
    let run = scratch.write(&table, input, options)?;
    scratch.expect(&table, expected)?;
    run.expect_counts(counts)
}

/// The rows [`STORED`], and then `lines`.
fn stored_and(lines: &[impl AsRef<str>]) -> Vec<&str> {
    STORED.iter().copied().chain(lines.iter().map(AsRef::as_ref)).collect()
}

/// Rows that a stored table lacks. They are more than one statement or one query for keys takes on any database.
fn many_rows() -> Vec<String> {
    (4..1104).map(|id| format!("{id}|n{id}")).collect()
}
