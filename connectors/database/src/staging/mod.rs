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
pub mod on_workers;
mod savepoint;
mod snapshots;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

pub use choice::{Candidate, RouteOptions, choose};
pub use fill::{Chunk, Filled, InputRows, StagingWriters, fill};
pub use held::{Held, HeldRows, Rows};
pub use judge::{Judge, Recording};
pub use leftovers::{Names, remove_abandoned, with_real_names};
use longshore_model::connector::{CommitFailure, Fact};
use longshore_model::rejects::Fault;
use longshore_model::{Column, DataType, Error, Result};
use parking_lot::Mutex;
pub use savepoint::{attempt, undone};
pub use snapshots::Snapshots;

use crate::driver::{Copying, Database, Loader, Method, ROW_NUMBER, Session, Staging, Swap};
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
    /// How many there may be, where a cluster has more workers than that.
    pub most_writers: usize,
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

    /// What its writers need.
    pub fn staging_writers(&self) -> StagingWriters {
        StagingWriters {
            database: self.database.clone(),
            staging: self.staging.clone(),
            method: self.method,
            loader: self.loader.clone(),
            count: self.writers,
            is_numbered: self.is_numbered,
            names: self.real_names(),
        }
    }

    /// Each name of the staging table or its indexes, with the name that the database's messages should have instead.
    fn real_names(&self) -> Vec<(String, String)> {
        let dialect = self.database.dialect();
        let of_table = || vec![(dialect.catalog_name(&self.staging.id.name), dialect.catalog_name(&self.target.name))];
        self.swap.as_ref().map_or_else(of_table, |swap| swap.names.clone())
    }

    /// `fault` as the table itself would have given it.
    pub fn in_the_tables_name(&self, fault: &Fault) -> Fault {
        with_real_names(fault, &self.real_names())
    }

    /// Commits the writers' `sessions`, and has `commit_others` commit those on other machines. Where the table is to be
    /// swapped, it returns what is known of the snapshots that came before.
    pub fn commit_writers(
        &self,
        sessions: &mut [Box<dyn Session>],
        commit_others: impl FnOnce() -> Result<()>,
    ) -> Result<Option<Snapshots>> {
        let note = |(swap, session): (&Swap, &mut Box<dyn Session>)| {
            Snapshots::before_first_commit(&*swap.exchange, &mut **session, self.minds_standby)
        };
        let snapshots = self.swap.as_ref().zip(sessions.first_mut()).map(note).transpose()?;
        sessions.iter_mut().try_for_each(|session| commit(&mut **session))?;
        commit_others().map(|()| snapshots)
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
        Err(refuses_staged_rows(&self.target))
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

/// The error for rows that the table should have taken, and that have not been kept to be sent again.
fn refuses_staged_rows(table: &TableId) -> Error {
    Error::new(format!("another session has changed {table} or its parents, and it refuses the staged rows"))
        .help("run the job again")
}

/// The staging table for `columns`, with a further one for each row's number if it `is_numbered`.
fn staging_table(id: TableId, columns: &[TableColumn], is_numbered: bool, driver: &dyn Staging) -> Table {
    let row_number = TableColumn::new(Column::new(ROW_NUMBER, DataType::BigInt), driver.row_number_type());
    Table::new(id, columns.iter().cloned().chain(is_numbered.then_some(row_number)).collect())
}
