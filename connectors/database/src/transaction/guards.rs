//! Runs the `after_sql` of a job's sources in one database, so that it acts on no row that they have not read.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use longshore_model::Result;

use super::Trail;
use crate::driver::{Dialect, Session};
use crate::read::Guard;
use crate::schedule::{User, Writer};
use crate::sql;
use crate::steps::Step;

#[derive(Default)]
pub struct Guards {
    /// Their SQL runs as of their snapshot.
    at_snapshot: Vec<Arc<Guard>>,
    /// Their rows are compared when the transaction begins, since later no other connection could read them.
    at_start: Vec<Arc<Guard>>,
    /// Their rows are compared after their SQL.
    at_end: Vec<Arc<Guard>>,
}

impl Guards {
    pub fn new(readers: &[User], writers: &[Arc<Writer>]) -> Self {
        let guards: Vec<_> = readers.iter().filter_map(|reader| reader.hooks.guard.clone()).collect();
        // Targets must see what others commit, and each login has a snapshot of its own.
        let shares_snapshot =
            |guard: &Arc<Guard>| guard.snapshot.lock().is_some() && Arc::ptr_eq(&guard.database, &guards[0].database);
        if writers.is_empty() && guards.iter().all(shares_snapshot) {
            guards.iter().for_each(|guard| guard.is_comparing.store(false, Relaxed));
            return Self { at_snapshot: guards, ..Self::default() };
        }
        guards.iter().for_each(|guard| *guard.snapshot.lock() = None);
        let is_locked_out = |guard: &Arc<Guard>| {
            let is_in_the_way = |writer: &Arc<Writer>| {
                let is_read =
                    writer.plan.as_ref().is_some_and(|plan| guard.tables.contains(&plan.table.id.name.to_lowercase()));
                is_read && (writer.locks_out_readers() || writer.publishes_early())
            };
            guard.database.dialect().writes_block_readers() || writers.iter().any(is_in_the_way)
        };
        let (at_start, at_end) = guards.into_iter().partition(is_locked_out);
        Self { at_snapshot: Vec::new(), at_start, at_end }
    }

    /// The job's transaction, if it is to be at the snapshot of the reads.
    pub fn session_at_snapshot(&self) -> Result<Option<Box<dyn Session>>> {
        let snapshots: Vec<_> = self.at_snapshot.iter().filter_map(|guard| guard.snapshot.lock().take()).collect();
        let Some((guard, snapshot)) = self.at_snapshot.first().zip(snapshots.first()) else { return Ok(None) };
        let mut session = guard.database.read_session()?;
        session.restart()?;
        snapshot.adoption()?.iter().try_for_each(|sql| session.execute(sql))?;
        Ok(Some(session))
    }

    /// Comes first in the job's transaction.
    pub fn check_at_start(&self, session: &mut dyn Session) -> Result<()> {
        for guard in &self.at_start {
            let locking = guard.database.locking_reads();
            locking.iter().try_for_each(|[start, _]| session.execute(start))?;
            guard.check_before(session)?;
            locking.iter().try_for_each(|[_, end]| session.execute(end))?;
        }
        Ok(())
    }

    pub fn run_after_sql(
        &self,
        readers: &[User],
        trail: &mut Trail,
        session: &mut dyn Session,
        dialect: &dyn Dialect,
    ) -> Result<()> {
        // The settings of a source stay in force, so the sources that have none go first.
        let mut readers: Vec<_> = readers.iter().filter(|reader| !reader.hooks.after.is_empty()).collect();
        readers.sort_by_key(|reader| reader.hooks.session.is_some());
        let mut guards: Vec<_> = self.at_end.iter().map(|guard| (&**guard, State::Untouched)).collect();
        for reader in readers {
            for setting in reader.hooks.session.iter().flat_map(|own| own.settings()) {
                session.execute(&setting.sql).map_err(|error| setting.failure(error))?;
            }
            for step in &reader.hooks.after {
                for (guard, state) in &mut guards {
                    *state = state.before(step, guard, session, dialect)?;
                }
                trail.run(std::slice::from_ref(step), session, dialect)?;
            }
        }
        guards.retain(|(_, state)| *state == State::Touched);
        guards.iter().try_for_each(|(guard, _)| guard.check_after(session))
    }
}

/// What the statements so far have done to a guard's rows.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Untouched,
    /// No other session can change them now, and perhaps none can read them.
    Locked,
    Touched,
    Checked,
}

impl State {
    /// Makes the check that would be impossible after `step`, and gives the state that follows it.
    fn before(self, step: &Step, guard: &Guard, session: &mut dyn Session, dialect: &dyn Dialect) -> Result<Self> {
        let is_unseen = step.is_ddl || sql::runs_a_procedure(&step.sql, dialect.syntax());
        let may_commit = is_unseen && !dialect.has_transactional_ddl();
        let locks = dialect.has_transactional_ddl() && guard.is_locked_by(step);
        match (self, guard.is_reached_by(step)) {
            (Self::Touched, _) if may_commit || locks => guard.check_after(session).map(|()| Self::Checked),
            (Self::Untouched, true) if may_commit => guard.check_committed().map(|()| Self::Checked),
            (Self::Locked, true) => guard.check_before(session).map(|()| Self::Checked),
            (Self::Untouched, _) if locks => Ok(Self::Locked),
            (Self::Untouched, true) => Ok(Self::Touched),
            _ => Ok(self),
        }
    }
}
