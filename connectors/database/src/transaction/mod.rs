//! The one transaction that a job's stages in a database share.

mod guards;
mod renames;
pub mod schemas;
mod swaps;
mod trail;
mod work;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use longshore_model::connector::{CommitFailure, CommitPhase, Transaction};
use longshore_model::{Error, Result};
use parking_lot::Mutex;
pub use trail::Trail;
pub use work::{LastStep, Work};

#[derive(Default)]
pub struct Shared {
    /// Set once all stages are planned.
    work: Mutex<Option<Work>>,
    /// Known without the lock, which a writer that is stuck holds.
    may_commit_early: AtomicBool,
}

/// The databases of a job whose locks are yet to be taken, by their identities.
#[derive(Clone, Default)]
pub struct LockOrder(Arc<Mutex<Vec<Unlocked>>>);

type Unlocked = (String, Weak<Shared>);

impl LockOrder {
    /// Two jobs that name two databases in opposite orders must not each hold one and wait for the other.
    fn lock_all(&self) -> Result<()> {
        let mut databases = std::mem::take(&mut *self.0.lock());
        databases.sort_by(|(first, _), (second, _)| first.cmp(second));
        databases.iter().filter_map(|(_, shared)| shared.upgrade()).try_for_each(|shared| shared.with(Work::lock_early))
    }
}

impl Shared {
    pub fn transactions(self: &Arc<Self>, work: Work, order: &LockOrder) -> Vec<Box<dyn Transaction>> {
        let name = work.database.name();
        order.0.lock().push((work.database.identity(), Arc::downgrade(self)));
        // Rows are marked as read only when they have arrived: a failure in between repeats them, and loses none.
        let (description, phase) = match work.has_writers() {
            true => (format!("database {name}"), CommitPhase::Database),
            false => (format!("the SQL of the reads in database {name}"), CommitPhase::Afterwards),
        };
        let mut all: Vec<Box<dyn Transaction>> =
            vec![Box::new(Main { description, phase, shared: self.clone(), order: order.clone() })];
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
    order: LockOrder,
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
        self.order.lock_all()?;
        self.shared.with(|work| {
            work.before_reading()?;
            work.lock()?;
            work.begin_staging()
        })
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
