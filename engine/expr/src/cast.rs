//! One value into another type. The spellings and their limits are the model's.

use std::borrow::Cow;

use chrono_tz::Tz;
use longshore_model::DataType;
use longshore_model::text::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND, TIMESTAMPS};
use longshore_model::text::{self, DecimalMark, ParseFailure, TextFormat, number, temporal};

use crate::operators::exact::Rounding;
use crate::value::{Outcome, Problem};
use crate::{Exact, Value};

/// How much a conversion may lose.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    None,
    /// It may round to a decimal's scale, or to a float.
    Rounding,
    /// It may also take the date or the time of a timestamp.
    Part,
}

pub fn cast<'a>(value: &'a Value<'_>, to: DataType, loss: Loss, zone: Tz) -> Outcome<'a> {
    try_cast(value, to, loss, zone)
        .map_err(|parse_failure| misfit_of(parse_failure, &value.spelled(zone), to, &TextFormat::standard(zone)))
}

pub fn misfit_of(parse_failure: ParseFailure, text: &str, to: DataType, text_format: &TextFormat) -> Box<Problem> {
    let (code, mut complaint) = parse_failure.complaint(to, text, text_format);
    // These remedies are options of read_file.
    if let Some(at) = complaint.find("; set date_format") {
        complaint.replace_range(at.., "; give StringToDate or StringToTimestamp a format, as in '%dd/%mm/%yyyy'");
    } else if let Some(at) = complaint.find("; set decimal_mark") {
        complaint.replace_range(at.., "; remove the comma or make it a point, as with Convert");
    } else if let Some(at) = complaint.find("; if it means NULL") {
        complaint.truncate(at);
    }
    Problem::new(code, format!("{} {complaint}", longshore_model::names::quote_value(text)))
}

#[inline]
pub fn try_cast<'a>(value: &'a Value<'_>, to: DataType, loss: Loss, zone: Tz) -> Result<Value<'a>, ParseFailure> {
    let rounds = loss != Loss::None;
    Ok(match (value, to) {
        (Value::Null, _)
        | (Value::Boolean(_), DataType::Boolean)
        | (Value::Exact(_) | Value::Digits(_), DataType::AnyDecimal)
        | (Value::Double(_), DataType::Double)
        | (Value::Text(_), DataType::Text)
        | (Value::Bytes(_), DataType::Binary)
        | (Value::Date(_), DataType::Date)
        | (Value::Time(_), DataType::Time)
        | (Value::Timestamp(_), DataType::Timestamp)
        | (Value::Instant(_), DataType::TimestampTz) => value.borrowed(),
        (Value::Exact(number), DataType::Decimal(precision, scale)) => {
            Value::Exact(number.fitted(precision, scale, rounds.then_some(Rounding::Nearest))?)
        }
        (Value::Exact(number), _) if to.is_integer() => Value::Exact(number.as_integer(to)?),
        (Value::Exact(number), DataType::Double) if rounds => Value::Double(number.to_double()),
        (Value::Double(value), DataType::Real) if rounds => match *value as f32 {
            real if real.is_infinite() && value.is_finite() => return Err(ParseFailure::OutOfRange),
            real => Value::of_real(real),
        },
        (Value::Boolean(value), _) if to.is_number() => {
            try_cast(&i64::from(*value).into(), to, loss, zone)?.into_owned()
        }
        (Value::Date(days), DataType::Timestamp | DataType::TimestampTz) => {
            try_cast(&Value::Timestamp(i64::from(*days) * MICROS_PER_DAY), to, loss, zone)?.into_owned()
        }
        (Value::Timestamp(micros), DataType::TimestampTz) => {
            Value::Instant(in_range(calendar::instant_of(*micros, zone)?)?)
        }
        (Value::Instant(micros), DataType::Date | DataType::Time | DataType::Timestamp) => {
            let clock = in_range(micros + i64::from(calendar::offset_at(*micros, zone)) * MICROS_PER_SECOND)?;
            try_cast(&Value::Timestamp(clock), to, loss, zone)?.into_owned()
        }
        (Value::Timestamp(micros), DataType::Date) if loss == Loss::Part || micros % MICROS_PER_DAY == 0 => {
            Value::Date(micros.div_euclid(MICROS_PER_DAY) as i32)
        }
        (Value::Timestamp(micros), DataType::Time) if loss == Loss::Part => {
            Value::Time(micros.rem_euclid(MICROS_PER_DAY))
        }
        (Value::Text(text), _) => parse(Cow::Borrowed(text), to, rounds, &TextFormat::standard(zone))?,
        _ => parse(value.spelled(zone).into(), to, rounds, &TextFormat::standard(zone))?,
    })
}

pub fn in_range(micros: i64) -> Result<i64, ParseFailure> {
    if TIMESTAMPS.contains(&micros) { Ok(micros) } else { Err(ParseFailure::OutOfRange) }
}

pub fn parse<'a>(
    text: Cow<'a, str>,
    to: DataType,
    rounds: bool,
    text_format: &TextFormat,
) -> Result<Value<'a>, ParseFailure> {
    let mark = text_format.decimal_mark;
    Ok(match to {
        DataType::Boolean => Value::Boolean(text::parse_boolean(&text)?),
        DataType::SmallInt | DataType::Integer | DataType::BigInt => {
            Value::Exact(Exact::whole(number::parse_integer::<i64>(&text, mark)?).as_integer(to)?)
        }
        DataType::Decimal(precision, scale) => {
            Value::Exact(match number::parse_decimal(&text, mark, precision, scale) {
                Err(ParseFailure::Inexact) if rounds => {
                    Exact::rounded_from(&text, mark, precision, scale, Rounding::Nearest)?
                }
                digits => Exact { digits: digits?, scale },
            })
        }
        DataType::AnyDecimal => {
            let digits = number::parse_any_decimal(&text, mark)?;
            Exact::parse(&digits).map_or(Value::Digits(digits.into()), Value::Exact)
        }
        DataType::Real => Value::of_real(float(&text, mark, rounds, number::parse_float(&text, mark))?),
        DataType::Double => Value::Double(float(&text, mark, rounds, number::parse_float(&text, mark))?),
        DataType::Text => Value::Text(text),
        DataType::Varchar(length) => text::parse_varchar(&text, length).map(drop).map(|()| Value::Text(text))?,
        DataType::Char(length) => text::parse_char(&text, length)?.to_owned().into(),
        DataType::Binary => Value::Bytes(text::parse_binary(&text)?.into()),
        DataType::Date => Value::Date(temporal::parse_date(&text, text_format)?),
        DataType::Time => Value::Time(temporal::parse_time(&text, text_format)?),
        DataType::Timestamp => Value::Timestamp(temporal::parse_timestamp(&text, text_format)?),
        DataType::TimestampTz => Value::Instant(temporal::parse_timestamp_tz(&text, text_format)?),
    })
}

fn float<T: std::str::FromStr>(
    text: &str,
    mark: Option<DecimalMark>,
    rounds: bool,
    exact: Result<T, ParseFailure>,
) -> Result<T, ParseFailure> {
    match exact {
        Err(ParseFailure::Inexact) if rounds => {
            number::parse_any_decimal(text, mark)?.parse().map_err(|_| ParseFailure::Invalid)
        }
        other => other,
    }
}
