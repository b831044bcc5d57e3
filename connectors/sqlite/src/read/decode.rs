//! Stored values into a column of one type. SQLite lets any column hold any value, so each is checked.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, Decimal128Builder, Float64Builder, Int64Builder, StringBuilder};
use longshore_model::context::Context;
use longshore_model::convert::convert;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::number::{POWERS_OF_TEN, parse_decimal, parse_float, parse_integer, rescale};
use longshore_model::text::{ParseFailure, TextFormat};
use longshore_model::{Column, DataType, Result};
use rusqlite::types::ValueRef;

use crate::number::{self, REAL_DIGITS};

pub struct Decoder<'a> {
    reader: Reader<'a>,
    values: Values,
}

enum Values {
    Integers(Int64Builder),
    Doubles(Float64Builder),
    Decimals(Decimal128Builder, u8, u8),
    Bytes(BinaryBuilder),
    /// Converted to the column's type a batch at a time.
    Texts(StringBuilder),
}

impl<'a> Decoder<'a> {
    pub fn new(column: &'a Column, context: &Context) -> Self {
        let values = match column.data_type {
            DataType::BigInt => Values::Integers(Int64Builder::with_capacity(0)),
            DataType::Double => Values::Doubles(Float64Builder::with_capacity(0)),
            DataType::Decimal(precision, scale) => {
                let values = Decimal128Builder::with_capacity(0).with_data_type(column.data_type.arrow());
                Values::Decimals(values, precision, scale)
            }
            DataType::Binary => Values::Bytes(BinaryBuilder::with_capacity(0, 0)),
            _ => Values::Texts(StringBuilder::with_capacity(0, 0)),
        };
        Self { reader: Reader { column, text_format: TextFormat::unknown(context.zone) }, values }
    }

    #[inline]
    pub fn push(&mut self, value: ValueRef<'_>, row: usize, faults: &mut Faults) {
        let reader = &self.reader;
        match &mut self.values {
            Values::Integers(values) => values.append_option(match value {
                ValueRef::Integer(integer) => Some(integer),
                _ => reader.parse(value, row, faults, |text| parse_integer(text, None)),
            }),
            Values::Doubles(values) => values.append_option(match value {
                ValueRef::Real(real) => Some(real),
                ValueRef::Integer(integer) if number::fits_a_double(integer) => Some(integer as f64),
                _ => reader.parse(value, row, faults, |text| parse_float(text, None)),
            }),
            Values::Decimals(values, precision, scale) => values
                .append_option(plain_decimal(value, *precision, *scale).or_else(|| {
                    reader.parse(value, row, faults, |text| parse_decimal(text, None, *precision, *scale))
                })),
            Values::Bytes(values) => values.append_option(match value {
                ValueRef::Blob(bytes) | ValueRef::Text(bytes) => Some(bytes),
                _ => reader.parse(value, row, faults, |_| Err(ParseFailure::Invalid)),
            }),
            Values::Texts(values) => values.append_option(reader.text(value, row, faults)),
        }
    }

    /// The values pushed since the last call.
    pub fn finish(&mut self, faults: &mut Faults) -> Result<ArrayRef> {
        let Reader { column, text_format } = &self.reader;
        let (array, data_type): (ArrayRef, _) = match &mut self.values {
            Values::Integers(values) => (Arc::new(values.finish()), column.data_type),
            Values::Doubles(values) => (Arc::new(values.finish()), column.data_type),
            Values::Decimals(values, ..) => (Arc::new(values.finish()), column.data_type),
            Values::Bytes(values) => (Arc::new(values.finish()), column.data_type),
            Values::Texts(values) => (Arc::new(values.finish()), DataType::Text),
        };
        convert(&array, data_type, column, text_format.zone, faults)
    }
}

/// The decimal of a number that plainly fits. Any other goes by way of its text.
#[inline]
fn plain_decimal(value: ValueRef<'_>, precision: u8, scale: u8) -> Option<i128> {
    match value {
        ValueRef::Integer(integer) => rescale(integer.into(), 0, precision, scale).ok(),
        ValueRef::Real(real) if usize::from(scale) <= REAL_DIGITS => {
            let power = |digits: usize| POWERS_OF_TEN[digits] as i64 as f64;
            let scaled = (real * power(scale.into())).round();
            let fits = scaled.abs() < power(REAL_DIGITS.min(precision.into()));
            (fits && scaled / power(scale.into()) == real).then(|| (scaled as i64).into())
        }
        _ => None,
    }
}

/// Reads a value by way of its text. `None` is NULL, with a fault if the value was not.
struct Reader<'a> {
    column: &'a Column,
    text_format: TextFormat,
}

impl Reader<'_> {
    fn text<'v>(&self, value: ValueRef<'v>, row: usize, faults: &mut Faults) -> Option<Cow<'v, str>> {
        let Column { name, data_type, .. } = self.column;
        let (bytes, complaint) = match value {
            ValueRef::Null => return None,
            ValueRef::Integer(integer) => return Some(integer.to_string().into()),
            ValueRef::Real(real) if matches!(data_type, DataType::Decimal(..) | DataType::AnyDecimal) => {
                return Some(number::decimal_of(real).into());
            }
            ValueRef::Real(real) => return Some(format!("{real:?}").into()),
            ValueRef::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) => return Some(text.into()),
                Err(_) => (bytes, "is not UTF-8; read it with a query that casts it to blob".to_owned()),
            },
            ValueRef::Blob(bytes) => (bytes, format!("is a blob, not {data_type}; read it with a query that casts it")),
        };
        faults.add(row, Fault::of_value(code::INVALID_VALUE, name, &String::from_utf8_lossy(bytes), complaint));
        None
    }

    fn parse<T>(
        &self,
        value: ValueRef<'_>,
        row: usize,
        faults: &mut Faults,
        parse: impl FnOnce(&str) -> Result<T, ParseFailure>,
    ) -> Option<T> {
        let text = self.text(value, row, faults)?;
        let fault = |parse_failure: ParseFailure| {
            parse_failure.fault(&self.column.name, self.column.data_type, &text, &self.text_format)
        };
        parse(&text).map_err(|parse_failure| faults.add(row, fault(parse_failure))).ok()
    }
}
