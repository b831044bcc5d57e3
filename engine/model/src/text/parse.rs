//! A column of text into an Arrow array of its type.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryBuilder, BooleanBuilder, NullBufferBuilder, PrimitiveArray, StringBuilder,
};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use chrono_tz::Tz;

use super::{ParseFailure, TextFormat, number, temporal};
use crate::rejects::{Fault, Faults};
use crate::{Column, DataType};

/// An array of one value, which a job or a command gives in the standard spelling.
pub fn parse_value(column: &Column, zone: Tz, text: &str) -> crate::Result<ArrayRef> {
    let mut faults = Faults::default();
    let value = parse_column(column, &TextFormat::standard(zone), [Some(text)].into_iter(), &mut faults);
    faults.into_result().map(|()| value)
}

/// One value for each of `cells`, where `None` is NULL. A cell that does not fit `column` gives NULL and a fault.
pub fn parse_column<'a>(
    column: &Column,
    text_format: &TextFormat,
    cells: impl Iterator<Item = Option<&'a str>>,
    faults: &mut Faults,
) -> ArrayRef {
    let mark = text_format.decimal_mark;
    let cells = Cells { column, text_format, cells, faults };
    match column.data_type {
        DataType::SmallInt if column.takes_booleans => cells.primitive::<Int16Type>(|text| {
            number::parse_integer(text, mark)
                .or_else(|parse_failure| parse_boolean(text).map(i16::from).map_err(|_| parse_failure))
        }),
        DataType::SmallInt => cells.primitive::<Int16Type>(|text| number::parse_integer(text, mark)),
        DataType::Integer => cells.primitive::<Int32Type>(|text| number::parse_integer(text, mark)),
        DataType::BigInt => cells.primitive::<Int64Type>(|text| number::parse_integer(text, mark)),
        DataType::Decimal(precision, scale) => {
            cells.primitive::<Decimal128Type>(|text| number::parse_decimal(text, mark, precision, scale))
        }
        DataType::Real => cells.primitive::<Float32Type>(|text| number::parse_float(text, mark)),
        DataType::Double => cells.primitive::<Float64Type>(|text| number::parse_float(text, mark)),
        DataType::Date => cells.primitive::<Date32Type>(|text| temporal::parse_date(text, text_format)),
        DataType::Time => cells.primitive::<Time64MicrosecondType>(|text| temporal::parse_time(text, text_format)),
        DataType::Timestamp => {
            cells.primitive::<TimestampMicrosecondType>(|text| temporal::parse_timestamp(text, text_format))
        }
        DataType::TimestampTz => {
            cells.primitive::<TimestampMicrosecondType>(|text| temporal::parse_timestamp_tz(text, text_format))
        }
        DataType::AnyDecimal => cells.strings(|text| number::parse_any_decimal(text, mark).map(Cow::Owned)),
        DataType::Char(length) => cells.strings(|text| parse_char(text, length).map(Cow::Borrowed)),
        DataType::Varchar(length) => cells.strings(|text| parse_varchar(text, length).map(Cow::Borrowed)),
        DataType::Text => cells.strings(|text| Ok(Cow::Borrowed(text))),
        DataType::Boolean => {
            let mut values = BooleanBuilder::with_capacity(cells.count());
            cells.each(parse_boolean, |value| values.append_option(value));
            Arc::new(values.finish())
        }
        DataType::Binary => {
            let mut values = BinaryBuilder::with_capacity(cells.count(), 0);
            cells.each(parse_binary, |value| values.append_option(value));
            Arc::new(values.finish())
        }
    }
}

pub fn parse_boolean(text: &str) -> Result<bool, ParseFailure> {
    let is_one_of = |words: [&str; 6]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    if is_one_of(["true", "t", "yes", "y", "on", "1"]) {
        Ok(true)
    } else if is_one_of(["false", "f", "no", "n", "off", "0"]) {
        Ok(false)
    } else {
        Err(ParseFailure::Invalid)
    }
}

pub fn parse_binary(text: &str) -> Result<Vec<u8>, ParseFailure> {
    let text = text.trim();
    hex::decode(text.strip_prefix("\\x").or(text.strip_prefix("0x")).unwrap_or(text)).map_err(|_| ParseFailure::Invalid)
}

/// Blanks at the end of a char(n) are padding.
#[inline]
pub fn parse_char(text: &str, length: u32) -> Result<&str, ParseFailure> {
    parse_varchar(text, length).or_else(|_| parse_varchar(text.trim_end_matches(' '), length))
}

#[inline]
pub fn parse_varchar(text: &str, length: u32) -> Result<&str, ParseFailure> {
    let length = length as usize;
    if text.len() <= length || text.chars().count() <= length { Ok(text) } else { Err(ParseFailure::TooLong) }
}

struct Cells<'b, I> {
    column: &'b Column,
    text_format: &'b TextFormat,
    cells: I,
    faults: &'b mut Faults,
}

impl<'a, I: Iterator<Item = Option<&'a str>>> Cells<'_, I> {
    fn count(&self) -> usize {
        self.cells.size_hint().0
    }

    #[inline]
    fn each<T>(self, parse: impl Fn(&'a str) -> Result<T, ParseFailure>, mut append: impl FnMut(Option<T>)) {
        let Self { column, text_format, cells, faults } = self;
        // Unlike a loop, this is compiled as one piece with the iterator.
        cells.enumerate().for_each(|(row, cell)| {
            append(match cell {
                Some(text) => parse(text)
                    .map_err(|parse_failure| note(faults, row, column, text_format, text, parse_failure))
                    .ok(),
                None if column.nullable => None,
                None => {
                    faults.add(row, Fault::null(&column.name));
                    None
                }
            });
        });
    }

    fn primitive<T: ArrowPrimitiveType>(self, parse: impl Fn(&str) -> Result<T::Native, ParseFailure>) -> ArrayRef {
        let arrow_type = self.column.data_type.arrow();
        let mut values = Vec::with_capacity(self.count());
        let mut nulls = NullBufferBuilder::new(self.count());
        self.each(parse, |value| {
            if value.is_none() {
                nulls.append_n_non_nulls(values.len() - nulls.len());
                nulls.append_null();
            }
            values.push(value.unwrap_or_default());
        });
        nulls.append_n_non_nulls(values.len() - nulls.len());
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(arrow_type))
    }

    fn strings(self, parse: impl Fn(&'a str) -> Result<Cow<'a, str>, ParseFailure>) -> ArrayRef {
        let mut values = StringBuilder::with_capacity(self.count(), self.count() * 8);
        self.each(parse, |value| values.append_option(value));
        Arc::new(values.finish())
    }
}

#[cold]
fn note(
    faults: &mut Faults,
    row: usize,
    column: &Column,
    text_format: &TextFormat,
    text: &str,
    parse_failure: ParseFailure,
) {
    if !faults.contains(row) {
        faults.add(row, parse_failure.fault(&column.name, column.data_type, text, text_format));
    }
}
