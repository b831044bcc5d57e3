//! Data sets as a source, with a split for each stored batch.

use std::fs::File;
use std::iter;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::buffer::Buffer;
use arrow::ipc::reader::FileDecoder;
use arrow::ipc::{Block, MetadataVersion};
use longshore_model::connector::{Fact, Progress, Source, SourceOutput, Split, Splits};
use longshore_model::distributed::Distribution;
use longshore_model::guard::guarded;
use longshore_model::key::SortKey;
use longshore_model::{Result, SchemaRef, names};
use xxhash_rust::xxh3::xxh3_64;

use crate::format::Format;
use crate::read::{Input, changed, reject_schema, splits};
use crate::sets::manifest::{self, Batch, Manifest, spelled};
use crate::sets::shape::Shape;
use crate::sets::{not_a_file, shared_shape};

pub fn source(inputs: Vec<Input>) -> Result<Box<dyn Source>> {
    let mut shapes = Vec::new();
    let mut rows = 0_u64;
    for input in &inputs {
        let path = input.path().ok_or_else(|| not_a_file(Format::Dataset))?;
        let info = manifest::info(path).map_err(|error| error.at("path"))?;
        rows = rows.saturating_add(info.rows);
        shapes.push((path, info.shape));
    }
    let sets = shapes
        .iter()
        .zip(&inputs)
        .map(|((path, shape), input)| (input.clone(), path.to_path_buf(), shape.clone()))
        .collect();
    let shape = shared_shape(shapes)?;
    Ok(Box::new(DataSets {
        sets,
        schema: shape.schema()?,
        rejects: reject_schema()?,
        sorted_by: shape.sort_keys(),
        rows,
    }))
}

struct DataSets {
    sets: Vec<(Input, PathBuf, Shape)>,
    schema: SchemaRef,
    rejects: SchemaRef,
    sorted_by: Vec<SortKey>,
    rows: u64,
}

impl Source for DataSets {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn reject_schema(&self) -> SchemaRef {
        self.rejects.clone()
    }

    fn is_ordered(&self) -> bool {
        true
    }

    fn sorted_by(&self) -> Vec<SortKey> {
        self.sorted_by.clone()
    }

    fn max_partitions(&self) -> Option<usize> {
        None
    }

    fn explain(&self) -> Vec<Fact> {
        let paths = names::list(self.sets.iter().map(|(_, path, _)| path.display().to_string()));
        vec![("path", paths), ("format", format!("{}, {}", Format::Dataset, names::counted(self.rows, "row")))]
    }

    fn chooses_partitions(&self) -> bool {
        true
    }

    fn distribution(&self) -> Distribution {
        Distribution::EveryWorker
    }

    fn open(self: Box<Self>, progress: Progress) -> Result<Splits> {
        progress.set_total(self.rows);
        let schema = self.schema;
        Ok(splits::in_turn(self.sets, move |(input, path, shape)| {
            // From here on, the checksums show any change.
            input.check_unchanged()?;
            stored_batches(&path, &shape, &schema, &progress)
        }))
    }
}

fn stored_batches(path: &Path, planned: &Shape, schema: &SchemaRef, progress: &Progress) -> Result<Splits> {
    let mut manifest = Manifest::open(path)?;
    if manifest.head.shape != *planned {
        return Err(changed(path.display()));
    }
    let parts = manifest.head.parts.iter().cloned().zip(manifest.open_parts()?).collect();
    let set = Arc::new(Opened {
        name: path.display().to_string(),
        parts,
        schema: schema.clone(),
        progress: progress.clone(),
    });
    let batches = iter::from_fn(move || manifest.next_batch().transpose());
    Ok(Box::new(batches.map(move |batch| Ok(Box::new(Stored { set: set.clone(), batch: batch? }) as _))))
}

struct Opened {
    name: String,
    parts: Vec<(String, File)>,
    schema: SchemaRef,
    progress: Progress,
}

struct Stored {
    set: Arc<Opened>,
    batch: Batch,
}

impl Split for Stored {
    fn held_bytes(&self) -> usize {
        self.batch.bytes as usize
    }

    fn partition(&self) -> Option<usize> {
        Some(self.batch.part)
    }

    fn read(self: Box<Self>, output: &mut dyn SourceOutput) -> Result<()> {
        let (Batch { part, offset, bytes, rows, xxh3 }, set) = (self.batch, self.set);
        let (name, file) = &set.parts[part];
        let damaged =
            |cause: String| Format::Dataset.damaged(&set.name, format!("{name}, byte offset {offset}: {cause}"));
        if file.metadata().is_ok_and(|file| file.len() < offset.saturating_add(bytes)) {
            return Err(damaged("the file ends too soon".to_owned()));
        }
        // Of the widest type, so that every array in it is aligned.
        let mut message = arrow::buffer::MutableBuffer::from(vec![0_i128; (bytes as usize).div_ceil(16)]);
        message.truncate(bytes as usize);
        file.read_exact_at(message.as_slice_mut(), offset).map_err(|error| damaged(error.to_string()))?;
        let message = Buffer::from(message);
        let (Some(&[_, _, _, _, a, b, c, d]), true) = (message.first_chunk(), spelled(xxh3_64(&message)) == xxh3)
        else {
            return Err(damaged("the checksum is wrong".to_owned()));
        };
        let head = i32::from_le_bytes([a, b, c, d]).saturating_add(8);
        let decoder = FileDecoder::new(set.schema.arrow().clone(), MetadataVersion::V5);
        let block = Block::new(0, head, bytes as i64 - i64::from(head));
        let batch = guarded(|| decoder.read_record_batch(&block, &message)).map_err(damaged)?;
        set.progress.advance(rows);
        output.rows(batch.ok_or_else(|| damaged("there are no rows".to_owned()))?)
    }
}
