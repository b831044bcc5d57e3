//! Rows into a table: packed in the partitions, and sent by the one writer.

mod arrays;
mod binary;
mod encode;
mod inserter;
pub mod refusal;
mod savepoint;
mod sequences;
mod staged;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::ScalarBuffer;
use bytes::Bytes;
pub use encode::check;
pub use inserter::TableInserter;
use longshore_database::driver::{Dialect, Keyed, Loader, Packed};
use longshore_database::{Method, TableColumn, TableId, column_list};
use longshore_model::Result;
use longshore_model::connector::Fact;
use longshore_model::context::Context;
use longshore_model::rejects::Faults;
use longshore_model::text::TextFormat;
pub use savepoint::Savepoint;
pub use sequences::Sequences;
use staged::Staging;

use crate::extract::raw;
use crate::types;

#[derive(Clone, Copy, PartialEq)]
enum Path {
    BinaryCopy,
    /// Only the server can make the binary form of a type that passes through.
    TextCopy,
    Arrays,
}

pub struct Load {
    table: TableId,
    quoted_table: String,
    pub columns: Vec<TableColumn>,
    path: Path,
    sql: String,
    /// For a write by key, whose `table` is the temporary one.
    staging: Option<Staging>,
    context: Arc<Context>,
}

impl Load {
    pub fn new(
        dialect: &dyn Dialect,
        table: &TableId,
        columns: &[TableColumn],
        method: Method,
        context: Arc<Context>,
    ) -> Self {
        let path = match method {
            Method::Insert => Path::Arrays,
            Method::Load if columns.iter().any(|column| types::native(&column.column).is_some()) => Path::TextCopy,
            Method::Load => Path::BinaryCopy,
        };
        let quoted_table = dialect.table(table);
        let target = format!("{quoted_table} ({})", column_list(dialect, columns));
        let sql = match path {
            Path::BinaryCopy => format!("COPY {target} FROM STDIN (FORMAT binary)"),
            Path::TextCopy => format!("COPY {target} FROM STDIN (FORMAT text)"),
            // COPY takes a value for an identity column too.
            Path::Arrays => {
                format!("INSERT INTO {target} OVERRIDING SYSTEM VALUE SELECT {}", arrays::unnested(columns))
            }
        };
        Self { table: table.clone(), quoted_table, columns: columns.to_vec(), path, sql, staging: None, context }
    }

    pub fn staged(dialect: &dyn Dialect, keyed: &Keyed, context: Arc<Context>) -> Self {
        let staging = Some(Staging::new(keyed, dialect));
        Self { staging, ..Self::new(dialect, &staged::table(), &keyed.columns, Method::Load, context) }
    }
}

impl Loader for Load {
    fn explain(&self) -> Vec<Fact> {
        let path = match self.path {
            Path::BinaryCopy => "binary COPY",
            Path::TextCopy => "text COPY, because the server has to parse a column's type",
            Path::Arrays => "INSERT, with an array for each column",
        };
        match &self.staging {
            None => vec![("path", path.to_owned()), ("sql", self.sql.clone())],
            Some(Staging { create, apply, .. }) => {
                let statements = [create, &self.sql, apply].map(|sql| ("sql", sql.clone()));
                [("path", format!("{path}, to a temporary table"))].into_iter().chain(statements).collect()
            }
        }
    }

    fn pack(&self, values: RecordBatch, faults: &mut Faults) -> Result<Packed> {
        encode::check(&self.columns, &values, faults);
        let rows = match self.path {
            Path::TextCopy => encode::text(&self.columns, &values, &TextFormat::standard(self.context.zone))?,
            Path::BinaryCopy | Path::Arrays => binary::rows(&self.columns, &values)?,
        };
        Ok(Packed { values, wire: rows.bytes.into(), row_starts: rows.starts })
    }

    fn raw_format(&self) -> Option<&'static str> {
        (self.path == Path::BinaryCopy).then_some(raw::FORMAT)
    }

    fn pack_raw(&self, values: RecordBatch, numbers: Option<Range<u64>>) -> Result<Packed> {
        let rows = raw::rows_of(&values)?;
        let (wire, row_starts) = match numbers {
            Some(numbers) => {
                let rows = encode::numbered(rows, numbers, self.columns.len());
                (rows.bytes.into(), rows.starts)
            }
            None => (
                Bytes::from_owner(ScalarBuffer::<u8>::from(rows.values().clone())),
                rows.value_offsets().iter().map(|start| *start as usize).collect(),
            ),
        };
        Ok(Packed { values, wire, row_starts })
    }
}
