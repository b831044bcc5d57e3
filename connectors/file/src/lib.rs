//! Sequential files, a module for each format.

mod code_page;
mod decoding;
mod encoding;
mod footprint;
mod format;
#[cfg(test)]
mod fuzz;
mod parquet_types;
mod read;
mod records;
pub mod sets;
mod write;
mod xml;

use longshore_model::connector::{Connector, Schedule, Source, Stage};
use longshore_model::destination::Destination;
use longshore_model::reference::{Reference, ReferenceKey};
use longshore_model::{Column, Result, SchemaRef};
pub use read::ReadFile;
pub use write::{FileTarget, WriteFile};

/// The stages `read_file` and `write_file`.
#[derive(Default)]
pub struct Files {
    outputs: write::Outputs,
}

impl Connector for Files {
    type Read = ReadFile;
    type Write = WriteFile;
    type Target = FileTarget;
    const TAKES_BLOCKS: bool = true;

    fn source(&mut self, options: &ReadFile, stage: &Stage, expected: &[Column]) -> Result<Box<dyn Source>> {
        footprint::add_source(options, stage)?;
        read::plan(options, stage, expected)
    }

    fn destination(&mut self, options: &WriteFile, stage: &Stage) -> Result<Destination> {
        options.destination(stage)
    }

    fn existing_columns(&mut self, _: &WriteFile, _: &Stage) -> Result<Vec<Column>> {
        Ok(Vec::new())
    }

    fn target(&mut self, options: &WriteFile, stage: &Stage, input: &SchemaRef) -> Result<FileTarget> {
        let target = self.outputs.plan(options, stage, input)?;
        footprint::add_target(options, stage)?;
        Ok(target)
    }

    fn lookup_set(&mut self, path: &str, keys: &[ReferenceKey], stage: &Stage) -> Option<Result<Box<dyn Reference>>> {
        Some(footprint::add_lookup_set(path, stage).and_then(|()| sets::lookup::reference(path, keys, stage)))
    }

    fn finish(&mut self) -> Result<Schedule> {
        Ok(Schedule { transactions: self.outputs.take_transactions(), ..Schedule::default() })
    }
}
