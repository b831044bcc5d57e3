//! What a database connector implements: a driver, a type map and a dialect. Each trait's doc is its contract.
//!
//! Every call blocks. One that waits for the database gives up with `Error::cancelled` when the job is stopped, and
//! tells the database to stop too, where the driver can; [`Session::commit`] and [`Session::roll_back`] go on.
//! Every wait for a server is under a [`Watchdog`], which a driver that cannot be interrupted gets through [`Threaded`].

mod claims;
mod dialect;
mod load;
pub mod postgres_catalog;
mod reading;
mod renaming;
mod session;
mod staging;
mod threaded;
mod timeouts;
pub mod tls;
mod watchdog;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use crate::read::OneSnapshot;
use arrow::array::RecordBatch;
pub use claims::{Claims, STAGING_PREFIX, staging_name};
pub use dialect::{Dialect, KeyLimits, Syntax, above_exactly, quoted, text_above};
pub use load::{Attempt, Change, Inserter, Keyed, Loader, Method, Packed, Refusal, Run, Tally};
use longshore_model::connector::Source;
use longshore_model::context::Context;
use longshore_model::reference::{Reference, ReferenceKey};
use longshore_model::rejects::Faults;
use longshore_model::secret::Secret;
use longshore_model::{Column, Error, Result};
pub use reading::{
    HIDDEN_ROWS, ReadSession, Reading, Relatives, RoundingColumn, SharedSnapshot, TemporaryTable, generated_names,
};
pub use renaming::{Cutover, Rename, Renaming};
pub use session::{Bound, Found, Reader, Savepoint, Session, Switch, SwitchKind, Switching};
pub use staging::{Copying, Exchange, ROW_NUMBER, Rule, Staging, Swap, SwapRequest};
pub use threaded::{Emit, Threaded};
pub use timeouts::{ConnectFailure, Timeouts};
pub use watchdog::{Activity, Call, Probe, ProbeRequest, Wait, Watchdog};

use crate::{Select, Table, TableColumn, TableId, TableName};

pub trait Driver: Send + Sync {
    /// What its URLs start with, such as `postgres://`.
    fn prefixes(&self) -> &'static [&'static str];

    /// Checks that the database can be reached, and changes nothing. Called once for each URL of a job.
    fn open(&self, address: Address<'_>, context: &Arc<Context>) -> Result<Arc<dyn Database>>;
}

pub struct Address<'a> {
    pub url: &'a Secret,
    /// From the environment variable that a named connection gives. It overrides the URL's.
    pub password: Option<Secret>,
    /// Where a relative path in the URL starts.
    pub folder: &'a Path,
    /// The time-outs. Make the first connection through [`Timeouts::first_connection`].
    pub timeouts: Arc<Timeouts>,
}

/// One database, for the length of one job. All but [`Self::begin`] serve planning: they change nothing and keep no lock.
pub trait Database: Reading + Send + Sync {
    /// For messages, as in `postgres://etl@db:5432/dw`. No password.
    fn name(&self) -> String;

    /// Equal for any two URLs that lead to the same database.
    fn identity(&self) -> String;

    /// For what is stored between runs. It outlasts a restart of the server.
    fn lasting_identity(&self) -> String {
        self.identity()
    }

    fn dialect(&self) -> &dyn Dialect;

    /// What the server and the driver are, for `connections test`.
    fn versions(&self) -> Result<Versions> {
        Ok(Versions::default())
    }

    /// The file of a database that is one. It may not exist yet.
    fn file(&self) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    /// Lends a connection that is in no transaction of the job, for short queries of our own. It stays usable after
    /// one that the database refuses.
    fn inspect(&self, look: &mut dyn FnMut(&mut dyn Reader) -> Result<()>) -> Result<()>;

    /// A table or view whose name matches exactly, else the only one that matches when case is ignored.
    fn find_table(&self, name: &TableName) -> Result<Option<Table>>;

    /// The names of the tables that stand where `name` was looked for, to suggest one from.
    fn tables_beside(&self, name: &TableName) -> Result<Vec<String>> {
        Ok(self.tables(name.schema.as_deref())?.into_iter().map(|table| table.id.name).collect())
    }

    /// The tables and views that `view` selects from. Nothing, if it is no view.
    fn under_view(&self, view: &TableId) -> Result<Vec<TableId>> {
        crate::views::listed_under(self, view)
    }

    /// The table that would be made for `columns`, in their order, or why none can be: a missing schema or privilege,
    /// a name that the database would cut short, too many columns. The caller sets the primary key.
    fn design_table(&self, name: &TableName, columns: &[Column]) -> Result<Table>;

    /// The same without a look at the schema, which may be missing or closed to the user: for columns that are added to a
    /// table, and for a table whose schema the job makes.
    fn design_in(&self, table: &TableId, columns: &[Column]) -> Result<Table> {
        let designed = self.design_table(&TableName { schema: None, name: table.name.clone() }, columns)?;
        Ok(Table { id: TableId { schema: table.schema.clone(), ..designed.id }, ..designed })
    }

    /// Finds why a designed table, now with its keys, could not be made. That matters most where DDL commits, since the
    /// table that it replaces is gone by then.
    fn check_design(&self, _table: &Table) -> Result<()> {
        Ok(())
    }

    /// The statements that follow the DROP of `old` and the CREATE of `new`, so that grants are kept and nothing that
    /// depends on the table is left broken. An error if the table cannot be dropped without losing something else.
    /// The caller sees to foreign keys.
    fn after_replace(&self, old: &Table, new: &Table) -> Result<Vec<String>>;

    /// The statements that move the identity of `table`, which exists, past the keys that come in the `loaded` columns.
    /// They count as DDL. None is needed where the database or the session sees to it.
    fn advance_keys(&self, _table: &Table, _loaded: &[&TableColumn]) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// All sources of one database read it as of one moment, where the database can do that. A stored value that its
    /// type cannot hold is a reject; see [`emit`](crate::emit). [`Select::split`] is to be honoured or refused.
    ///
    /// A job may have hundreds of sources: one holds a connection of its own only while one of its splits is read.
    fn source(self: Arc<Self>, select: Select) -> Result<Box<dyn Source>>;

    /// How rows with `columns`, a selection of the table's, go into `table`, which may not exist yet.
    fn loader(self: Arc<Self>, table: &Table, columns: &[TableColumn], method: Method) -> Result<Arc<dyn Loader>>;

    /// Starts the transaction that all of the job's writes to this database share.
    fn begin(&self) -> Result<Box<dyn Session>>;

    /// A session that goes on when the job is stopped or has failed, to put things back and for what follows the commit.
    fn begin_unstoppable(&self) -> Result<Box<dyn Session>>;

    /// The user's tables and views in `schema`, which matches as a table's name does, or else where a bare name is
    /// looked for. Partitions and the database's own tables are left out. A missing schema is an error.
    fn tables(&self, schema: Option<&str>) -> Result<Vec<Listed>>;

    /// The rows of `select`, which has no order or split, for a sparse lookup, as of the same moment as the sources.
    /// [`Query`](crate::Query) has all but the connection.
    fn reference(self: Arc<Self>, select: Select, keys: &[ReferenceKey]) -> Result<Box<dyn Reference>>;

    /// `None` where all rows go the direct route.
    fn staging(&self) -> Option<&dyn Staging> {
        None
    }

    /// `None` where DDL does not commit, or tables cannot be renamed.
    fn renaming(&self) -> Option<&dyn Renaming> {
        None
    }

    /// A database that has either kind of staging table has these.
    fn claims(&self) -> Option<&dyn Claims> {
        None
    }

    /// The room that `table` takes, if the database tells without reading it.
    fn stored_bytes(&self, _table: &Table) -> Result<Option<u64>> {
        Ok(None)
    }

    /// `None` chooses the array-bound strategy; see [`Keyed`]. An error if the user may not make that change.
    fn staged_loader(&self, _keyed: &Keyed) -> Result<Option<Arc<dyn Loader>>> {
        Ok(None)
    }

    /// Adds a fault for each row that would be stored changed, or cannot be bound, by [`Session::execute_rows`] or
    /// [`Reader::query`]. It runs in the partitions, as [`Loader::pack`] does, and does no I/O.
    fn check_values(&self, columns: &[TableColumn], values: &RecordBatch, faults: &mut Faults) -> Result<()>;

    /// Finds the mistakes in the statement of the method `sql`, where that is possible without running it. It is not
    /// asked if the job makes a table or has `before_sql`.
    fn check_statement(&self, _statement: &Bound) -> Result<()> {
        Ok(())
    }

    /// Whether a rollback undoes writes to `table`, which exists. If not, the caller never sends a row twice: a refusal
    /// fails the job.
    fn is_transactional(&self, _table: &Table) -> Result<bool> {
        Ok(true)
    }

    /// What to switch off in `table`, which exists. What is off already is left out, and so stays off.
    fn switches(&self, table: &Table, wanted: Switching) -> Result<Vec<Switch>>;
}

/// Each is a product's name with its version, as far as they can be learned.
#[derive(Debug, Default)]
pub struct Versions {
    pub server: Option<String>,
    pub driver: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub id: TableId,
    pub is_view: bool,
}

/// The words for the first of some obstacles that holds.
pub fn first_obstacle<const N: usize>(obstacles: [(bool, &str); N]) -> Option<String> {
    obstacles.into_iter().find_map(|(holds, obstacle)| holds.then(|| obstacle.to_owned()))
}

/// The error for what a connector cannot do.
pub fn unsupported(what: &str) -> Error {
    Error::new(format!("{what} cannot be used with this kind of database"))
}
