//! The staged route: several connections fill a table that nobody else sees, and the job's transaction publishes it.
//!
//! The database stays the only judge of a reject. Set-based queries find the rows that may break a rule, and those are
//! taken out and sent again one window at a time, as on the direct route. Whatever goes otherwise than planned leads to
//! a slower way with the same result: from a swap to INSERT SELECT, and from that to the direct route.

mod choice;
mod fill;
mod held;
mod judge;
mod leftovers;
mod savepoint;
mod snapshots;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

pub use choice::{Candidate, RouteOptions, choose};
pub use fill::{Chunk, Filled, fill};
pub use held::Held;
pub use judge::{Judge, Recording};
pub use leftovers::{Names, remove_abandoned, with_real_names};
use longshore_model::connector::{CommitFailure, Fact};
use longshore_model::{Error, Result};
use parking_lot::Mutex;
pub use savepoint::{attempt, undone};
pub use snapshots::Snapshots;

use crate::driver::{Copying, Database, Loader, Method, Session, Staging, Swap};
use crate::restore::{self, Journal};
use crate::schedule::Writer;
use crate::{Table, TableColumn, TableId};

/// An input that ends within this many bytes goes the direct route after all.
pub const SMALL_INPUT: usize = 4 << 20;

/// One target's staging table, as planned.
pub struct StagedRoute {
    database: Arc<dyn Database>,
    /// The table that the rows are for.
    pub target: TableId,
    /// Its columns are those that the writers send.
    pub staging: Table,
    create: Vec<String>,
    /// `None` where the rows are published by INSERT SELECT.
    pub swap: Option<Swap>,
    pub method: Method,
    loader: Arc<dyn Loader>,
    pub writers: usize,
    /// Whether the staging table has a column for each row's number.
    pub is_numbered: bool,
    /// Whether rows may turn out to be rejects after they have been staged, so that the input has to be kept.
    pub holds_input: bool,
    /// How INSERT SELECT copies the rows. A run gives up the direct path if more rows follow, or the table is busy.
    copying: Copying,
    /// Whether all staged rows have to come with one commit, since the snapshots of a standby cannot be seen.
    pub minds_standby: bool,
    /// Whether a small input is staged too.
    pub is_forced: bool,
    /// Whether the table is made or emptied only when it is swapped, and not together with the job's other tables.
    pub is_prepared_alone: bool,
    /// Whether its stage waits for others before it publishes.
    pub has_late_waits: AtomicBool,
    /// The columns that the input has values for.
    pub loaded: Vec<TableColumn>,
    /// What INSERT SELECT copies.
    published: Vec<TableColumn>,
    /// The statements that [`Exchange::begin`](crate::driver::Exchange::begin) has added to `create`. Unset if the job
    /// could not claim its staging tables.
    settings: OnceLock<Vec<String>>,
    /// Set from just before the table is made until it is known to be gone.
    may_exist: AtomicBool,
    /// It tells `longshore clean` in which database to look.
    journal: Mutex<Option<Journal>>,
}

impl StagedRoute {
    fn driver(&self) -> Result<&dyn Staging> {
        self.database.staging().ok_or_else(|| Error::internal("a database without staging has a staged route"))
    }

    pub fn explain(&self) -> Result<Vec<Fact>> {
        let sql = |statement: &String| ("sql", statement.clone());
        let mut facts: Vec<Fact> = self.create.iter().map(sql).collect();
        facts.extend(self.loader.explain());
        match &self.swap {
            Some(swap) => facts.extend(swap.checks.iter().chain(&swap.indexes).flat_map(|rule| &rule.add).map(sql)),
            None => facts.push(sql(&self.insert_statement(&self.target, true)?)),
        }
        if self.holds_input {
            facts.push(("spool", "the input is kept on disk until the staged rows have been judged".to_owned()));
        }
        Ok(facts)
    }

    pub fn raw_format(&self) -> Option<&'static str> {
        self.loader.raw_format()
    }

    /// Runs in the job's transaction, before any read.
    pub fn begin(&self, session: &mut dyn Session) -> Result<()> {
        let settings = self.swap.as_ref().map(|swap| swap.exchange.begin(session)).transpose()?;
        self.settings.get_or_init(|| settings.unwrap_or_default());
        Ok(())
    }

    /// Makes the staging table, and gives the session that did. `None` if the server has no connection to spare, or
    /// refuses the table.
    pub fn create(&self, writer: &Writer) -> Result<Option<Box<dyn Session>>> {
        let context = &writer.user.stage.context;
        let Some(settings) = self.settings.get() else { return Ok(None) };
        let made = self.database.begin().and_then(|mut session| {
            *self.journal.lock() = Journal::point_to(&*self.database, writer.connection.clone(), context);
            self.may_exist.store(true, Relaxed);
            self.create.iter().chain(settings).try_for_each(|sql| session.execute(sql)).map(|()| session)
        });
        match made {
            Ok(mut session) => commit(&mut *session).map(|()| Some(session)),
            Err(error) => {
                context.check_cancelled()?;
                writer.warn_of_route(&format!("the route is direct, since no staging table could be made: {error}"));
                Ok(None)
            }
        }
    }

    fn insert_statement(&self, table: &TableId, is_direct: bool) -> Result<String> {
        let how = Copying { is_direct: is_direct && self.copying.is_direct, ..self.copying };
        Ok(self.driver()?.insert_select(table, &self.staging.id, &self.published, how))
    }

    /// Copies the `count` staged rows into the table, in the job's transaction. False if the table would not take
    /// exactly those, and then nothing has changed. `is_last` is whether no other rows of `writer` follow.
    pub fn insert_select(&self, writer: &Writer, session: &mut dyn Session, count: u64, is_last: bool) -> Result<bool> {
        let table = writer.destination().ok_or_else(|| Error::internal("a load has no table"))?;
        // A driver that checks the columns before a load does so here, so that no value is converted once more.
        session.inserter(table, &self.loaded, self.method)?;
        let driver = self.driver()?;
        let is_direct = is_last && self.copying.is_direct && driver.opens_direct_path(session, &table.id)?;
        if !driver.copy(session, &self.insert_statement(&table.id, is_direct)?, count)? {
            return Ok(false);
        }
        session.note_keys(&self.target, &self.staging.id, &self.loaded)?;
        if self.database.dialect().has_transactional_ddl() {
            // One that another session has in use is left to the next run.
            attempt(session, |session| self.drop_in(session))?;
        }
        Ok(true)
    }

    /// The same for rows that have been reported as written, and so can no longer be rejects.
    pub fn insert_reported(&self, writer: &Writer, session: &mut dyn Session, count: u64) -> Result<()> {
        if self.insert_select(writer, session, count, true)? {
            return Ok(());
        }
        let problem =
            format!("another session has changed {} or its parents, and it refuses the staged rows", self.target);
        Err(Error::new(problem).help("run the job again"))
    }

    fn drop_in(&self, session: &mut dyn Session) -> Result<()> {
        self.driver()?.alter(session, &self.database.dialect().drop_staging(&self.staging.id))
    }

    /// Drops the staging table, on a connection of its own. One that stays is left to the next run.
    pub fn discard(&self) {
        if self.may_exist.load(Relaxed) && restore::in_session(&*self.database, |session| self.drop_in(session)).is_ok()
        {
            self.forget();
        }
    }

    /// Follows the job's commit.
    pub fn end(&self) {
        if self.database.dialect().has_transactional_ddl() { self.forget() } else { self.discard() }
    }

    /// The staging table is gone, or has become the table.
    fn forget(&self) {
        self.may_exist.store(false, Relaxed);
        if let Some(journal) = self.journal.lock().take() {
            journal.discard();
        }
    }
}

/// Commits a session that works on a staging table. It does not matter if the outcome is unknown, since nobody sees it.
pub fn commit(session: &mut dyn Session) -> Result<()> {
    session.prepare()?;
    session.checkpoint().map_err(|(CommitFailure::NotCommitted(error) | CommitFailure::Unknown(error))| error)
}
