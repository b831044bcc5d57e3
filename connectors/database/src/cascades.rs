//! Refusing a write that foreign keys or inheritance would carry on to rows which the job does not name.

use std::sync::Arc;

use longshore_model::names::{self, NameIndex};
use longshore_model::{Error, Result};

use crate::catalog::inspect;
use crate::driver::Database;
use crate::plan::{Action, Plan};
use crate::rules::about;
use crate::schedule::{Writer, plans};
use crate::{Table, TableId, views};

/// The rules by which a foreign key changes the rows that refer.
const ACTIONS: [&str; 3] = ["CASCADE", "SET NULL", "SET DEFAULT"];

/// `writers` are all of the job's in that database. A truncated or replaced table needs no check here, since every table
/// that refers to it must be emptied with it.
pub fn check(writer: &Writer, writers: &[Arc<Writer>]) -> Result<()> {
    let Some(plan) = writer.plan.as_ref().filter(|plan| !writer.cascade && !plan.makes_table()) else { return Ok(()) };
    let table = &plan.table;
    let database = &*writer.user.database;
    check_child_tables(writer, plan, writers)?;
    let clears = matches!(plan.action, Action::Clear);
    let deletes = clears || writer.deletes_by_key();
    let is_referred_to = table.is_view
        || !table.children.is_empty()
        || table.parents.contains(&table.id)
        || database.dialect().write_rules().hides_children;
    if !is_referred_to || (!deletes && writer.updated.is_empty()) {
        return Ok(());
    }

    let dialect = database.dialect();
    let updated = NameIndex::new(&writer.updated);
    let references = check_view_is_visible(database, table).and_then(|()| references(database, table));
    let references = references.map_err(|error| {
        let error = error.context(format!("cannot learn what the foreign keys that refer to {} do", table.id));
        error.help("if they may change other tables, set `cascade`").at("table").in_stage(writer.name())
    })?;
    // A view may give a column another name.
    let own_columns = NameIndex::new(table.names());
    let may_be_updated = |column: &str| {
        updated.find(column).is_some()
            || (table.is_view && !writer.updated.is_empty() && own_columns.find(column).is_none())
    };
    let mut reached = Vec::new();
    let mut is_by_deletion = false;
    for [schema, name, column, on_delete, on_update] in references {
        let child = TableId::from_catalog(&schema, &name, dialect);
        // Such a table is empty until its parent has been written, unless that waits for it in order to delete.
        let is_emptied = plans(writers).any(|other| other.table.id == child && other.emptied().is_some());
        if is_emptied && !plan.only_deletes && !plan.syncs {
            continue;
        }
        // A child that is synced whole has deleted its rows by then, and is counted after its parent's deletions.
        let is_synced = |other: &Plan| other.table.id == child && other.deletes_absent_rows() && other.scope.is_none();
        let is_harmless = plan.syncs && on_delete == "CASCADE" && child != table.id && plans(writers).any(is_synced);
        let column = dialect.catalog_name(&column);
        if !is_harmless && deletes && ACTIONS.contains(&on_delete.as_str()) {
            reached.push(format!("{child} (ON DELETE {on_delete})"));
            is_by_deletion = true;
        } else if may_be_updated(&column) && ACTIONS.contains(&on_update.as_str()) {
            reached.push(format!("{child} (ON UPDATE {on_update} of {column:?})"));
        }
    }
    reached.sort();
    reached.dedup();
    if reached.is_empty() {
        return Ok(());
    }

    let (doing, instead) = match (clears, is_by_deletion) {
        (true, _) => ("clearing", "reload those tables in the same job, or set `method` to upsert and remove `mode`"),
        (_, true) if plan.only_deletes => ("deleting from", "leave the rows in place"),
        (_, true) => ("deleting from", "set `method` to upsert"),
        _ => ("updating", "add that column to `keys`, or drop it from the input"),
    };
    Err(Error::new(format!(
        "{doing} {} would also change the rows that refer to it in {}",
        table.id,
        names::list(reached)
    ))
    .help(format!("if that is intended, set `cascade`; otherwise {instead}"))
    .at(if clears { "mode" } else { "method" })
    .in_stage(writer.name()))
}

/// A view passes a write on to a table, which the catalog may hide from the user.
fn check_view_is_visible(database: &dyn Database, table: &Table) -> Result<()> {
    if !table.is_view || !database.dialect().write_rules().views_pass_writes_on {
        return Ok(());
    }
    for id in views::reached(database, table)? {
        let is_view = || {
            Ok::<_, Error>(
                id == table.id || database.find_table(&id.clone().into())?.is_some_and(|table| table.is_view),
            )
        };
        if database.under_view(&id)?.is_empty() && is_view()? {
            return Err(Error::new(format!("the catalog does not show which table is under the view {id}")));
        }
    }
    Ok(())
}

/// PostgreSQL empties the tables that inherit from a table with it. That is what the user means only where they serve as
/// its partitions, to which a trigger sends its rows.
fn check_child_tables(writer: &Writer, plan: &Plan, writers: &[Arc<Writer>]) -> Result<()> {
    let database = &*writer.user.database;
    let Some(routed_rows) = database.dialect().write_rules().routed_rows.filter(|_| plan.removes_rows() || plan.syncs)
    else {
        return Ok(());
    };
    // A sync deletes when its turn comes, which may be after a child table has been reloaded.
    let is_reloaded =
        |table: &TableId| !plan.syncs && plans(writers).any(|other| other.table.id == *table && other.removes_rows());
    let inheritance = database.inheritance()?;
    let child_tables =
        inheritance.iter().filter(|[parent, child_table]| *parent == plan.table.id && !is_reloaded(child_table));
    let child_tables: Vec<_> = child_tables.map(|[_, child_table]| child_table.to_string()).collect();
    let is_routed = || inspect::<1>(database, &about(routed_rows, &plan.table.id, database.dialect())?);
    if child_tables.is_empty() || !is_routed()?.is_empty() {
        return Ok(());
    }
    if plan.syncs {
        let problem = format!("syncing {} would also delete rows of its child tables", plan.table.id);
        return Err(Error::new(format!("{problem}: {}", names::list(child_tables)))
            .help("if the input has their rows too, set `cascade`; otherwise reload them all with `mode: truncate`")
            .at("method")
            .in_stage(writer.name()));
    }
    Err(Error::new(format!(
        "emptying {} would also empty its child tables: {}",
        plan.table.id,
        names::list(child_tables)
    ))
    .help("if that is intended, set `cascade`; otherwise reload those tables in the same job")
    .at("mode")
    .in_stage(writer.name()))
}

/// Whether `writer` deletes rows by key, or updates a column that a foreign key refers to.
pub fn takes_keys_away(writer: &Writer) -> Result<bool> {
    let Some(plan) = writer.plan.as_ref().filter(|_| !writer.updated.is_empty() && !writer.deletes_by_key()) else {
        return Ok(writer.deletes_by_key());
    };
    let database = &*writer.user.database;
    let updated = NameIndex::new(&writer.updated);
    let is_updated =
        |[_, _, column, ..]: &[String; 5]| updated.find(&database.dialect().catalog_name(column)).is_some();
    Ok(references(database, &plan.table)?.iter().any(is_updated))
}

/// Whether a foreign key changes other rows when one of `table` is deleted.
pub fn deletions_act(database: &dyn Database, table: &Table) -> Result<bool> {
    Ok(references(database, table)?.iter().any(|[.., on_delete, _]| ACTIONS.contains(&on_delete.as_str())))
}

/// The tables that refer to any key of `table`.
pub fn children(database: &dyn Database, table: &Table) -> Result<Vec<TableId>> {
    let rows = references(database, table)?;
    Ok(rows.iter().map(|[schema, name, ..]| TableId::from_catalog(schema, name, database.dialect())).collect())
}

/// The rows of [`WriteRules::references`](crate::WriteRules) for all that a write to `table` reaches.
fn references(database: &dyn Database, table: &Table) -> Result<Vec<[String; 5]>> {
    let dialect = database.dialect();
    let mut rows = Vec::new();
    for reached in views::reached(database, table)? {
        rows.extend(inspect(database, &about(dialect.write_rules().references, &reached, dialect)?)?);
    }
    Ok(rows)
}
