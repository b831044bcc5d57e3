//! A record that a run has locked and read, and the ways in which the run writes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Home, Kind, Purpose, Record, Store, claim, lock, retire, store};
use crate::context::Context;
use crate::destination::Destination;
use crate::{DataType, Error, Result};

/// Where a run found its record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Found {
    Nowhere,
    InPlace,
    /// In the home folder, with this id and format. It moves to its place when the run commits.
    InHome {
        id: String,
        version: u32,
    },
}

pub struct Entry {
    /// As the run found it, with the name and owner that it has from now on.
    pub record: Record,
    pub found: Found,
    store: Arc<dyn Store>,
    context: Arc<Context>,
    /// Whether the run has changed the stored record outside its load's transaction.
    has_written: AtomicBool,
}

impl Entry {
    /// Locks and reads the record that `blank` names. Where there is none, the home folder may have it under one of
    /// `former_ids`: from before the job named a table for its state, or in the first format.
    pub fn open(blank: Record, former_ids: &[String], context: &Arc<Context>) -> Result<Self> {
        lock(&blank, context)?;
        context.state.opened.lock().push(blank.clone());
        let store = store(context);
        let has_written = AtomicBool::new(false);
        let mut entry = Self { record: blank, found: Found::Nowhere, store, context: context.clone(), has_written };
        if context.state.purpose != Purpose::Change
            && let Some((stored, found)) = entry.find(former_ids)?
        {
            entry.check(&stored)?;
            entry.record = entry.record.with_progress_of(stored);
            entry.found = found;
        }
        Ok(entry)
    }

    fn find(&self, former_ids: &[String]) -> Result<Option<(Record, Found)>> {
        if let Some(stored) = self.store.read(&self.record.id)? {
            return Ok(Some((stored, Found::InPlace)));
        }
        let home = Home::of(&self.context);
        for id in former_ids {
            // The lock keeps a second job from taking over the same record, which is read again once it is held.
            if *id != self.record.id && home.read(id)?.is_some() {
                claim(&self.context, &self.record.stage, id, &self.record.describe())??;
            }
            if let Some(stored) = home.read(id)? {
                let found = Found::InHome { id: id.clone(), version: stored.version };
                return Ok(Some((stored, found)));
            }
        }
        Ok(None)
    }

    fn check(&self, stored: &Record) -> Result<()> {
        let state = &self.context.state;
        let own = &self.record;
        if let Some(table) = &stored.moved_to {
            return Err(Error::new(format!("{} has moved to {table}, and may have gone on there", own.describe())).help(format!(
                "give all jobs that share it the same `state`; for a counter of this job's own, run {} VALUE with the last \
                 key that was used",
                state.command("set", &own.stage)
            )));
        }
        // Two jobs that share a counter only leave gaps in each other's keys, which does no harm.
        if own.kind == Kind::Watermark
            && !state.may_own(stored)
            && !state.has_text_of(stored)
            && let Some(owner) = &stored.file
        {
            let what = own.describe();
            let carry = state.command("move", &own.stage);
            return Err(Error::new(format!("{what} belongs to the job {}, which has this name too", owner.path)).help(
                format!(
                    "if that is another job, give this one its own `name`; \
                     if this one replaces it, run {carry} with this run's parameters"
                ),
            ));
        }
        // As text, 10 would be below 9.
        let is_text = |record: &Record| record.data_type.parse().map(DataType::is_text);
        if stored.value.is_some() && is_text(stored)? != is_text(own)? {
            let error =
                Error::new(format!("{} was {}, and is now {}", own.describe(), stored.data_type, own.data_type));
            let set = state.command("set", &own.stage);
            return Err(error.help(format!("correct the column's values or type, or give the value anew with {set}")));
        }
        Ok(())
    }

    /// Whether a record that is written with the load commits together with all rows of `destinations`.
    pub fn commits_with(&self, destinations: &[Arc<Destination>]) -> bool {
        let database = self.store.database();
        database.is_some()
            && !destinations.is_empty()
            && destinations.iter().all(|destination| destination.database == database)
    }

    pub fn is_locked_by_load(&self) -> bool {
        self.store.is_locked_by_load()
    }

    /// The record is durable when this returns. A job that is not run writes nothing.
    pub fn write(&self, record: &Record) -> Result<()> {
        if self.context.state.purpose != Purpose::Run {
            return Ok(());
        }
        self.has_written.store(true, Relaxed);
        self.store.write(record)
    }

    /// The record is durable no later than the first rows that the job's commit publishes at `destinations`.
    pub fn write_by_commit(&self, record: &Record, destinations: &[Arc<Destination>]) -> Result<()> {
        match self.commits_with(destinations) || self.is_locked_by_load() {
            true => self.store.write_with_load(record),
            false => self.write(record),
        }
    }

    /// Follows the commit of a run that has written the record. Left behind, the former one would fall out of date.
    pub fn remove_former(&self) -> Result<()> {
        match &self.found {
            Found::InHome { id, .. } => retire(id, &self.record, &self.context),
            Found::Nowhere | Found::InPlace => Ok(()),
        }
    }

    /// Puts back what the run found, after a failure that published nothing.
    pub fn restore(&self) -> Result<()> {
        match self.found {
            _ if !self.has_written.load(Relaxed) => Ok(()),
            Found::InPlace => self.store.write(&self.record),
            Found::Nowhere | Found::InHome { .. } => self.store.remove(&self.record.id),
        }
    }
}
