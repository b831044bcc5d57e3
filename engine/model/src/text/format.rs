//! Values as text: those of an Arrow array, or one at a time.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::buffer::NullBuffer;
use chrono_tz::Tz;

use super::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND, TIMESTAMPS};
pub use super::digits::{write_decimal, write_padded};
use super::{DecimalMark, TextFormat};
use crate::{DataType, Result, Typed};

/// Writes the values of one column without allocating. In the standard spelling, reading the text gives the value back.
pub struct ColumnText<'a> {
    values: Typed<'a>,
    nulls: Option<&'a NullBuffer>,
    text_format: &'a TextFormat,
    mark: u8,
}

impl<'a> ColumnText<'a> {
    pub fn new(array: &'a ArrayRef, data_type: DataType, text_format: &'a TextFormat) -> Result<Self> {
        let values = Typed::checked(array, data_type)?;
        Ok(Self {
            values,
            nulls: array.nulls(),
            text_format,
            mark: text_format.decimal_mark.map_or(b'.', DecimalMark::byte),
        })
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the UTF-8 text of a value that is not NULL.
    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        match self.values {
            Typed::Boolean(values) => out.extend_from_slice(if values.value(row) { b"true" } else { b"false" }),
            Typed::SmallInt(values) => write_decimal(values[row].into(), 0, self.mark, out),
            Typed::Integer(values) => write_decimal(values[row].into(), 0, self.mark, out),
            Typed::BigInt(values) => write_decimal(values[row].into(), 0, self.mark, out),
            Typed::Decimal(values, scale) => write_decimal(values[row], scale.into(), self.mark, out),
            Typed::AnyDecimal(values) => write_with_mark(values.value(row), self.mark, out),
            Typed::Real(values) => write_float(values[row], self.mark, out),
            Typed::Double(values) => write_float(values[row], self.mark, out),
            Typed::Text(values) => write_text(values, row, out),
            Typed::Binary(values) => write_hex(values.value(row), out),
            Typed::Date(values) => match &self.text_format.date_format {
                None => write_date(values[row], out),
                Some(format) => format.write(i64::from(values[row]) * MICROS_PER_DAY, 0, out),
            },
            Typed::Time(values) => match &self.text_format.time_format {
                None => write_time(values[row], out),
                Some(format) => format.write(values[row], 0, out),
            },
            Typed::Timestamp(values) => write_timestamp(values[row], None, self.text_format, out),
            Typed::TimestampTz(values) => {
                write_timestamp(
                    values[row],
                    Some(written_offset(values[row], self.text_format.zone)),
                    self.text_format,
                    out,
                );
            }
        }
    }

    /// The text of one value, for a message. NULL is `NULL`.
    pub fn to_text(&self, row: usize) -> String {
        if self.is_null(row) {
            return "NULL".to_owned();
        }
        let mut text = Vec::new();
        self.write(row, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }
}

fn write_with_mark(number: &str, mark: u8, out: &mut Vec<u8>) {
    out.extend(number.bytes().map(|byte| if byte == b'.' { mark } else { byte }));
}

/// The fewest digits that read back as the same value.
pub fn write_float(value: impl ryu::Float, mark: u8, out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    match buffer.format(value) {
        "inf" => out.extend_from_slice(b"Infinity"),
        "-inf" => out.extend_from_slice(b"-Infinity"),
        text => write_with_mark(text.strip_suffix(".0").unwrap_or(text), mark, out),
    }
}

/// The offset that an instant is written with. At the very ends of the calendar, only UTC has a four-digit year.
pub fn written_offset(instant: i64, zone: Tz) -> i32 {
    let offset = calendar::offset_at(instant, zone);
    if TIMESTAMPS.contains(&(instant + i64::from(offset) * MICROS_PER_SECOND)) { offset } else { 0 }
}

pub fn write_timestamp(micros: i64, offset: Option<i32>, text_format: &TextFormat, out: &mut Vec<u8>) {
    let wall_clock = micros + i64::from(offset.unwrap_or(0)) * MICROS_PER_SECOND;
    match text_format.timestamp_pattern() {
        None => write_date(wall_clock.div_euclid(MICROS_PER_DAY) as i32, out),
        Some(format) => {
            match offset {
                Some(offset) => format.write(micros, offset, out),
                None => format.write_wall_clock(micros, text_format.zone, out),
            }
            if format.has_time() || text_format.timestamp_format.is_some() {
                return;
            }
        }
    }
    out.push(b' ');
    write_time(wall_clock.rem_euclid(MICROS_PER_DAY), out);
    if let Some(offset) = offset {
        write_offset(offset, out);
    }
}

/// The bytes of all values of a column, one after another.
pub fn all_bytes(values: &StringArray) -> &[u8] {
    let offsets = values.value_offsets();
    &values.value_data()[offsets[0] as usize..offsets[offsets.len() - 1] as usize]
}

#[inline(always)]
pub fn write_text(texts: &StringArray, row: usize, out: &mut Vec<u8>) {
    let [start, end] = [row, row + 1].map(|at| texts.value_offsets()[at] as usize);
    write_part(texts.value_data(), start..end, out);
}

/// What [`write_part`] may need of room beyond the part.
pub const SPARE_ROOM: usize = 48;

/// A short part is copied with what follows it, and cut back: that needs no call and no branch on its length.
#[inline(always)]
pub fn write_part(bytes: &[u8], part: Range<usize>, out: &mut Vec<u8>) {
    match bytes[part.start..].first_chunk::<SPARE_ROOM>() {
        Some(block) if part.len() <= block.len() => {
            let length = out.len() + part.len();
            out.extend_from_slice(block);
            out.truncate(length);
        }
        _ => out.extend_from_slice(&bytes[part]),
    }
}

pub fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"\\x");
    let start = out.len();
    out.resize(start + bytes.len() * 2, 0);
    // The slice has exactly the length that the encoder asks for.
    let _ = hex::encode_to_slice(bytes, &mut out[start..]);
}

/// Of a value below 100.
#[inline]
fn two_digits(value: u32) -> [u8; 2] {
    const PAIRS: [[u8; 2]; 128] = {
        let mut pairs = [[0; 2]; 128];
        let mut at = 0;
        while at < pairs.len() {
            pairs[at] = [b'0' + (at / 10 % 10) as u8, b'0' + (at % 10) as u8];
            at += 1;
        }
        pairs
    };
    PAIRS[value as usize % PAIRS.len()]
}

#[inline]
pub fn write_date(days: i32, out: &mut Vec<u8>) {
    let (year, month, day) = calendar::fields_of(days);
    let [[y1, y2], [y3, y4], [m1, m2], [d1, d2]] = [year / 100, year % 100, month, day].map(two_digits);
    out.extend_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]);
}

pub fn write_time(micros: i64, out: &mut Vec<u8>) {
    let seconds = (micros / MICROS_PER_SECOND) as u32;
    let fraction = (micros % MICROS_PER_SECOND) as u32;
    let [[h1, h2], [m1, m2], [s1, s2]] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(two_digits);
    out.extend_from_slice(&[h1, h2, b':', m1, m2, b':', s1, s2]);
    if fraction > 0 {
        out.push(b'.');
        out.extend_from_slice([fraction / 10_000, fraction / 100 % 100, fraction % 100].map(two_digits).as_flattened());
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn write_offset(offset: i32, out: &mut Vec<u8>) {
    let seconds = offset.unsigned_abs();
    let [[h1, h2], [m1, m2], [s1, s2]] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(two_digits);
    out.extend_from_slice(&[if offset < 0 { b'-' } else { b'+' }, h1, h2, b':', m1, m2]);
    if !seconds.is_multiple_of(60) {
        out.extend_from_slice(&[b':', s1, s2]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Column;
    use crate::rejects::Faults;
    use crate::text::parse_column;

    fn respelled(data_type: &str, text: &str, text_format: &TextFormat) -> String {
        let column = Column::new("c", data_type.parse().unwrap());
        let array =
            parse_column(&column, &TextFormat::standard(Tz::UTC), [Some(text)].into_iter(), &mut Faults::default());
        ColumnText::new(&array, column.data_type, text_format).unwrap().to_text(0)
    }

    #[test]
    fn the_standard_spelling_reads_back_unchanged() {
        for (data_type, texts) in [
            ("boolean", &["true", "false"][..]),
            ("bigint", &["-9223372036854775808", "0"]),
            ("decimal(38,12)", &["12345678901234567890123456.123456789012", "-0.000000000001", "0.000000000000"]),
            ("decimal(5,0)", &["-12345", "0"]),
            ("decimal", &["0.10", "NaN", "-Infinity"]),
            ("real", &["0.1", "3.4028235e38", "-0"]),
            ("double", &["100", "1e-7", "NaN", "-Infinity", "0.30000000000000004"]),
            ("binary", &["\\x", "\\x00ff"]),
            ("date", &["0001-01-01", "9999-12-31"]),
            ("time", &["00:00:00", "23:59:59.00001"]),
            ("timestamp", &["1955-06-07 08:09:10.25", "9999-12-31 23:59:59.999999"]),
            ("timestamptz", &["0001-01-01 00:00:00+00:00"]),
        ] {
            for text in texts {
                assert_eq!(respelled(data_type, text, &TextFormat::standard(Tz::UTC)), *text);
            }
        }
    }

    #[test]
    fn a_text_of_any_length_is_written_without_its_neighbours() {
        let texts: Vec<_> = (0..60).chain((0..60).rev()).map(|length| "xyz".repeat(20)[..length].to_owned()).collect();
        let array = StringArray::from(texts.clone()).slice(1, 119);
        let mut out = Vec::new();
        (0..array.len()).for_each(|row| write_text(&array, row, &mut out));
        assert_eq!(out, texts.concat().as_bytes());
    }

    #[test]
    fn zoned_timestamps_are_written_in_the_zone_of_the_job() {
        let berlin = TextFormat::standard(Tz::Europe__Berlin);
        assert_eq!(respelled("timestamptz", "2026-07-01 00:00Z", &berlin), "2026-07-01 02:00:00+02:00");
        assert_eq!(respelled("timestamptz", "1800-01-01 00:00Z", &berlin), "1800-01-01 00:53:28+00:53:28");
        assert_eq!(respelled("timestamptz", "9999-12-31 23:59Z", &berlin), "9999-12-31 23:59:00+00:00");
    }

    #[test]
    fn a_date_format_does_not_cost_a_timestamp_its_time() {
        let date_format = Some("%dd.%mm.%yyyy".parse().unwrap());
        let german =
            TextFormat { date_format, decimal_mark: Some(DecimalMark::Comma), ..TextFormat::standard(Tz::UTC) };
        assert_eq!(respelled("timestamp", "2026-01-31 08:05:00.25", &german), "31.01.2026 08:05:00.25");
        assert_eq!(respelled("decimal(6,2)", "1234.5", &german), "1234,50");
    }
}
