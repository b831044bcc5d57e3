//! Parquet: batches gather into row groups, whose columns are encoded side by side.

mod encoders;
mod pages;
mod runs;
mod stored;
mod text_bounds;
mod values;

use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use longshore_model::connector::{Encoder, Fact};
use longshore_model::context::{Context, Limits};
use longshore_model::replay::Replay;
use longshore_model::{Meaning, Result, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowWriterOptions};
use parquet::basic::Compression as PageCodec;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnDescPtr;

use self::encoders::{ColumnWriter, Encoders};
use self::pages::Pages;
use self::stored::{DecimalSizes, StoredForm};
use self::values::{DICTIONARY_BYTES, Values};
use super::layout::check_meanings;
use super::options::{Codec, WriteFile};
use super::sink::cannot_write;
use super::{Layout, Output, Pieces, check_required};
use crate::parquet_types;

const ROW_GROUP_ROWS: usize = 1 << 20;

/// What one of the library's dictionaries takes before it has any value.
const LEAST_DICTIONARY_ROOM: usize = 96 << 10;

pub struct ParquetLayout {
    schema: SchemaRef,
    codec: Codec,
    context: Arc<Context>,
    limits: Limits,
}

impl ParquetLayout {
    pub fn new(options: &WriteFile, schema: &SchemaRef, context: &Arc<Context>) -> Self {
        let codec = options.compression.unwrap_or(Codec::Snappy);
        Self { schema: schema.clone(), codec, context: context.clone(), limits: context.limits }
    }
}

impl Layout for ParquetLayout {
    /// A row group spans many batches.
    type Piece = ();

    fn explain(&self) -> Vec<Fact> {
        let codec = if self.codec == Codec::None { "uncompressed".to_owned() } else { format!("{:?}", self.codec) };
        vec![(
            "format",
            format!("Parquet, {}, row groups of up to {} KiB", codec.to_lowercase(), self.limits.buffer_bytes() >> 10),
        )]
    }

    /// Only checks: a required column would store a NULL as whatever lies under it.
    fn encoder(self: Arc<Self>, _partition: usize) -> Encoder<()> {
        Box::new(move |batch, faults| {
            check_required(batch, &self.schema, faults);
            check_meanings(batch, &self.schema, &[Meaning::Json, Meaning::Uuid], faults);
            Ok(())
        })
    }

    fn write(&self, pieces: &mut Pieces<()>, output: &mut Output) -> Result<()> {
        let mut batches = pieces.map(|piece| Ok(piece?.0));
        // The type of a column has to be known before its first page, and a bare decimal's depends on all of its values.
        let mut sizes = DecimalSizes::of(&self.schema);
        let mut held = Replay::new(&self.context);
        while sizes.are_open()
            && let Some(rows) = batches.next().transpose()?
        {
            sizes.add(&rows);
            held.push(rows)?;
        }
        let has_ended = sizes.are_open();
        let form = StoredForm::new(&self.schema, &sizes);
        let batches = held.rows()?.chain(batches.take(if has_ended { 0 } else { usize::MAX }));
        let batches = batches.map(|rows| form.of(rows?));
        let name = output.name;
        let sink = output.stream();
        let failed = |error| cannot_write(name, io_cause(error));
        let options = ArrowWriterOptions::new().with_properties(self.properties()).with_skip_arrow_metadata(true);
        let options = options.with_parquet_schema(form.parquet_schema().map_err(failed)?);
        let (mut file, factory) = ArrowWriter::try_new_with_options(sink, form.fields.clone(), options)
            .and_then(ArrowWriter::into_serialized_writer)
            .map_err(failed)?;
        let mut batches = batches
            .filter(|batch: &Result<RecordBatch>| !matches!(batch, Ok(batch) if batch.num_rows() == 0))
            .peekable();
        std::thread::scope(|scope| -> Result<()> {
            let mut encoders = Encoders::start(scope, &form.fields, self.limits).map_err(failed)?;
            while batches.peek().is_some() {
                let writers = factory.create_column_writers(file.flushed_row_groups().len()).map_err(failed)?;
                encoders
                    .begin_group(self.column_writers(&form, file.schema_descr().columns(), writers))
                    .map_err(failed)?;
                let mut rows = 0;
                for batch in batches.by_ref() {
                    let batch = batch?;
                    rows += batch.num_rows();
                    let bytes = encoders.add(batch).map_err(failed)?;
                    if rows >= ROW_GROUP_ROWS || bytes >= self.limits.buffer_bytes() {
                        break;
                    }
                }
                let mut group = file.next_row_group().map_err(failed)?;
                for chunk in encoders.end_group().map_err(failed)? {
                    chunk.append_to(&mut group).map_err(failed)?;
                }
                group.close().map_err(failed)?;
            }
            Ok(())
        })?;
        file.close().map(drop).map_err(failed)
    }
}

impl ParquetLayout {
    /// The memory for finding one column's values in its dictionary. Very wide rows go without.
    fn dictionary_room(&self) -> usize {
        let share = 2 * self.limits.buffer_bytes() / self.schema.columns().len().max(1);
        if share < LEAST_DICTIONARY_ROOM { 0 } else { share }
    }

    /// The library has made a writer for each of the `columns`. Ours take the place of those that they can.
    fn column_writers(
        &self,
        form: &StoredForm,
        columns: &[ColumnDescPtr],
        of_the_library: Vec<ArrowColumnWriter>,
    ) -> Vec<ColumnWriter> {
        let choose = |((field, column), writer): ((&Arc<Field>, &ColumnDescPtr), _)| {
            if Values::can_hold(field.data_type(), column.physical_type()) {
                ColumnWriter::Own(Box::new(Pages::new(column.clone(), self.codec, self.dictionary_room())))
            } else {
                ColumnWriter::Library(Box::new(writer))
            }
        };
        form.fields.fields().iter().zip(columns).zip(of_the_library).map(choose).collect()
    }

    /// No page index: it costs time for each page, and is held in memory until the file ends.
    fn properties(&self) -> WriterProperties {
        WriterProperties::builder()
            .set_compression(page_codec(self.codec))
            .set_dictionary_enabled(self.dictionary_room() > 0)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_write_batch_size(4096)
            .set_key_value_metadata(Some(vec![parquet_types::note(&self.schema)]))
            .build()
    }
}

fn page_codec(codec: Codec) -> PageCodec {
    match codec {
        Codec::None => PageCodec::UNCOMPRESSED,
        Codec::Gzip => PageCodec::GZIP(Default::default()),
        Codec::Zstd => PageCodec::ZSTD(Default::default()),
        Codec::Snappy => PageCodec::SNAPPY,
    }
}

fn io_cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}
