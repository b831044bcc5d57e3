//! What a database adds for the staged route, on which several connections fill a table that nobody else sees.

use longshore_model::Result;

use super::{Reader, Session};
use crate::{Table, TableColumn, TableId};

/// The name of every staging table starts with this.
pub const STAGING_PREFIX: &str = "longshore_staging_";

/// The last column of a staging table, where rows have to be told apart or kept in order. It has each row's position in
/// the input.
pub const ROW_NUMBER: &str = "longshore row number";

/// The methods without a session serve planning: they change nothing and keep no lock.
pub trait Staging: Send + Sync {
    /// How many more connections the server would give this user now.
    fn free_connections(&self) -> Result<usize>;

    /// Why no staging table may be made in `schema`, as a clause such as "the user may not create a table there".
    fn obstacle(&self, schema: Option<&str>) -> Result<Option<String>>;

    /// Whether a write to `table`, which exists, may run a trigger or other code that uses further tables.
    fn runs_code(&self, table: &TableId) -> Result<bool>;

    /// Runs `statement`, which alters or drops a staging table. It fails rather than wait long for another session, such
    /// as one that dumps the database.
    fn alter(&self, session: &mut dyn Session, statement: &str) -> Result<()>;

    /// The statements that make `staging` with no constraint, mark it as ours, and close it to all other users.
    fn create(&self, staging: &Table) -> Result<Vec<String>>;

    /// How a staging table can take the place of the table, or a clause that says why it cannot.
    fn swap(&self, request: &SwapRequest<'_>) -> Result<Result<Swap, String>>;

    /// The statement by which a session tells others, for as long as it lasts, that the staging tables of `run` are in use.
    fn claim(&self, run: u64) -> String;

    /// The marked staging tables that this user may drop, whether or not they are in use.
    fn marked(&self, reader: &mut dyn Reader) -> Result<Vec<TableId>>;

    /// Drops `staging` unless a session has claimed `run`. Returns whether it did.
    fn drop_unclaimed(&self, session: &mut dyn Session, staging: &TableId, run: u64) -> Result<bool>;

    /// The statement that copies `columns` of all rows of `staging` into `table`.
    fn insert_select(&self, table: &TableId, staging: &TableId, columns: &[TableColumn], in_order: bool) -> String;
}

pub struct SwapRequest<'a> {
    pub table: &'a Table,
    /// Whether the job makes the table, so that `table` is a design and the catalog says nothing of it.
    pub is_new: bool,
    /// Whether the job removes the rows that are there when it starts.
    pub is_emptied: bool,
    /// The columns that the input has values for.
    pub loaded: &'a [TableColumn],
    pub staging: &'a TableId,
}

/// How to make a staging table into the equal of a table.
pub struct Swap {
    /// These make it without indexes and constraints, marked and closed as by [`Staging::create`]. It has [`ROW_NUMBER`]
    /// if there is any rule with [`Rule::suspects`].
    pub create: Vec<String>,
    /// Whether a sequence numbers the rows, which it does in input order only for one writer.
    pub needs_one_writer: bool,
    /// Whether the table has statistics for the optimizer, which its successor should not lack.
    pub has_statistics: bool,
    /// Added one after another.
    pub checks: Vec<Rule>,
    /// Built side by side.
    pub indexes: Vec<Rule>,
    /// The queries for the rows that lack a parent, in the form of [`Rule::suspects`]. They run in the job's
    /// transaction, which may have written the parents.
    pub orphans: Vec<String>,
    /// Each name of the staging table or its indexes, with the name that the database's messages should have instead.
    pub names: Vec<(String, String)>,
    pub exchange: Box<dyn Exchange>,
}

/// An index or constraint of a staging table.
pub struct Rule {
    /// These add it, and fail if a row breaks it.
    pub add: Vec<String>,
    /// Selects, as text, the [`ROW_NUMBER`] and the address of every row that breaks it. Of rows with one key, that is
    /// all but the first. It may select other rows too.
    pub suspects: Option<String>,
}

/// The steps of a swap that need the server's answers. Where one fails and the session lives on, the caller undoes it
/// and copies the rows instead, so a step fails rather than wait long for another session.
pub trait Exchange: Send + Sync {
    /// Runs in the job's transaction before any read. If the job empties the table, this keeps other sessions from
    /// writing to it. Returns statements that follow [`Swap::create`].
    fn begin(&self, session: &mut dyn Session) -> Result<Vec<String>>;

    /// The statement that deletes the staged rows with these addresses.
    fn delete(&self, addresses: &[String]) -> Result<String>;

    /// If the job does not empty the table: keeps other sessions from writing to it, and fails unless it is empty.
    fn reserve(&self, session: &mut dyn Session) -> Result<()>;

    /// Gives the staging table its foreign keys. Unless it `validates`, they judge only rows that come later.
    fn add_foreign_keys(&self, session: &mut dyn Session, validates: bool) -> Result<()>;

    /// The other transactions that have a snapshot now.
    fn snapshot_holders(&self, session: &mut dyn Session) -> Result<Vec<String>>;

    /// Whether a session that has read the table waits for the job, so that to lock out readers would be a deadlock.
    fn has_waiting_reader(&self, session: &mut dyn Session) -> Result<bool>;

    /// Puts the staging table in the place of the table, which the job has made or emptied by now. It fails unless the
    /// table is empty and its successor is the same in all but the rows.
    fn exchange(&self, session: &mut dyn Session) -> Result<()>;
}
