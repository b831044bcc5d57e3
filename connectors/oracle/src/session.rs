//! The transaction that a job's writes share.

use arrow::array::{ArrayRef, RecordBatch};
use longshore_database::array::ArrayInserter;
use longshore_database::driver::{Attempt, Bound, Found, Inserter, Reader, Savepoint, Session, Switch};
use longshore_database::{Method, Table, TableColumn};
use longshore_model::connector::CommitFailure;
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};

use crate::connection::Connection;
use crate::dialect::OracleDialect;
use crate::link::Failure;
use crate::switches;

/// The errors of a COMMIT that tell its outcome: a deferred constraint, serialization, a materialized view's refresh,
/// and a failover. Any other may come after the commit, as a network's does, or leave it in doubt.
const ROLLED_BACK: [u32; 5] = [2091, 8177, 12008, 12048, 25402];

pub struct OracleSession {
    pub connection: Connection,
    /// It is heeded between statements. The link gives up on one that is under way.
    pub stop: CancellationToken,
}

impl OracleSession {
    fn go_on(&mut self) -> Result<&mut Connection> {
        self.connection.heed(&self.stop);
        if self.stop.is_cancelled() { Err(Error::cancelled()) } else { Ok(&mut self.connection) }
    }
}

impl Drop for OracleSession {
    fn drop(&mut self) {
        // Logging off with a transaction open would commit it.
        let _ = self.connection.link.roll_back();
    }
}

impl Reader for OracleSession {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        self.go_on()?.query(sql, keys, columns, found)
    }
}

impl Session for OracleSession {
    fn execute(&mut self, sql: &str) -> Result<()> {
        Ok(self.go_on()?.link.execute(sql)?)
    }

    fn execute_unstoppable(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection.link.execute(sql)?)
    }

    fn execute_unless_busy(&mut self, sql: &str) -> Result<bool> {
        const RESOURCE_BUSY: u32 = 54;
        match self.go_on()?.link.execute(sql) {
            Err(Failure::Server(RESOURCE_BUSY, _)) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }

    fn inserter(&mut self, table: &Table, columns: &[TableColumn], _: Method) -> Result<Box<dyn Inserter + '_>> {
        Ok(Box::new(ArrayInserter::new(self, &OracleDialect, &table.id, columns)))
    }

    fn savepoint(&mut self, step: Savepoint) -> Result<()> {
        match step {
            Savepoint::Set => self.execute("SAVEPOINT attempt"),
            // The next one of that name takes its place.
            Savepoint::Keep => Ok(()),
            Savepoint::Undo => self.execute("ROLLBACK TO SAVEPOINT attempt"),
        }
    }

    fn execute_rows(&mut self, statement: &Bound, rows: &RecordBatch) -> Result<Attempt> {
        self.go_on()?.execute_rows(statement, rows)
    }

    fn is_restored(&mut self, switch: &Switch) -> Result<bool> {
        switches::is_restored(self, switch)
    }

    fn prepare(&mut self) -> Result<()> {
        self.execute("SET CONSTRAINTS ALL IMMEDIATE")
    }

    fn checkpoint(&mut self) -> Result<(), CommitFailure> {
        self.connection.link.commit().map_err(|failure| match failure {
            Failure::Server(code, _) if ROLLED_BACK.contains(&code) => CommitFailure::NotCommitted(failure.into()),
            _ => CommitFailure::Unknown(failure.into()),
        })
    }

    fn commit(mut self: Box<Self>) -> Result<(), CommitFailure> {
        self.checkpoint()
    }

    fn roll_back(self: Box<Self>) {}
}
