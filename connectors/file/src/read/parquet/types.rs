//! Which of our types holds a Parquet column without loss.

use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field, TimeUnit};
use longshore_model::{DataType, Meaning};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{Type, TypePtr};

/// What has to be done to the array that Arrow decodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// It only needs widening.
    Plain,
    /// The file says that every value is NULL, and gives no type.
    Null,
    Bytes,
    /// Bytes that should be UTF-8.
    Text,
    Uuid,
    Interval,
    Decimal,
    /// Of more digits, or more bytes, than a `decimal(p,s)`.
    WideDecimal,
    /// A date, time or timestamp, as a count of ticks of this many nanoseconds.
    Ticks(i64),
    /// The timestamp of Impala, Hive and Spark.
    Int96,
    Nested,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredColumn {
    pub name: String,
    pub storage: Storage,
    /// What `storage` gives.
    pub decoded: DataType,
    /// The same, or the stricter type that the file notes for it.
    pub data_type: DataType,
    pub nullable: bool,
    pub meaning: Option<Meaning>,
}

impl StoredColumn {
    /// `field` is what Arrow makes of the [`undecoded`] column.
    pub fn new(stored: &Type, field: &Field, noted: Option<DataType>) -> Self {
        let (storage, decoded) = match by_annotation(stored).unwrap_or_else(|| by_arrow_type(field.data_type())) {
            // Its size is that of this file's values, and a table made after it would not hold those of the next file.
            (Storage::Decimal, _) if noted == Some(DataType::AnyDecimal) => {
                (Storage::WideDecimal, DataType::AnyDecimal)
            }
            found => found,
        };
        // Another program may have changed the column and kept the note.
        let noted = noted.filter(|noted| storage == Storage::Text && noted.arrow() == Arrow::Utf8);
        let (name, nullable) = (stored.name().to_owned(), field.is_nullable() || storage == Storage::Null);
        let is_json = stored.get_basic_info().converted_type() == ConvertedType::JSON;
        let meaning = is_json.then_some(Meaning::Json).or((storage == Storage::Uuid).then_some(Meaning::Uuid));
        Self { name, storage, decoded, data_type: noted.unwrap_or(decoded), nullable, meaning }
    }
}

/// The columns that we decode from their bytes. Arrow would wrap an INT96 outside the years 1677 to 2262, drop the
/// months of an interval, and fail the whole file for one string that is not UTF-8.
fn by_annotation(stored: &Type) -> Option<(Storage, DataType)> {
    let Type::PrimitiveType { basic_info, physical_type, type_length, .. } = stored else { return None };
    match (physical_type, basic_info.converted_type(), type_length) {
        (Physical::INT96, ..) => Some((Storage::Int96, DataType::Timestamp)),
        (Physical::BYTE_ARRAY, ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON, _) => {
            Some((Storage::Text, DataType::Text))
        }
        (Physical::FIXED_LEN_BYTE_ARRAY, ConvertedType::INTERVAL, 12) => Some((Storage::Interval, DataType::Text)),
        (Physical::FIXED_LEN_BYTE_ARRAY, _, 16) if basic_info.logical_type_ref() == Some(&LogicalType::Uuid) => {
            Some((Storage::Uuid, DataType::Text))
        }
        _ => None,
    }
}

/// The column as bare bytes, if we decode it ourselves.
pub fn undecoded(stored: &TypePtr) -> ParquetResult<TypePtr> {
    let bare = |physical| Type::primitive_type_builder(stored.name(), physical);
    let bare = match by_annotation(stored) {
        Some((Storage::Text, _)) => bare(Physical::BYTE_ARRAY),
        Some((Storage::Int96 | Storage::Interval, _)) => bare(Physical::FIXED_LEN_BYTE_ARRAY).with_length(12),
        _ => return Ok(stored.clone()),
    };
    Ok(Arc::new(bare.with_repetition(stored.get_basic_info().repetition()).build()?))
}

fn by_arrow_type(arrow: &Arrow) -> (Storage, DataType) {
    let ticks = |unit: &TimeUnit| {
        Storage::Ticks(match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        })
    };
    match arrow {
        Arrow::Null => (Storage::Null, DataType::Text),
        Arrow::Boolean => (Storage::Plain, DataType::Boolean),
        Arrow::Int8 | Arrow::UInt8 | Arrow::Int16 => (Storage::Plain, DataType::SmallInt),
        Arrow::UInt16 | Arrow::Int32 => (Storage::Plain, DataType::Integer),
        Arrow::UInt32 | Arrow::Int64 => (Storage::Plain, DataType::BigInt),
        Arrow::UInt64 => (Storage::Plain, DataType::Decimal(20, 0)),
        Arrow::Float16 | Arrow::Float32 => (Storage::Plain, DataType::Real),
        Arrow::Float64 => (Storage::Plain, DataType::Double),
        Arrow::Decimal128(precision, scale) => match DataType::decimal((*precision).into(), (*scale).into()) {
            DataType::AnyDecimal => (Storage::WideDecimal, DataType::AnyDecimal),
            sized => (Storage::Decimal, sized),
        },
        Arrow::Decimal256(..) => (Storage::WideDecimal, DataType::AnyDecimal),
        Arrow::BinaryView | Arrow::FixedSizeBinary(_) => (Storage::Bytes, DataType::Binary),
        Arrow::Date32 => (Storage::Ticks(86_400_000_000_000), DataType::Date),
        Arrow::Time32(unit) | Arrow::Time64(unit) => (ticks(unit), DataType::Time),
        Arrow::Timestamp(unit, None) => (ticks(unit), DataType::Timestamp),
        Arrow::Timestamp(unit, Some(_)) => (ticks(unit), DataType::TimestampTz),
        _ => (Storage::Nested, DataType::Text),
    }
}
