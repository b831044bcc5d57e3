//! Writing a data set.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::error::ArrowError;
use arrow::ipc::writer::FileWriter;
use longshore_model::connector::{Encoder, Fact};
use longshore_model::key::SortKey;
use longshore_model::{Error, Result, SchemaRef};
use serde::Serialize;
use xxhash_rust::xxh3::Xxh3Default;

use crate::sets::manifest::{Batch, Head, Line, TOKEN_DIGITS, VERSION, part_name, spelled};
use crate::sets::shape::Shape;
use crate::write::{Layout, Output, Pieces, check_required};

pub struct Writer {
    path: PathBuf,
    schema: SchemaRef,
    sorted_by: OnceLock<Vec<SortKey>>,
    partitions: AtomicUsize,
}

impl Writer {
    pub fn new(path: &Path, schema: &SchemaRef) -> Self {
        Self {
            path: path.to_owned(),
            schema: schema.clone(),
            sorted_by: OnceLock::new(),
            partitions: AtomicUsize::new(0),
        }
    }
}

/// Knows its length, and the checksum of what has come since that was last reset.
struct PartitionFile {
    file: BufWriter<File>,
    length: u64,
    checksum: Xxh3Default,
}

impl Write for PartitionFile {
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

fn write_line(line: &impl Serialize, checksum: &mut Xxh3Default, output: &mut Output) -> Result<()> {
    let mut text = serde_json::to_vec(line).map_err(Error::internal)?;
    text.push(b'\n');
    checksum.update(&text);
    output.write(&text)
}

fn failed(error: ArrowError, output: &Output) -> Error {
    if let ArrowError::IoError(_, cause) = error { output.failed(cause) } else { error.into() }
}

impl Layout for Writer {
    /// The partition.
    type Piece = usize;

    fn explain(&self) -> Vec<Fact> {
        vec![("format", "a data set, with an Arrow IPC file for each partition".to_owned())]
    }

    fn keeps_arrangement(&self, sorted_by: &[SortKey]) -> bool {
        self.sorted_by.get_or_init(|| sorted_by.to_vec());
        true
    }

    fn encoder(self: Arc<Self>, partition: usize) -> Encoder<usize> {
        self.partitions.fetch_max(partition + 1, Ordering::Relaxed);
        Box::new(move |rows, faults| {
            check_required(rows, &self.schema, faults);
            Ok(partition)
        })
    }

    fn write(&self, pieces: &mut Pieces<usize>, output: &mut Output) -> Result<()> {
        // New names, so that the old data set stays whole until the manifest is replaced.
        let token = &spelled(RandomState::new().hash_one(std::process::id()))[..TOKEN_DIGITS];
        let names = Vec::from_iter(
            (0..self.partitions.load(Ordering::Relaxed)).map(|partition| part_name(&self.path, token, partition)),
        );
        let mut parts = Vec::new();
        let mut checksum = Xxh3Default::new();
        for name in &names {
            let part = PartitionFile {
                file: BufWriter::new(output.companion(name)?),
                length: 0,
                checksum: Xxh3Default::new(),
            };
            parts.push(FileWriter::try_new(part, self.schema.arrow()).map_err(|error| failed(error, output))?);
        }
        let shape = Shape::of(&self.schema, self.sorted_by.get().map_or(&[], Vec::as_slice));
        write_line(&Head { longshore_data_set: VERSION, shape, parts: names }, &mut checksum, output)?;
        for piece in pieces {
            let (rows, part) = piece?;
            let offset = parts[part].get_ref().length;
            let file = &mut parts[part];
            file.get_mut().checksum.reset();
            file.write(&rows).map_err(|error| failed(error, output))?;
            let bytes = file.get_ref().length - offset;
            let xxh3 = spelled(file.get_ref().checksum.digest());
            write_line(
                &Line::Batch(Batch { part, offset, bytes, rows: rows.num_rows() as u64, xxh3 }),
                &mut checksum,
                output,
            )?;
        }
        parts.iter_mut().try_for_each(FileWriter::finish).map_err(|error| failed(error, output))?;
        write_line(&Line::End { xxh3: spelled(checksum.digest()) }, &mut checksum, output)
    }
}
