//! The end of the work: its last steps and its commit, and then the upkeep, or else the rollback.

use std::sync::Arc;

use longshore_model::Result;
use longshore_model::connector::CommitFailure;
use longshore_model::messages::Code;

use super::{Work, not_begun, prepare_alone, staged_routes};
use crate::driver::Session;
use crate::locks::Held;
use crate::restore::{self, Journal};
use crate::schedule::Writer;
use crate::staging::StagedRoute;
use crate::state::StateTable;
use crate::steps::{self, Step};
use crate::transaction::{Trail, swaps};

impl Work {
    pub fn prepare(&mut self) -> Result<()> {
        self.writers.iter().try_for_each(|writer| self.check_filled(writer))?;
        if self.writers.is_empty() && self.readers.iter().all(|reader| reader.hooks.after.is_empty()) {
            return Ok(());
        }
        self.prepare_tables()?;
        let session = self.session.as_deref_mut().ok_or_else(not_begun)?;
        let dialect = self.database.dialect();
        let mut last_steps = self.deletions.drain(..).rev().chain(self.checks.drain(..));
        last_steps.try_for_each(|step| step(session, &mut self.trail))?;
        if !self.is_journalled {
            self.trail.run(&steps::switching_on(&self.switches), session, dialect)?;
        }
        let steps: Vec<Step> = self.writers.iter().flat_map(|writer| writer.user.hooks.after.clone()).collect();
        let writes_more = self.writers.len() > 1
            || !steps.is_empty()
            || self.readers.iter().any(|reader| !reader.hooks.after.is_empty());
        let swapped = swaps::publish(std::mem::take(&mut self.swaps), writes_more, session, &mut |writer, session| {
            prepare_alone(writer, self.locks.as_deref(), session, &mut self.trail)
        })?;
        let mut upkeep = Vec::new();
        if !self.is_journalled {
            self.trail.run(&self.structure, session, dialect)?;
            // A staging table has had its upkeep while it locked out nobody.
            let is_swapped = |writer: &Arc<Writer>| swapped.iter().any(|other| Arc::ptr_eq(writer, other));
            upkeep = steps::upkeep(&Vec::from_iter(self.writers.iter().filter(|writer| !is_swapped(writer)).cloned()));
        }
        // DDL among the steps may commit the rows, and the state has to go with them.
        if let Some(state) = StateTable::of(&self.context).filter(|state| state.is_in(&*self.database)) {
            state.join_load(session)?;
        }
        self.trail.run(&steps, session, dialect)?;
        self.guards.run_after_sql(&self.readers, &mut self.trail, session, dialect)?;
        self.trail.run(&upkeep, session, dialect)?;
        session.prepare()
    }

    pub fn commit(&mut self) -> Result<(), CommitFailure> {
        let outcome = match self.session.take() {
            Some(session) if self.renames.are_pending() => self.commit_and_rename(session),
            Some(mut session) if self.keeps_session() && self.has_upkeep() => {
                session.checkpoint().map(|()| self.held.session = Some(session))
            }
            session => session.map_or(Ok(()), Session::commit),
        };
        if !matches!(outcome, Err(CommitFailure::NotCommitted(_))) {
            // The engine tells of it from here on.
            self.trail = Trail::default();
            self.trail.has_committed = true;
        }
        match &outcome {
            Ok(()) => staged_routes(&self.writers).for_each(StagedRoute::end),
            Err(CommitFailure::Unknown(_)) => staged_routes(&self.writers).for_each(StagedRoute::discard),
            Err(CommitFailure::NotCommitted(_)) => return outcome,
        }
        if let Err(error) = self.renames.clear_up(outcome.is_ok(), &*self.database) {
            self.warn(Code::NotRestored, &error.context("a staging table is left to the next run").to_string());
        }
        self.claim = None;
        if outcome.is_ok() && self.recovers_again {
            match restore::recover(&*self.database, &self.context) {
                Ok(recovery) => self.warn_of(&recovery),
                Err(error) => self.warn(Code::NotRestored, &error.to_string()),
            }
        }
        if !self.has_upkeep() {
            self.held = Held::default();
        }
        outcome
    }

    /// The session is kept, since its locks and its claim must outlast the renaming.
    fn commit_and_rename(&mut self, mut session: Box<dyn Session>) -> Result<(), CommitFailure> {
        let writes_more = self.writers.iter().any(|writer| writer.aside_in_use().is_none());
        let outcome = self.renames.commit(&mut *session, writes_more, &*self.database);
        match outcome {
            Ok(()) => self.held.session = Some(session),
            Err(_) => session.roll_back(),
        }
        outcome
    }

    /// Other upkeep that fails is only a warning, since the rows are committed and whole.
    pub fn upkeep(&mut self) -> Result<()> {
        let _held = std::mem::take(&mut self.held);
        if let Some(journal) = self.journal.take() {
            let recovery = journal.restore(&*self.database);
            let mut troubles = recovery.troubles();
            if let Some(first) = troubles.next() {
                troubles.for_each(|other| self.warn(Code::NotRestored, &other.to_string()));
                return Err(first);
            }
        }
        for (done, step) in self.structure.iter().enumerate() {
            if let Err(error) = restore::execute(&*self.database, std::slice::from_ref(&step.sql)) {
                let left =
                    Vec::from_iter(self.structure[done..].iter().map(|step| format!("{};", step.sql))).join("\n");
                return Err(step.failure(error).help(format!("fix the cause, and then run what is left:\n{left}")));
            }
        }
        for step in steps::upkeep(&self.writers) {
            if let Err(error) = restore::execute(&*self.database, std::slice::from_ref(&step.sql)) {
                self.warn(Code::UpkeepFailed, &step.failure(error).to_string());
            }
        }
        Ok(())
    }

    /// Undoes what it can, and describes the rest.
    pub fn roll_back(mut self) -> Option<String> {
        match self.session.take() {
            Some(session) if self.keeps_session() => self.held.session = self.trail.roll_back_and_keep(session),
            Some(session) => self.trail.roll_back(session),
            None => {}
        }
        staged_routes(&self.writers).for_each(StagedRoute::discard);
        // The next run drops a staging table that stays.
        let _ = self.renames.clear_up(false, &*self.database);
        let Trail { has_committed, has_unanswered_ddl, .. } = self.trail;
        let (mut left, new_tables) = self.trail.into_committed();
        match self.journal {
            Some(journal) if has_unanswered_ddl => {
                left.extend(journal.restore_and_keep(&*self.database).troubles().map(|error| error.to_string()));
                left.push("an index or constraint may yet go off: run longshore recover".to_owned());
            }
            Some(journal) if has_committed => {
                left.extend(journal.restore(&*self.database).troubles().map(|error| error.to_string()));
            }
            journal => journal.into_iter().for_each(Journal::discard),
        }
        for table in new_tables.iter().rev() {
            if !restore::drop_if_empty(&*self.database, table).unwrap_or(false) {
                left.push(format!("the table {table} was created"));
            }
        }
        self.new_schemas.drop_if_empty(&*self.database);
        (!left.is_empty()).then(|| left.join(", and "))
    }
}
