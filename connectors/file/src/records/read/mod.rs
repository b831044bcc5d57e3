//! Reading records. One thread finds their ends and the headers and trailers, and the partitions decode the rest.

mod decode;
mod framer;
mod plain;
mod rows;
mod section;

use std::sync::Arc;

use longshore_model::connector::{Fact, Progress, Source, Splits, Stage};
use longshore_model::context::Context;
use longshore_model::convert::is_convertible;
use longshore_model::distributed::Distribution;
use longshore_model::names::{self, NameIndex};
use longshore_model::text::{DecimalMark, TextFormat};
use longshore_model::{Column, Error, Result, Schema, SchemaRef};

use self::section::SectionSplits;
use super::options::{Description, RecordOptions, ShortRecords};
use super::shape::Shape;
use super::totals::Totals;
use super::types::{RecordType, Role};
use crate::format::{Format, Mark, delimiter_of};
use crate::read::{Input, ReadFile, reject_schema, splits};

/// What all files of a stage have in common.
struct Reader {
    shape: Shape,
    types: Vec<RecordType>,
    /// For each type. That of a detail ends with the carried columns, and each with the added ones.
    schemas: Vec<SchemaRef>,
    reject_schema: SchemaRef,
    /// For each type, fields with the bytes that mark it.
    marks: Vec<Vec<(usize, Vec<Vec<u8>>)>>,
    totals: Totals,
    /// Fields of the header.
    carried: Vec<usize>,
    text_format: TextFormat,
    options: ReadFile,
    context: Arc<Context>,
}

pub fn plan(
    options: &ReadFile,
    format: Format,
    inputs: Vec<Input>,
    stage: &Stage,
    expected: &[Column],
) -> Result<Box<dyn Source>> {
    let delimiter = options.delimiter.or(inputs.first().and_then(|input| delimiter_of(&input.name)).map(Mark));
    let description = Description {
        marks: (format == Format::Delimited).then(|| options.dialect(delimiter.map_or(b',', |Mark(mark)| mark))),
        main: RecordOptions {
            when: options.when.clone(),
            fields: options.fields.clone(),
            layout: options.layout.clone(),
            columns: options.columns.clone(),
            ..RecordOptions::default()
        },
        copybook: options.copybook.as_deref(),
        header: options.header_record.as_ref(),
        trailer: options.trailer_record.as_ref(),
        others: &options.records,
        record_format: options.record_format,
        record_length: options.record_length,
        width_unit: options.width_unit,
        encoding: options.encoding.unwrap_or_default(),
        null_text: options.null_text.as_deref(),
        text_format: TextFormat {
            decimal_mark: options.decimal_mark.or(Some(DecimalMark::Point)),
            ..options.text_format(&stage.context)?
        },
    };
    let mut types = RecordType::all(&description, &stage.context)?;
    if types[0].name.is_some() {
        return Err(Error::new("the main port has no records")
            .help("describe one type in the stage's own options, and the others here")
            .at("records"));
    }
    let table = NameIndex::new(expected.iter().map(|column| &column.name));
    for field in types[0].fields.iter_mut().filter(|field| !field.is_declared) {
        let stored = table.find(field.name()).map(|at| &expected[at]);
        let fits = |own: &&Column| own.data_type.has_date() || is_convertible(field.column.data_type, own.data_type);
        if let Some(stored) = stored.filter(fits) {
            field.column = Column { name: field.name().to_owned(), ..stored.clone().with_nullable(true) };
        }
    }
    Ok(Box::new(RecordSource { reader: Arc::new(Reader::new(types, description, options, stage)?), inputs }))
}

impl Reader {
    fn new(types: Vec<RecordType>, description: Description, options: &ReadFile, stage: &Stage) -> Result<Self> {
        let shape = Shape::new(&description, &types)?;
        for own in &types {
            own.fields
                .iter()
                .try_for_each(|field| field.check_room_for_time(&description.text_format))
                .map_err(|error| own.locate(error))?;
        }
        let mut carried = Vec::new();
        let mut carried_columns = Vec::new();
        for header in types.iter().filter(|own| own.role == Role::Header) {
            let find = |name: &String| header.find(name).map_err(|error| header.locate(error.at("carry")));
            carried = header.options.carry.iter().map(find).collect::<Result<_>>()?;
            carried_columns.extend(carried.iter().map(|at| header.fields[*at].column.clone()));
        }
        let schema = |own: &RecordType| {
            let columns = own
                .shown
                .iter()
                .map(|at| &own.fields[*at].column)
                .chain(carried_columns.iter().filter(|_| own.role == Role::Detail));
            Schema::new(columns.cloned().chain(options.added_columns()).collect()).map_err(|error| own.locate(error))
        };
        let marks = |own: &RecordType| {
            let bytes = |text: &String| shape.charset.encode(text.trim()).unwrap_or_default().into_owned();
            own.when.iter().map(|(field, texts)| (*field, texts.iter().map(bytes).collect())).collect()
        };
        Ok(Self {
            schemas: types.iter().map(schema).collect::<Result<_>>()?,
            reject_schema: reject_schema()?,
            marks: types.iter().map(marks).collect(),
            totals: Totals::new(&types)?,
            text_format: description.text_format,
            options: options.clone(),
            context: stage.context.clone(),
            carried,
            shape,
            types,
        })
    }

    fn pads(&self) -> bool {
        self.options.short_records == Some(ShortRecords::Pad)
    }

    fn of_role(&self, role: Role) -> Option<usize> {
        self.types.iter().position(|own| own.role == role)
    }

    /// Whether a record has the marks of a type that has some. `places` is for its own use.
    #[inline]
    fn is_marked(&self, own: usize, record: &[u8], places: &mut Vec<usize>) -> bool {
        let mut has = |(field, marks): &(usize, Vec<Vec<u8>>)| {
            let field = &self.types[own].fields[*field];
            places.clear();
            if !self.shape.counts_bytes(record) {
                self.shape.find_places(record, field.end(), places);
            }
            let cell = decode::bare(&record[self.shape.cell(record, places, field)], &self.shape);
            marks.iter().any(|mark| mark == cell)
        };
        !self.marks[own].is_empty() && self.marks[own].iter().all(&mut has)
    }
}

struct RecordSource {
    reader: Arc<Reader>,
    inputs: Vec<Input>,
}

impl Source for RecordSource {
    fn schema(&self) -> SchemaRef {
        self.reader.schemas[0].clone()
    }

    fn reject_schema(&self) -> SchemaRef {
        self.reader.reject_schema.clone()
    }

    fn other_ports(&self) -> Vec<(String, SchemaRef)> {
        let named = self.reader.types.iter().zip(&self.reader.schemas);
        named.filter_map(|(own, schema)| Some((own.name.clone()?, schema.clone()))).collect()
    }

    fn is_ordered(&self) -> bool {
        true
    }

    fn max_partitions(&self) -> Option<usize> {
        self.reader.options.keep_partitions.then_some(self.inputs.len().max(1))
    }

    fn explain(&self) -> Vec<Fact> {
        let path = ("path", names::list(self.inputs.iter().map(|input| &input.name)));
        [vec![path], self.reader.shape.explain(&self.reader.types)].concat()
    }

    fn distribution(&self) -> Distribution {
        Distribution::OneWorker("records with a layout are framed and totalled in one pass")
    }

    fn open(self: Box<Self>, progress: Progress) -> Result<Splits> {
        let Self { reader, inputs } = *self;
        if let Some(total) = inputs.iter().map(Input::size).sum() {
            progress.set_total(total);
        }
        let keeps_partitions = reader.options.keep_partitions;
        let open = move |input: Input| -> Result<Splits> {
            let mut parts = SectionSplits::open(input, reader.clone(), &progress)?;
            Ok(Box::new(std::iter::from_fn(move || parts.next().transpose())))
        };
        Ok(if keeps_partitions { splits::whole(inputs, open) } else { splits::in_turn(inputs, open) })
    }
}
