//! What the engine's own stages ask of databases.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow::array::{ArrayRef, RecordBatch};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::connector::{Source, Stage};
use crate::reference::{Reference, ReferenceKey, ReferenceRequest};
use crate::rejects::Faults;
use crate::{Column, Result, Schema};

/// For [`Wait`](crate::connector::Wait)s, a stage that calls any of these counts as a reader. Errors point at the
/// options `db`, `table` and `sequence`.
pub trait Tables {
    /// The rows that a sparse lookup searches.
    fn reference(&mut self, request: &ReferenceRequest, stage: &Stage) -> Result<Box<dyn Reference>>;

    fn find(&mut self, place: &Place, stage: &Stage) -> Result<Option<Box<dyn StoredTable>>>;

    /// The table at `place` as it will be once the first [`TableWrite`] has made it follow the columns of `input`. `None` if
    /// it stays as it is. Its rows are read as they are stored, without the columns that it gains.
    fn alter(
        &mut self,
        place: &Place,
        input: &[Column],
        drift: Drift,
        stage: &Stage,
    ) -> Result<Option<Box<dyn StoredTable>>>;

    /// The table that a [`TableWrite`] is to make, with the columns and primary key of `layout`. The columns at the
    /// positions `unique`, if there are any, are a further key.
    fn design(
        &mut self,
        place: &Place,
        layout: &Schema,
        unique: &[usize],
        stage: &Stage,
    ) -> Result<Box<dyn StoredTable>>;

    /// Draws nothing yet.
    fn sequence(&mut self, db: &str, name: &str, stage: &Stage) -> Result<Box<dyn Sequence>>;
}

/// A table as a job names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub db: String,
    pub table: String,
}

/// What a target does about an input whose columns are not its table's.
#[derive(Clone, Copy, Default)]
pub struct Drift {
    pub new_columns: Option<NewColumns>,
    pub wider_columns: Option<WiderColumns>,
}

impl Drift {
    /// Whether the user expects the source to change, and so wants to hear of columns that it has lost.
    pub fn is_expected(self) -> bool {
        self.new_columns.is_some() || self.wider_columns.is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NewColumns {
    /// The job is refused.
    Fail,
    /// They are added to the table, where they allow NULL.
    Add,
    /// They are not written.
    Ignore,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WiderColumns {
    /// The table stays as it is, and a value that does not fit is a reject.
    Fail,
    /// The table's column gets a type that holds the values of both.
    Alter,
}

pub trait StoredTable: Send {
    /// For messages.
    fn name(&self) -> String;

    /// Equal for all names of one table.
    fn identity(&self) -> String;

    /// A column that takes values of any type `is_untyped`.
    fn columns(&self) -> Vec<Column>;

    fn primary_key(&self) -> Vec<usize>;

    /// The microseconds that a timestamp in this column is a multiple of.
    fn time_unit(&self, column: usize) -> i64;

    /// For each of `pairs`, from a column of `input` to one of the table. The first `keys` of them take no NULL.
    fn fitting(&self, input: &Schema, pairs: &[(usize, usize)], keys: usize) -> Result<Box<dyn Fitting>>;

    /// For a column that finds different texts equal, as a caseless collation does: a map that makes those the same.
    fn identity_of(&self, column: usize) -> Result<Option<Arc<dyn TextMap>>>;

    /// All of its columns. This and the next two are only for a table that exists.
    fn rows(&self) -> Result<Box<dyn Source>>;

    fn reference(&self, keys: &[ReferenceKey]) -> Result<Box<dyn Reference>>;

    /// One row, with the greatest value of the column or NULL.
    fn greatest(&self, column: usize) -> Result<Box<dyn Source>>;
}

/// Turns values into what a table would store.
pub trait Fitting: Send + Sync {
    fn columns(&self) -> Vec<Column>;

    /// A row that the table cannot hold gets a fault.
    fn values(&self, rows: &RecordBatch, faults: &mut Faults) -> Result<Vec<ArrayRef>>;

    /// Whether [`Self::values`] may wait for the database, which alone knows how it stores some types.
    fn may_block(&self) -> bool;
}

/// Gives another text for each text, and NULL for NULL. It may wait for the database.
pub trait TextMap: Send + Sync {
    fn apply(&self, texts: &ArrayRef) -> Result<ArrayRef>;
}

pub struct TableWrite {
    pub place: Place,
    /// With keys it updates, and without them it inserts.
    pub keys: Vec<String>,
    /// Whether foreign keys may carry an update on to other tables.
    pub cascade: bool,
    pub seldom_changed: Option<SeldomChanged>,
}

/// Columns that an update leaves out, unless its stage has found a change in one of them.
#[derive(Clone)]
pub struct SeldomChanged {
    pub columns: Vec<String>,
    /// It is settled before the write starts, since that waits for the stage to end.
    pub has_changed: Arc<AtomicBool>,
}

pub trait Sequence: Send {
    /// For messages.
    fn name(&self) -> String;

    /// No rollback gives them back.
    fn draw(&mut self, count: usize) -> Result<Vec<i64>>;
}
