//! The column types of a link, noted in a Parquet file's key-value metadata.
//!
//! Parquet has no lengths and no decimals of any size. Other readers see such columns as strings, but for a
//! bare decimal whose values all fit one of 38 digits.

use std::collections::HashMap;

use longshore_model::{ColumnType, DataType, Schema};
use parquet::file::metadata::{FileMetaData, KeyValue};
use serde::Deserialize;
use serde_json::{Map, Value, json};

const KEY: &str = "longshore.types";
const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Note {
    version: u32,
    columns: HashMap<String, ColumnType>,
}

pub fn note(schema: &Schema) -> KeyValue {
    let columns = schema.columns().iter().map(|column| (column.name.clone(), Value::from(column.declaration())));
    KeyValue::new(KEY.to_owned(), json!({"version": VERSION, "columns": columns.collect::<Map<_, _>>()}).to_string())
}

/// By column name. A note of another version is passed over: Parquet's own types still hold every value.
pub fn noted(metadata: &FileMetaData) -> HashMap<String, DataType> {
    let entries = metadata.key_value_metadata().into_iter().flatten().filter(|entry| entry.key == KEY);
    entries
        .filter_map(|entry| serde_json::from_str::<Note>(entry.value.as_ref()?).ok())
        .filter(|note| note.version == VERSION)
        .flat_map(|note| note.columns)
        .map(|(name, noted)| (name, noted.data_type))
        .collect()
}
