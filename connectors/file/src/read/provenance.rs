//! The columns that say where a row or a reject comes from.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use longshore_model::{Column, DataType, Result, SchemaRef};

pub fn reject_schema() -> Result<SchemaRef> {
    let place = [("file", DataType::Text), ("line", DataType::BigInt), ("record", DataType::Text)];
    longshore_model::rejects::reject_schema(&place.map(|(name, data_type)| Column::new(name, data_type)))
}

pub fn file_names(name: &str, count: usize) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(repeat_n(name, count)))
}

pub fn line_numbers(lines: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(lines.map(u64::cast_signed)))
}
