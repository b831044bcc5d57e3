//! Single values, and why one cannot be had.

use std::borrow::Cow;
use std::sync::Arc;

use chrono_tz::Tz;
use longshore_model::rejects::{Fault, code};
use longshore_model::text::{Pattern, TextFormat, format};
use longshore_model::{Error, names};
use regex::Regex;

use crate::Exact;

#[derive(Debug, Clone, Default)]
pub enum Value<'a> {
    #[default]
    Null,
    Boolean(bool),
    /// An integer or a decimal.
    Exact(Exact),
    /// A bare `decimal` that is no [`Exact`]: too long, or not a number.
    Digits(Cow<'a, str>),
    Double(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Days since 1970.
    Date(i32),
    /// These three count microseconds.
    Time(i64),
    Timestamp(i64),
    Instant(i64),
    /// Only arguments of functions are of these two kinds.
    Format(Pattern),
    Regex(Arc<Regex>),
}

impl Value<'_> {
    /// The real 0.1 is the double 0.1, as in every other conversion.
    pub(crate) fn of_real(real: f32) -> Self {
        Self::Double(format!("{real:e}").parse().unwrap_or(real.into()))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether the value of a condition is true.
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Boolean(true))
    }

    /// With another of its type. Neither is NULL.
    pub fn compare(&self, other: &Value<'_>) -> Result<std::cmp::Ordering, Error> {
        crate::operators::compare(self, other).map_err(|problem| problem.into_error())
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Digits(text) => Value::Digits(text.into_owned().into()),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Null => Value::Null,
            Self::Boolean(value) => Value::Boolean(value),
            Self::Exact(value) => Value::Exact(value),
            Self::Double(value) => Value::Double(value),
            Self::Date(value) => Value::Date(value),
            Self::Time(value) => Value::Time(value),
            Self::Timestamp(value) => Value::Timestamp(value),
            Self::Instant(value) => Value::Instant(value),
            Self::Format(value) => Value::Format(value),
            Self::Regex(value) => Value::Regex(value),
        }
    }

    /// The same value, without a copy of its text.
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            other => other.clone(),
        }
    }

    /// Appends its standard spelling.
    pub fn write(&self, zone: Tz, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.extend_from_slice(b"NULL"),
            Self::Boolean(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
            Self::Exact(number) => format::write_decimal(number.digits, number.scale.into(), b'.', out),
            Self::Digits(text) | Self::Text(text) => out.extend_from_slice(text.as_bytes()),
            Self::Double(value) => format::write_float(*value, b'.', out),
            Self::Bytes(bytes) => format::write_hex(bytes, out),
            Self::Date(days) => format::write_date(*days, out),
            Self::Time(micros) => format::write_time(*micros, out),
            Self::Timestamp(micros) => format::write_timestamp(*micros, None, &TextFormat::standard(zone), out),
            Self::Instant(micros) => {
                format::write_timestamp(
                    *micros,
                    Some(format::written_offset(*micros, zone)),
                    &TextFormat::standard(zone),
                    out,
                );
            }
            Self::Format(pattern) => out.extend_from_slice(pattern.to_string().as_bytes()),
            Self::Regex(regex) => out.extend_from_slice(regex.as_str().as_bytes()),
        }
    }

    pub fn spelled(&self, zone: Tz) -> String {
        let mut bytes = Vec::new();
        self.write(zone, &mut bytes);
        String::from_utf8(bytes).unwrap_or_default()
    }
}

impl From<i64> for Value<'_> {
    fn from(value: i64) -> Self {
        Self::Exact(Exact::whole(value))
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

/// It is boxed, so that a result is no larger than its value.
pub type Outcome<'a> = Result<Value<'a>, Box<Problem>>;

#[derive(Debug)]
pub enum Problem {
    /// It rejects the row.
    Fault(Fault),
    /// It fails the job.
    Fatal(Error),
}

impl Problem {
    pub fn new(code: &'static str, reason: impl Into<String>) -> Box<Self> {
        Box::new(Self::Fault(Fault::new(code, reason)))
    }

    /// `complaint` goes on from the value, as in "is not a weekday".
    pub fn invalid(value: &str, complaint: &str) -> Box<Self> {
        Self::new(code::INVALID_VALUE, format!("{} {complaint}", names::quote_value(value)))
    }

    pub fn overflow() -> Box<Self> {
        Self::new(code::OUT_OF_RANGE, "overflow: the result is out of range")
    }

    pub fn division_by_zero() -> Box<Self> {
        Self::new(code::DIVISION_BY_ZERO, "division by zero")
    }

    /// For a place where there is no row to reject.
    pub fn into_error(self) -> Error {
        match self {
            Self::Fault(fault) => Error::new(fault.reason),
            Self::Fatal(error) => error,
        }
    }

    /// Says where a fault arose, as in "Sqrt".
    pub fn within(mut self: Box<Self>, place: &str) -> Box<Self> {
        if let Self::Fault(fault) = &mut *self {
            fault.reason = format!("{place}: {}", fault.reason);
        }
        self
    }
}

impl From<Error> for Box<Problem> {
    fn from(error: Error) -> Self {
        Self::new(Problem::Fatal(error))
    }
}
