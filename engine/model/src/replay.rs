//! Holding a stage's input to go through it a second time: in memory, then in a file without a name.

use std::fs::File;
use std::io::{BufWriter, Seek};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use crate::Result;
use crate::context::Context;

/// What a target may hold in each of its buffers.
pub fn budget(context: &Context) -> usize {
    (context.limits.memory / 8).min(256 << 20)
}

/// Batches in their order.
pub struct Replay<'a> {
    context: &'a Context,
    kept: Kept,
}

/// The rows of a [`Replay`], in a form that can outlast its stage.
#[derive(Default)]
pub struct Kept {
    in_memory: Vec<RecordBatch>,
    bytes: usize,
    on_disk: Option<StreamWriter<BufWriter<File>>>,
}

impl Kept {
    pub fn attach(self, context: &Context) -> Replay<'_> {
        Replay { context, kept: self }
    }
}

impl<'a> Replay<'a> {
    pub fn new(context: &'a Context) -> Self {
        Kept::default().attach(context)
    }

    /// One that holds nothing in memory.
    pub fn on_disk(context: &'a Context) -> Self {
        Kept { bytes: budget(context).saturating_add(1), ..Kept::default() }.attach(context)
    }

    pub fn detach(self) -> Kept {
        self.kept
    }

    pub fn push(&mut self, rows: RecordBatch) -> Result<()> {
        self.kept.bytes += rows.get_array_memory_size();
        if self.kept.bytes <= budget(self.context) {
            self.kept.in_memory.push(rows);
            return Ok(());
        }
        self.spill(&rows).map_err(|error| self.context.spill_error(error))
    }

    fn spill(&mut self, rows: &RecordBatch) -> arrow::error::Result<()> {
        let file = match &mut self.kept.on_disk {
            Some(file) => file,
            none => {
                let file = tempfile::tempfile_in(&self.context.spill_folder)?;
                none.insert(StreamWriter::try_new_buffered(file, rows.schema_ref())?)
            }
        };
        crate::metrics::spilled(rows.get_array_memory_size());
        file.write(rows)
    }

    /// The batches in their order.
    pub fn rows(self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<'a>> {
        let context = self.context;
        let reopen = |writer: StreamWriter<BufWriter<File>>| {
            let mut file = writer.into_inner()?.into_inner().map_err(|error| error.into_error())?;
            file.rewind()?;
            StreamReader::try_new_buffered(file, None)
        };
        let spilled = self.kept.on_disk.map(reopen).transpose().map_err(|error| context.spill_error(error))?;
        let spilled = spilled.into_iter().flatten().map(|rows| rows.map_err(|error| context.spill_error(error)));
        Ok(self.kept.in_memory.into_iter().map(Ok).chain(spilled))
    }
}
