//! Rows on their way into a table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use longshore_model::connector::Fact;
use longshore_model::rejects::{Fault, Faults};
use longshore_model::{Error, Result};

use crate::{Table, TableColumn};

/// How rows are added to a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Method {
    /// The database's bulk path.
    Load,
    /// INSERT statements, many rows to each.
    Insert,
}

/// The part of a load that runs in the partitions.
pub trait Loader: Send + Sync {
    /// The path and the exact SQL.
    fn explain(&self) -> Vec<Fact>;

    /// `values` has the loader's columns, in their types. Rows with a fault are never sent, and hold NULLs or zeros
    /// where a value did not fit. This adds a fault for each row that the database would store changed.
    fn pack(&self, values: RecordBatch, faults: &mut Faults) -> Result<Packed>;

    /// The name of the [raw](longshore_model::raw) format that it sends, if it has one.
    fn raw_format(&self) -> Option<&'static str> {
        None
    }

    /// Packs rows of that format. Where there are `numbers`, its last column is for those, and the rows lack it.
    fn pack_raw(&self, _rows: RecordBatch, _numbers: Option<Range<u64>>) -> Result<Packed> {
        Err(Error::internal("a loader has no raw format"))
    }
}

/// A batch, ready to be sent.
#[derive(Clone)]
pub struct Packed {
    pub values: RecordBatch,
    /// The rows in the database's own format, where the driver has one; otherwise empty.
    pub wire: Bytes,
    /// Where each row starts in `wire`, and then where the last one ends.
    pub row_starts: Vec<usize>,
}

/// Consecutive rows of a batch, at least one.
#[derive(Clone)]
pub struct Run {
    pub batch: Arc<Packed>,
    pub rows: Range<usize>,
}

/// Writes rows by any method: "insert" stands for whatever the method does with a row.
pub trait Inserter {
    /// Inserts all of `runs` or, after a refusal, none, and leaves the transaction usable either way. There is at
    /// least one run. Each is sent as it is drawn, and drawing may wait. After a refusal the rest may be left undrawn.
    /// An error from `runs` is returned as it is; after any error the session is only rolled back.
    fn insert(&mut self, runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<Attempt>;

    /// Asked only about a staging table that is being filled: whether it is sure to take every row that has been packed
    /// without a fault. Rows then need not be kept until the database has answered, so one statement can take any
    /// number.
    fn takes_every_row(&mut self) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Debug)]
pub enum Attempt {
    /// The count of rows stored, which a trigger can make smaller than the count sent.
    Inserted(u64),
    /// The answer of a keyed method, in place of `Inserted`.
    Applied(Tally),
    /// The database refused a row for its values. Any other failure is an error.
    Refused(Refusal),
    /// A keyed write may have met another session's change. It has been undone, and the rows are to be sent again.
    /// This is never the answer twice in a row.
    Again,
}

#[derive(Debug, Clone)]
pub struct Refusal {
    /// Which of the rows sent, counting from 0, if the database says. It need not be the first bad one.
    pub row: Option<usize>,
    /// The database's own code and message.
    pub fault: Fault,
    /// Whether a foreign key found no parent.
    pub is_orphan: bool,
}

/// A write by key. There are two strategies, and the connector chooses by [`Database::staged_loader`](super::Database).
///
/// - **Array-bound,** the default, is all in this crate. It fetches the stored rows of some keys by
///   [`Reader::query`](super::Reader::query), compares, and sends the changes by
///   [`Session::execute_rows`](super::Session::execute_rows) under a savepoint. It needs a count for each array only.
/// - **Staged** is the connector's own [`Inserter`]. Each call of `insert` puts its runs into a temporary table, with
///   each row's position, applies them by set-based SQL, and answers [`Attempt::Applied`] or, having undone it all,
///   [`Attempt::Refused`]. The temporary table is invisible to other sessions, and holds only that call's rows.
///
/// Both leave it to [`Shortfall`](crate::counts::Shortfall) if the database changes fewer rows than they meant it to.
///
/// Either way the caller rejects NULL keys, resolves `duplicates`, finds each refused row by sending fewer, and
/// reports. While nothing is refused, a call brings as many rows as an eighth of the memory budget holds, up to 256 MiB.
/// `delete_insert` is a `Delete` of all the keys, and then a plain load.
#[derive(Debug, Clone)]
pub struct Keyed {
    pub change: Change,
    pub table: Table,
    /// The table's column for each column of the rows. For `Delete`, only the keys.
    pub columns: Vec<TableColumn>,
    /// Positions in `columns`, at least one. No unique index need cover them: a key stands for every row that has it.
    pub keys: Vec<usize>,
    /// Positions in `columns`, none of a key. An update sets them, but a difference in them alone is no reason for one.
    pub not_compared: Vec<usize>,
}

impl Keyed {
    /// The positions of the columns that an update sets.
    pub fn values(&self) -> impl Iterator<Item = usize> {
        let updates = matches!(self.change, Change::Update | Change::Upsert);
        (0..self.columns.len()).filter(move |at| updates && !self.keys.contains(at))
    }

    /// Those of them that tell whether a row has changed.
    pub fn compared(&self) -> impl Iterator<Item = usize> {
        self.values().filter(|at| !self.not_compared.contains(at))
    }
}

/// For `Update` and `Upsert` no key comes twice, by exact comparison. If the database finds two of one call equal all
/// the same, the later is to win; a refusal that names no row achieves that, since they are then sent apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// Inserts the first row of each key that the table lacks. All others count as unchanged.
    InsertNew,
    /// Sets the columns that are not keys, where one of them differs. NULL equals NULL, and text compares exactly.
    Update,
    /// `Update`, and inserts the rows whose key is absent. All columns may be keys.
    Upsert,
    /// Deletes every row of each key. A key that comes again is absent the second time.
    Delete,
}

/// What became of the rows of one call. Unless it says otherwise, a count is of rows sent.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tally {
    pub inserted: u64,
    pub updated: u64,
    pub unchanged: u64,
    /// Those that a trigger kept from the table.
    pub skipped: u64,
    /// Rows of the table.
    pub deleted: u64,
    /// Rows of any table that the statement of the method `sql` has changed.
    pub affected: u64,
    /// For `Update` and `Delete`: which rows found no key, counting from 0 in the order sent, ascending.
    pub absent: Vec<usize>,
}
