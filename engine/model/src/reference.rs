//! Rows in a database or a lookup file set that a sparse lookup asks for by key.

use arrow::array::{ArrayRef, RecordBatch};

use crate::connector::Fact;
use crate::parameters::Sql;
use crate::{Result, SchemaRef};

/// The options are those of `read_db`, and errors point at them by the same names.
pub struct ReferenceRequest {
    pub db: String,
    pub table: Option<String>,
    pub query: Option<Sql>,
    pub filter: Option<Sql>,
    pub allow_hidden_rows: bool,
    pub keys: Vec<ReferenceKey>,
}

pub struct ReferenceKey {
    /// A column of the reference, as the user wrote it.
    pub column: String,
    pub caseless: bool,
}

pub trait Reference: Send {
    fn schema(&self) -> SchemaRef;

    fn explain(&self) -> Vec<Fact>;

    /// Called once, before any target of the job has written: this is the moment that the reference is seen as of.
    fn open(self: Box<Self>) -> Result<Box<dyn Finder>>;
}

/// It lets go of its locks when it is dropped.
pub trait Finder: Send {
    /// Gives `found` each row that has one of the keys. It may give other rows too, as a database's own rules of
    /// comparison find them: the caller matches exactly.
    ///
    /// `keys` has an array for each key column, in that column's type, with no NULL and up to [`Self::most_keys`] rows.
    /// A stored value that its type cannot hold is an error.
    fn find(&mut self, keys: &[ArrayRef], found: &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()>;

    /// How many go into one query.
    fn most_keys(&self) -> usize;
}
