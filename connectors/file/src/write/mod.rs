//! The `write_file` stage: a layout turns rows into bytes, and a sink publishes them at the commit.

mod append;
mod charset;
mod column_style;
mod delimited;
mod destination;
mod json;
mod layout;
mod on_workers;
mod options;
mod packer;
mod parquet;
mod permissions;
mod place;
mod replacement;
mod sink;
mod stream;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod text;
mod unnamed;
mod upload;

use std::io::{self, IsTerminal};

use longshore_model::connector::{Encoded, Encoder, Fact, Stage, Target, TargetInput, TargetOutput, Transaction};
use longshore_model::distributed::{Distribution, ONE_WRITER, Payload, TargetCoordinator, TargetWorkers};
use longshore_model::key::SortKey;
use longshore_model::rejects::reject_schema;
use longshore_model::{Error, Result, SchemaRef};

use self::layout::{AnyLayout, AnyPiece, erased};
pub use self::layout::{Layout, Output, Pieces, check_required};
pub use self::options::WriteFile;
pub use self::packer::Packer;
use self::parquet::ParquetLayout;
use self::place::Place;
use self::replacement::Replacement;
pub use self::sink::cannot_write;
use self::sink::{Destination, STANDARD_OUTPUT};
use self::stream::Stream;
use self::text::TextLayout;
use self::upload::Upload;
use crate::format::{Format, refuse_foreign_name};
use crate::records::write::RecordLayout;
use crate::sets::{data, lookup};
use crate::xml::write::XmlLayout;

/// The files that one job writes.
#[derive(Default)]
pub struct Outputs {
    /// Each with the stage that writes it.
    places: Vec<(Place, String)>,
    transactions: Vec<Box<dyn Transaction>>,
}

impl Outputs {
    pub fn plan(&mut self, options: &WriteFile, stage: &Stage, input: &SchemaRef) -> Result<FileTarget> {
        let context = &stage.context;
        let place = Place::of(&options.path, context).map_err(|error| error.at("path"))?;
        let name = match &place {
            Place::StandardOutput => STANDARD_OUTPUT.to_owned(),
            Place::Server(location) => location.to_string(),
            _ => context.path(&options.path).display().to_string(),
        };
        if let Some((_, other)) = self.places.iter().find(|(taken, _)| taken.collides_with(&place)) {
            let error = Error::new(format!("the stages {other:?} and {:?} both write {name}", stage.name));
            return Err(error.help("give each its own `path`").at("path"));
        }
        let layout = layout(&WriteFile { path: name.clone(), ..options.clone() }, &place, stage, input)?;
        if place == Place::StandardOutput && !layout.is_readable() && io::stdout().is_terminal() {
            return Err(Error::new("this output is not text, and standard output is a terminal")
                .help("redirect it, or set `path` to a file")
                .at("path"));
        }
        let destination = match &place {
            Place::File(path) => {
                Destination::new(&name, Replacement::new(path.clone(), options.mode, context.spill_folder.clone()))
            }
            Place::Stream(path) => Destination::new(&name, Stream::new(Some(path.clone()), context.cancel.clone())),
            Place::StandardOutput => Destination::new(&name, Stream::new(None, context.cancel.clone())),
            Place::Server(location) => Destination::new(&name, Upload::plan(location.clone(), options.mode, context)?),
        };
        self.places.push((place, stage.name.clone()));
        self.transactions.push(Box::new(destination.clone()));
        Ok(FileTarget { destination, layout, rejects: reject_schema(input.columns())? })
    }

    /// Servers come first, since they are the likeliest to fail, and streams last: what those print stays printed.
    pub fn take_transactions(&mut self) -> Vec<Box<dyn Transaction>> {
        let mut all: Vec<_> = self.places.drain(..).zip(self.transactions.drain(..)).collect();
        all.sort_by_key(|((place, _), _)| (place.is_stream(), matches!(place, Place::File(_))));
        all.into_iter().map(|(_, transaction)| transaction).collect()
    }
}

fn layout(options: &WriteFile, place: &Place, stage: &Stage, input: &SchemaRef) -> Result<AnyLayout> {
    let appended = place.appended_file(options.mode, &options.path)?;
    let format = options.checked_format()?;
    if options.format.is_none() {
        refuse_foreign_name(&options.path)?;
    }
    if let Some(blocks) = input.blocks().filter(|_| format != Format::Dataset) {
        return Err(blocks.refusal(format!("writing {format}")).at("input"));
    }
    Ok(match (format, place) {
        _ if options.has_records(format) => erased(RecordLayout::new(options, format, input, stage)?),
        (Format::Parquet, _) => erased(ParquetLayout::new(options, input, &stage.context)),
        (Format::Xml, _) => erased(XmlLayout::new(options, input, stage)?),
        (Format::Dataset, Place::File(path)) => erased(data::Writer::new(path, input)),
        (Format::Lookup, Place::File(_)) => erased(lookup::Writer::new(&options.keys, input, stage)?),
        (Format::Dataset | Format::Lookup, _) => return Err(crate::sets::not_a_file(format)),
        _ => erased(TextLayout::new(options, format, input, &stage.context, appended, &options.path)?),
    })
}

pub struct FileTarget {
    destination: Destination,
    layout: AnyLayout,
    rejects: SchemaRef,
}

impl Target for FileTarget {
    type Piece = AnyPiece;

    fn explain(&self) -> Vec<Fact> {
        [
            vec![("path", self.destination.name().to_owned())],
            self.layout.explain(),
            vec![self.destination.sink().explain()],
        ]
        .concat()
    }

    fn least_row_bytes(&self) -> usize {
        self.layout.least_row_bytes()
    }

    fn keeps_arrangement(&mut self, sorted_by: &[SortKey]) -> bool {
        self.layout.keeps_arrangement(sorted_by)
    }

    fn encoder(&self, partition: usize) -> Encoder<AnyPiece> {
        self.layout.clone().encoder(partition)
    }

    fn distribution(&self, _workers: usize) -> Distribution {
        if self.layout.as_data_set().is_some() { Distribution::EveryWorker } else { ONE_WRITER }
    }

    fn write_with_workers(
        self,
        workers: &mut dyn TargetWorkers,
        input: &mut TargetInput<'_, AnyPiece>,
        output: &mut dyn TargetOutput,
    ) -> Result<()> {
        self.publish_for_workers(workers, input, output)
    }

    fn write_share(
        self,
        instructions: &Payload,
        input: &mut TargetInput<'_, AnyPiece>,
        coordinator: &mut dyn TargetCoordinator,
    ) -> Result<()> {
        self.write_part(instructions, input, coordinator)
    }

    fn write(self, input: &mut TargetInput<'_, AnyPiece>, output: &mut dyn TargetOutput) -> Result<()> {
        let mut accounted = |Encoded { rows, faults, piece }| {
            if !faults.is_empty() {
                output.rejected(faults.bad_rows(&rows, &self.rejects)?)?;
            }
            output.written((rows.num_rows() - faults.len()) as u64);
            Ok((faults.good_rows(&rows)?, piece))
        };
        let name = self.destination.name();
        let mut sink = self.destination.sink();
        sink.open().map_err(|error| cannot_write(name, error))?;
        self.layout.write(&mut input.map(|encoded| accounted(encoded?)), &mut Output { sink: &mut **sink, name })
    }
}
