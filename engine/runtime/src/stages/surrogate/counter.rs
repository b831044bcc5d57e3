//! A stored count of the keys that have been used.
//!
//! What is stored is never behind a key that has been published. So a killed run may leave a gap, and never a key twice.

use std::sync::{Arc, OnceLock};

use longshore_model::connector::{CommitFailure, CommitPhase, Stage, Transaction};
use longshore_model::context::Context;
use longshore_model::destination::Destination;
use longshore_model::state::{Entry, Kind, Record, id_of};
use longshore_model::{DataType, Error, Result};
use parking_lot::Mutex;

/// How far it is stored ahead, so that few batches wait for the store.
const RESERVE: i64 = 1 << 20;

pub struct Counter {
    pub entry: Entry,
    pub context: Arc<Context>,
    first_key: i128,
    destinations: OnceLock<Vec<Arc<Destination>>>,
    /// The least key ahead of the counter that a target has already, and the error for reaching it.
    obstacle: Mutex<Option<(i64, Error)>>,
    /// The last key that this run has used, and the last that it has reserved.
    used: Mutex<Option<(i64, i64)>>,
}

impl Counter {
    /// No key is below `start`.
    pub fn open(name: Option<&str>, start: i64, stage: &Stage) -> Result<Self> {
        let (id, source) = match name {
            Some(name) => (id_of(&["counter", name]), format!("the name {name:?}")),
            None => (id_of(&["counter", &stage.context.job, &stage.name]), format!("the stage {:?}", stage.name)),
        };
        let blank = Record::blank(Kind::Counter, id.clone(), &source, DataType::BigInt, stage);
        let entry = Entry::open(blank, &[id], &stage.context)?;
        let last = entry.record.value.as_deref().map(str::parse::<i64>).transpose().map_err(|error| {
            let error = Error::new(format!("{}: {error}", entry.record.describe()));
            error.help("give the last key with longshore state set")
        })?;
        Ok(Self {
            entry,
            context: stage.context.clone(),
            first_key: last.map_or(i128::MIN, |last| i128::from(last) + 1).max(start.into()),
            destinations: OnceLock::new(),
            obstacle: Mutex::default(),
            used: Mutex::default(),
        })
    }

    pub fn first_key(&self) -> i128 {
        self.first_key
    }

    /// Tells it the targets downstream of its stage.
    pub fn bind(&self, destinations: Vec<Arc<Destination>>) {
        self.destinations.get_or_init(|| destinations);
    }

    pub fn destinations(&self) -> &[Arc<Destination>] {
        self.destinations.get().map_or(&[], Vec::as_slice)
    }

    pub fn is_published_early(&self) -> bool {
        self.destinations().iter().any(|target| target.publishes_early())
    }

    pub fn stop_before(&self, key: i64, error: Error) {
        let mut obstacle = self.obstacle.lock();
        if obstacle.as_ref().is_none_or(|(nearest, _)| key < *nearest) {
            *obstacle = Some((key, error));
        }
    }

    pub fn use_up_to(&self, last: i64) -> Result<()> {
        if let Some((_, error)) = self.obstacle.lock().as_ref().filter(|(key, _)| last >= *key) {
            return Err(error.clone());
        }
        // In the home folder a reservation is cheap, and so it also covers a program that a stage hands the keys to.
        let must_reserve = self.is_published_early() || self.context.state.table().is_none();
        let mut used = self.used.lock();
        let reserved = match *used {
            Some((_, reserved)) if reserved >= last => reserved,
            _ if must_reserve => {
                let reserved = last.saturating_add(RESERVE);
                self.entry.write(&self.at(reserved))?;
                reserved
            }
            _ => last,
        };
        *used = Some((last, reserved));
        Ok(())
    }

    fn at(&self, last: i64) -> Record {
        self.entry.record.settled_at(Some(last.to_string()), None)
    }

    fn last_used(&self) -> Option<i64> {
        self.used.lock().map(|(last, _)| last)
    }
}

pub struct StoreCounter(pub Arc<Counter>);

impl Transaction for StoreCounter {
    fn describe(&self) -> String {
        self.0.entry.record.describe()
    }

    fn phase(&self) -> CommitPhase {
        CommitPhase::Afterwards
    }

    fn before_prepare(&mut self) -> Result<()> {
        let counter = &self.0;
        counter
            .last_used()
            .map_or(Ok(()), |last| counter.entry.write_by_commit(&counter.at(last), counter.destinations()))
    }

    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self) -> Result<(), CommitFailure> {
        if self.0.last_used().is_some() {
            // If this fails the former record stays, and the one in its place is found first.
            let _ = self.0.entry.remove_former();
        }
        Ok(())
    }

    fn roll_back(&mut self) -> Option<String> {
        None
    }

    fn after_clean_failure(&mut self) {
        // If this fails there is a gap, which does no harm.
        let _ = self.0.entry.restore();
    }
}
