//! The transaction that a job's writes share.

use arrow::array::{ArrayRef, RecordBatch};
use longshore_database::array::ArrayInserter;
use longshore_database::catalog::ask;
use longshore_database::driver::{Attempt, Bound, Found, Inserter, Keyed, Reader, Savepoint, Session, Switch};
use longshore_database::{Method, Table, TableColumn};
use longshore_model::connector::CommitFailure;
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};

use crate::connection::Connection;
use crate::failure::Failure;
use crate::flavor::Kind;
use crate::{mariadb, switches};

pub struct OdbcSession {
    pub connection: Connection,
    /// It is heeded between statements.
    stop: CancellationToken,
    /// On MariaDB, whether a table without rollback was changed before the rows that are being sent. `None` if unknown.
    had_lasting_changes: Option<bool>,
}

impl OdbcSession {
    pub fn new(connection: Connection, stop: CancellationToken) -> Self {
        Self { connection, stop, had_lasting_changes: None }
    }

    /// The rows after a savepoint are sent again once it is undone, which would double those that a rollback leaves.
    /// The server only tells whether the whole transaction has left any, so that is asked before the first rows too.
    fn check_undone(&mut self) -> Result<()> {
        if self.had_lasting_changes == Some(false) && mariadb::last_rollback_was_partial(self.go_on()?)? {
            return Err(Error::new(
                "the rows before it have reached a table without rollback, and cannot be sent again",
            )
            .help("fix the row, or move the table that the view, trigger or statement writes to InnoDB"));
        }
        Ok(())
    }

    fn go_on(&mut self) -> Result<&mut Connection> {
        if self.stop.is_cancelled() { Err(Error::cancelled()) } else { Ok(&mut self.connection) }
    }
}

impl Reader for OdbcSession {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        self.go_on()?.query(sql, keys, columns, found)
    }
}

impl Session for OdbcSession {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.had_lasting_changes = None;
        Ok(self.go_on()?.execute(sql)?)
    }

    fn execute_unstoppable(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection.execute(sql)?)
    }

    fn inserter(&mut self, table: &Table, columns: &[TableColumn], _: Method) -> Result<Box<dyn Inserter + '_>> {
        self.had_lasting_changes = None;
        let flavor = self.connection.flavor;
        Ok(Box::new(ArrayInserter::new(self, flavor, &table.id, columns)))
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
        self.connection.handle.end_transaction(|handle| handle.commit().map_err(Failure::from)).map_err(|failure| {
            if failure.has_rolled_back() {
                return CommitFailure::NotCommitted(failure.into());
            }
            match failure.into_refusal(self.connection.flavor, None) {
                Ok(refusal) => CommitFailure::NotCommitted(Error::new(refusal.fault.reason)),
                // ODBC has no way to ask what became of a transaction.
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
        self.connection.handle.make_unstoppable();
        let rolled_back = self.connection.handle.end_transaction(|handle| handle.rollback().map_err(Failure::from));
        // Over a connection that is lost, only what planning found can be told.
        rolled_back.is_ok() && mariadb::last_rollback_was_partial(&mut self.connection).unwrap_or(false)
    }

    fn roll_back(self: Box<Self>) {
        // Closing would roll back too, but without waiting until the locks are free.
        let _ = self.connection.handle.end_transaction(|handle| handle.rollback().map_err(Failure::from));
    }
}
