//! Building a lookup file set. SQLite needs a path, so it works in the spill folder and the result is copied.

use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_model::connector::{Encoder, Fact, Stage};
use longshore_model::context::Context;
use longshore_model::text::ColumnText;
use longshore_model::{Error, Result, SchemaRef, names};
use rusqlite::Connection;

use super::{APPLICATION, About, VERSION, hashes, row_checksum, text_format};
use crate::sets::shape::Shape;
use crate::write::{Layout, Output, Pieces, check_required};

pub struct Writer {
    schema: SchemaRef,
    keys: Vec<usize>,
    context: Arc<Context>,
}

impl Writer {
    pub fn new(keys: &[String], schema: &SchemaRef, stage: &Stage) -> Result<Self> {
        if keys.is_empty() {
            return Err(Error::new("a lookup file set needs the columns that it is searched by").help("set `keys`"));
        }
        Ok(Self {
            keys: schema.positions(keys).map_err(|error| error.at("keys"))?,
            schema: schema.clone(),
            context: stage.context.clone(),
        })
    }

    fn key_names(&self) -> Vec<String> {
        self.keys.iter().map(|at| self.schema.columns()[*at].name.clone()).collect()
    }

    fn encode(&self, rows: &RecordBatch) -> Result<Vec<(i64, String)>> {
        let text_format = text_format();
        let columns = self.schema.columns();
        let texts = rows
            .columns()
            .iter()
            .zip(columns)
            .map(|(values, column)| ColumnText::new(values, column.data_type, &text_format));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let encoded = |(row, hash)| {
            let values: Vec<_> = texts.iter().map(|text| (!text.is_null(row)).then(|| text.to_text(row))).collect();
            Ok((hash, serde_json::to_string(&values).map_err(Error::internal)?))
        };
        hashes(self.keys.iter().map(|at| (rows.column(*at), &columns[*at])), rows.num_rows())?
            .into_iter()
            .enumerate()
            .map(encoded)
            .collect()
    }
}

impl Layout for Writer {
    /// The hash of each row's key, and the row.
    type Piece = Vec<(i64, String)>;

    fn explain(&self) -> Vec<Fact> {
        vec![("format", format!("a lookup file set, with an index on {}", names::list(self.key_names())))]
    }

    fn encoder(self: Arc<Self>, _partition: usize) -> Encoder<Self::Piece> {
        Box::new(move |rows, faults| {
            check_required(rows, &self.schema, faults);
            self.encode(&faults.good_rows(rows)?)
        })
    }

    fn write(&self, pieces: &mut Pieces<Self::Piece>, output: &mut Output) -> Result<()> {
        let context = &self.context;
        let mut rows = 0;
        let failed = |error: rusqlite::Error| context.spill_error(error);
        let mut file = tempfile::NamedTempFile::with_prefix_in(
            longshore_model::context::spill_prefix(std::process::id()),
            &context.spill_folder,
        )
        .map_err(|error| context.spill_error(error))?;
        let connection = Connection::open(file.path()).map_err(failed)?;
        let start = format!(
            "pragma journal_mode = off; pragma synchronous = off; pragma cache_size = -{};
             pragma application_id = {APPLICATION}; pragma user_version = {VERSION}; begin;
             create table about (json text); create table rows (hash integer, json text, checksum integer)",
            context.limits.buffer_bytes() >> 10
        );
        connection.execute_batch(&start).map_err(failed)?;
        let mut insert = connection.prepare("insert into rows values (?, ?, ?)").map_err(failed)?;
        for piece in pieces {
            for (hash, row) in piece?.1 {
                rows += insert.execute((hash, &row, row_checksum(&row))).map_err(failed)? as u64;
            }
        }
        let about = serde_json::to_string(&About { shape: Shape::of(&self.schema, &[]), keys: self.key_names(), rows })
            .map_err(Error::internal)?;
        connection.execute("insert into about values (?)", [about]).map_err(failed)?;
        connection.execute_batch("create index by_hash on rows (hash); commit").map_err(failed)?;
        let copied = io::copy(&mut file, &mut output.stream());
        copied.map(drop).map_err(|error| output.failed(error))
    }
}
