//! The write transaction.

mod reading;

use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use longshore_database::driver::{Attempt, Bound, Dialect, Found, Inserter, Keyed, Reader, Savepoint, Session, Switch};
use longshore_database::{Method, Table, TableColumn, column_list};
use longshore_model::connector::CommitFailure;
use longshore_model::context::CancellationToken;
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result, names};
use rusqlite::{Connection, Statement, ffi};

use super::insert::{SqliteInserter, refusal};
use super::lock::{CreatedFiles, lock};
use super::{Wire, bind};
use crate::dialect::SqliteDialect;
use crate::file::{File, read_schema};
use crate::{read, switches};

pub struct SqliteSession {
    file: File,
    /// Closing it rolls back, and comes before `made` is dropped.
    connection: Connection,
    made: CreatedFiles,
    /// What begins its next transaction.
    begin: &'static str,
}

impl SqliteSession {
    pub fn begin(file: File) -> Result<Self> {
        file.close_spare();
        let mut made = CreatedFiles::nothing();
        Ok(Self { connection: lock(&file, &mut made)?, file, made, begin: "BEGIN EXCLUSIVE" })
    }

    /// Outside a transaction each statement would commit by itself.
    fn check_open(&self) -> Result<()> {
        match self.connection.is_autocommit() {
            true if self.file.stop.is_cancelled() => Err(Error::cancelled()),
            true => Err(Error::new(format!("{}: the transaction has ended early", self.file.name))),
            false => Ok(()),
        }
    }

    fn end(&mut self) -> Result<(), CommitFailure> {
        let unstoppable = self.file.stop_with(&mut self.connection, CancellationToken::new());
        let Err(error) = unstoppable.and_then(|()| self.connection.execute_batch("COMMIT")) else {
            self.made.keep();
            return Ok(());
        };
        Err(match error.sqlite_extended_error_code() {
            // These can come after the write that makes the transaction count.
            Some(ffi::SQLITE_IOERR_FSYNC | ffi::SQLITE_IOERR_DIR_FSYNC | ffi::SQLITE_IOERR_DELETE) => {
                CommitFailure::Unknown(self.file.error(error))
            }
            _ => CommitFailure::NotCommitted(self.file.error(error)),
        })
    }

    fn broken_foreign_keys(&self) -> Error {
        let tables = || -> rusqlite::Result<Vec<String>> {
            let sql = "SELECT DISTINCT \"table\" || ' to ' || parent FROM pragma_foreign_key_check";
            self.connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect()
        };
        let from = tables().map(|tables| format!(", from {}", names::list(tables))).unwrap_or_default();
        Error::new(format!("{}: a deferred FOREIGN KEY constraint failed{from}", self.file.name))
            .help("load the missing parent rows too; only a foreign key that is not deferred rejects single rows")
    }
}

/// SQLite reports this only at the COMMIT, by when another database of the job may have committed.
#[allow(unsafe_code, reason = "rusqlite does not wrap sqlite3_db_status")]
fn has_deferred_violations(connection: &Connection) -> bool {
    let mut current = 0;
    let mut highest = 0;
    // SAFETY: the handle is open while `connection` is borrowed, and the call only writes the two integers.
    unsafe {
        ffi::sqlite3_db_status(connection.handle(), ffi::SQLITE_DBSTATUS_DEFERRED_FKS, &mut current, &mut highest, 0);
    }
    current != 0
}

/// Discards any rows.
fn run(statement: &mut Statement<'_>) -> rusqlite::Result<()> {
    let mut rows = statement.raw_query();
    while rows.next()?.is_some() {}
    Ok(())
}

impl Reader for SqliteSession {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        read::query((&self.file, &self.connection), sql, keys, columns, found)
    }
}

impl Session for SqliteSession {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.check_open()?;
        self.connection.prepare(sql).and_then(|mut statement| run(&mut statement)).map_err(|e| self.file.error(e))
    }

    fn inserter(&mut self, table: &Table, columns: &[TableColumn], _method: Method) -> Result<Box<dyn Inserter + '_>> {
        self.check_open()?;
        Ok(Box::new(SqliteInserter::new(&self.file, &self.connection, table, columns)?))
    }

    fn prepare(&mut self) -> Result<()> {
        if has_deferred_violations(&self.connection) {
            return Err(self.broken_foreign_keys());
        }
        // A full disk shows here rather than in the commit.
        self.connection.cache_flush().map_err(|error| self.file.error(error))
    }

    fn savepoint(&mut self, step: Savepoint) -> Result<()> {
        self.check_open()?;
        let sql = match step {
            Savepoint::Set => "SAVEPOINT attempt",
            Savepoint::Keep => "RELEASE attempt",
            Savepoint::Undo => "ROLLBACK TO attempt; RELEASE attempt",
        };
        self.connection.execute_batch(sql).map_err(|error| self.file.error(error))
    }

    fn execute_rows(&mut self, statement: &Bound, rows: &RecordBatch) -> Result<Attempt> {
        let wire = Wire::pack(&statement.parameters, rows.columns(), &mut Faults::default())?;
        let mut statement = self.connection.prepare_cached(&statement.sql).map_err(|error| self.file.error(error))?;
        let mut changed = 0;
        for (row, bounds) in wire.row_starts.windows(2).enumerate() {
            if let Err(error) =
                bind(&mut statement, &wire.bytes[bounds[0]..bounds[1]]).and_then(|()| run(&mut statement))
            {
                return refusal(&self.file, &self.connection, error, Some(row));
            }
            changed += if statement.readonly() { 0 } else { self.connection.changes() };
        }
        Ok(Attempt::Inserted(changed))
    }

    fn index_keys(&mut self, Keyed { table, columns, keys, .. }: &Keyed) -> Result<Option<String>> {
        const INDEX: &str = "longshore_keys_of_a_running_job";
        let (name, keys) = (SqliteDialect.table(&table.id), || keys.iter().map(|key| &columns[*key]));
        let equal = keys().map(|key| format!("{} = 0", SqliteDialect.quote(&key.column.name)));
        let probe =
            format!("EXPLAIN QUERY PLAN SELECT 1 FROM {name} WHERE {}", equal.collect::<Vec<_>>().join(" AND "));
        let plan: String = self.connection.query_row(&probe, [], |row| row.get(3)).map_err(|e| self.file.error(e))?;
        if table.is_view || !plan.starts_with("SCAN") || plan.contains("VIRTUAL TABLE") {
            return Ok(None);
        }
        self.execute(&format!("CREATE INDEX {INDEX} ON {name} ({})", column_list(&SqliteDialect, keys())))?;
        Ok(Some(format!("DROP INDEX {INDEX}")))
    }

    fn is_restored(&mut self, switch: &Switch) -> Result<bool> {
        switches::is_restored(&self.connection, switch).map_err(|error| self.file.error(error))
    }

    fn checkpoint(&mut self) -> Result<(), CommitFailure> {
        self.end()?;
        // If this fails, the next statement finds no transaction and fails the job, with the commit counted.
        let _ = (self.file.stop_with(&mut self.connection, self.file.stop.clone()))
            .and_then(|()| self.connection.execute_batch(self.begin));
        Ok(())
    }

    fn commit(mut self: Box<Self>) -> Result<(), CommitFailure> {
        self.end()
    }

    fn roll_back(self: Box<Self>) {
        let Self { file, connection, made, .. } = *self;
        drop(connection);
        // After an I/O error the journal is left for the next reader to play back. Be that reader.
        if let Ok(reader) = file.connect() {
            let _ = reader.busy_timeout(Duration::ZERO).and_then(|()| read_schema(&reader));
        }
        drop(made);
    }
}
