//! The locks in the database that make two runs against one table give what one after the other would.
//!
//! A run has a table to itself if it makes it, empties it, writes it by key, or reads it too. Runs that only add rows
//! share it. A write through a view locks the tables under it too, and one to a partition shares the tables that it is
//! a part of. An append to a partitioned table shares its partitions. All locks are taken before the first read, in an
//! order that is the same for every job.

mod file;
mod recheck;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use file::FileLock;
use longshore_model::context::Context;
use longshore_model::messages::Code;
use longshore_model::metrics::Activity;
use longshore_model::{Error, Result, names};
use xxhash_rust::xxh3::xxh3_64;

use crate::counts::first_value;
use crate::driver::{Database, Relatives, Session};
use crate::plan::Action;
use crate::rules::{AdvisoryLock, Locking};
use crate::schedule::Writer;
use crate::steps::Step;
use crate::transaction::Trail;
use crate::{Mode, Relation, Table, TableId, views};

/// How long a run waits for another, unless `lock_timeout` says. It is long because a load may be.
const DEFAULT_WAIT: Duration = Duration::from_secs(3600);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// The server has room for only so many locks. An append to a table with more partitions has that table to itself.
const MOST_PARTS: usize = 256;

/// What a job reads in one database.
#[derive(Default)]
pub struct Reads {
    /// The tables from which a stage of the engine, such as `scd`, works out what is to be written.
    kept: Vec<TableId>,
    tables: Vec<TableId>,
    /// In lower case.
    queries: Vec<String>,
    /// The stages whose tables are looked at to decide whether the job may run.
    checked: Vec<String>,
}

impl Reads {
    pub fn note_kept(&mut self, table: &TableId) {
        self.kept.push(table.clone());
    }

    pub fn note_checked(&mut self, stage: &str) {
        self.checked.push(stage.to_owned());
    }

    pub fn note(&mut self, relation: &Relation) {
        match relation {
            Relation::Table(table) => self.tables.push(table.id.clone()),
            Relation::Query(query) => self.queries.push(query.to_lowercase()),
        }
    }

    /// A query counts if it has the table's name as a word. If that is something else, runs only take turns in vain.
    fn include(&self, table: &TableId) -> bool {
        let name = table.name.to_lowercase();
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        let mentions = |query: &String| {
            let is_word =
                |at: usize| !query[..at].ends_with(is_in_word) && !query[at + name.len()..].starts_with(is_in_word);
            query.match_indices(&name).any(|(at, _)| is_word(at))
        };
        self.tables.contains(table) || self.queries.iter().any(mentions)
    }
}

/// One table's lock.
struct LockRequest {
    table: TableId,
    /// The first stage that writes it.
    writer: Arc<Writer>,
    is_exclusive: bool,
    /// Whether a stage of the engine has decided the writes from what it held.
    is_kept: bool,
    /// Whether it was missing when the job was planned.
    is_new: bool,
    /// The table that another run has made in its place since.
    appeared: Option<Table>,
    /// Whether no stage names it, and it only holds the rows of a table that one does.
    is_other_name: bool,
}

impl LockRequest {
    /// A shared lock.
    fn new(table: &TableId, writer: &Arc<Writer>) -> Self {
        Self {
            table: table.clone(),
            writer: writer.clone(),
            is_exclusive: false,
            is_kept: false,
            is_new: false,
            appeared: None,
            is_other_name: false,
        }
    }
}

/// The locks of one job in one database.
pub struct Locks {
    database: Arc<dyn Database>,
    context: Arc<Context>,
    /// In the order in which they are taken.
    wanted: Vec<LockRequest>,
    longest_wait: Duration,
}

/// What has to be kept for the locks to last.
#[derive(Default)]
pub struct Held {
    /// The session that is to write, if the locks are its own.
    pub session: Option<Box<dyn Session>>,
    pub file: Option<FileLock>,
}

impl Locks {
    /// `None` if no stage wants one.
    pub fn plan(writers: &[Arc<Writer>], reads: &Reads) -> Result<Option<Self>> {
        let mut wanted = BTreeMap::<String, LockRequest>::new();
        for writer in writers.iter().filter(|writer| !writer.no_lock) {
            let Some(plan) = &writer.plan else { continue };
            let table = &plan.table.id;
            let lock = wanted.entry(lock_name(table)).or_insert_with(|| LockRequest {
                is_exclusive: reads.include(table),
                is_kept: reads.kept.contains(table),
                ..LockRequest::new(table, writer)
            });
            lock.is_exclusive |= reads.checked.iter().any(|stage| stage == writer.name());
            lock.is_exclusive |= lock.is_kept || writer.change.is_some() || !matches!(plan.action, Action::Keep);
            if matches!(plan.action, Action::Create) {
                (lock.is_new, lock.writer) = (true, writer.clone());
            }
        }
        let Some(first) = writers.first().filter(|_| !wanted.is_empty()).map(|writer| &writer.user) else {
            return Ok(None);
        };
        if matches!(first.database.dialect().write_rules().locking, Locking::Advisory(_)) {
            add_other_names(&mut wanted, reads)?;
        }
        Ok(Some(Self {
            database: first.database.clone(),
            context: first.stage.context.clone(),
            wanted: wanted.into_values().collect(),
            longest_wait: writers.iter().filter_map(|writer| writer.lock_timeout).min().unwrap_or(DEFAULT_WAIT),
        }))
    }

    fn locking(&self) -> &'static Locking {
        &self.database.dialect().write_rules().locking
    }

    /// Whether they are locks on the tables themselves. Those end with each commit, and would hold up the job's other
    /// sessions, such as one that runs a source's `before_sql`.
    pub fn end_with_a_commit(&self) -> bool {
        matches!(self.locking(), Locking::Table { .. })
    }

    /// Whether they last as long as the writing session does.
    pub fn end_with_the_session(&self) -> bool {
        matches!(self.locking(), Locking::Advisory(_))
    }

    /// Waits for every lock, and then sees that what was planned still holds.
    pub fn take(&mut self) -> Result<Held> {
        let mut held = Held::default();
        let mut has_waited = false;
        let exclusive = self.wanted.iter().find(|lock| lock.is_exclusive);
        match (self.locking(), exclusive) {
            // Where a write locks its table anyway, a run that only adds rows needs no more.
            (Locking::None | Locking::Table { .. }, None) => return Ok(held),
            (Locking::None, Some(lock)) => {
                self.warn(lock, format!("this database has no lock that keeps a second run away from {}", lock.table));
            }
            (Locking::File, _) => {
                let Some(path) = self.database.file()? else { return Ok(held) };
                let file = held.file.insert(FileLock::beside(&path));
                let lock = exclusive.unwrap_or(&self.wanted[0]);
                has_waited = self.wait_for(lock, || file.try_lock(lock.is_exclusive))?;
            }
            (Locking::Advisory(request), _) => {
                let session = held.session.insert(self.database.begin()?);
                for lock in &self.wanted {
                    let number = xxh3_64(lock_name(&lock.table).as_bytes()).cast_signed();
                    let AdvisoryLock { statement, query } = request(number, !lock.is_exclusive);
                    has_waited |= self.wait_for(lock, || {
                        statement.iter().try_for_each(|sql| session.execute(sql))?;
                        Ok(first_value(&mut **session, &query)?.is_some_and(|answer| answer == "1"))
                    })?;
                }
            }
            (Locking::Table { .. }, Some(_)) => {
                // A table that is missing cannot be locked, so this is the only time to look for it.
                self.find_appeared(None)?;
                let session = held.session.insert(self.database.begin()?);
                for lock in self.wanted.iter().filter(|lock| !lock.is_new || lock.appeared.is_some()) {
                    has_waited |= self.lock_table(lock, &mut **session)?;
                }
            }
        }
        if !self.end_with_a_commit() {
            self.find_appeared(held.session.as_mut())?;
        }
        if has_waited {
            self.check_unchanged()?;
        }
        Ok(held)
    }

    /// Returns whether it had to wait.
    fn lock_table(&self, lock: &LockRequest, session: &mut dyn Session) -> Result<bool> {
        let Locking::Table { exclusive, shared } = self.locking() else { return Ok(false) };
        let Some(mode) = (if lock.is_exclusive { Some(*exclusive) } else { *shared }) else { return Ok(false) };
        let sql = format!("LOCK TABLE {} {mode}", self.database.dialect().table(&lock.table));
        self.wait_for(lock, || session.execute_unless_busy(&sql))
    }

    /// Takes the locks that a commit in the middle of the job has released. Returns those that another session had.
    fn take_again(&self, session: &mut dyn Session) -> Result<Vec<&LockRequest>> {
        let mut contended = Vec::new();
        let is_there = |lock: &LockRequest| !(lock.is_new && lock.writer.aside_in_use().is_some());
        for lock in self.wanted.iter().filter(|lock| lock.is_exclusive && is_there(lock)) {
            if !self.lock_table(lock, session)? {
                continue;
            }
            if lock.is_kept {
                let error = Error::new(format!("another session wrote to {} after this run had read it", lock.table));
                return Err(error.help("run the job again").in_stage(lock.writer.name()));
            }
            contended.push(lock);
        }
        Ok(contended)
    }

    /// Follows a commit between two parts of the rows.
    pub fn after_checkpoint(&self, session: &mut dyn Session) -> Result<()> {
        for lock in self.take_again(session)? {
            self.warn(lock, format!("another session had {} between two commits of this run", lock.table));
        }
        Ok(())
    }

    /// Runs the `steps` that come before the first row of `writers`, and leaves the tables locked.
    pub fn prepare_tables(
        &self,
        steps: Vec<Step>,
        writers: &[Arc<Writer>],
        session: &mut dyn Session,
        trail: &mut Trail,
    ) -> Result<()> {
        let dialect = self.database.dialect();
        let steps = self.adapt(steps)?;
        let lapses = self.end_with_a_commit() && !dialect.has_transactional_ddl();
        let Some(last_ddl) = steps.iter().rposition(|step| step.is_ddl).filter(|_| lapses) else {
            return trail.run(&steps, session, dialect);
        };
        trail.run(&steps[..=last_ddl], session, dialect)?;
        self.take_again(session)?;
        trail.run(&steps[last_ddl + 1..], session, dialect)?;

        // Another run may have filled a table since DDL emptied it. That run then counts as the earlier one.
        let emptied_by_ddl =
            writers.iter().rev().filter(|writer| matches!(writer.mode, Mode::Truncate | Mode::Replace));
        for plan in emptied_by_ddl.filter(|writer| !writer.no_lock).filter_map(|writer| writer.plan.as_ref()) {
            let table = &plan.table.id;
            let query = format!("SELECT CASE WHEN COUNT(*) = 0 THEN '0' ELSE '1' END FROM {}", dialect.table(table));
            if first_value(session, &query)?.is_some_and(|has_rows| has_rows.trim() == "1") {
                trail.run(&[Step::clear(table, true, dialect)], session, dialect)?;
            }
        }
        Ok(())
    }

    /// Asks until the lock is free, since a request that waits could not be stopped on every database. Returns whether
    /// it had to wait.
    fn wait_for(&self, lock: &LockRequest, mut try_lock: impl FnMut() -> Result<bool>) -> Result<bool> {
        let failure = |error: Error| match error.is_cancelled() {
            true => error,
            false => error.context(format!("cannot lock {}", lock.table)).in_stage(lock.writer.name()),
        };
        let started = Instant::now();
        let mut pause = FIRST_PAUSE;
        while !try_lock().map_err(failure)? {
            self.context.check_cancelled()?;
            if started.elapsed() >= self.longest_wait {
                let other = match self.locking() {
                    Locking::File => "another run has been writing to this database",
                    Locking::Table { .. } => "another session has been writing to it",
                    _ => "another run has been writing to it",
                };
                let error = Error::new(format!("{other} for over {} s", self.longest_wait.as_secs()));
                return Err(failure(error.help("run the job when that has ended, or raise `lock_timeout`")));
            }
            let _waiting = self.context.meters.of(lock.writer.name()).enter(Activity::Lock);
            if pause == FIRST_PAUSE {
                tracing::debug!("waits for the lock on {}", lock.table);
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        Ok(pause > FIRST_PAUSE)
    }

    fn warn(&self, lock: &LockRequest, warning: String) {
        self.context.warnings.add(lock.writer.name(), Code::NoLock, warning);
    }
}

/// A lock on a name does not keep out a run that reaches the same rows by another, so those are locked too.
fn add_other_names(wanted: &mut BTreeMap<String, LockRequest>, reads: &Reads) -> Result<()> {
    let mut others = Vec::new();
    for LockRequest { writer, is_exclusive, .. } in wanted.values().filter(|lock| !lock.is_new) {
        let (database, Some(plan)) = (&*writer.user.database, &writer.plan) else { continue };
        let other = |table: &TableId, is_exclusive| LockRequest {
            is_exclusive,
            is_other_name: true,
            ..LockRequest::new(table, writer)
        };
        for table in views::reached(database, &plan.table)? {
            let Relatives { wholes, parts } = database.relatives(&table)?;
            let is_exclusive = *is_exclusive || reads.include(&table) || parts.len() > MOST_PARTS;
            // Whoever writes to a part shares the table, so a run that has the table to itself needs no lock on them.
            let relatives = wholes.iter().chain(parts.iter().filter(|_| !is_exclusive));
            others.extend(relatives.map(|relative| other(relative, reads.include(relative))));
            others.push(other(&table, is_exclusive));
        }
    }
    for other in others {
        let is_exclusive = other.is_exclusive;
        wanted.entry(lock_name(&other.table)).or_insert(other).is_exclusive |= is_exclusive;
    }
    Ok(())
}

/// Runs of all releases must agree on it. It has no letter case, since two runs may spell a new table differently.
fn lock_name(table: &TableId) -> String {
    let schema = names::fold(table.schema.as_deref().unwrap_or_default());
    format!("longshore\0{schema}\0{}", names::fold(&table.name))
}
