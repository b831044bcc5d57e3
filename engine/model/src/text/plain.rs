//! The usual case of [`parse_column`](super::parse_column): numbers and dates that are spelled plainly, and all fit.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, NullBufferBuilder, PrimitiveArray};
use arrow::datatypes::{Date32Type, Decimal128Type, Int16Type, Int32Type, Int64Type, TimestampMicrosecondType};

use super::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, days_of};
use super::digits::ZEROS;
use super::number::{POWERS_OF_TEN, short_plain};
use super::temporal::iso_date;
use super::{DecimalMark, TextFormat};
use crate::{Column, DataType};

/// A value for each of `cells`, which are parts of `text`. An empty one is NULL. `None` unless all are plain.
pub fn parse_plain(
    column: &Column,
    text_format: &TextFormat,
    text: &[u8],
    cells: impl ExactSizeIterator<Item = Range<usize>>,
) -> Option<ArrayRef> {
    let mark = text_format.decimal_mark;
    match column.data_type {
        DataType::SmallInt => array::<Int16Type>(column, cells, |cell| whole(plain_number(text, cell, mark)?)),
        DataType::Integer => array::<Int32Type>(column, cells, |cell| whole(plain_number(text, cell, mark)?)),
        DataType::BigInt => array::<Int64Type>(column, cells, |cell| whole(plain_number(text, cell, mark)?)),
        DataType::Decimal(precision, scale) => {
            let limit = 10_u64.saturating_pow(precision.into());
            // By the count of places that a value is given with.
            let factors: Vec<_> =
                (0..=scale).rev().map(|zeros| i64::try_from(POWERS_OF_TEN[usize::from(zeros)])).collect();
            array::<Decimal128Type>(column, cells, |cell| {
                let (digits, places) = plain_number(text, cell, mark)?;
                let value = digits.checked_mul(factors.get(places)?.ok()?)?;
                (value.unsigned_abs() < limit).then_some(value.into())
            })
        }
        DataType::Date if text_format.date_format.is_none() => {
            array::<Date32Type>(column, cells, |cell| plain_date(text, cell))
        }
        DataType::Timestamp if text_format.timestamp_pattern().is_none() => {
            array::<TimestampMicrosecondType>(column, cells, |cell| plain_timestamp(text, cell))
        }
        _ => None,
    }
}

#[inline(never)]
fn array<T: ArrowPrimitiveType>(
    column: &Column,
    cells: impl ExactSizeIterator<Item = Range<usize>>,
    parse: impl Fn(Range<usize>) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let mut values = vec![T::default_value(); cells.len()];
    let mut nulls = NullBufferBuilder::new(cells.len());
    for (row, (value, cell)) in values.iter_mut().zip(cells).enumerate() {
        if cell.is_empty() {
            column.nullable.then_some(())?;
            nulls.append_n_non_nulls(row - nulls.len());
            nulls.append_null();
        } else {
            *value = parse(cell)?;
        }
    }
    nulls.append_n_non_nulls(values.len() - nulls.len());
    Some(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(column.data_type.arrow())))
}

#[inline(always)]
fn whole<T: TryFrom<i64>>((digits, places): (i64, usize)) -> Option<T> {
    T::try_from(digits).ok().filter(|_| places == 0)
}

/// The days since 1970 of a cell that is just an ISO date.
#[inline(always)]
pub fn plain_date(text: &[u8], cell: Range<usize>) -> Option<i32> {
    let (year, month, day) = iso_date(text.get(cell).filter(|date| date.len() == 10)?)?;
    days_of(year, month, day).ok()
}

/// The microseconds since 1970 of a cell that is just an ISO date and a time with seconds and up to six places.
#[inline(always)]
fn plain_timestamp(text: &[u8], cell: Range<usize>) -> Option<i64> {
    let (start, fraction) = text.get(cell)?.split_first_chunk::<19>()?;
    let [.., b' ' | b'T', h1, h2, b':', m1, m2, b':', s1, s2] = *start else { return None };
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit & 0xf)))
    };
    let micros = match fraction {
        [] => 0,
        [b'.', places @ ..] if (1..=6).contains(&places.len()) => number(places)? * 10_i64.pow(6 - places.len() as u32),
        _ => return None,
    };
    let (hour @ ..24, minute @ ..60, second @ ..60) = (number(&[h1, h2])?, number(&[m1, m2])?, number(&[s1, s2])?)
    else {
        return None;
    };
    let days = i64::from(plain_date(start, 0..10)?);
    Some(days * MICROS_PER_DAY + ((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND + micros)
}

/// The digits of a cell that has an optional minus, up to 18 digits and an optional mark, and the count of those after
/// the mark. Up to eight bytes are taken as one word, with what follows them shifted out.
#[inline(always)]
pub fn plain_number(text: &[u8], cell: Range<usize>, mark: Option<DecimalMark>) -> Option<(i64, usize)> {
    if let (length @ 1..=8, Some(word)) = (cell.end - cell.start, text.get(cell.start..)?.first_chunk()) {
        let digits = (u64::from_le_bytes(*word) ^ ZEROS) << (64 - 8 * length);
        // The top bit of each byte that is above 9.
        let strays = (digits | digits.wrapping_add(u64::from_ne_bytes([0x76; 8]))) & u64::from_ne_bytes([0x80; 8]);
        if strays == 0 {
            return Some((joined(digits), 0));
        }
        let bit = strays.trailing_zeros() - 7;
        let mark = mark.map_or(b'.', DecimalMark::byte);
        if strays & (strays - 1) == 0 && (digits >> bit) as u8 == mark ^ b'0' && bit < 56 {
            let before = (1 << bit) - 1;
            return Some((joined((digits & before) << 8 | digits & !before << 8), 7 - bit as usize / 8));
        }
    }
    short_plain(text.get(cell)?, mark)
}

/// The value of eight digits, with the first in the lowest byte.
#[inline(always)]
fn joined(digits: u64) -> i64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let halves = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (halves.wrapping_mul(10_000 << 32 | 1) >> 32).cast_signed()
}

#[cfg(test)]
mod tests {
    use chrono_tz::Tz;
    use longshore_fuzz::{matching, search};
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::rejects::Faults;
    use crate::text::parse_column;

    /// Whether the plain way takes `value`. If so, the general way gives the same.
    fn is_plain(data_type: &str, value: &str, decimal_mark: Option<DecimalMark>, after: &str) -> bool {
        let column = Column::new("c", data_type.parse().unwrap());
        let text_format = TextFormat { decimal_mark, ..TextFormat::unknown(Tz::UTC) };
        let mut faults = Faults::default();
        let text = format!("9{value}{after}");
        let plain = parse_plain(&column, &text_format, text.as_bytes(), [0..0, 1..1 + value.len()].into_iter());
        let general = parse_column(&column, &text_format, [None, Some(value)].into_iter(), &mut faults);
        assert!(plain.iter().all(|plain| faults.is_empty() && **plain == *general), "{value:?} as {data_type}");
        plain.is_some()
    }

    #[test]
    fn usual_values_are_plain() {
        for (data_type, values) in [
            ("bigint", &["0", "12345678", "123456789", "-5"][..]),
            ("decimal(9,2)", &["7", "0.04", "26734.03", ".5", "-1234567.8"]),
            ("date", &["0001-01-01", "2024-02-29", "9999-12-31"]),
            ("timestamp", &["0001-01-01 00:00:00", "2024-02-29T23:59:59.5", "9999-12-31 23:59:59.999999"]),
        ] {
            assert!(values.iter().all(|value| is_plain(data_type, value, None, "99999999")), "{data_type}");
        }
    }

    #[test]
    fn what_is_plain_is_read_as_in_general() {
        let types = ["smallint", "bigint", "decimal(4,2)", "decimal(9,0)", "decimal(19,3)", "decimal(38,20)", "date"];
        let marks = [None, Some(DecimalMark::Point), Some(DecimalMark::Comma)];
        let values = prop_oneof![
            matching("-?[0-9]{1,5}([.,][0-9]{0,4})?"),
            matching("[0-9]{0,12}[0-9.,:/ é-][0-9]{0,7}"),
            matching("[0-2][0-9]{3}-[01][0-9:]-[0-3][0-9/]"),
        ];
        let inputs = (select(types.to_vec()), values, select(marks.to_vec()), matching("[0-9.,]{0,8}"));
        search(5000, inputs, |(data_type, value, mark, after)| _ = is_plain(data_type, &value, mark, &after));
        let timestamps =
            matching("[0-2]0[0-9]4-[01][0-2]-[0-3][019][ Tt][0-2][0349]:[056][09]:[056][09:]([.,][0-9Z]{0,7})?");
        search(5000, timestamps, |value| _ = is_plain("timestamp", &value, None, ""));
    }
}
