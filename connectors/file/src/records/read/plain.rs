//! The usual case of [`decode`](super::decode::decode), with no text in between: clean digits into numbers and dates.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullBufferBuilder, PrimitiveArray};
use arrow::datatypes::{ArrowPrimitiveType, Date32Type, Decimal128Type, Int16Type, Int32Type, Int64Type};
use longshore_model::DataType;
use longshore_model::text::TextFormat;
use longshore_model::text::calendar::days_of;

use crate::records::field::Field;
use crate::records::options::Storage;
use crate::records::shape::Shape;

/// They fit an `i64`.
const MOST_DIGITS: usize = 18;

/// `None` unless every cell is blank or just a value that fits. The general way then finds out what is the matter.
pub fn decode<'a>(
    field: &Field,
    cells: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
    shape: &Shape,
    text_format: &TextFormat,
) -> Option<ArrayRef> {
    let is_plain =
        !shape.is_delimited() && field.storage != Storage::Bytes && field.null_text.is_none() && !field.blank_is_zero;
    let pads_with_digits = field.padding() == b'0' && field.is_right_aligned();
    (is_plain && (field.padding() == b' ' || pads_with_digits) && field.most_digits() <= MOST_DIGITS).then_some(())?;
    let is_compact = || text_format.date_format.as_ref().is_some_and(|own| own.to_string() == "%yyyy%mm%dd");
    match (field.column.data_type, field.scale.unwrap_or(0)) {
        (DataType::SmallInt, 0) => array::<Int16Type>(field, cells, shape, |own| own.try_into().ok()),
        (DataType::Integer, 0) => array::<Int32Type>(field, cells, shape, |own| own.try_into().ok()),
        (DataType::BigInt, 0) => array::<Int64Type>(field, cells, shape, Some),
        (DataType::Decimal(digits, scale), own) if own == scale.cast_signed() => {
            let limit = 10_u64.saturating_pow(digits.into());
            array::<Decimal128Type>(field, cells, shape, |own| (own.unsigned_abs() < limit).then_some(own.into()))
        }
        (DataType::Date, 0) if is_compact() => array::<Date32Type>(field, cells, shape, |own| {
            let own = u32::try_from(own).ok().filter(|own| (10_000_000..100_000_000).contains(own))?;
            days_of(own / 10_000, own / 100 % 100, own % 100).ok()
        }),
        _ => None,
    }
}

fn array<'a, T: ArrowPrimitiveType>(
    field: &Field,
    cells: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
    shape: &Shape,
    value_of: impl Fn(i64) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let (codec, [blank, minus, zero]) = (field.codec(shape.charset), b" -0".map(|own| shape.charset.code(own)));
    let mut values = Vec::with_capacity(cells.len());
    let mut nulls = NullBufferBuilder::new(cells.len());
    for cell in cells {
        let cell = cell.filter(|own| own.len() == field.width)?;
        let number = match codec {
            Some(codec) => codec.read(cell).ok().map(|own| own as i64),
            None => digits(cell, blank, minus, zero),
        };
        match number {
            Some(number) => values.push(value_of(number)?),
            None if field.column.nullable && cell.iter().all(|byte| *byte == blank) => {
                nulls.append_n_non_nulls(values.len() - nulls.len());
                nulls.append_null();
                values.push(T::default_value());
            }
            None => return None,
        }
    }
    nulls.append_n_non_nulls(values.len() - nulls.len());
    Some(Arc::new(
        PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(field.column.data_type.arrow()),
    ))
}

/// Blanks, perhaps a minus, and digits.
#[inline]
fn digits(cell: &[u8], blank: u8, minus: u8, zero: u8) -> Option<i64> {
    let rest = &cell[cell.iter().position(|byte| *byte != blank)?..];
    let (sign, digits) =
        rest.strip_prefix(&[minus]).filter(|own| !own.is_empty()).map_or((1, rest), |digits| (-1, digits));
    let add = |size: i64, byte: &u8| {
        Some(byte.wrapping_sub(zero)).filter(|digit| *digit < 10).map(|digit| size * 10 + i64::from(digit))
    };
    digits.iter().try_fold(0, add).map(|size| sign * size)
}
