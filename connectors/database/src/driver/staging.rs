//! What a database adds for the staged route, on which several connections fill a table that nobody else sees.

use longshore_model::Result;

use super::Session;
use crate::{Table, TableColumn, TableId};

/// The last column of a staging table, where rows have to be told apart or kept in order. It has each row's position in
/// the input.
pub const ROW_NUMBER: &str = "longshore_row_number";

/// The methods without a session serve planning: they change nothing and keep no lock.
pub trait Staging: Send + Sync {
    /// How many more connections the server would give this user now.
    fn free_connections(&self) -> Result<usize>;

    /// Whether the server is reached on this machine, and so has no more cores than the job.
    fn is_on_this_machine(&self) -> bool {
        false
    }

    /// The schema in which the staging table for `table` is made.
    fn schema_for(&self, table: &TableId) -> Option<String> {
        table.schema.clone()
    }

    /// Whether a staging table can hold all that `table` would take in this column.
    fn can_stage(&self, _table: &Table, _column: &TableColumn) -> bool {
        true
    }

    /// The type of [`ROW_NUMBER`].
    fn row_number_type(&self) -> &'static str {
        "bigint"
    }

    /// Why no staging table may be made in `schema`, as a clause such as "the user may not create a table there".
    fn obstacle(&self, schema: Option<&str>) -> Result<Option<String>>;

    /// Whether a write to `table`, which exists, may run a trigger or other code that uses further tables.
    fn runs_code(&self, table: &TableId) -> Result<bool>;

    /// Runs `statement`, which alters or drops a staging table. It fails rather than wait long for another session, such
    /// as one that dumps the database.
    fn alter(&self, session: &mut dyn Session, statement: &str) -> Result<()> {
        session.execute(statement)
    }

    /// The statements that make `staging` with no constraint, mark it as ours, and close it to all other users.
    /// Its columns are those of `existing`, unless the job makes its table.
    fn create(&self, staging: &Table, existing: Option<&TableId>) -> Result<Vec<String>>;

    /// How a staging table can take the place of the table, or a clause that says why it cannot. There is none where no
    /// table ever can.
    fn swap(&self, _request: &SwapRequest<'_>) -> Result<Result<Swap, Option<String>>> {
        Ok(Err(None))
    }

    /// Why to copy staged rows into `table` is no faster than to write them there, or `None` if it is.
    fn copy_obstacle(&self, table: &Table) -> Result<Option<String>>;

    /// Takes the lock that a direct path needs. False if that would mean a wait.
    fn opens_direct_path(&self, _session: &mut dyn Session, _table: &TableId) -> Result<bool> {
        Ok(false)
    }

    /// The statement that copies `columns` of all rows of `staging` into `table`.
    fn insert_select(&self, table: &TableId, staging: &TableId, columns: &[TableColumn], how: Copying) -> String;

    /// Runs that `statement`. False unless the table takes exactly `count` rows, and then nothing has changed.
    fn copy(&self, session: &mut dyn Session, statement: &str, count: u64) -> Result<bool>;
}

/// How staged rows are copied.
#[derive(Clone, Copy, Default)]
pub struct Copying {
    /// Whether they go by their [`ROW_NUMBER`].
    pub is_in_order: bool,
    /// Whether they take a direct path, after which the transaction cannot use the table again.
    pub is_direct: bool,
}

pub struct SwapRequest<'a> {
    pub table: &'a Table,
    /// Whether the job makes the table, so that `table` is a design and the catalog says nothing of it.
    pub is_new: bool,
    /// Whether the job removes the rows that are there when it starts.
    pub is_emptied: bool,
    /// The condition for the rows that the job removes, if it keeps the others. They have to be one partition.
    pub scope: Option<&'a str>,
    /// The columns that the input has values for.
    pub loaded: &'a [TableColumn],
    pub staging: &'a TableId,
}

/// How to make a staging table into the equal of a table.
pub struct Swap {
    /// The table, or the partition of it, whose place is taken.
    pub replaced: TableId,
    /// These make it without indexes and constraints, marked and closed as by [`Staging::create`]. It has [`ROW_NUMBER`]
    /// if there is any rule with [`Rule::suspects`].
    pub create: Vec<String>,
    /// Whether a sequence numbers the rows, which it does in input order only for one writer.
    pub needs_one_writer: bool,
    /// Whether a standby may have readers, whose snapshots [`Exchange::snapshot_holders`] cannot see.
    pub has_standby: bool,
    /// Whether the table has statistics for the optimizer, which its successor should not lack.
    pub has_statistics: bool,
    /// Added one after another.
    pub checks: Vec<Rule>,
    /// Built side by side.
    pub indexes: Vec<Rule>,
    /// The queries for the rows that lack a parent or are outside the scope, in the form of [`Rule::suspects`]. They run in the job's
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

    /// Runs before a query for suspects, and is undone with it.
    fn prepare_search(&self, session: &mut dyn Session) -> Result<()>;

    /// The statement that deletes the staged rows with these addresses.
    fn delete(&self, addresses: &[String]) -> Result<String>;

    /// Fails if the table has a row that the job does not remove, and sees to it that no session can add one.
    fn reserve(&self, session: &mut dyn Session) -> Result<()>;

    /// Gives the staging table its foreign keys, and a partition's bounds. Unless it `validates`, they judge only rows that come later.
    fn add_last_constraints(&self, session: &mut dyn Session, validates: bool) -> Result<()>;

    /// The other transactions that have a snapshot now.
    fn snapshot_holders(&self, session: &mut dyn Session) -> Result<Vec<String>>;

    /// Whether a session that has read the table waits for the job, so that to lock out readers would be a deadlock.
    fn has_waiting_reader(&self, session: &mut dyn Session) -> Result<bool>;

    /// Puts the staging table in the place of the table, which the job has made or emptied by now. It fails unless the
    /// table is empty and its successor is the same in all but the rows. A partition is not emptied first.
    fn exchange(&self, session: &mut dyn Session) -> Result<()>;
}
