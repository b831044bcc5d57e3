//! Tables whose foreign keys form a cycle. No order of loading satisfies them all, so where a job fills them from empty,
//! the constraints of one are checked at the end.

use std::collections::HashSet;
use std::sync::Arc;

use longshore_model::{Error, Result};

use crate::catalog::ask;
use crate::driver::{Database, SwitchKind, Switching};
use crate::plan::{Action, Plan};
use crate::schedule::Writer;
use crate::{Relation, Select, Table, TableId};

/// Switches off the constraints of the table of `writer` if it closes a cycle with the `earlier` targets. A table that
/// keeps rows is left alone, since others may be using it, and so is one where a failure would not undo the switching.
pub fn open(writer: &mut Writer, earlier: &[Arc<Writer>]) -> Result<()> {
    let database = writer.user.database.clone();
    if !database.dialect().has_transactional_ddl() || !closes_cycle(writer, earlier) {
        return Ok(());
    }
    let Some(plan) = writer.plan.as_mut().filter(|plan| !plan.makes_table() && !plan.only_deletes) else {
        return Ok(());
    };
    let are_off = plan.switches.iter().any(|switch| switch.kind == SwitchKind::Constraint);
    if !are_off && (plan.starts_empty || is_empty(&plan.table, &*database)?) {
        // Where the user may not switch them off they stay on, and judge each row as it comes.
        let switches = database.switches(&plan.table, Switching { constraints: true, ..Switching::default() });
        plan.switches.splice(0..0, switches.unwrap_or_default());
    }
    writer.opens_cycle = plan.switches.iter().any(|switch| switch.kind == SwitchKind::Constraint);
    Ok(())
}

/// Two of the tables that `writers` replace, if no order drops each before its parents. They come in the order of their turns.
pub fn replaced_cycle(writers: &[Arc<Writer>]) -> Option<(&Writer, &TableId)> {
    let mut dropped_earlier = HashSet::new();
    for writer in writers.iter().rev() {
        let Some(Plan { action: Action::Replace { old, .. }, .. }) = &writer.plan else { continue };
        if let Some(parent) = old.parents.iter().find(|parent| dropped_earlier.contains(parent)) {
            return Some((writer, parent));
        }
        dropped_earlier.insert(&old.id);
    }
    None
}

/// Refuses to replace the tables of a cycle where some would be gone before it shows that the others cannot be dropped.
pub fn check_replacement(writers: &[Arc<Writer>]) -> Result<()> {
    let cannot_drop =
        |writer: &Writer| writer.user.database.dialect().write_rules().ddl.around_dropping_a_cycle().is_none();
    let Some((writer, parent)) = replaced_cycle(writers).filter(|(writer, _)| cannot_drop(writer)) else {
        return Ok(());
    };
    Err(Error::new(format!("cannot replace {parent}, since it is in a cycle of foreign keys"))
        .help("drop one key of the cycle first, or set `mode` to clear and `constraints` to disable")
        .at("mode")
        .in_stage(writer.name()))
}

fn closes_cycle(writer: &Writer, earlier: &[Arc<Writer>]) -> bool {
    let mut unseen: Vec<&Writer> = earlier.iter().map(|other| &**other).filter(|other| !other.opens_cycle).collect();
    let mut reached = vec![writer];
    while let Some(child) = reached.pop() {
        if child.refers_to(writer) {
            return true;
        }
        reached.extend(unseen.extract_if(.., |parent| child.refers_to(parent)));
    }
    false
}

fn is_empty(table: &Table, database: &dyn Database) -> Result<bool> {
    let rows = Select::all_of(Relation::Table(Box::new(table.clone()))).unordered(database.dialect(), "1", None);
    let question = format!("SELECT CAST('no' AS varchar(2)) WHERE EXISTS ({rows})");
    // A role that may not read the table does not own it either.
    let answer = ask::<1>(&mut *database.read_session()?, &question);
    Ok(answer.is_ok_and(|rows| rows.is_empty()))
}
