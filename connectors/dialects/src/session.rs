//! The transaction that a job's writes share.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use longshore_database::catalog::ask;
use longshore_database::driver::{Attempt, Bound, Found, Inserter, Keyed, Reader, Savepoint, Session, Switch};
use longshore_database::{Method, Table, TableColumn};
use longshore_model::connector::CommitFailure;
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};

use crate::connection::Connection;
use crate::flavor::{Flavor, Kind};
use crate::{Transport, mariadb, switches};

pub struct SqlSession {
    pub(crate) connection: Connection,
    transport: Arc<dyn Transport>,
    /// It is heeded between statements.
    stop: CancellationToken,
    /// On MariaDB, whether a table without rollback was changed before the rows that are being sent. `None` if unknown.
    had_lasting_changes: Option<bool>,
}

impl SqlSession {
    pub(crate) fn new(connection: Connection, transport: Arc<dyn Transport>, stop: CancellationToken) -> Self {
        Self { connection, transport, stop, had_lasting_changes: None }
    }

    pub fn flavor(&self) -> &'static Flavor {
        self.connection.flavor
    }

    /// The rows after a savepoint are sent again once it is undone, which would double those that a rollback leaves.
    /// The server only tells whether the whole transaction has left any, so that is asked before the first rows too.
    pub fn check_undone(&mut self) -> Result<()> {
        if self.had_lasting_changes == Some(false) && mariadb::last_rollback_was_partial(self.go_on()?)? {
            return Err(Error::new(
                "the rows before it have reached a table without rollback, and cannot be sent again",
            )
            .help("fix the row, or move the table that the view, trigger or statement writes to InnoDB"));
        }
        Ok(())
    }

    /// Its connection, unless the job has been stopped.
    pub fn go_on(&mut self) -> Result<&mut Connection> {
        if self.stop.is_cancelled() { Err(Error::cancelled()) } else { Ok(&mut self.connection) }
    }
}

impl Reader for SqlSession {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        self.go_on()?.query(sql, keys, columns, found)
    }
}

impl Session for SqlSession {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.had_lasting_changes = None;
        Ok(self.go_on()?.execute(sql)?)
    }

    fn execute_unstoppable(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection.execute(sql)?)
    }

    fn inserter(&mut self, table: &Table, columns: &[TableColumn], method: Method) -> Result<Box<dyn Inserter + '_>> {
        self.had_lasting_changes = None;
        self.transport.clone().inserter(self, table, columns, method)
    }

    fn index_keys(&mut self, _: &Keyed) -> Result<Option<String>> {
        // A keyed write starts here, and has no inserter of this session's.
        self.had_lasting_changes = None;
        Ok(None)
    }

    fn savepoint(&mut self, step: Savepoint) -> Result<()> {
        let [set, keep, undo] = self.connection.flavor.savepoints;
        if step == Savepoint::Set {
            self.go_on()?.execute(set)?;
            if self.connection.flavor.kind == Kind::Mariadb && self.had_lasting_changes.is_none() {
                self.go_on()?.execute(undo)?;
                self.had_lasting_changes = Some(mariadb::last_rollback_was_partial(self.go_on()?)?);
            }
            return Ok(());
        }
        if step == Savepoint::Undo {
            self.go_on()?.execute(undo)?;
            self.check_undone()?;
        }
        if !keep.is_empty() {
            self.go_on()?.execute(keep)?;
        }
        Ok(())
    }

    fn execute_rows(&mut self, statement: &Bound, rows: &RecordBatch) -> Result<Attempt> {
        self.go_on()?.execute_rows(statement, rows)
    }

    fn is_restored(&mut self, switch: &Switch) -> Result<bool> {
        switches::is_restored(&mut self.connection, switch)
    }

    fn prepare(&mut self) -> Result<()> {
        // SQLite would report a deferred foreign key only at the commit, by when another database may have committed.
        if self.connection.flavor.kind == Kind::Sqlite
            && ask::<1>(self, "SELECT 1 FROM pragma_defer_foreign_keys WHERE defer_foreign_keys")?.pop().is_some()
            && let Some([table]) = ask(self, "SELECT \"table\" FROM pragma_foreign_key_check LIMIT 1")?.pop()
        {
            return Err(Error::new(format!("a deferred FOREIGN KEY constraint of {table} failed")));
        }
        self.connection.flavor.check_deferred.map_or(Ok(()), |sql| self.execute(sql))
    }

    fn checkpoint(&mut self) -> Result<(), CommitFailure> {
        self.had_lasting_changes = None;
        self.connection.client.commit().map_err(|failure| {
            if failure.has_rolled_back() {
                return CommitFailure::NotCommitted(failure.into());
            }
            match failure.into_refusal(self.connection.flavor, None) {
                Ok(refusal) => CommitFailure::NotCommitted(Error::new(refusal.fault.reason)),
                // Neither ODBC nor MySQL has a way to ask what became of a transaction.
                Err(error) => CommitFailure::Unknown(error),
            }
        })
    }

    fn commit(mut self: Box<Self>) -> Result<(), CommitFailure> {
        self.checkpoint()
    }

    fn has_lasting_changes(&mut self) -> bool {
        if self.connection.flavor.kind != Kind::Mariadb {
            return false;
        }
        self.connection.client.make_unstoppable();
        let rolled_back = self.connection.client.roll_back();
        // Over a connection that is lost, only what planning found can be told.
        rolled_back.is_ok() && mariadb::last_rollback_was_partial(&mut self.connection).unwrap_or(false)
    }

    fn roll_back(mut self: Box<Self>) {
        // Closing would roll back too, but without waiting until the locks are free.
        let _ = self.connection.client.roll_back();
    }
}
