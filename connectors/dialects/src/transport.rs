//! What a driver implements: the way of a statement to the database, and of its rows back.

use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_database::array::ArrayInserter;
use longshore_database::driver::{Attempt, Bound, ConnectFailure, Inserter, Loader, Reader, unsupported};
use longshore_database::{Listed, Method, Table, TableColumn};
use longshore_model::Result;

use crate::{Failure, SqlDatabase, SqlSession};

/// What a driver knows of one database.
pub trait Transport: Send + Sync {
    /// What `explain` calls the driver.
    fn label(&self) -> &'static str;

    /// What `connections test` calls the driver, with its version as far as that is known.
    fn driver(&self) -> Result<Option<String>>;

    /// Where the database is, without the user and the settings, if the driver can tell those apart.
    fn place(&self) -> Option<String> {
        None
    }

    /// Whether the driver has all of a result in memory before it gives the first row.
    fn holds_whole_results(&self) -> bool {
        false
    }

    /// Logs in anew. The session commits each statement, and has the server's own settings.
    fn connect(&self) -> Result<Box<dyn Client>, ConnectFailure>;

    /// As [`Database::loader`](longshore_database::driver::Database::loader).
    fn loader(
        &self,
        database: Arc<SqlDatabase>,
        table: &Table,
        columns: &[TableColumn],
        method: Method,
    ) -> Result<Arc<dyn Loader>>;

    /// As [`Session::inserter`](longshore_database::driver::Session::inserter).
    fn inserter<'a>(
        &self,
        session: &'a mut SqlSession,
        table: &Table,
        columns: &[TableColumn],
        _method: Method,
    ) -> Result<Box<dyn Inserter + 'a>> {
        let flavor = session.flavor();
        Ok(Box::new(ArrayInserter::new(session, flavor, &table.id, columns)))
    }
}

/// A driver's connection. Dropping it rolls back. All names that go in and out are a job's.
pub trait Client: Reader {
    /// The name of the database's product.
    fn product(&mut self) -> Result<String>;

    /// Runs a statement, and discards its results.
    fn execute(&mut self, sql: &str) -> Result<(), Failure>;

    /// The columns of a query that has no rows. All allow NULL, since an outer join may bring one.
    fn describe(&mut self, sql: &str) -> Result<Vec<TableColumn>, Failure>;

    /// As [`Session::execute_rows`](longshore_database::driver::Session::execute_rows), in messages of at most `packet_bytes`.
    fn execute_rows(&mut self, statement: &Bound, rows: &RecordBatch, packet_bytes: usize) -> Result<Attempt>;

    /// Runs a statement that asks the client for a file, and sends `parts` as that file. `meanwhile` is called, at most
    /// once, while the server is still at work on them.
    fn load(
        &mut self,
        _sql: &str,
        _parts: &[&[u8]],
        _packet_bytes: usize,
        _meanwhile: &mut dyn FnMut(),
    ) -> Result<Loaded, Failure> {
        Err(unsupported("a load from a stream").into())
    }

    /// From here on the statements are in a transaction, and another begins after each commit or rollback.
    fn begin(&mut self) -> Result<(), Failure>;

    /// The same, for a connection that is mainly to read.
    fn begin_reading(&mut self) -> Result<(), Failure> {
        self.begin()
    }

    fn commit(&mut self) -> Result<(), Failure>;

    fn roll_back(&mut self) -> Result<(), Failure>;

    /// Makes its statements go on when the job is stopped.
    fn make_unstoppable(&mut self);

    /// The tables and views of `schema`, ignoring its case, or else of all schemas.
    fn tables(&mut self, schema: Option<&str>) -> Result<Vec<Listed>>;

    /// The same, but if one of them has exactly this `name`, the others may be left out.
    fn tables_like(&mut self, schema: Option<&str>, _name: &str) -> Result<Vec<Listed>> {
        self.tables(schema)
    }

    /// Adds the parents and children of `table`. Except on MariaDB and MySQL it also adds the primary key, and which
    /// columns take NULL or have a default.
    fn add_constraints(&mut self, table: &mut Table) -> Result<()>;
}

/// What the server says of a [`Client::load`].
pub struct Loaded {
    pub rows: u64,
    pub has_warnings: bool,
}
