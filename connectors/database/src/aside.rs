//! Where DDL commits, a table that a job makes or empties is built under a staging name, and renamed after the commit.
//! A job that fails has then never touched the old one.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use longshore_model::Result;
use longshore_model::rejects::Fault;

use crate::driver::{Renaming, first_obstacle};
use crate::plan::{Action, Plan};
use crate::schedule::{User, Writer, plans};
use crate::staging::{Names, with_real_names};
use crate::state::StateTable;
use crate::{Table, TableId, cascades};

/// One target's table under its staging name.
pub struct Aside {
    pub table: Table,
    /// The name that the old table has between the renaming and its end.
    pub retired: Option<TableId>,
    /// Whether all that the job writes to the database is renamed together with it.
    pub is_atomic: bool,
    /// Set once it has been made.
    pub is_in_use: AtomicBool,
    /// The staging name and the real one, in each spelling that the database's messages may have.
    spellings: [(String, String); 2],
}

impl Aside {
    /// `fault` as the table itself would have given it.
    pub fn in_the_tables_name(&self, fault: &Fault) -> Fault {
        with_real_names(fault, &self.spellings)
    }
}

impl Writer {
    pub fn aside_in_use(&self) -> Option<&Aside> {
        self.aside.get()?.as_ref().ok().filter(|aside| aside.is_in_use.load(Relaxed))
    }

    /// The table that the job's transaction writes its rows to.
    pub fn destination(&self) -> Option<&Table> {
        self.aside_in_use().map(|aside| &aside.table).or(self.plan.as_ref().map(|plan| &plan.table))
    }
}

/// Sets [`Writer::aside`] of those that make, replace or truncate their table. They are all of the job's in one database.
pub fn choose(writers: &[Arc<Writer>], has_after_sql: bool, names: &mut Names) -> Result<()> {
    let Some(renaming) = writers.first().and_then(|writer| writer.user.database.renaming()) else { return Ok(()) };
    let mut of_job = job_obstacle(writers, has_after_sql);
    let old = plans(writers).filter(|plan| plan.emptied().is_some() && !matches!(plan.action, Action::Clear)).count();
    if of_job.is_none() && old > 1 && !renaming.can_guard(old)? {
        of_job = Some(format!("the server cannot spare a connection for each of the {old} old tables"));
    }
    let mut choices = Vec::new();
    for writer in writers {
        let Some(plan) = writer.plan.as_ref().filter(|plan| !matches!(plan.action, Action::Keep | Action::Clear))
        else {
            continue;
        };
        let obstacle =
            of_job.clone().map_or_else(|| table_obstacle(writer, plan, writers, renaming), |own| Ok(Some(own)));
        choices.push((writer, plan, obstacle.map_err(|error| error.in_stage(writer.name()))?));
    }

    let is_atomic = choices.iter().filter(|(.., obstacle)| obstacle.is_none()).count() == writers.len();
    if !is_atomic {
        // A new table loses nothing by being made in its place, where its rows commit together with the others.
        choices.retain(|(_, plan, _)| plan.removes_rows());
        let is_aside = |writer: &Arc<Writer>| {
            choices.iter().any(|(other, _, obstacle)| Arc::ptr_eq(writer, other) && obstacle.is_none())
        };
        let (aside, in_place): (Vec<_>, Vec<_>) = writers.iter().cloned().partition(is_aside);
        if let Some(of_neighbour) = neighbour_obstacle(&aside, &in_place, renaming)? {
            choices.iter_mut().for_each(|(.., obstacle)| _ = obstacle.get_or_insert_with(|| of_neighbour.clone()));
        }
    }

    for (writer, plan, obstacle) in choices {
        let dialect = writer.user.database.dialect();
        let real = &plan.table.id;
        let mut aside = || {
            let id = names.next(real.schema.clone());
            let in_catalog = (dialect.catalog_name(&id.name), dialect.catalog_name(&real.name));
            Aside {
                spellings: [(id.name.clone(), real.name.clone()), in_catalog],
                table: Table { id, ..plan.table.clone() },
                retired: plan.emptied().map(|_| names.next(real.schema.clone())),
                is_atomic,
                is_in_use: false.into(),
            }
        };
        writer.aside.get_or_init(|| obstacle.map_or_else(|| Ok(aside()), Err));
    }
    Ok(())
}

fn job_obstacle(writers: &[Arc<Writer>], has_after_sql: bool) -> Option<String> {
    let User { database, stage, .. } = &writers.first()?.user;
    let obstacles = [
        (
            has_after_sql || writers.iter().any(|writer| writer.runs_sql_during_the_load()),
            "the job's own SQL may use the table",
        ),
        (writers.iter().any(|writer| writer.publishes_early()), "a stage commits before the job ends"),
        (
            StateTable::of(&stage.context).is_some_and(|state| state.is_in(&**database)),
            "the job's state has to commit together with the rows",
        ),
    ];
    first_obstacle(obstacles)
}

fn table_obstacle(
    writer: &Writer,
    plan: &Plan,
    writers: &[Arc<Writer>],
    renaming: &dyn Renaming,
) -> Result<Option<String>> {
    let table = &plan.table;
    let is_truncated = matches!(plan.action, Action::Truncate);
    let obstacles = [
        (plans(writers).filter(|other| other.table.id == table.id).count() > 1, "another stage writes the table too"),
        (plan.wants_switches(), "its indexes or constraints are switched off"),
        (has_other_children(writer, plan, writers)?, "a foreign key refers to it"),
        (is_truncated && !(table.parents.is_empty() && table.children.is_empty()), "it is part of a foreign key"),
    ];
    let obstacle = first_obstacle(obstacles);
    obstacle.map_or_else(|| renaming.obstacle(table, is_truncated), |obstacle| Ok(Some(obstacle)))
}

/// Such a key would follow the old table to its staging name. The driver does not list all of them.
fn has_other_children(writer: &Writer, plan: &Plan, writers: &[Arc<Writer>]) -> Result<bool> {
    let Some(old) = plan.emptied() else { return Ok(false) };
    let is_replaced = |child: &TableId| plans(writers).any(|other| other.table.id == *child && other.makes_table());
    let is_known = |child: &TableId| *child == old.id || old.children.contains(child);
    let children = cascades::children(&*writer.user.database, old)?;
    Ok(!children.iter().all(|child| is_known(child) && is_replaced(child)))
}

/// The tables that are written `in_place` meet the old tables of the others, which DDL would have removed by then.
fn neighbour_obstacle(
    aside: &[Arc<Writer>],
    in_place: &[Arc<Writer>],
    renaming: &dyn Renaming,
) -> Result<Option<String>> {
    for writer in in_place.iter().filter(|_| !aside.is_empty()) {
        let Some(Plan { table, .. }) = &writer.plan else { continue };
        if aside.iter().any(|other| other.refers_to(writer) || writer.refers_to(other)) {
            return Ok(Some(format!(
                "a foreign key joins an old table to {}, which is written in its place",
                table.id
            )));
        }
        if table.is_view || (!writer.finds_no_table && renaming.may_have_triggers(&table.id)?) {
            return Ok(Some(format!("a write to {} may use the table", table.id)));
        }
    }
    Ok(None)
}
