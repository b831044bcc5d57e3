//! Rows in key order: picked from batches in memory, or in a file.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, UInt32Array};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use longshore_model::Result;
use longshore_model::byte_arrays::{gather_columns, take_batch};
use longshore_model::context::Context;

use super::order::sorted_order;

pub type Pieces = Box<dyn Iterator<Item = Result<Piece>> + Send>;

/// One batch in the order of its keys, which are its last column.
pub struct SortedBatch(pub(super) RecordBatch);

impl SortedBatch {
    pub fn new(rows: &RecordBatch, keys: BinaryArray) -> Result<Self> {
        let order = sorted_order(&Vec::from_iter((0..keys.len()).map(|row| keys.value(row))));
        let batch = unnamed([rows.columns(), &[Arc::new(keys)]].concat())?;
        Ok(Self(match order {
            Some(order) => take_batch(&batch, &UInt32Array::from(order))?,
            None => batch,
        }))
    }
}

pub fn keys_of(batch: &RecordBatch) -> &BinaryArray {
    batch.column(batch.num_columns() - 1).as_binary()
}

/// Some rows in their order, not yet copied. The last column of each batch has the keys.
pub struct Piece {
    pub batches: Arc<Batches>,
    pub picks: Vec<(usize, usize)>,
}

/// With whatever has to last as long as they do.
pub struct Batches(
    pub Vec<RecordBatch>,
    #[allow(dead_code, reason = "it is only held")] pub Option<Box<dyn Send + Sync>>,
);

impl Piece {
    fn gather(&self, with_keys: bool) -> Result<RecordBatch> {
        let batches = &self.batches.0;
        let count = batches[0].num_columns() - usize::from(!with_keys);
        unnamed(gather_columns(batches, count, &self.picks)?)
    }

    pub fn rows(&self) -> Result<RecordBatch> {
        self.gather(false)
    }

    pub fn rows_with_keys(&self) -> Result<RecordBatch> {
        self.gather(true)
    }
}

pub fn unnamed(arrays: Vec<ArrayRef>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(arrays.into_iter().map(|array| ("", array, true)))?)
}

/// A file of batches. It has no name, so not even `kill -9` leaves it behind.
pub struct SpillFile {
    writer: StreamWriter<BufWriter<File>>,
    context: Arc<Context>,
}

impl SpillFile {
    pub fn new(first: &RecordBatch, context: &Arc<Context>) -> Result<Self> {
        let file = tempfile::tempfile_in(&context.spill_folder).map_err(ArrowError::from);
        let writer = file.and_then(|file| StreamWriter::try_new_buffered(file, first.schema_ref()));
        let mut file = Self { writer: writer.map_err(|error| context.spill_error(error))?, context: context.clone() };
        file.write(first).map(|()| file)
    }

    /// Starts the file if there is none yet.
    pub fn add(file: &mut Option<Self>, rows: &RecordBatch, context: &Arc<Context>) -> Result<()> {
        match file {
            Some(file) => file.write(rows),
            None => Self::new(rows, context).map(|new| *file = Some(new)),
        }
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.context.check_cancelled()?;
        longshore_model::metrics::spilled(super::slice_bytes(rows));
        self.writer.write(rows).map_err(|error| self.context.spill_error(error))
    }

    /// All batches, from the start. After this, none may be added.
    pub fn read(&mut self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let mut open = || {
            self.writer.flush()?;
            let mut file = self.writer.get_ref().get_ref().try_clone()?;
            file.rewind()?;
            StreamReader::try_new(BufReader::new(file), None)
        };
        let reader = open().map_err(|error| self.context.spill_error(error))?;
        let context = self.context.clone();
        Ok(reader.map(move |rows| rows.map_err(|error| context.spill_error(error))))
    }
}
