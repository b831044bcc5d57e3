//! Writing one Arrow IPC file of a data set.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::writer::FileWriter;
use longshore_model::Schema;
use xxhash_rust::xxh3::Xxh3Default;

use crate::sets::manifest::{Batch, spelled};

pub struct Part {
    number: usize,
    writer: FileWriter<Checksummed>,
}

impl Part {
    pub(super) fn new(number: usize, file: File, schema: &Schema) -> io::Result<Self> {
        let file = Checksummed { file: BufWriter::new(file), length: 0, checksum: Xxh3Default::new() };
        Ok(Self { number, writer: FileWriter::try_new(file, schema.arrow()).map_err(as_io)? })
    }

    /// Returns what the manifest has to say of the batch.
    pub fn write(&mut self, rows: &RecordBatch) -> io::Result<Batch> {
        let offset = self.writer.get_ref().length;
        self.writer.get_mut().checksum.reset();
        self.writer.write(rows).map_err(as_io)?;
        let Checksummed { length, checksum, .. } = self.writer.get_ref();
        let xxh3 = spelled(checksum.digest());
        Ok(Batch { part: self.number, offset, bytes: length - offset, rows: rows.num_rows() as u64, xxh3 })
    }

    pub fn finish(self) -> io::Result<File> {
        self.writer.into_inner().map_err(as_io)?.file.into_inner().map_err(io::IntoInnerError::into_error)
    }
}

fn as_io(error: ArrowError) -> io::Error {
    if let ArrowError::IoError(_, cause) = error { cause } else { io::Error::other(error) }
}

/// Knows its length, and the checksum of what has come since that was last reset.
struct Checksummed {
    file: BufWriter<File>,
    length: u64,
    checksum: Xxh3Default,
}

impl Write for Checksummed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.checksum.update(&bytes[..count]);
        self.length += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
