//! What a job does to one database, from before its first read until after its commit.

mod ending;

use std::collections::HashSet;
use std::sync::Arc;

use longshore_model::context::Context;
use longshore_model::messages::Code;
use longshore_model::{Error, Result};

use super::Trail;
use super::guards::Guards;
use super::renames::Renames;
use super::schemas::NewSchemas;
use super::swaps::Ready;
use crate::driver::{Database, Session, Switch};
use crate::locks::{Held, Locks};
use crate::plan::Plan;
use crate::restore::{self, Journal, Recovery};
use crate::schedule::{User, Writer, plans};
use crate::staging::{self, Snapshots, StagedRoute};
use crate::steps::{self, Step};
use crate::{Mode, TableId};

/// What a stage leaves to be done when all have had their turns.
pub type LastStep = Box<dyn FnOnce(&mut dyn Session, &mut Trail) -> Result<()> + Send>;

pub struct Work {
    /// That of the first writer, whose login the transaction has.
    pub database: Arc<dyn Database>,
    context: Arc<Context>,
    readers: Vec<User>,
    guards: Guards,
    /// In the order of their turns.
    writers: Vec<Arc<Writer>>,
    switches: Vec<Switch>,
    /// Whether switches can outlast a rollback, and so are restored after the commit.
    pub is_journalled: bool,
    journal: Option<Journal>,
    /// Whether an earlier run left something off that the rows, which this one replaces, would not let on.
    recovers_again: bool,
    session: Option<Box<dyn Session>>,
    /// Until they are taken.
    wanted_locks: Option<Locks>,
    locks: Option<Arc<Locks>>,
    /// What keeps the locks, apart from a `session` that is still open.
    held: Held,
    /// Whether the tables that are not [prepared alone](StagedRoute::is_prepared_alone) have been made and emptied.
    has_prepared_tables: bool,
    /// The staging tables that wait to be swapped.
    swaps: Vec<Ready>,
    /// In the order of their stages' turns, which has parents first.
    deletions: Vec<LastStep>,
    checks: Vec<LastStep>,
    renames: Renames,
    new_schemas: NewSchemas,
    /// What gives the new tables their indexes and the like, after their rows.
    structure: Vec<Step>,
    /// The number that the job's staging tables have in their names, and what claims them.
    run: u64,
    claim: Option<Box<dyn Send>>,
    /// The tables that have been given a row.
    filled: HashSet<TableId>,
    trail: Trail,
}

impl Work {
    /// `writers` come in the order of their turns, and their staging tables have `run` in their names. A job that only reads
    /// has no work here.
    pub fn new(
        mut readers: Vec<User>,
        writers: Vec<Arc<Writer>>,
        locks: Option<Locks>,
        structure: Vec<Step>,
        run: u64,
    ) -> Option<Self> {
        let guards = Guards::new(&readers, &writers);
        readers.retain(|reader| !(reader.hooks.before.is_empty() && reader.hooks.after.is_empty()));
        let User { database, stage, .. } = writers.first().map(|writer| &writer.user).or(readers.first())?;
        let commits_early = writers.iter().any(|writer| writer.commit_every.is_some());
        Some(Self {
            is_journalled: commits_early || !database.dialect().has_transactional_ddl(),
            database: database.clone(),
            context: stage.context.clone(),
            switches: distinct(plans(&writers).flat_map(|plan| plan.switches.clone())),
            readers,
            guards,
            writers,
            journal: None,
            recovers_again: false,
            session: None,
            wanted_locks: locks,
            locks: None,
            held: Held::default(),
            has_prepared_tables: false,
            swaps: Vec::new(),
            deletions: Vec::new(),
            checks: Vec::new(),
            renames: Renames::default(),
            new_schemas: NewSchemas::default(),
            structure,
            run,
            claim: None,
            filled: HashSet::new(),
            trail: Trail::default(),
        })
    }

    pub fn has_writers(&self) -> bool {
        !self.writers.is_empty()
    }

    pub fn has_upkeep(&self) -> bool {
        let has_upkeep = |plan: &Plan| plan.wants_switches() || !plan.switches.is_empty() || !plan.upkeep.is_empty();
        self.is_journalled && (plans(&self.writers).any(has_upkeep) || !self.structure.is_empty())
    }

    /// Takes the locks, unless they have to wait until the job's other sessions have done their part.
    pub fn lock_early(&mut self) -> Result<()> {
        if self.wanted_locks.as_ref().is_some_and(Locks::end_with_a_commit) { Ok(()) } else { self.lock() }
    }

    pub fn lock(&mut self) -> Result<()> {
        let missing =
            plans(&self.writers).filter(|plan| plan.makes_schema).filter_map(|plan| plan.table.id.schema.as_ref());
        for schema in missing {
            self.new_schemas.create(&*self.database, schema)?;
        }
        let Some(mut locks) = self.wanted_locks.take() else { return Ok(()) };
        self.held = locks.take()?;
        let locks = self.locks.insert(Arc::new(locks));
        self.trail.lapsing_locks = locks.end_with_a_commit().then(|| locks.clone());
        Ok(())
    }

    /// Drops the staging tables that killed runs have left, and claims this run's.
    pub fn begin_staging(&mut self) -> Result<()> {
        let Some(claims) = self.database.claims().filter(|_| !self.writers.is_empty()) else { return Ok(()) };
        let session = self.held.session.take().map_or_else(|| self.database.begin(), Ok)?;
        let session = &mut **self.held.session.insert(session);
        let removal = staging::remove_abandoned(&*self.database, session);
        if self.writers.iter().any(|writer| writer.staged.get().is_some() || matches!(writer.aside.get(), Some(Ok(_))))
        {
            match claims.claim(self.run, session) {
                Ok(claim) => {
                    self.claim = Some(claim);
                    staged_routes(&self.writers).try_for_each(|route| route.begin(session))?;
                }
                Err(error) if error.is_cancelled() || error.is_unanswered() => return Err(error),
                Err(error) => self.warn(Code::OtherRoute, &error.context("no staging table can be used").to_string()),
            }
        }
        if let Err(error) = removal {
            self.context.check_cancelled()?;
            self.warn(Code::NotRestored, &error.to_string());
        }
        Ok(())
    }

    /// Whether the session has locks that must outlast its transaction, since indexes and tables are put back after it.
    fn keeps_session(&self) -> bool {
        self.is_journalled
            && self.held.session.is_none()
            && self.locks.as_ref().is_some_and(|locks| locks.end_with_the_session())
    }

    pub fn before_reading(&mut self) -> Result<()> {
        self.recover()?;
        for reader in self.readers.iter().filter(|reader| !reader.hooks.before.is_empty()) {
            if let Some(own) = &reader.hooks.session {
                own.run_script(&mut self.trail)?;
                continue;
            }
            let mut session = reader.database.begin()?;
            let done = self.trail.run(&reader.hooks.before, &mut *session, reader.database.dialect());
            if let Err(error) = done.and_then(|()| session.prepare()) {
                self.trail.roll_back(session);
                return Err(error);
            }
            self.trail.early_commit(session.commit())?;
        }
        Ok(())
    }

    /// Restores what an earlier run left off. This one does not add rows to a table that still lacks something.
    fn recover(&mut self) -> Result<()> {
        if self.writers.is_empty() {
            return Ok(());
        }
        let recovery = restore::recover(&*self.database, &self.context)?;
        for (switch, error) in &recovery.still_off {
            let of_table = || plans(&self.writers).filter(|plan| plan.table.id == switch.table);
            if of_table().any(|plan| plan.emptied().is_some()) {
                self.recovers_again = true;
            } else if of_table().any(|plan| !plan.only_deletes) {
                return Err(error.clone().context("an earlier run left something switched off").help(restore::REMEDY));
            }
        }
        if !recovery.restored.is_empty() {
            let switches = plans(&self.writers).map(|plan| plan.find_switches(&*self.database));
            self.switches = distinct(switches.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        }
        self.warn_of(&recovery);
        Ok(())
    }

    fn warn_of(&self, recovery: &Recovery) {
        let restored = recovery.restored.iter().map(|what| format!("restored {what}, which an earlier run left off"));
        restored.for_each(|warning| self.warn(Code::Restored, &warning));
        recovery.troubles().for_each(|error| self.warn(Code::NotRestored, &error.to_string()));
    }

    fn warn(&self, code: Code, warning: &str) {
        self.context.warnings.add(self.writers.first().map_or("", |writer| writer.name()), code, warning);
    }

    /// Fails a writer that has no rows before its table is emptied, since that may be for good.
    pub fn check_without_rows(&self, writer: &Writer) -> Result<()> {
        let is_alone = |own: &&Plan| plans(&self.writers).filter(|plan| plan.table.id == own.table.id).count() == 1;
        writer.plan.as_ref().filter(is_alone).map_or(Ok(()), |_| self.check_filled(writer))
    }

    fn check_filled(&self, writer: &Writer) -> Result<()> {
        match &writer.plan {
            Some(plan) if plan.removes_rows() && !plan.allow_empty && !self.filled.contains(&plan.table.id) => {
                Err(Error::new(format!("no row was written, which would leave {} empty", plan.extent()))
                    .help(match plan.scope {
                        Some(_) => {
                            "see that the input has rows in the scope; if it is meant to have none, set `allow_empty`"
                        }
                        None => "if that is intended, set `allow_empty`",
                    })
                    .at("mode")
                    .in_stage(writer.name()))
            }
            _ => Ok(()),
        }
    }

    /// Gives `write` its turn. It returns the count of rows that it wrote.
    pub fn write(
        &mut self,
        writer: &Arc<Writer>,
        write: impl FnOnce(&mut dyn Session, &mut Trail) -> Result<u64>,
    ) -> Result<()> {
        self.prepare_tables()?;
        let session = self.session.as_deref_mut().ok_or_else(not_begun)?;
        prepare_alone(writer, self.locks.as_deref(), session, &mut self.trail)?;
        if write(session, &mut self.trail)? > 0 {
            if writer.aside_in_use().is_none() {
                self.trail.note_all_rows(writer.name());
            }
            self.filled.extend(writer.plan.iter().map(|plan| plan.table.id.clone()));
        }
        Ok(())
    }

    /// The staging table of `writer` has so many `rows`, and is to take its table's place.
    pub fn swap_at_the_end(&mut self, writer: Arc<Writer>, rows: u64, snapshots: Snapshots) {
        self.filled.extend(writer.plan.iter().filter(|_| rows > 0).map(|plan| plan.table.id.clone()));
        self.swaps.push(Ready { writer, rows, snapshots });
    }

    /// Whether a foreign key refers to the table of `writer` from one that the job writes, be it that table itself.
    pub fn writes_a_child_of(&self, writer: &Writer) -> bool {
        let refers = |table: &TableId| plans(&self.writers).any(|other| other.table.parents.contains(table));
        writer.plan.as_ref().is_some_and(|plan| refers(&plan.table.id))
    }

    /// Every `deletion` comes before any `check`, since it may cascade to another table.
    pub fn end_sync_later(&mut self, deletion: Option<LastStep>, check: LastStep) {
        self.deletions.extend(deletion);
        self.checks.push(check);
    }

    /// The job's transaction, in which no table need have been prepared yet.
    pub fn session(&mut self) -> Result<&mut dyn Session> {
        let session = match &mut self.session {
            Some(session) => session,
            unopened => {
                // It comes first, since on SQLite the session would lock out a journal that is kept in the database.
                if self.is_journalled && !self.switches.is_empty() {
                    let connection = self.writers.first().and_then(|writer| writer.connection.clone());
                    self.journal = Some(Journal::write(&*self.database, connection, &self.switches, &self.context)?);
                }
                let begun = self.guards.session_at_snapshot()?.or_else(|| self.held.session.take());
                let session = unopened.insert(begun.map_or_else(|| self.database.begin(), Ok)?);
                self.guards.check_at_start(&mut **session)?;
                session
            }
        };
        Ok(&mut **session)
    }

    /// The first call makes and empties every table that is not prepared alone.
    fn prepare_tables(&mut self) -> Result<()> {
        self.session()?;
        if std::mem::replace(&mut self.has_prepared_tables, true) {
            return Ok(());
        }
        // It comes first, so that a table which is built aside is made after the altered one.
        let alterations = steps::alterations(&self.writers);
        let session = self.session.as_deref_mut().ok_or_else(not_begun)?;
        match &self.locks {
            Some(locks) => locks.prepare_tables(alterations, &[], session, &mut self.trail)?,
            None => self.trail.run(&alterations, session, self.database.dialect())?,
        }
        if self.claim.is_some() {
            // A table that another run has made since planning has to be used or dropped in its place.
            let has_appeared = |writer: &Writer| self.locks.as_ref().is_some_and(|locks| locks.has_appeared(writer));
            let as_planned: Vec<_> = self.writers.iter().filter(|writer| !has_appeared(writer)).cloned().collect();
            self.renames.begin(&as_planned, &*self.database)?;
        }
        let is_in_place = |writer: &&Arc<Writer>| !is_prepared_alone(writer) && writer.aside_in_use().is_none();
        let together: Vec<_> = self.writers.iter().filter(is_in_place).cloned().collect();
        let session = self.session.as_deref_mut().ok_or_else(not_begun)?;
        run_preparation(&together, &self.switches, self.locks.as_deref(), session, &mut self.trail)
    }
}

fn not_begun() -> Error {
    Error::internal("a transaction did not begin")
}

fn staged_routes(writers: &[Arc<Writer>]) -> impl Iterator<Item = &StagedRoute> {
    writers.iter().filter_map(|writer| writer.staged.get())
}

fn is_prepared_alone(writer: &Writer) -> bool {
    writer.staged.get().is_some_and(|route| route.is_prepared_alone)
}

/// Makes or empties the table of `writer`, unless that has been done together with the others.
fn prepare_alone(
    writer: &Arc<Writer>,
    locks: Option<&Locks>,
    session: &mut dyn Session,
    trail: &mut Trail,
) -> Result<()> {
    let Some(route) = writer.staged.get().filter(|route| route.is_prepared_alone) else { return Ok(()) };
    if writer.mode == Mode::Truncate
        && let Some(swap) = &route.swap
        && swap.exchange.has_waiting_reader(session)?
    {
        let dialect = writer.user.database.dialect();
        return trail.run(&[Step::clear(&route.target, true, dialect)], session, dialect);
    }
    run_preparation(std::slice::from_ref(writer), &[], locks, session, trail)
}

fn run_preparation(
    writers: &[Arc<Writer>],
    switches: &[Switch],
    locks: Option<&Locks>,
    session: &mut dyn Session,
    trail: &mut Trail,
) -> Result<()> {
    let Some(first) = writers.first() else { return Ok(()) };
    let dialect = first.user.database.dialect();
    let steps = steps::preparation(writers, switches, dialect);
    match locks {
        Some(locks) => locks.prepare_tables(steps, writers, session, trail),
        None => trail.run(&steps, session, dialect),
    }
}

/// Two stages may want the same thing switched off.
fn distinct(switches: impl Iterator<Item = Switch>) -> Vec<Switch> {
    let mut seen = HashSet::new();
    switches.filter(|switch| seen.insert((switch.table.clone(), switch.off.clone()))).collect()
}
