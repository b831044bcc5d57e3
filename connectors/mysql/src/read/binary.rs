//! Numbers, dates and times as a prepared statement gives them.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use longshore_model::text::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, days_of};
use longshore_model::{Column, DataType};
use mysql_common::constants::{ColumnFlags, ColumnType};
use mysql_common::packets;

use super::{Cell, nulls_of};

/// How the values of one column come.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    /// As text, or as the bytes of a binary column.
    Text,
    /// As text that is never empty.
    Decimal,
    Integer {
        width: u8,
        is_unsigned: bool,
    },
    /// It has `places` if it is declared with them.
    Float {
        width: u8,
        places: Option<u8>,
    },
    Date,
    DateTime,
    Time,
}

impl Encoding {
    pub fn of(column: &packets::Column) -> Self {
        const MOST_PLACES: u8 = 30;
        let integer = |width| Self::Integer { width, is_unsigned: column.flags().contains(ColumnFlags::UNSIGNED_FLAG) };
        let places = Some(column.decimals()).filter(|places| *places <= MOST_PLACES);
        match column.column_type() {
            ColumnType::MYSQL_TYPE_TINY => integer(1),
            ColumnType::MYSQL_TYPE_SHORT | ColumnType::MYSQL_TYPE_YEAR => integer(2),
            ColumnType::MYSQL_TYPE_INT24 | ColumnType::MYSQL_TYPE_LONG => integer(4),
            ColumnType::MYSQL_TYPE_LONGLONG => integer(8),
            ColumnType::MYSQL_TYPE_FLOAT => Self::Float { width: 4, places },
            ColumnType::MYSQL_TYPE_DOUBLE => Self::Float { width: 8, places },
            ColumnType::MYSQL_TYPE_DECIMAL | ColumnType::MYSQL_TYPE_NEWDECIMAL => Self::Decimal,
            ColumnType::MYSQL_TYPE_DATE | ColumnType::MYSQL_TYPE_NEWDATE => Self::Date,
            ColumnType::MYSQL_TYPE_DATETIME | ColumnType::MYSQL_TYPE_TIMESTAMP => Self::DateTime,
            ColumnType::MYSQL_TYPE_TIME => Self::Time,
            _ => Self::Text,
        }
    }

    /// `None` where each value has its length before it.
    #[inline]
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Integer { width, .. } | Self::Float { width, .. } => Some(width.into()),
            _ => None,
        }
    }

    /// A value as the server would print it, but with all digits of a float. `None` if it is none.
    pub fn text(self, value: &[u8]) -> Option<String> {
        let fraction = |micros| if micros == 0 { String::new() } else { format!(".{micros:06}") };
        Some(match self {
            Self::Text | Self::Decimal => String::from_utf8_lossy(value).into_owned(),
            Self::Integer { is_unsigned, .. } => integer(value, is_unsigned)?.to_string(),
            Self::Float { places: Some(places), .. } => format!("{:.*}", places.into(), float(value)?),
            Self::Float { width: 4, .. } => (float(value)? as f32).to_string(),
            Self::Float { .. } => float(value)?.to_string(),
            Self::Date | Self::DateTime => {
                let ([year, month, day, hour, minute, second], micros) = date_time(value)?;
                let time = format!(" {hour:02}:{minute:02}:{second:02}{}", fraction(micros));
                format!("{year:04}-{month:02}-{day:02}{}", if self == Self::Date { "" } else { &time })
            }
            Self::Time => {
                let [is_negative, d1, d2, d3, d4, hour, minute, second, micros @ ..] = padded::<12>(value)?;
                let hours = 24 * u64::from(u32::from_le_bytes([d1, d2, d3, d4])) + u64::from(hour);
                let sign = if is_negative == 0 { "" } else { "-" };
                format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(u32::from_le_bytes(micros)))
            }
        })
    }
}

/// The server leaves out the last fields of a date or time where they are zero.
#[inline(always)]
fn padded<const N: usize>(value: &[u8]) -> Option<[u8; N]> {
    let mut whole = [0; N];
    whole.get_mut(..value.len())?.copy_from_slice(value);
    Some(whole)
}

#[inline(always)]
fn integer(value: &[u8], is_unsigned: bool) -> Option<i128> {
    let (signed, unsigned): (i64, u64) = match *value {
        [a] => (a.cast_signed().into(), a.into()),
        [a, b] => (i16::from_le_bytes([a, b]).into(), u16::from_le_bytes([a, b]).into()),
        [a, b, c, d] => (i32::from_le_bytes([a, b, c, d]).into(), u32::from_le_bytes([a, b, c, d]).into()),
        _ => (i64::from_le_bytes(value.try_into().ok()?), u64::from_le_bytes(value.try_into().ok()?)),
    };
    Some(if is_unsigned { unsigned.into() } else { signed.into() })
}

#[inline(always)]
fn float(value: &[u8]) -> Option<f64> {
    match *value {
        [a, b, c, d] => Some(f32::from_le_bytes([a, b, c, d]).into()),
        _ => value.try_into().ok().map(f64::from_le_bytes),
    }
}

/// The fields from the year to the second, and the microseconds.
#[inline(always)]
fn date_time(value: &[u8]) -> Option<([u32; 6], u32)> {
    let [low, high, month, day, hour, minute, second, micros @ ..] = match *value {
        [low, high, month, day] => [low, high, month, day, 0, 0, 0, 0, 0, 0, 0],
        _ => padded::<11>(value)?,
    };
    let year = u16::from_le_bytes([low, high]).into();
    Some(([year, month.into(), day.into(), hour.into(), minute.into(), second.into()], u32::from_le_bytes(micros)))
}

#[inline(always)]
fn days(value: &[u8]) -> Option<i32> {
    let ([year @ 1..=9999, month, day, 0, 0, 0], 0) = date_time(value)? else { return None };
    days_of(year, month, day).ok()
}

#[inline(always)]
fn micros(value: &[u8]) -> Option<i64> {
    let ([year @ 1..=9999, month, day, hour @ ..24, minute @ ..60, second @ ..60], micros @ ..1_000_000) =
        date_time(value)?
    else {
        return None;
    };
    let seconds = i64::from((hour * 60 + minute) * 60 + second);
    Some(i64::from(days_of(year, month, day).ok()?) * MICROS_PER_DAY + seconds * MICROS_PER_SECOND + i64::from(micros))
}

/// `None` unless the `cells` are of the type of `column`, and all fit it.
pub fn plain_array(encoding: Encoding, bytes: &[u8], cells: &[Cell], column: &Column) -> Option<ArrayRef> {
    let cells = Cells { bytes, cells, column };
    match (encoding, column.data_type) {
        (Encoding::Integer { is_unsigned, .. }, data_type) => match data_type {
            DataType::SmallInt => cells.array::<Int16Type>(|value| integer(value, is_unsigned)?.try_into().ok()),
            DataType::Integer => cells.array::<Int32Type>(|value| integer(value, is_unsigned)?.try_into().ok()),
            DataType::BigInt => cells.array::<Int64Type>(|value| integer(value, is_unsigned)?.try_into().ok()),
            DataType::Decimal(20.., 0) => cells.array::<Decimal128Type>(|value| integer(value, is_unsigned)),
            _ => None,
        },
        (Encoding::Float { width: 4, .. }, DataType::Real) => {
            cells.array::<Float32Type>(|value| value.try_into().ok().map(f32::from_le_bytes))
        }
        (Encoding::Float { .. }, DataType::Double) => cells.array::<Float64Type>(float),
        (Encoding::Date, DataType::Date) => cells.array::<Date32Type>(days),
        // The session is in UTC.
        (Encoding::DateTime, DataType::Timestamp | DataType::TimestampTz) => {
            cells.array::<TimestampMicrosecondType>(micros)
        }
        _ => None,
    }
}

struct Cells<'a> {
    bytes: &'a [u8],
    cells: &'a [Cell],
    column: &'a Column,
}

impl Cells<'_> {
    fn array<T: ArrowPrimitiveType>(&self, decode: impl Fn(&[u8]) -> Option<T::Native>) -> Option<ArrayRef> {
        let nulls = nulls_of(self.cells);
        if nulls.is_some() && !self.column.nullable {
            return None;
        }
        let mut values = vec![T::default_value(); self.cells.len()];
        for (value, cell) in values.iter_mut().zip(self.cells).filter(|(_, cell)| **cell != Cell::NULL) {
            *value = decode(&self.bytes[cell.range()])?;
        }
        Some(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(self.column.data_type.arrow())))
    }
}
