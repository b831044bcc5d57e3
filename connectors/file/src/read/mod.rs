//! The `read_file` stage.

mod converted;
pub mod doubts;
mod excel;
mod input;
mod options;
mod parquet;
mod pipe;
mod provenance;
mod sas;
mod shared;
pub mod splits;
#[cfg(test)]
pub mod testing;
mod text;

use std::io::Read;

pub use converted::Conversion;
pub use input::{Input, WatchedFile};
use longshore_model::connector::{Source, Stage};
use longshore_model::{Column, Error, Result};
pub use options::{Matching, ReadFile, Tolerance};
pub use provenance::{file_names, line_numbers, reject_schema};
use shared::SharedFiles;

use crate::format::Format;
use crate::{records, sets, xml};

/// `expected` has the columns of the tables that the rows go straight to.
pub fn plan(options: &ReadFile, stage: &Stage, expected: &[Column]) -> Result<Box<dyn Source>> {
    let inputs = Input::resolve(options, &stage.context).map_err(|error| error.at("path"))?;
    plan_format(options, inputs.clone(), stage, expected).map(|source| SharedFiles::around(source, inputs))
}

fn plan_format(options: &ReadFile, inputs: Vec<Input>, stage: &Stage, expected: &[Column]) -> Result<Box<dyn Source>> {
    let is_fixed = options.copybook.is_some() || !options.fields.is_empty();
    let format =
        options.format.or(is_fixed.then_some(Format::Fixed)).map_or_else(|| format_by_name(options, &inputs), Ok)?;
    options.refuse_unused(format)?;
    if options.empty_files == Some(Tolerance::Error) {
        // The writer of a later pipe may be waiting for the inputs before it to be read.
        let at_hand = inputs.iter().enumerate().filter(|(at, input)| *at == 0 || !input.is_pipe());
        at_hand.map(|(_, input)| input).try_for_each(refuse_if_empty)?;
    }
    let (options, inputs) = match format {
        _ if options.has_records(format) => return records::read::plan(options, format, inputs, stage, expected),
        Format::Parquet => return parquet::plan(options, inputs, stage),
        Format::Dataset => return sets::data::source(inputs),
        Format::Lookup => return sets::lookup::source(inputs, stage),
        Format::Xml => xml::read::as_json_lines(options, inputs, stage)?,
        Format::Excel => excel::as_csv(options, inputs),
        Format::Sas => sas::as_csv(options, inputs)?,
        Format::Delimited | Format::Jsonl | Format::Fixed => (options.clone(), inputs),
    };
    text::plan(&options, format, inputs, stage, expected)
}

fn refuse_if_empty(input: &Input) -> Result<()> {
    match input.look()?.take(1).read_to_end(&mut Vec::new()).map_err(|error| input.unreadable(&error))? {
        0 => Err(Error::new(format!("{} is empty", input.name)).help("get a whole copy, or set `empty_files` to ok")),
        _ => Ok(()),
    }
}

pub fn changed(file: impl std::fmt::Display) -> Error {
    Error::new(format!("{file} changed while the job ran")).help("run the job again when the file is complete")
}

fn format_by_name(options: &ReadFile, inputs: &[Input]) -> Result<Format> {
    let first = inputs
        .first()
        .map(|input| &input.name)
        .or(options.path.first())
        .map_or(String::new(), |path| longshore_remote::shown(path));
    let format = Format::of(&first);
    match inputs.iter().find(|input| Format::of(&input.name) != format) {
        None => Ok(format),
        Some(Input { name, .. }) => Err(Error::new(format!("{first} is {format}, but {name} is {}", Format::of(name)))
            .help("read each format with a stage of its own, or set `format` if the names mislead")
            .at("path")),
    }
}
