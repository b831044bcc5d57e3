//! Writing a data set.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use longshore_model::connector::{Encoder, Fact};
use longshore_model::key::SortKey;
use longshore_model::{Error, Result, SchemaRef};
use serde::Serialize;
use xxhash_rust::xxh3::Xxh3Default;

use super::Part;
use crate::sets::manifest::{Batch, Head, Line, TOKEN_DIGITS, VERSION, part_name, spelled};
use crate::sets::shape::Shape;
use crate::write::{Layout, Output, Pieces, cannot_write, check_required};

pub struct Writer {
    pub path: PathBuf,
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

    /// New names, so that the old data set stays whole until the manifest is replaced.
    pub fn part_names(&self, count: usize) -> Vec<String> {
        let token = &spelled(RandomState::new().hash_one(std::process::id()))[..TOKEN_DIGITS];
        (0..count).map(|partition| part_name(&self.path, token, partition)).collect()
    }

    pub fn part(&self, number: usize, file: File) -> io::Result<Part> {
        Part::new(number, file, &self.schema)
    }

    /// `batches` are in the link's order.
    pub fn write_manifest(
        &self,
        parts: Vec<String>,
        batches: impl Iterator<Item = Result<Batch>>,
        output: &mut Output,
    ) -> Result<()> {
        let mut checksum = Xxh3Default::new();
        let shape = Shape::of(&self.schema, self.sorted_by.get().map_or(&[], Vec::as_slice));
        write_line(&Head { longshore_data_set: VERSION, shape, parts }, &mut checksum, output)?;
        for batch in batches {
            write_line(&Line::Batch(batch?), &mut checksum, output)?;
        }
        write_line(&Line::End { xxh3: spelled(checksum.digest()) }, &mut checksum, output)
    }
}

fn write_line(line: &impl Serialize, checksum: &mut Xxh3Default, output: &mut Output) -> Result<()> {
    let mut text = serde_json::to_vec(line).map_err(Error::internal)?;
    text.push(b'\n');
    checksum.update(&text);
    output.write(&text)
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

    fn as_data_set(&self) -> Option<&Self> {
        Some(self)
    }

    fn write(&self, pieces: &mut Pieces<usize>, output: &mut Output) -> Result<()> {
        let name = output.name;
        let names = self.part_names(self.partitions.load(Ordering::Relaxed));
        let mut parts = Vec::new();
        for (number, part_name) in names.iter().enumerate() {
            parts.push(self.part(number, output.companion(part_name)?).map_err(|error| cannot_write(name, error))?);
        }
        let batches = pieces.map(|piece| {
            let (rows, part) = piece?;
            parts[part].write(&rows).map_err(|error| cannot_write(name, error))
        });
        self.write_manifest(names, batches, output)?;
        parts.into_iter().try_for_each(|part| part.finish().map(drop)).map_err(|error| cannot_write(name, error))
    }
}
