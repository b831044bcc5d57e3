//! The transaction that a job's writes to one database share, and the truth about its commit.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use longshore_database::driver::{self, Attempt, Bound, Dialect, Found, Inserter, Keyed, Reader, Session, Switch};
use longshore_database::{Method, Table, TableColumn, TableId};
use longshore_model::connector::CommitFailure;
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};
use tokio_postgres::types::Type;

use crate::bound::Prepared;
use crate::connection::{Connection, Failure, Profile, Server};
use crate::dialect::PostgresDialect;
use crate::load::{Load, Savepoint, Sequences, TableInserter};
use crate::switches;

/// How long to keep asking what became of a COMMIT whose answer was lost.
const INQUIRY_TIME: Duration = Duration::from_secs(10);
const INQUIRY_PAUSE: Duration = Duration::from_millis(200);

pub struct PostgresSession {
    server: Arc<Server>,
    pub dialect: Arc<PostgresDialect>,
    pub connection: Connection,
    savepoint: Savepoint,
    sequences: Sequences,
    prepared: Prepared,
    /// Known once the transaction is prepared.
    id: Option<i64>,
}

impl PostgresSession {
    /// `connection` has begun a transaction.
    pub fn new(connection: Connection, server: Arc<Server>, dialect: Arc<PostgresDialect>) -> Self {
        let (sequences, prepared) = Default::default();
        Self { server, dialect, connection, savepoint: Savepoint::None, sequences, prepared, id: None }
    }

    fn inserter_for(&mut self, table: &Table, load: Load) -> Result<Box<dyn Inserter + '_>> {
        let Self { server, connection, savepoint, sequences, .. } = self;
        savepoint.end(connection)?;
        let keys = sequences.of_table(connection, &self.dialect.table(&table.id), &load.columns, &server.context)?;
        Ok(Box::new(TableInserter::new(load, table, &*self.dialect, (server, connection), savepoint, keys)?))
    }

    fn end(&mut self, statement: &str) -> Result<(), CommitFailure> {
        // The server answers the COMMIT of a failed transaction with a quiet rollback, which preparing rules out.
        let unprepared = || CommitFailure::NotCommitted(Error::internal("a commit was not prepared"));
        let id = self.id.take().ok_or_else(unprepared)?;
        let lost = match self.connection.commit(statement) {
            Ok(()) => return Ok(()),
            Err(refusal @ Failure::Statement(_)) => return Err(CommitFailure::NotCommitted(refusal.into())),
            Err(Failure::Other(lost)) => lost,
        };
        match has_committed(&self.server, id) {
            Some(true) => Ok(()),
            Some(false) => Err(CommitFailure::NotCommitted(lost)),
            None => Err(CommitFailure::Unknown(
                lost.help(format!("to learn whether it committed, run SELECT txid_status({id}) on that server")),
            )),
        }
    }
}

impl Reader for PostgresSession {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        if self.savepoint == Savepoint::Undo {
            self.savepoint.end(&mut self.connection)?;
        }
        self.prepared.query((&mut self.connection, &self.server.context), sql, keys, columns, found)
    }
}

impl Session for PostgresSession {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.savepoint.end(&mut self.connection)?;
        // Unlike a simple query, this takes no more than one statement.
        self.connection.run(async |client| client.execute_typed(sql, &[]).await)?;
        Ok(())
    }

    fn inserter(&mut self, table: &Table, columns: &[TableColumn], method: Method) -> Result<Box<dyn Inserter + '_>> {
        self.inserter_for(table, Load::new(&*self.dialect, &table.id, columns, method, self.server.context.clone()))
    }

    fn staged_inserter(&mut self, keyed: &Keyed) -> Result<Box<dyn Inserter + '_>> {
        self.inserter_for(&keyed.table, Load::staged(&*self.dialect, keyed, self.server.context.clone()))
    }

    fn note_keys(&mut self, table: &TableId, rows: &TableId, columns: &[TableColumn]) -> Result<()> {
        let Self { connection, savepoint, sequences, dialect, server, .. } = self;
        savepoint.end(connection)?;
        for keys in sequences.of_table(connection, &dialect.table(table), columns, &server.context)? {
            keys.note_column(connection, &dialect.table(rows), &dialect.quote(&columns[keys.position].column.name))?;
        }
        Ok(())
    }

    fn savepoint(&mut self, step: driver::Savepoint) -> Result<()> {
        match step {
            driver::Savepoint::Set => {
                self.connection.script(self.savepoint.renew())?;
                self.savepoint = Savepoint::Open;
            }
            driver::Savepoint::Keep => self.savepoint = Savepoint::Keep,
            driver::Savepoint::Undo if self.savepoint == Savepoint::Open => self.savepoint = Savepoint::Undo,
            driver::Savepoint::Undo => {}
        }
        Ok(())
    }

    fn execute_rows(&mut self, statement: &Bound, rows: &RecordBatch) -> Result<Attempt> {
        self.prepared.execute_rows((&mut self.connection, &self.server.context), statement, rows)
    }

    fn is_restored(&mut self, switch: &Switch) -> Result<bool> {
        switches::is_restored(&mut self.connection, &*self.dialect, &switch.table, &switch.name)
    }

    fn prepare(&mut self) -> Result<()> {
        self.savepoint.end(&mut self.connection)?;
        self.connection.script("SET CONSTRAINTS ALL IMMEDIATE")?;
        self.sequences.move_past_keys(&mut self.connection)?;
        // A standby gives out no ids, and has nothing to commit.
        let id = "SELECT CASE WHEN pg_is_in_recovery() THEN 0 ELSE txid_current() END AS id";
        self.id = Some(self.connection.query_one(id, &[])?.get("id")?);
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<(), CommitFailure> {
        self.end("COMMIT AND CHAIN")
    }

    fn commit(mut self: Box<Self>) -> Result<(), CommitFailure> {
        self.end("COMMIT")
    }

    fn roll_back(self: Box<Self>) {
        self.connection.roll_back();
    }
}

fn has_committed(server: &Server, id: i64) -> Option<bool> {
    // The job's own stop must not end this, and a network that has gone silent must not make it last.
    let time_is_up = CancellationToken::new();
    let timer = time_is_up.clone();
    thread::spawn(move || {
        thread::sleep(INQUIRY_TIME);
        timer.cancel();
    });
    let ask = || -> Result<Option<String>> {
        let mut connection = server.connect_until(time_is_up.clone())?;
        // After a crash or a failover, the same number can belong to another transaction.
        if Profile::of(&mut connection)?.identity != server.profile.identity {
            return Ok(None);
        }
        connection.query_one("SELECT txid_status($1) AS status", &[(&id, Type::INT8)])?.get("status")
    };
    while !time_is_up.is_cancelled() {
        match ask().as_ref().map(Option::as_deref) {
            Ok(Some("in progress")) | Err(_) => thread::sleep(INQUIRY_PAUSE),
            Ok(status) => return status.map(|status| status == "committed"),
        }
    }
    None
}
