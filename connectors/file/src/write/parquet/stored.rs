//! The columns that Parquet stores in another form than the text that carries them: documents, UUIDs and bare decimals.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, FixedSizeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType as Arrow, Field, Schema as ArrowSchema, SchemaRef as ArrowSchemaRef};
use longshore_model::text::number::parse_decimal;
use longshore_model::{DataType, Error, MAX_DECIMAL_DIGITS, Meaning, Result, Schema};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::LogicalType;
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use uuid::Uuid;

const UUID_BYTES: i32 = 16;

/// For each bare decimal, its position and the most digits before and after the point so far. One that has a value which
/// is no number, or too many digits, is taken out.
pub struct DecimalSizes(Vec<(usize, [usize; 2])>);

impl DecimalSizes {
    pub fn of(schema: &Schema) -> Self {
        let columns = schema.columns().iter().enumerate();
        Self(
            columns
                .filter(|(_, column)| column.data_type == DataType::AnyDecimal)
                .map(|(at, _)| (at, [0, 0]))
                .collect(),
        )
    }

    /// Whether later rows could still decide how a column is stored.
    pub fn are_open(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn add(&mut self, rows: &RecordBatch) {
        self.0.retain_mut(|(position, [whole, places])| {
            let are_numbers = rows.column(*position).as_string::<i32>().iter().flatten().all(|text| {
                let (before, after) = text.split_once('.').unwrap_or((text, ""));
                *whole = before.trim_start_matches(['-', '0']).len().max(*whole);
                *places = after.len().max(*places);
                text.ends_with(|last: char| last.is_ascii_digit())
            });
            are_numbers && *whole + *places <= usize::from(MAX_DECIMAL_DIGITS)
        });
    }
}

pub struct StoredForm {
    /// Unlike those of a batch, these fields know `not null`.
    pub fields: ArrowSchemaRef,
    meanings: Vec<Option<Meaning>>,
}

impl StoredForm {
    pub fn new(schema: &Schema, DecimalSizes(decimals): &DecimalSizes) -> Self {
        let field = |(position, column): (usize, &longshore_model::Column)| {
            let data_type = match decimals.iter().find(|(own, _)| *own == position) {
                // The full precision keeps the type the same while the values grow.
                Some((_, [_, places])) => Arrow::Decimal128(MAX_DECIMAL_DIGITS, *places as i8),
                None if column.meaning() == Some(Meaning::Uuid) => Arrow::FixedSizeBinary(UUID_BYTES),
                None => column.data_type.arrow(),
            };
            Field::new(&column.name, data_type, column.nullable)
        };
        let fields = Arc::new(ArrowSchema::new(Vec::from_iter(schema.columns().iter().enumerate().map(field))));
        Self { fields, meanings: schema.columns().iter().map(|column| column.meaning()).collect() }
    }

    pub fn parquet_schema(&self) -> ParquetResult<SchemaDescriptor> {
        let plain = ArrowSchemaConverter::new().convert(&self.fields)?;
        let annotated = |(field, meaning): (&TypePtr, &Option<Meaning>)| {
            let builder = || {
                Type::primitive_type_builder(field.name(), field.get_physical_type())
                    .with_repetition(field.get_basic_info().repetition())
            };
            match meaning {
                None => Ok(field.clone()),
                Some(Meaning::Json) => builder().with_logical_type(Some(LogicalType::Json)).build().map(Arc::new),
                Some(Meaning::Uuid) => {
                    builder().with_length(UUID_BYTES).with_logical_type(Some(LogicalType::Uuid)).build().map(Arc::new)
                }
            }
        };
        let fields = plain.root_schema().get_fields().iter().zip(&self.meanings).map(annotated);
        let root = Type::group_type_builder(plain.name()).with_fields(fields.collect::<ParquetResult<_>>()?);
        Ok(SchemaDescriptor::new(Arc::new(root.build()?)))
    }

    /// `rows` have been checked, and their decimals measured.
    pub fn of(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let stored = |(array, field): (&ArrayRef, &Arc<Field>)| -> Result<ArrayRef> {
            let Some(texts) = array.as_string_opt::<i32>() else { return Ok(array.clone()) };
            Ok(match *field.data_type() {
                Arrow::Decimal128(precision, scale) => {
                    let parse = |text| parse_decimal(text, None, precision, scale.unsigned_abs());
                    let numbers =
                        texts.iter().map(|text| text.map(parse).transpose()).collect::<Result<Decimal128Array, _>>();
                    let numbers = numbers.map_err(|_| Error::internal("a decimal does not have its measured size"))?;
                    Arc::new(numbers.with_precision_and_scale(precision, scale)?)
                }
                Arrow::FixedSizeBinary(size) => {
                    let ids = texts.iter().map(|text| text.map(Uuid::try_parse).transpose());
                    let ids = ids.collect::<Result<Vec<_>, _>>().map_err(Error::internal)?;
                    Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(ids.into_iter(), size)?)
                }
                _ => array.clone(),
            })
        };
        let arrays = rows.columns().iter().zip(self.fields.fields()).map(stored).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(self.fields.clone(), arrays)?)
    }
}
