//! Rows in a database's own format, which pass from a source to a target undecoded where no stage looks at them.

use std::sync::Arc;

use arrow::array::RecordBatch;

use crate::{Column, DataType, Result, Schema, SchemaRef};

pub trait RawFormat: Send + Sync {
    /// A target that writes a format of this name can send the rows as they are.
    fn name(&self) -> &'static str;

    /// A batch of [`schema`] with the link's own columns.
    fn decode(&self, rows: &RecordBatch) -> Result<RecordBatch>;
}

/// Answers whether the target takes the rows in this format.
pub type RawTaker<'a> = dyn FnMut(Arc<dyn RawFormat>) -> bool + 'a;

/// Each row is one value.
pub fn schema() -> Result<SchemaRef> {
    Schema::new(vec![Column::new("row", DataType::Binary)])
}
