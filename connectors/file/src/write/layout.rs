//! What each format implements to be written.

use std::any::Any;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::array::{Array, RecordBatch};
use longshore_model::connector::{Encoder, Fact};
use longshore_model::key::SortKey;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::{Error, Meaning, Result, Schema};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::sink::{Sink, cannot_write};
use crate::sets::data;

/// Each with the rows that it was made from, less the rejected ones.
pub type Pieces<'a, Piece> = dyn Iterator<Item = Result<(RecordBatch, Piece)>> + 'a;

/// As [`Target`](longshore_model::connector::Target), less the accounting and the commit.
pub trait Layout: Send + Sync + 'static {
    type Piece: Send + 'static;

    fn explain(&self) -> Vec<Fact>;

    /// Whether a terminal can show it.
    fn is_readable(&self) -> bool {
        false
    }

    fn keeps_arrangement(&self, _sorted_by: &[SortKey]) -> bool {
        false
    }

    fn least_row_bytes(&self) -> usize {
        0
    }

    /// It is the one format whose parts the workers of a cluster can write.
    fn as_data_set(&self) -> Option<&data::Writer> {
        None
    }

    fn encoder(self: Arc<Self>, partition: usize) -> Encoder<Self::Piece>;

    fn write(&self, pieces: &mut Pieces<Self::Piece>, output: &mut Output) -> Result<()>;
}

pub struct Output<'a> {
    pub(super) sink: &'a mut dyn Sink,
    pub name: &'a str,
}

impl Output<'_> {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.sink.write_all(bytes).map_err(|error| self.failed(error))
    }

    pub fn stream(&mut self) -> impl Write + Send {
        &mut *self.sink
    }

    /// A file of this name beside it, which is published with it.
    pub fn companion(&mut self, name: &str) -> Result<File> {
        self.sink.companion(name).map_err(|error| self.failed(error))
    }

    pub fn failed(&self, error: io::Error) -> Error {
        cannot_write(self.name, error)
    }
}

/// For a format that stores `not null`.
pub fn check_required(rows: &RecordBatch, schema: &Schema, faults: &mut Faults) {
    for (column, array) in schema.columns().iter().zip(rows.columns()) {
        if !column.nullable && array.null_count() > 0 {
            (0..array.len())
                .filter(|row| array.is_null(*row))
                .for_each(|row| faults.add(row, Fault::null(&column.name)));
        }
    }
}

/// For a format that stores the columns of these `meanings` in types of its own. SQLite lets any text into such a column.
pub fn check_meanings(rows: &RecordBatch, schema: &Schema, meanings: &[Meaning], faults: &mut Faults) {
    for (column, array) in schema.columns().iter().zip(rows.columns()) {
        let Some(meaning) = column.meaning().filter(|meaning| meanings.contains(meaning)) else { continue };
        let is_valid = |text: &str| match meaning {
            Meaning::Json => serde_json::from_str::<&RawValue>(text).is_ok(),
            Meaning::Uuid => Uuid::try_parse(text).is_ok(),
        };
        for (row, text) in array.as_string::<i32>().iter().enumerate() {
            if let Some(text) = text.filter(|text| !is_valid(text)) {
                let complaint = format!("is not valid {}", meaning.name());
                faults.add(row, Fault::of_value(code::INVALID_VALUE, &column.name, text, complaint));
            }
        }
    }
}

pub type AnyPiece = Box<dyn Any + Send>;
pub type AnyLayout = Arc<dyn Layout<Piece = AnyPiece>>;

pub fn erased(layout: impl Layout) -> AnyLayout {
    Arc::new(Erased(Arc::new(layout)))
}

struct Erased<L>(Arc<L>);

impl<L: Layout> Layout for Erased<L> {
    type Piece = AnyPiece;

    fn explain(&self) -> Vec<Fact> {
        self.0.explain()
    }

    fn is_readable(&self) -> bool {
        self.0.is_readable()
    }

    fn keeps_arrangement(&self, sorted_by: &[SortKey]) -> bool {
        self.0.keeps_arrangement(sorted_by)
    }

    fn least_row_bytes(&self) -> usize {
        self.0.least_row_bytes()
    }

    fn as_data_set(&self) -> Option<&data::Writer> {
        self.0.as_data_set()
    }

    fn encoder(self: Arc<Self>, partition: usize) -> Encoder<AnyPiece> {
        let mut encode = self.0.clone().encoder(partition);
        Box::new(move |rows, faults| Ok(Box::new(encode(rows, faults)?)))
    }

    fn write(&self, pieces: &mut Pieces<AnyPiece>, output: &mut Output) -> Result<()> {
        let own = |(rows, piece): (_, AnyPiece)| {
            Ok((rows, *piece.downcast().map_err(|_| Error::internal("a piece is of another format"))?))
        };
        self.0.write(&mut pieces.map(|piece| piece.and_then(own)), output)
    }
}
