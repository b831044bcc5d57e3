//! The connection that writes.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use longshore_model::connector::CommitFailure;
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Attempt, Inserter, Keyed, Method};
use crate::{Table, TableColumn, TableId};

/// Takes a batch that was read, with a fault for each row that has a value which its type cannot hold.
pub type Found<'a> = dyn FnMut(RecordBatch, Faults) -> Result<()> + 'a;

/// A connection that reads.
pub trait Reader: Send {
    /// Runs a SELECT once. `keys` fills the placeholders row after row, so `statement` has a parameter for each of
    /// them; there may be none. `found` gets batches within the job's limits, with the types of `columns`.
    fn query(
        &mut self,
        statement: &Bound,
        keys: &[ArrayRef],
        columns: &[TableColumn],
        found: &mut Found<'_>,
    ) -> Result<()>;
}

/// An open transaction. Dropping it rolls back. If DDL commits it, the next has begun by the next statement.
///
/// What runs after the commit, and recovery, get a session of their own.
pub trait Session: Reader {
    /// Runs one statement, and discards any rows.
    fn execute(&mut self, sql: &str) -> Result<()>;

    /// The same, also after the job has been stopped. Only a database whose DDL commits is asked.
    fn execute_unstoppable(&mut self, sql: &str) -> Result<()> {
        self.execute(sql)
    }

    /// Runs a `LOCK TABLE`. False if it was told not to wait, and another session is in the way.
    fn execute_unless_busy(&mut self, sql: &str) -> Result<bool> {
        self.execute(sql).map(|()| true)
    }

    /// Takes the arguments that [`Database::loader`](super::Database::loader) was given. The table exists by now.
    /// A driver with array binding returns an [`ArrayInserter`](crate::array::ArrayInserter).
    fn inserter(&mut self, table: &Table, columns: &[TableColumn], method: Method) -> Result<Box<dyn Inserter + '_>>;

    /// Has [`Self::prepare`] move the sequences of `table` past the values of `columns` in `rows`, a table whose rows
    /// have come to it by another way than an inserter.
    fn note_keys(&mut self, _table: &TableId, _rows: &TableId, _columns: &[TableColumn]) -> Result<()> {
        Ok(())
    }

    /// Does all that can fail before the commit: checks deferred constraints, and moves sequences past the keys loaded.
    fn prepare(&mut self) -> Result<()>;

    /// If the answer is lost, asks the server what became of the transaction.
    fn commit(self: Box<Self>) -> Result<(), CommitFailure>;

    fn roll_back(self: Box<Self>);

    /// Asked just before [`Self::roll_back`], also after the job has been stopped: whether the database says that it cannot
    /// undo all of the transaction, as where a trigger has written to a table without rollback. It may roll back to find out.
    fn has_lasting_changes(&mut self) -> bool {
        false
    }

    /// Called only if [`Database::staged_loader`](super::Database::staged_loader) gave a loader for `keyed`.
    fn staged_inserter(&mut self, _keyed: &Keyed) -> Result<Box<dyn Inserter + '_>> {
        Err(Error::internal("a staged write has no inserter"))
    }

    /// Savepoints do not nest. Each `Set` is followed by one `Keep` or `Undo`, with only `execute_rows` and `query`
    /// between. `Undo` leaves the transaction usable. If the database has rolled back the whole transaction, it fails.
    fn savepoint(&mut self, step: Savepoint) -> Result<()>;

    /// Runs `statement` once for each of `rows`, in order, without a round trip for each, and discards any results.
    /// `rows` has a column for each placeholder, and at least one row, whose values have passed
    /// [`Database::check_values`](super::Database::check_values). The same statement comes many times: keep it prepared.
    ///
    /// `Inserted` has the total of table rows changed, or the count of `rows` if the database does not say. After
    /// `Refused`, any of the rows may have been applied: the caller undoes them.
    fn execute_rows(&mut self, statement: &Bound, rows: &RecordBatch) -> Result<Attempt>;

    /// Called before an array-bound keyed write. Where no index finds the keys and one can be made inside the
    /// transaction, this makes it, and returns the statement that drops it.
    fn index_keys(&mut self, _keyed: &Keyed) -> Result<Option<String>> {
        Ok(None)
    }

    /// Commits, and goes on in a new transaction on the same connection. [`Self::prepare`] comes first, except between
    /// the arrays of a direct path.
    fn checkpoint(&mut self) -> Result<(), CommitFailure>;

    /// Asked before a journalled switch is restored, since a run may have died at any point: whether there is nothing
    /// to do, because it is on or its table is gone. The default suits `on` statements that can be repeated.
    fn is_restored(&mut self, _switch: &Switch) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Savepoint {
    Set,
    Keep,
    Undo,
}

/// SQL with the dialect's [placeholders](super::Dialect::placeholder).
#[derive(Debug, Clone)]
pub struct Bound {
    pub sql: String,
    /// What is bound, in order. Values come in these columns' types.
    pub parameters: Arc<[TableColumn]>,
}

impl Bound {
    /// One without placeholders.
    pub fn plain(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), parameters: Arc::default() }
    }
}

/// What a load wants switched off.
#[derive(Debug, Clone, Copy, Default)]
pub struct Switching {
    /// Indexes. One that a foreign key needs always stays.
    pub indexes: bool,
    /// Whether unique indexes stay, because `rejects` is read.
    pub keeps_unique: bool,
    /// The table's own foreign keys and checks.
    pub constraints: bool,
}

/// An index or constraint that is off during a load. It is stored in the journal, so its fields are a stored format.
///
/// Switches go off in their order, after the table is truncated and before it is cleared, and on in the reverse order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    pub kind: SwitchKind,
    pub table: TableId,
    /// As the catalog has it.
    pub name: String,
    pub off: Vec<String>,
    /// Restores it exactly, and fails if the rows break it.
    pub on: Vec<String>,
    /// Where DDL is not transactional and `on` fails: the next best, such as ENABLE NOVALIDATE. The job still fails.
    pub fallback: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SwitchKind {
    Index,
    Constraint,
}
