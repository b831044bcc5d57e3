//! Arrow's values as the drivers bind them, less those that Oracle would store changed.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Float32Type, Float64Type, TimestampMicrosecondType};
use longshore_database::TableColumn;
use longshore_model::convert::to_text;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::calendar::{MICROS_PER_DAY, date_time_of};
use longshore_model::text::number::Digits;
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{DataType, Result};

use crate::charset::{Charset, takes_escapes};
use crate::link::Value;

/// A NUMBER has 20 pairs of digits, counted from the decimal point. The thin driver aborts the process on more.
const MOST_DIGITS: usize = 40;
/// The longest text that can be bound as the argument of a function.
const LONGEST_ARGUMENT: usize = 4000;
/// 5 to 14 October 1582, which Oracle's calendar skips.
const MISSING_DAYS: std::ops::RangeInclusive<i64> = -141_437..=-141_428;

enum Column {
    Numbers(StringArray),
    /// Any other kind, by Arrow's type.
    Plain(ArrayRef),
}

pub struct Values {
    columns: Vec<Column>,
    rows: usize,
}

impl Values {
    /// `charset` is the database's, which is known before any table is.
    pub fn of(columns: &[TableColumn], arrays: &[ArrayRef], charset: Option<&Charset>) -> Result<Self> {
        let utc = TextFormat::standard(Default::default());
        let column = |(own, array): (&TableColumn, &ArrayRef)| {
            if let Some((charset, texts)) = charset.filter(|_| takes_escapes(own)).zip(array.as_string_opt::<i32>()) {
                let escaped: StringArray = texts.iter().map(|text| text.map(|text| charset.escaped(text))).collect();
                return Ok(Column::Plain(std::sync::Arc::new(escaped)));
            }
            Ok(match own.column.data_type {
                DataType::Boolean if own.sql_type != "BOOLEAN" => {
                    Column::Numbers(to_text(&cast(array, &Arrow::Int16)?, DataType::SmallInt, &utc)?)
                }
                DataType::Date => Column::Plain(cast(array, &DataType::Timestamp.arrow())?),
                DataType::Time => Column::Plain(std::sync::Arc::new(to_text(array, DataType::Time, &utc)?)),
                DataType::Real | DataType::Double => Column::Plain(array.clone()),
                data_type if data_type.is_number() => Column::Numbers(to_text(array, data_type, &utc)?),
                _ => Column::Plain(array.clone()),
            })
        };
        let columns = columns.iter().zip(arrays).map(column).collect::<Result<_>>()?;
        Ok(Self { columns, rows: arrays.first().map_or(0, Array::len) })
    }

    pub fn row_after_row(&self) -> Vec<Value<'_>> {
        (0..self.rows).flat_map(|row| self.columns.iter().map(move |column| column.value(row))).collect()
    }
}

impl Column {
    fn value(&self, row: usize) -> Value<'_> {
        let array = match self {
            // Only a key of a lookup can be too long here, and no stored number equals it.
            Self::Numbers(texts) => {
                let text = texts.is_valid(row).then(|| texts.value(row));
                return Value::Number(text.filter(|text| {
                    text.len() < MOST_DIGITS && text.ends_with(char::is_numeric)
                        || parse_failure(text, MOST_DIGITS).is_none()
                }));
            }
            Self::Plain(array) => array,
        };
        let is_valid = array.is_valid(row);
        match array.data_type() {
            Arrow::Boolean => Value::Boolean(is_valid.then(|| array.as_boolean().value(row))),
            Arrow::Float32 => Value::Float(is_valid.then(|| array.as_primitive::<Float32Type>().value(row))),
            Arrow::Float64 => Value::Double(is_valid.then(|| array.as_primitive::<Float64Type>().value(row))),
            Arrow::Binary => Value::Bytes(is_valid.then(|| array.as_binary::<i32>().value(row))),
            Arrow::Utf8 => Value::Text(is_valid.then(|| array.as_string::<i32>().value(row))),
            _ => Value::Timestamp(
                is_valid.then(|| date_time_of(array.as_primitive::<TimestampMicrosecondType>().value(row))),
            ),
        }
    }
}

/// Why a NUMBER that keeps `most` digits cannot hold this.
fn parse_failure(number: &str, most: usize) -> Option<(&'static str, String)> {
    let Ok(digits) = Digits::read(number, None) else {
        return Some((code::INVALID_VALUE, "is not a value of NUMBER; use BINARY_DOUBLE".to_owned()));
    };
    let (digits, places) = digits.significant();
    let exponent = digits.len() as i64 - places;
    // Under an odd exponent the first pair starts with a zero.
    let most = most.min(MOST_DIGITS - usize::from(exponent % 2 != 0));
    if digits.len() > most {
        return Some((code::PRECISION_LOSS, format!("would be rounded to {most} digits by Oracle")));
    }
    let is_in_range = digits.is_empty() || (-129..=126).contains(&exponent);
    (!is_in_range).then(|| (code::OUT_OF_RANGE, "is out of range for NUMBER".to_owned()))
}

pub fn check(columns: &[TableColumn], values: &RecordBatch, charset: &Charset, faults: &mut Faults) -> Result<()> {
    let utc = TextFormat::standard(Default::default());
    for (stored @ TableColumn { column, sql_type, .. }, array) in columns.iter().zip(values.columns()) {
        let text = ColumnText::new(array, column.data_type, &utc)?;
        let mut reject = |row, (code, complaint): (_, String)| {
            faults.add(row, Fault::of_value(code, &column.name, &text.to_text(row), complaint));
        };
        let texts =
            array.as_string_opt::<i32>().into_iter().flatten().enumerate().filter_map(|(row, text)| Some((row, text?)));
        if column.data_type == DataType::AnyDecimal {
            // FLOAT counts binary digits.
            let bits =
                sql_type.strip_prefix("FLOAT(").and_then(|bits| bits.trim_end_matches(')').parse::<usize>().ok());
            let most = bits.map_or(MOST_DIGITS, |bits| (bits * 30_103).div_ceil(100_000).min(MOST_DIGITS));
            texts
                .filter_map(|(row, text)| Some((row, parse_failure(text, most)?)))
                .for_each(|(row, why)| reject(row, why));
        } else if column.data_type.has_date() {
            let micros = cast(array, &DataType::Timestamp.arrow())?;
            for (row, micros) in micros.as_primitive::<TimestampMicrosecondType>().iter().enumerate() {
                if micros.is_some_and(|micros| MISSING_DAYS.contains(&micros.div_euclid(MICROS_PER_DAY))) {
                    reject(row, (code::INVALID_VALUE, "is a day that Oracle's calendar skips".to_owned()));
                }
            }
        } else if takes_escapes(stored) {
            for (row, _) in texts.filter(|(_, text)| charset.escaped(text).chars().count() > LONGEST_ARGUMENT) {
                let complaint = format!("has too many characters that the database's {} lacks", charset.name);
                reject(row, (code::INVALID_VALUE, complaint));
            }
        } else {
            for (row, _) in texts.filter(|(_, text)| !charset.holds(text)) {
                reject(
                    row,
                    (code::INVALID_VALUE, format!("has a character that the database's {} lacks", charset.name)),
                );
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use longshore_model::text::calendar::days_of;

    use super::*;

    #[test]
    fn a_number_has_20_pairs_of_digits_between_the_limits_of_its_exponent() {
        let verdict = |text: &str| parse_failure(text, MOST_DIGITS).map(|(code, _)| code);
        let (large, small) = (|zeros| format!("1{}", "0".repeat(zeros)), |zeros| format!("0.{}1", "0".repeat(zeros)));
        assert_eq!([verdict(&"9".repeat(40)), verdict(&large(125)), verdict(&small(129)), verdict("0.0")], [None; 4]);
        assert_eq!([verdict(&large(126)), verdict(&small(130))], [Some("out_of_range"); 2]);
        assert_eq!(verdict("1.234567890123456789012345678901234567891"), Some("precision_loss"));
        assert_eq!(verdict("NaN"), Some("invalid_value"));
        let thirds = |start: &str, count| verdict(&format!("{start}{}", "3".repeat(count)));
        assert_eq!([thirds("0.", 40), thirds("-3.", 38), thirds("0.0", 39), thirds("33.", 38)], [None; 4]);
        assert_eq!([thirds("0.", 41), thirds("-3.", 39), thirds("0.0", 40)], [Some("precision_loss"); 3]);
    }

    #[test]
    fn the_missing_days_are_those_of_1582() {
        let day = |day| i64::from(days_of(1582, 10, day).unwrap());
        assert_eq!(MISSING_DAYS, day(5)..=day(14));
    }
}
