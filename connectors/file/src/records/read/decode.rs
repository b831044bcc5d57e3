//! The cells of one field into an array.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Decimal128Array, NullBufferBuilder, StringArray};
use arrow::buffer::OffsetBuffer;
use longshore_csv::{BACKSLASH_NULL, Cell, Dialect, Kind};
use longshore_model::convert::convert;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::parse_column;
use longshore_model::{DataType, Result};

use super::Reader;
use crate::records::field::Field;
use crate::records::number::Codec;
use crate::records::options::Storage;
use crate::records::shape::{Cells, Shape};

/// `None` is NULL.
pub fn decode<'a>(
    field: &Field,
    cells: impl ExactSizeIterator<Item = Option<&'a [u8]>> + Clone,
    reader: &Reader,
    faults: &mut Faults,
) -> Result<ArrayRef> {
    let column = &field.column;
    let zone = reader.context.zone;
    let text_format = field.text_format(&reader.text_format);
    if let Some(array) = super::plain::decode(field, cells.clone(), &reader.shape, &text_format) {
        return Ok(array);
    }
    let numbers = match field.codec(reader.shape.charset) {
        Some(codec) => numbers(field, codec, cells, faults),
        None if field.storage == Storage::Bytes => {
            return convert(&(Arc::new(BinaryArray::from_iter(cells)) as _), DataType::Binary, column, zone, faults);
        }
        None => match texts(field, cells, reader, faults)? {
            texts if field.scale.is_some() => implied(field, &texts, faults),
            texts if column.data_type.is_text() => {
                return convert(&(Arc::new(texts) as _), DataType::Text, column, zone, faults);
            }
            texts => return Ok(parse_column(column, &text_format, texts.iter(), faults)),
        },
    };
    if field.has_time() || (column.data_type.is_text() && field.scale.unwrap_or(0) == 0) {
        // Zeros at the start are part of a date or a code, and a date of only zeros is none.
        let width = field.format_in(&text_format).map_or(field.stated_digits(), |format| format.sample().len());
        let digits = numbers.iter().map(|number| number.filter(|number| *number != 0 || !column.data_type.has_date()));
        let texts: StringArray = digits.map(|number| number.map(|number| format!("{number:0width$}"))).collect();
        return Ok(parse_column(column, &text_format, texts.iter(), faults));
    }
    let is_roomy = |digits, scale| scale == field.scale.unwrap_or(0) && usize::from(digits) >= field.most_digits();
    let from = match column.data_type {
        DataType::Decimal(digits, scale) if is_roomy(digits, scale.cast_signed()) => column.data_type,
        _ => field.exact_type(),
    };
    convert(&(Arc::new(numbers.with_data_type(from.arrow())) as _), from, column, zone, faults)
}

fn numbers<'a>(
    field: &Field,
    codec: Codec,
    cells: impl Iterator<Item = Option<&'a [u8]>>,
    faults: &mut Faults,
) -> Decimal128Array {
    let blank = codec.charset.blank();
    let factor = field.factor();
    let number = |(row, cell): (usize, Option<&[u8]>)| {
        let cell = cell?;
        let (at, due) = match (cell.len() == field.width).then(|| codec.read(cell)) {
            Some(Ok(number)) => return Some(if factor == 1 { number } else { number * factor }),
            _ if field.blank_is_zero && cell.iter().all(|byte| *byte == blank) => return Some(0),
            // Blanks and low values are what a program leaves in a field that it has not set.
            _ if [blank, 0].iter().any(|unset| cell.iter().all(|byte| byte == unset)) => return None,
            Some(Err(flaw)) => flaw,
            None => (cell.len(), "there"),
        };
        let complaint = format!("is no {} number: its byte {} is not {due}", field.storage, at + 1);
        faults.add(row, Fault::of_value(code::INVALID_VALUE, field.name(), &hex::encode(cell), complaint));
        None
    };
    cells.enumerate().map(number).collect()
}

fn implied(field: &Field, texts: &StringArray, faults: &mut Faults) -> Decimal128Array {
    let number = |(row, text): (usize, Option<&str>)| {
        let text = text.map(str::trim).filter(|text| !text.is_empty())?;
        let number = match text.strip_suffix('-') {
            Some(digits) => digits.parse::<u128>().ok().map(|size| -size.cast_signed()),
            None => text.strip_suffix('+').unwrap_or(text).parse().ok(),
        };
        if number.is_none() {
            faults.add(
                row,
                Fault::of_value(
                    code::INVALID_VALUE,
                    field.name(),
                    text,
                    "is not just digits and a sign, as `scale` says",
                ),
            );
        }
        number
    };
    texts.iter().enumerate().map(number).collect()
}

/// Low values pad a field as well as `pad` does.
#[inline]
fn without_start(cell: &[u8], pad: u8) -> &[u8] {
    &cell[cell.iter().position(|byte| *byte != pad && *byte != 0).unwrap_or(cell.len())..]
}

#[inline]
fn without_end(mut cell: &[u8], pad: u8) -> &[u8] {
    while let Some(start) = cell.strip_suffix(&[pad; 8]) {
        cell = start;
    }
    &cell[..cell.iter().rposition(|byte| *byte != pad && *byte != 0).map_or(0, |last| last + 1)]
}

/// Where the value is in a field whose ends the tokenizer has found.
#[inline]
fn inside_quotes(cell: &[u8], dialect: Dialect) -> Cell {
    match (cell, dialect.quote) {
        ([first, inside @ .., last], Some(quote)) if *first == quote && *last == quote => {
            Cell::new(1, cell.len() - 1, if inside.contains(&quote) { Kind::Escaped } else { Kind::Quoted })
        }
        _ => Cell::new(0, cell.len(), Kind::Bare),
    }
}

/// Without quotes and blanks.
#[inline]
pub fn bare<'a>(cell: &'a [u8], shape: &Shape) -> &'a [u8] {
    let blank = shape.charset.blank();
    let value = match shape.cells {
        Cells::Delimited(dialect) => &cell[inside_quotes(cell, dialect).range()],
        _ => cell,
    };
    without_start(without_end(value, blank), blank)
}

fn texts<'a>(
    field: &Field,
    cells: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
    reader: &Reader,
    faults: &mut Faults,
) -> Result<StringArray> {
    let shape = &reader.shape;
    let charset = shape.charset;
    let is_text = field.column.data_type.is_text();
    let is_right_aligned = field.is_right_aligned();
    let blank = charset.blank();
    let pad = charset.code(field.padding());
    let keeps_zeros = field.padding() == b'0' && !is_text;
    let null_text = field.null_text.as_deref().and_then(|text| charset.encode(text));
    let blank_is_text = is_text && (null_text.is_some() || !field.column.nullable);
    let empty_is_text = is_text && reader.options.has_bare_empty_text();

    let is_null_text = |cell: &[u8]| null_text.as_deref().is_some_and(|null| null == bare(cell, shape));
    let is_blank = |cell: &[u8]| cell.iter().all(|byte| *byte == blank || *byte == 0);
    let unpadded = |cell: &'a [u8]| match cell {
        _ if is_null_text(cell) => None,
        _ if is_blank(cell) => blank_is_text.then_some(&[][..]),
        _ if keeps_zeros => Some(cell),
        _ if is_right_aligned => Some(without_start(cell, pad)),
        _ => Some(without_end(cell, pad)),
    };
    let unquoted = |cell: &'a [u8], dialect: Dialect| {
        let inside = inside_quotes(cell, dialect);
        let is_null = match inside.kind() {
            Kind::Bare if is_null_text(cell) => true,
            Kind::Bare if dialect.has_backslashes && cell == BACKSLASH_NULL.as_bytes() => true,
            Kind::Bare if is_text => cell.is_empty() && !empty_is_text,
            Kind::Bare => is_blank(cell),
            _ => !is_text && inside.range().is_empty(),
        };
        (!is_null).then(|| dialect.value(cell, inside))
    };

    let mut bytes = Vec::with_capacity(cells.len() * field.width);
    let mut nulls = NullBufferBuilder::new(cells.len());
    let mut ends = Vec::with_capacity(cells.len() + 1);
    ends.push(0);
    for cell in cells {
        let value = match shape.cells {
            Cells::Delimited(dialect) => cell.and_then(|cell| unquoted(cell, dialect)),
            _ => cell.and_then(unpadded).map(Cow::Borrowed),
        };
        bytes.extend_from_slice(value.as_deref().unwrap_or_default());
        nulls.append(value.is_some());
        ends.push(bytes.len() as i32);
    }
    let ends = OffsetBuffer::new(ends.into());
    let nulls = nulls.finish();
    if let Some(ascii) = charset.as_ascii(&bytes) {
        return Ok(StringArray::try_new(ends, ascii.into(), nulls)?);
    }
    let decoded = |(row, value): (usize, Option<&[u8]>)| {
        let text = charset.decode(value?).map(String::from);
        if text.is_none() {
            let complaint = format!("is not valid {}; check `encoding` and `width_unit`", shape.encoding());
            faults.add(
                row,
                Fault::of_value(code::INVALID_VALUE, field.name(), &String::from_utf8_lossy(value?), complaint),
            );
        }
        text
    };
    Ok(BinaryArray::try_new(ends, bytes.into(), nulls)?.iter().enumerate().map(decoded).collect())
}
