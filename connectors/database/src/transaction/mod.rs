//! The one transaction that a job's stages in a database share.

mod guards;
mod trail;
mod work;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use longshore_model::connector::{CommitFailure, CommitPhase, Transaction};
use longshore_model::{Error, Result};
use parking_lot::Mutex;
pub use trail::Trail;
use work::Work;

use crate::schedule::{User, Writer};

#[derive(Default)]
pub struct Shared {
    /// Set once all stages are planned.
    work: Mutex<Option<Work>>,
    /// Known without the lock, which a writer that is stuck holds.
    may_commit_early: AtomicBool,
}

impl Shared {
    /// `writers` come in the order of their turns. A job that only reads has no transaction.
    pub fn transactions(self: Arc<Self>, readers: Vec<User>, writers: Vec<Arc<Writer>>) -> Vec<Box<dyn Transaction>> {
        let has_writers = !writers.is_empty();
        let Some(work) = Work::new(readers, writers) else { return Vec::new() };
        let name = work.database.name();
        // Rows are marked as read only when they have arrived: a failure in between repeats them, and loses none.
        let (description, phase) = match has_writers {
            true => (format!("database {name}"), CommitPhase::Database),
            false => (format!("the SQL of the reads in database {name}"), CommitPhase::Afterwards),
        };
        let mut all: Vec<Box<dyn Transaction>> = vec![Box::new(Main { description, phase, shared: self.clone() })];
        if work.has_upkeep() {
            all.push(Box::new(Upkeep { name, shared: self.clone() }));
        }
        self.may_commit_early.store(work.is_journalled, Relaxed);
        *self.work.lock() = Some(work);
        all
    }

    pub fn with<T>(&self, action: impl FnOnce(&mut Work) -> Result<T>) -> Result<T> {
        action(self.work.lock().as_mut().ok_or_else(|| Error::internal("a stage runs before it is scheduled"))?)
    }

    fn roll_back(&self) -> Option<String> {
        // A writer may be stuck in a driver that cannot be interrupted. The end of the process then rolls back.
        match self.work.try_lock_for(Duration::from_secs(1)) {
            Some(mut work) => work.take()?.roll_back(),
            None => self.may_commit_early.swap(false, Relaxed).then(|| {
                "a statement could not be stopped, so DDL and early commits may stand: run longshore recover".to_owned()
            }),
        }
    }
}

struct Main {
    description: String,
    phase: CommitPhase,
    shared: Arc<Shared>,
}

impl Transaction for Main {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn phase(&self) -> CommitPhase {
        self.phase
    }

    fn begin(&mut self) -> Result<()> {
        self.shared.with(Work::before_reading)
    }

    fn prepare(&mut self) -> Result<()> {
        self.shared.with(Work::prepare)
    }

    fn commit(&mut self) -> Result<(), CommitFailure> {
        self.shared.with(|work| Ok(work.commit())).map_err(CommitFailure::NotCommitted)?
    }

    fn roll_back(&mut self) -> Option<String> {
        self.shared.roll_back()
    }
}

/// The DDL that can only follow the commit. If that never comes, what was switched off is restored all the same.
struct Upkeep {
    name: String,
    shared: Arc<Shared>,
}

impl Transaction for Upkeep {
    fn describe(&self) -> String {
        format!("the upkeep of indexes, constraints and statistics in database {}", self.name)
    }

    fn phase(&self) -> CommitPhase {
        CommitPhase::Afterwards
    }

    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self) -> Result<(), CommitFailure> {
        self.shared.with(Work::upkeep).map_err(CommitFailure::NotCommitted)
    }

    fn roll_back(&mut self) -> Option<String> {
        self.shared.roll_back()
    }
}
