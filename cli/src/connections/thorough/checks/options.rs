//! The options around a load, several of which only some databases have.

use longshore_database::driver::Switching;
use longshore_model::messages::Code;
use longshore_model::parameters::escape;
use serde_json::{Value, json};

use super::rejects::expect_rejects;
use super::{Check, many_rows, stored_and};
use crate::connections::thorough::scratch::{Scratch, ScratchTable};
use crate::connections::thorough::verdict::{Checked, Problem, ensure};

pub const CHECKS: &[Check] = &[
    ("before_sql and after_sql", own_sql),
    ("indexes: rebuild", indexes),
    ("constraints: disable", constraints),
    ("statistics: gather", statistics),
    ("direct_path", direct_path),
    ("route: staged", staged),
];

fn own_sql(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let before = escape(&format!("DELETE FROM {} WHERE id > 1", table.sql));
    let after = escape(&format!("UPDATE {} SET name = 'after' WHERE id = 3", table.sql));
    scratch.write(&table, &["2|new", "3|new"], json!({"before_sql": [before], "after_sql": [after]}))?;
    scratch.expect(&table, &["1|one", "2|new", "3|after"])
}

/// The names of the indexes that a job would switch off, which are those that are on.
fn indexes_in_force(scratch: &Scratch, table: &ScratchTable) -> Checked<Vec<String>> {
    let wanted = Switching { indexes: true, keeps_unique: true, constraints: false };
    let switches = scratch.database.switches(&scratch.described(table)?, wanted)?;
    Ok(switches.into_iter().map(|switch| switch.name.to_lowercase()).collect())
}

fn indexes(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let index = format!("{}_i", table.id.name);
    scratch.execute(&[format!("CREATE INDEX {index} ON {} (name)", table.sql)])?;
    let written = scratch.write(&table, &["4|four"], json!({"indexes": "rebuild"}));
    written.map_err(|problem| problem.unless_lacking("indexes"))?;
    ensure(indexes_in_force(scratch, &table)?.contains(&index), "the catalog does not show the index as in force")?;
    scratch.expect(&table, &stored_and(&["4|four"]))
}

/// The foreign key must be in force again afterwards.
fn constraints(scratch: &mut Scratch) -> Checked {
    let parent = scratch.stored_table()?;
    let child = scratch.child_table(&parent)?;
    let written = scratch.write(&child, &["1|first"], json!({"constraints": "disable"}));
    written.map_err(|problem| problem.unless_lacking("constraints"))?;
    let job = scratch.simple_job(&child, &["2|second", "9|orphan"], json!({}))?;
    expect_rejects(scratch, job, &["9"], &child, &["1|first", "2|second"])
}

/// Loads with `option`, which may be refused only if the dialect does not claim to have it.
fn load_with(
    scratch: &mut Scratch,
    table: &ScratchTable,
    (option, value): (&str, Value),
    is_claimed: bool,
    input: &[impl AsRef<str>],
) -> Checked {
    let written = scratch.write(table, input, json!({option: value}));
    let run = written.map_err(|problem| if is_claimed { problem } else { problem.unless_lacking(option) })?;
    // The job has committed by then, so for it this is only a warning.
    if let Some(warning) = run.warning(Code::UpkeepFailed) {
        return Err(Problem::failed(warning));
    }
    scratch.expect(table, &stored_and(input))
}

fn statistics(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let is_claimed = scratch.database.dialect().gather_statistics(&table.id).is_some();
    load_with(scratch, &table, ("statistics", json!("gather")), is_claimed, &["4|four"])
}

/// A small array would go by the ordinary path.
fn direct_path(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let is_claimed = scratch.database.dialect().has_direct_path();
    load_with(scratch, &table, ("direct_path", json!(true)), is_claimed, &many_rows())
}

/// The note has the route that was planned, since the user's rights may rule out the staged one.
fn staged(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let run = scratch.write(&table, &["1|new", "4|four"], json!({"route": "staged", "mode": "truncate"}))?;
    let route = run.fact("route").unwrap_or_default().to_owned();
    if scratch.database.staging().is_none() {
        return Err(Problem::Unsupported(route));
    }
    scratch.notes.insert(route);
    let job = scratch.simple_job(&table, &["5|five", "4|again", "6|bad"], json!({"route": "staged"}))?;
    expect_rejects(scratch, job, &["4", "6"], &table, &["1|new", "4|four", "5|five"])
}
