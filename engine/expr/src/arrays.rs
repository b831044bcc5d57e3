//! From Arrow's arrays to values, and back.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, BooleanBufferBuilder, NullBufferBuilder, PrimitiveArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType,
};
use chrono_tz::Tz;
use longshore_model::byte_arrays::checked_text;
use longshore_model::{DataType, Error, Result, Typed};

use crate::{Exact, Value};

/// Reads the values of one array.
pub struct Cells<'a> {
    kind: Kind<'a>,
    nulls: Option<&'a NullBuffer>,
}

enum Kind<'a> {
    Same(&'a Value<'a>),
    Each(Typed<'a>),
}

impl<'a> Cells<'a> {
    /// `array` is of `data_type`.
    pub fn new(array: &'a ArrayRef, data_type: DataType) -> Self {
        Self { kind: Kind::Each(Typed::of(array, data_type)), nulls: array.nulls() }
    }

    /// One value for every row.
    pub(crate) fn same(value: &'a Value<'a>) -> Self {
        Self { kind: Kind::Same(value), nulls: None }
    }

    /// The value of an integer or a sized decimal, whether or not it is NULL.
    #[inline(always)]
    pub fn exact(&self, row: usize) -> Option<Exact> {
        Some(match self.kind {
            Kind::Same(Value::Exact(number)) => *number,
            Kind::Each(Typed::SmallInt(values)) => Exact::whole(values[row]),
            Kind::Each(Typed::Integer(values)) => Exact::whole(values[row]),
            Kind::Each(Typed::BigInt(values)) => Exact::whole(values[row]),
            Kind::Each(Typed::Decimal(values, scale)) => Exact { digits: values[row], scale },
            _ => return None,
        })
    }

    #[inline]
    pub fn get(&self, row: usize) -> Value<'a> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Value::Null;
        }
        match self.kind {
            Kind::Same(value) => value.borrowed(),
            Kind::Each(Typed::Boolean(values)) => Value::Boolean(values.value(row)),
            Kind::Each(Typed::AnyDecimal(texts)) => {
                Exact::parse(texts.value(row)).map_or(Value::Digits(texts.value(row).into()), Value::Exact)
            }
            Kind::Each(Typed::Real(values)) => Value::of_real(values[row]),
            Kind::Each(Typed::Double(values)) => Value::Double(values[row]),
            Kind::Each(Typed::Text(texts)) => texts.value(row).into(),
            Kind::Each(Typed::Binary(values)) => Value::Bytes(values.value(row).into()),
            Kind::Each(Typed::Date(values)) => Value::Date(values[row]),
            Kind::Each(Typed::Time(values)) => Value::Time(values[row]),
            Kind::Each(Typed::Timestamp(values)) => Value::Timestamp(values[row]),
            Kind::Each(Typed::TimestampTz(values)) => Value::Instant(values[row]),
            _ => self.exact(row).map_or(Value::Null, Value::Exact),
        }
    }
}

/// Collects values of one type into an array.
pub struct Values {
    data_type: DataType,
    /// Exact numbers, dates, times and booleans. For text and bytes, where each ends.
    numbers: Vec<i128>,
    doubles: Vec<f64>,
    bytes: Vec<u8>,
    nulls: NullBufferBuilder,
}

impl Values {
    /// Arrow's offsets have 32 bits.
    const MOST_BYTES: usize = 1 << 30;

    pub fn new(data_type: DataType) -> Self {
        Self {
            data_type,
            numbers: Vec::new(),
            doubles: Vec::new(),
            bytes: Vec::new(),
            nulls: NullBufferBuilder::new(0),
        }
    }

    /// `value` is NULL, or fits the type.
    #[inline]
    pub fn push(&mut self, value: &Value<'_>) {
        self.nulls.append(!value.is_null());
        let number = match (self.data_type, value) {
            (DataType::Real | DataType::Double, _) => {
                return self.doubles.push(if let Value::Double(value) = value { *value } else { 0.0 });
            }
            (
                DataType::AnyDecimal | DataType::Char(_) | DataType::Varchar(_) | DataType::Text | DataType::Binary,
                _,
            ) => {
                match value {
                    _ if self.bytes.len() > Self::MOST_BYTES => {}
                    Value::Null => {}
                    Value::Bytes(bytes) => self.bytes.extend_from_slice(bytes),
                    Value::Text(text) => self.bytes.extend_from_slice(text.as_bytes()),
                    _ => value.write(Tz::UTC, &mut self.bytes),
                }
                self.bytes.len() as i128
            }
            (_, Value::Exact(number)) => number.digits,
            (_, Value::Boolean(value)) => (*value).into(),
            (_, Value::Date(days)) => (*days).into(),
            (_, Value::Time(micros) | Value::Timestamp(micros) | Value::Instant(micros)) => (*micros).into(),
            _ => 0,
        };
        self.numbers.push(number);
    }

    /// About how much memory the values take.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + 16 * self.nulls.len()
    }

    /// The values so far. It then starts again with none.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        fn array<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>, of: DataType) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(of.arrow()))
        }
        let Self { data_type: of, numbers, doubles, bytes, mut nulls } =
            std::mem::replace(self, Self::new(self.data_type));
        if bytes.len() > Self::MOST_BYTES {
            return Err(Error::new("an expression makes more than 1 GiB of text from one batch of rows")
                .help("make its values shorter, or set LONGSHORE_BATCH_ROWS lower"));
        }
        let nulls = nulls.finish();
        let (short, long) = (|| numbers.iter().map(|n| *n as i32), || numbers.iter().map(|n| *n as i64).collect());
        Ok(match of {
            DataType::Boolean => {
                let mut values = BooleanBufferBuilder::new(numbers.len());
                numbers.iter().for_each(|value| values.append(*value != 0));
                Arc::new(BooleanArray::new(values.finish(), nulls))
            }
            DataType::SmallInt => array::<Int16Type>(short().map(|n| n as i16).collect(), nulls, of),
            DataType::Integer => array::<Int32Type>(short().collect(), nulls, of),
            DataType::BigInt => array::<Int64Type>(long(), nulls, of),
            DataType::Decimal(..) => array::<Decimal128Type>(numbers, nulls, of),
            DataType::Real => array::<Float32Type>(doubles.iter().map(|value| *value as f32).collect(), nulls, of),
            DataType::Double => array::<Float64Type>(doubles, nulls, of),
            DataType::Date => array::<Date32Type>(short().collect(), nulls, of),
            DataType::Time => array::<Time64MicrosecondType>(long(), nulls, of),
            DataType::Timestamp | DataType::TimestampTz => array::<TimestampMicrosecondType>(long(), nulls, of),
            _ => {
                let values = BinaryArray::try_new(
                    OffsetBuffer::new([0].into_iter().chain(short()).collect()),
                    bytes.into(),
                    nulls,
                )?;
                match of {
                    DataType::Binary => Arc::new(values),
                    _ => Arc::new(checked_text(values).ok_or_else(|| Error::internal("a value of text is not UTF-8"))?),
                }
            }
        })
    }
}
