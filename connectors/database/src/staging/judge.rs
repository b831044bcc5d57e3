//! Giving a filled staging table its indexes and constraints, and taking out the rows that would break them.

use std::thread;

use arrow::array::RecordBatch;
use longshore_model::metrics::{idle, inherit};
use longshore_model::rejects::Faults;
use longshore_model::replay::Replay;
use longshore_model::{Error, Result};
use parking_lot::Mutex;

use super::{HeldRows, Snapshots, StagedRoute, attempt, commit, undone};
use crate::Table;
use crate::catalog::ask;
use crate::driver::{Attempt, Inserter, ROW_NUMBER, Rule, Run, Session, Swap};

/// More suspects than these cost as much to send again as the whole input does.
const MOST_SUSPECTS: usize = 1_000_000;
/// What one of them takes in memory.
const SUSPECT_BYTES: usize = 100;
const ADDRESSES_TO_A_STATEMENT: usize = 20_000;

/// A staging table that has been filled, and is to be swapped.
pub struct Judge<'a> {
    route: &'a StagedRoute,
    swap: &'a Swap,
    /// At least one. None of them is the job's, and all have committed.
    sessions: Vec<Box<dyn Session>>,
    most_suspects: usize,
    pub snapshots: Snapshots,
}

impl<'a> Judge<'a> {
    /// `snapshots` are those from before the writers' `sessions` committed.
    pub fn new(
        route: &'a StagedRoute,
        swap: &'a Swap,
        sessions: Vec<Box<dyn Session>>,
        snapshots: Snapshots,
        memory: usize,
    ) -> Result<Self> {
        let most_suspects = MOST_SUSPECTS.min(memory / 4 / SUSPECT_BYTES);
        let mut judge = Self { route, swap, sessions, most_suspects, snapshots };
        judge.note_commit()?;
        Ok(judge)
    }

    fn note_commit(&mut self) -> Result<()> {
        self.snapshots.after_commit(&*self.swap.exchange, first(&mut self.sessions)?)
    }

    fn execute_and_commit(&mut self, statements: impl IntoIterator<Item = String>) -> Result<()> {
        let session = first(&mut self.sessions)?;
        statements.into_iter().try_for_each(|sql| session.execute(&sql))?;
        commit(session)
    }

    /// Adds the checks and the indexes. False if one of them cannot be added even without its suspects.
    pub fn add_rules<'h>(&mut self, held: Option<&mut impl HeldRows<'h>>, wants_statistics: bool) -> Result<bool> {
        let checks = self.add_checks(self.swap.checks.iter())?;
        let indexes = self.add_indexes()?;
        if !(checks.is_empty() && indexes.is_empty()) {
            // All suspects are found before any is deleted, since a row may be the first of its key only by grace of
            // an earlier row that breaks another rule.
            let queries: Option<Vec<_>> = checks.iter().chain(&indexes).map(|rule| rule.suspects.clone()).collect();
            let Some((queries, held)) = queries.zip(held) else { return Ok(false) };
            let suspects = find_suspects(first(&mut self.sessions)?, self.swap, &queries, self.most_suspects)?;
            let Some(suspects) = suspects else { return Ok(false) };
            self.remove(suspects, held)?;
            // These are built in the table's order, since a refusal names the oldest index that the row breaks.
            let indexes = add_each(first(&mut self.sessions)?, &Mutex::new(indexes.into_iter()))?;
            if !(indexes.is_empty() && self.add_checks(checks.into_iter())?.is_empty()) {
                return Ok(false);
            }
        }
        self.sessions.truncate(1);
        if wants_statistics || self.swap.has_statistics {
            self.execute_and_commit(self.route.database.dialect().gather_statistics(&self.route.staging.id))?;
        }
        Ok(true)
    }

    /// Returns those that the database refuses.
    fn add_checks(&mut self, checks: impl Iterator<Item = &'a Rule>) -> Result<Vec<&'a Rule>> {
        let mut refused = Vec::new();
        for check in checks {
            if !self.alter(&check.add)? {
                refused.push(check);
            }
        }
        Ok(refused)
    }

    /// Runs and commits `statements`. False if the database refuses one, or another session has the staging table in use.
    fn alter(&mut self, statements: &[String]) -> Result<bool> {
        let driver = self.route.driver()?;
        let session = first(&mut self.sessions)?;
        let done = attempt(session, |session| statements.iter().try_for_each(|sql| driver.alter(session, sql)))?;
        commit(session).map(|()| done.is_some())
    }

    /// Builds them side by side. Returns those that the database refuses, in their order.
    fn add_indexes(&mut self) -> Result<Vec<&'a Rule>> {
        let indexes = &self.swap.indexes;
        // Few rows may have needed fewer writers than there are indexes to build.
        while self.sessions.len() < indexes.len().min(self.route.writers) {
            let Ok(session) = self.route.database.begin() else { break };
            self.sessions.push(session);
        }
        let waiting = &Mutex::new(indexes.iter());
        let refused = thread::scope(|scope| {
            let mut builders = Vec::new();
            for session in &mut self.sessions {
                let builder = thread::Builder::new().spawn_scoped(scope, inherit(|| add_each(&mut **session, waiting)));
                builders.push(builder.map_err(|error| Error::new(format!("cannot start a thread: {error}")))?);
            }
            let ended = builders.into_iter().map(|builder| idle(|| builder.join()));
            ended.map(|outcome| outcome.map_err(|_| Error::internal("a build panicked"))?).collect::<Result<Vec<_>>>()
        })?;
        Ok(indexes.iter().filter(|index| refused.iter().flatten().any(|other| std::ptr::eq(*index, *other))).collect())
    }

    /// Takes out the rows that the job's `session` finds no parent for. False if they cannot be found.
    pub fn remove_orphans<'h>(&mut self, session: &mut dyn Session, held: &mut impl HeldRows<'h>) -> Result<bool> {
        let Some(orphans) = find_suspects(session, self.swap, &self.swap.orphans, self.most_suspects)? else {
            return Ok(false);
        };
        self.remove(orphans, held).map(|()| true)
    }

    fn remove<'h>(&mut self, suspects: Vec<[String; 2]>, held: &mut impl HeldRows<'h>) -> Result<()> {
        if suspects.is_empty() {
            return Ok(());
        }
        let mut addresses = Vec::with_capacity(suspects.len());
        for [number, address] in suspects {
            held.set_aside(number.parse().map_err(Error::internal)?)?;
            addresses.push(address);
        }
        let deletions = addresses.chunks(ADDRESSES_TO_A_STATEMENT).map(|some| self.swap.exchange.delete(some));
        self.execute_and_commit(deletions.collect::<Result<Vec<_>>>()?)?;
        self.note_commit()
    }

    /// Leaves the staging table with the table's own columns. False if another session is in the way.
    pub fn drop_row_numbers(&mut self) -> Result<bool> {
        let dialect = self.route.database.dialect();
        let sql =
            format!("ALTER TABLE {} DROP COLUMN {}", dialect.table(&self.route.staging.id), dialect.quote(ROW_NUMBER));
        Ok(!self.route.is_numbered || self.alter(&[sql])?)
    }

    /// Stages the suspects that the database has taken after all. The job's own session only tried them, since what it
    /// writes would be missing from a snapshot that has the other staged rows.
    pub fn add_cleared(&mut self, cleared: Replay<'_>) -> Result<()> {
        let StagedRoute { database, staging, method, loaded: columns, .. } = self.route;
        let staging = Table::new(staging.id.clone(), columns.clone());
        let loader = database.clone().loader(&staging, columns, *method)?;
        let session = first(&mut self.sessions)?;
        let mut inserter = session.inserter(&staging, columns, *method)?;
        for values in cleared.rows()? {
            let values = values?;
            let rows = 0..values.num_rows();
            let batch = loader.pack(values, &mut Faults::default())?.into();
            if let Attempt::Refused(refusal) = inserter.insert(&mut [Ok(Run { batch, rows })].into_iter())? {
                return Err(Error::new(format!(
                    "the database refused a row that it had taken: {}",
                    refusal.fault.reason
                )));
            }
        }
        drop(inserter);
        commit(session)?;
        self.note_commit()
    }
}

fn first(sessions: &mut [Box<dyn Session>]) -> Result<&mut dyn Session> {
    Ok(&mut **sessions.first_mut().ok_or_else(|| Error::internal("a staging table has no session"))?)
}

/// Adds and commits `rules` until none is left. Returns those that the database refuses.
fn add_each<'a>(session: &mut dyn Session, rules: &Mutex<impl Iterator<Item = &'a Rule>>) -> Result<Vec<&'a Rule>> {
    let mut refused = Vec::new();
    loop {
        let Some(rule) = rules.lock().next() else { return Ok(refused) };
        match attempt(session, |session| rule.add.iter().try_for_each(|sql| session.execute(sql)))? {
            Some(()) => commit(session)?,
            None => refused.push(rule),
        }
    }
}

/// `None` if there are too many, or if a query fails, as one does where a rule's expression raises an error.
fn find_suspects(
    session: &mut dyn Session,
    swap: &Swap,
    queries: &[String],
    most: usize,
) -> Result<Option<Vec<[String; 2]>>> {
    let mut suspects = Vec::new();
    for query in queries {
        let limited = format!("{query} FETCH FIRST {} ROWS ONLY", most + 1 - suspects.len());
        let search =
            |session: &mut dyn Session| swap.exchange.prepare_search(session).and_then(|()| ask(session, &limited));
        // The lock of a read would keep the other sessions from altering the staging table.
        match undone(session, |session| attempt(session, search))? {
            Some(found) if suspects.len() + found.len() <= most => suspects.extend(found),
            _ => return Ok(None),
        }
    }
    Ok(Some(suspects))
}

/// Sends rows to a staging table, and keeps the values of those that it takes.
pub struct Recording<'a, 'c> {
    pub inserter: &'a mut dyn Inserter,
    pub taken: &'a mut Replay<'c>,
}

impl Inserter for Recording<'_, '_> {
    fn insert(&mut self, runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<Attempt> {
        let mut sent = Vec::<RecordBatch>::new();
        let mut runs = runs.inspect(|run| {
            sent.extend(run.iter().map(|Run { batch, rows }| batch.values.slice(rows.start, rows.len())));
        });
        match self.inserter.insert(&mut runs)? {
            refused @ Attempt::Refused(_) => Ok(refused),
            taken => sent.into_iter().try_for_each(|values| self.taken.push(values)).map(|()| taken),
        }
    }
}
