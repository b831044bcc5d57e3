//! Lookup file sets. One is a SQLite file with each row as JSON text, and an index on the hash of its key.

mod read;
mod write;

use std::path::{Path, PathBuf};

use arrow::array::{ArrayRef, RecordBatch};
use longshore_model::context::Context;
use longshore_model::rejects::Faults;
use longshore_model::text::{ColumnText, TextFormat, parse_column};
use longshore_model::{Column, DataType, Error, Result, SchemaRef};
pub use read::{reference, source};
use rusqlite::{Connection, OpenFlags};
use serde::{Deserialize, Serialize};
pub use write::Writer;
use xxhash_rust::xxh3::xxh3_64;

use super::shape::Shape;
use super::{Info, check_version};
use crate::format::Format;
use crate::read::WatchedFile;

pub const MAGIC: &[u8] = b"SQLite format 3\0";
/// SQLite's `application_id` and `user_version`.
const APPLICATION: u32 = u32::from_be_bytes(*b"LSlk");
const VERSION: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct About {
    #[serde(flatten)]
    shape: Shape,
    keys: Vec<String>,
    rows: u64,
}

struct Set {
    path: PathBuf,
    connection: Connection,
    /// SQLite does not notice another program that writes over its file.
    watched: WatchedFile,
    about: About,
    schema: SchemaRef,
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Format::Lookup.damaged(&path.display().to_string(), cause)
}

/// Values are stored in the standard spelling, in UTC.
fn text_format() -> TextFormat {
    TextFormat::standard(Default::default())
}

impl Set {
    fn open(path: &Path) -> Result<Self> {
        let unreadable = |error| Error::new(format!("cannot read {}: {error}", path.display()));
        let whole = std::fs::canonicalize(path).map_err(unreadable)?;
        let watched = WatchedFile::open(path).map_err(unreadable)?;
        let failed = |error| damaged(path, error);
        let connection =
            Connection::open_with_flags(whole, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)
                .map_err(failed)?;
        // One transaction for all its queries, which then take no lock each.
        connection.execute_batch("pragma trusted_schema = off; begin").map_err(failed)?;
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0)).map_err(failed);
        if number("application_id")? != APPLICATION {
            return Err(damaged(path, "it is none of Longshore's"));
        }
        check_version(number("user_version")?, VERSION, path)?;
        let about: String = connection.query_row("select json from about", [], |row| row.get(0)).map_err(failed)?;
        let about: About = serde_json::from_str(&about).map_err(|error| damaged(path, error))?;
        Ok(Self { path: path.to_owned(), schema: about.shape.schema()?, connection, watched, about })
    }

    /// Gives `found` the rows that `query` selects for each of `arguments`, in batches, and returns their count.
    fn select(
        &self,
        query: &str,
        arguments: &[i64],
        context: &Context,
        found: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<u64> {
        let count = self.select_unchecked(query, arguments, context, found);
        self.watched.check().and(count)
    }

    fn select_unchecked(
        &self,
        query: &str,
        arguments: &[i64],
        context: &Context,
        found: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<u64> {
        let (failed, mut rows, mut bytes, mut count) = (|error| damaged(&self.path, error), Vec::new(), 0, 0);
        let mut statement = self.connection.prepare_cached(query).map_err(failed)?;
        for argument in arguments {
            for row in statement
                .query_map([argument], |row| Ok((row.get::<_, String>(0)?, row.get::<_, i64>(1)?)))
                .map_err(failed)?
            {
                let (row, checksum) = row.map_err(failed)?;
                let values = serde_json::from_str::<Vec<Option<String>>>(&row).ok();
                let values = values
                    .filter(|values| values.len() == self.schema.columns().len() && row_checksum(&row) == checksum);
                rows.push(values.ok_or_else(|| damaged(&self.path, "the checksum of a row is wrong"))?);
                (bytes, count) = (bytes + row.len(), count + 1);
                if rows.len() >= context.limits.batch_rows || bytes >= context.limits.batch_bytes {
                    found(self.batch(&std::mem::take(&mut rows))?)?;
                    bytes = 0;
                }
            }
        }
        if !rows.is_empty() {
            found(self.batch(&rows)?)?;
        }
        Ok(count)
    }

    fn batch(&self, rows: &[Vec<Option<String>>]) -> Result<RecordBatch> {
        let text_format = text_format();
        let mut faults = Faults::default();
        let column = |(at, column)| {
            parse_column(column, &text_format, rows.iter().map(|row: &Vec<_>| Option::as_deref(&row[at])), &mut faults)
        };
        let arrays = self.schema.columns().iter().enumerate().map(column).collect();
        faults.into_result().map_err(|error| damaged(&self.path, error)).and_then(|()| self.schema.batch(arrays))
    }
}

pub fn info(path: &Path) -> Result<Info> {
    let (About { shape, keys, rows }, bytes) = (Set::open(path)?.about, path.metadata().map_or(0, |file| file.len()));
    Ok(Info { format: "lookup", version: VERSION, rows, bytes, shape, keys, partitions: Vec::new() })
}

/// Four bytes are what SQLite then stores.
fn row_checksum(row: &str) -> i64 {
    (xxh3_64(row.as_bytes()) as i32).into()
}

/// One for each row. Keys that may count as equal have the same, which must never change.
fn hashes<'a>(keys: impl Iterator<Item = (&'a ArrayRef, &'a Column)>, count: usize) -> Result<Vec<i64>> {
    let text_format = text_format();
    let mut texts = vec![Vec::new(); count];
    for (values, column) in keys {
        let values = ColumnText::new(values, column.data_type, &text_format)?;
        for (row, key) in texts.iter_mut().enumerate().filter(|(row, _)| !values.is_null(*row)) {
            let text = values.to_text(row);
            let plain = match column.data_type {
                // Whatever the zeros at the end, and the sign of zero.
                DataType::AnyDecimal | DataType::Real | DataType::Double => text.trim_end_matches(['0', '.', '-']),
                _ => text.trim_end_matches(' '),
            };
            key.extend(plain.bytes().chain([0]));
        }
    }
    Ok(texts.iter().map(|key| xxh3_64(key).cast_signed()).collect())
}
