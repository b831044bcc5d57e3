//! Delimited text and JSON Lines.
//!
//! Planning finds each file's layout, and surveys its values for spellings and types. Reading cuts a file into chunks
//! of whole records on one thread; the partitions split those into grids of text, and parse a column at a time.

mod batch;
mod clues;
mod columns;
mod covered;
mod cutter;
mod delimited;
mod described;
mod file;
mod fit;
mod flat_json;
mod footer;
mod grid;
mod guess;
mod header;
mod json;
mod keys;
mod layout;
mod sample;
mod settings;
mod size;
mod source;
mod subtotals;
mod sum;
mod survey;
#[cfg(test)]
mod tests;
mod totals;
mod versions;

use std::fmt::Display;

use longshore_model::connector::{Source, Stage};
use longshore_model::{Column, Error, MAX_COLUMNS, Result};
use settings::Settings;

use super::{Input, ReadFile};
use crate::format::Format;

pub fn plan(
    options: &ReadFile,
    format: Format,
    inputs: Vec<Input>,
    stage: &Stage,
    expected: &[Column],
) -> Result<Box<dyn Source>> {
    let settings = Settings::new(options, format, stage)?;
    let plan = match &stage.findings {
        Some(findings) => columns::as_found(inputs, findings.read()?, &settings)?,
        None => columns::plan(inputs, expected, &settings)?,
    };
    Ok(Box::new(source::TextSource::new(plan, settings)?))
}

fn too_many_columns(place: impl Display) -> Error {
    Error::new(format!("{place}: there are more columns than the limit of {MAX_COLUMNS}"))
        .help("check that the file has a line for each row, or divide its columns among several files")
}
