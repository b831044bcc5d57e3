//! What stands in for the columns that nothing uses.

use std::collections::HashMap;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};

use crate::{Result, Schema};

/// Arrays of NULLs, made once for each type.
#[derive(Clone, Default)]
pub struct NullColumns(HashMap<arrow::datatypes::DataType, ArrayRef>);

impl NullColumns {
    pub fn batch(&mut self, schema: &Schema, rows: usize) -> Result<RecordBatch> {
        schema.batch(schema.arrow().fields().iter().map(|field| self.of(field.data_type(), rows)).collect())
    }

    pub fn of(&mut self, data_type: &arrow::datatypes::DataType, rows: usize) -> ArrayRef {
        let nulls = self.0.entry(data_type.clone()).or_insert_with(|| new_null_array(data_type, rows));
        if nulls.len() < rows {
            *nulls = new_null_array(data_type, rows);
        }
        nulls.slice(0, rows)
    }
}
