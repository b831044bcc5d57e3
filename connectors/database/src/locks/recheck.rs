//! A job is planned before it has its locks, so another run may have made or replaced a table in between.

use std::collections::{BTreeSet, HashSet};

use longshore_model::{DataType, Error, Result, names};

use super::{LockRequest, Locks};
use crate::catalog::ask;
use crate::driver::Session;
use crate::schedule::Writer;
use crate::steps::{self, LastingEffect, Step};
use crate::structure::Request;
use crate::{Mode, Table, TableColumn};

impl LockRequest {
    fn planned(&self) -> Result<&Table> {
        let plan = self.writer.plan.as_ref().ok_or_else(|| Error::internal("a lock has no table"))?;
        Ok(plan.old_table())
    }

    fn outdated(&self, what: &str) -> Error {
        Error::new(format!("another run has {what} {} since this one was planned", self.table))
            .help("run the job again")
            .in_stage(self.writer.name())
    }
}

impl Locks {
    /// Finds the tables that were to be made and are there by now. The job goes on if they suit it as they are.
    pub(super) fn find_appeared(&mut self, mut session: Option<&mut Box<dyn Session>>) -> Result<()> {
        let new = self.wanted.iter().filter(|lock| lock.is_new);
        let schemas: BTreeSet<_> = new.map(|lock| lock.table.schema.clone()).collect();
        for schema in schemas {
            let existing = self.names_in(schema.as_deref(), session.as_deref_mut())?;
            for lock in self.wanted.iter_mut().filter(|lock| lock.is_new && lock.table.schema == schema) {
                if !existing.contains(&names::fold(&lock.table.name)) {
                    continue;
                }
                let Some(found) = self.database.find_table(&lock.table.clone().into())? else { continue };
                let suits = match lock.writer.mode {
                    Mode::Auto => takes_rows_for(&found, lock.planned()?),
                    Mode::Replace => !found.is_view && found.children.is_empty(),
                    _ => false,
                };
                // The other run's table need not be the one that the statements of `with` were made for.
                let gets_structure =
                    lock.writer.plan.as_ref().and_then(|plan| plan.request.as_ref()).is_some_and(Request::has_parts);
                if lock.is_kept || gets_structure || found.id != lock.table || !suits {
                    return Err(lock.outdated("created"));
                }
                lock.appeared = Some(found);
            }
        }
        Ok(())
    }

    /// Whether another run has made the table that `writer` was to make.
    pub fn has_appeared(&self, writer: &Writer) -> bool {
        self.wanted.iter().any(|lock| lock.appeared.is_some() && std::ptr::eq(&*lock.writer, writer))
    }

    /// The folded names of a schema's tables. A session that is open anyway saves a further login.
    fn names_in(&self, schema: Option<&str>, session: Option<&mut Box<dyn Session>>) -> Result<HashSet<String>> {
        let (Some(name), Some(session)) = (schema, session) else {
            // A SQLite file may not exist yet. Any other trouble will show when the table is made.
            let tables = self.database.tables(schema).unwrap_or_default();
            return Ok(tables.iter().map(|table| names::fold(&table.id.name)).collect());
        };
        let constant = self.database.dialect().literal(DataType::Text, name)?;
        let query =
            format!("SELECT CONCAT(TABLE_NAME, '') FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_SCHEMA = {constant}");
        Ok(ask(&mut **session, &query)?.iter().map(|[name]| names::fold(name)).collect())
    }

    /// The run that this one waited for may have replaced a table, and values were fitted to the old one.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        let is_planned = |lock: &&LockRequest| !lock.is_new && !lock.is_other_name && lock.writer.mode != Mode::Replace;
        for lock in self.wanted.iter().filter(is_planned) {
            let Some(found) = self.database.find_table(&lock.table.clone().into())? else {
                return Err(lock.outdated("dropped"));
            };
            if !takes_rows_for(&found, lock.planned()?) {
                return Err(lock.outdated("replaced"));
            }
        }
        Ok(())
    }

    /// `preparation` as it would have been planned with the tables that have appeared.
    pub(super) fn adapt(&self, preparation: Vec<Step>) -> Result<Vec<Step>> {
        let mut adapted = Vec::with_capacity(preparation.len());
        for step in preparation {
            let is_made =
                |lock: &&LockRequest| matches!(&step.trace, LastingEffect::NewTable(table) if *table == lock.table);
            match self.wanted.iter().find(is_made).and_then(|lock| Some((lock, lock.appeared.as_ref()?))) {
                None => adapted.push(step),
                Some((lock, old)) if lock.writer.mode == Mode::Replace => {
                    adapted.extend(steps::replacement(old, lock.planned()?, &*self.database)?);
                }
                Some(_) => {}
            }
        }
        Ok(adapted)
    }
}

/// Whether rows that were fitted to `planned` arrive unchanged in `found`.
fn takes_rows_for(found: &Table, planned: &Table) -> bool {
    let is_alike = |(found, planned): (&TableColumn, &TableColumn)| {
        found.column.name == planned.column.name && holds(found, planned)
    };
    found.columns.len() == planned.columns.len() && found.columns.iter().zip(&planned.columns).all(is_alike)
}

/// A design has the types that were asked for, and the catalog those that stand in for them.
fn holds(found: &TableColumn, planned: &TableColumn) -> bool {
    match (planned.column.data_type, found.column.data_type) {
        (asked, stored) if asked == stored => found.capacity == planned.capacity,
        (DataType::Boolean, stored) => stored.is_integer(),
        (DataType::Date, stored) => stored == DataType::Timestamp,
        // A database refuses text that is too long.
        (asked, stored) if asked.is_text() || asked == DataType::Time => stored.is_text(),
        (asked, stored) => {
            asked.shape().zip(stored.shape()).is_some_and(|(asked, stored)| asked.0 <= stored.0 && asked.1 == stored.1)
        }
    }
}
