//! Values as text: each type is read and written here, and nowhere else.

pub mod calendar;
mod digits;
pub mod ebcdic;
pub mod format;
pub mod number;
mod parse;
mod pattern;
mod plain;
mod tags;
pub mod temporal;

use chrono_tz::Tz;
pub use format::ColumnText;
pub use parse::{parse_binary, parse_boolean, parse_char, parse_column, parse_value, parse_varchar};
pub use pattern::Pattern;
pub use plain::{parse_plain, plain_date, plain_number};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::DataType;
use crate::rejects::{Fault, code};

/// How numbers, dates and times are spelled. What is not known is taken from each value, if it can be read only one way.
#[derive(Debug, Clone)]
pub struct TextFormat {
    /// The zone of a timestamp that names none, and the one that zoned timestamps are written in.
    pub zone: Tz,
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// For dates, and for timestamps that have no format of their own; a time may then follow it.
    pub date_format: Option<Pattern>,
    pub time_format: Option<Pattern>,
    pub timestamp_format: Option<Pattern>,
}

impl TextFormat {
    pub fn unknown(zone: Tz) -> Self {
        Self {
            zone,
            decimal_mark: None,
            date_order: None,
            date_format: None,
            time_format: None,
            timestamp_format: None,
        }
    }

    /// ISO dates and a decimal point.
    pub fn standard(zone: Tz) -> Self {
        Self { decimal_mark: Some(DecimalMark::Point), ..Self::unknown(zone) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

impl DecimalMark {
    pub fn byte(self) -> u8 {
        match self {
            Self::Point => b'.',
            Self::Comma => b',',
        }
    }
}

/// Which comes first in a date such as 03/04/2026.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// Why text is not a value of a type. It is small and allocates nothing, because inference meets it often.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ParseFailure {
    Invalid,
    OutOfRange,
    /// The type would have to round it.
    Inexact,
    TooLong,
    AmbiguousMark,
    AmbiguousOrder,
    TwoDigitYear,
    /// A wall-clock time that the zone skips or repeats.
    SkippedTime,
    RepeatedTime,
}

impl ParseFailure {
    pub fn fault(self, column: &str, data_type: DataType, value: &str, text_format: &TextFormat) -> Fault {
        let (code, complaint) = self.complaint(data_type, value, text_format);
        Fault::of_value(code, column, value, complaint)
    }

    /// The reject code, and words that go on from the value.
    pub fn complaint(self, data_type: DataType, value: &str, text_format: &TextFormat) -> (&'static str, String) {
        let zone = text_format.zone;
        match self {
            Self::Invalid => (code::INVALID_VALUE, invalid(data_type, value, text_format)),
            Self::OutOfRange if data_type.has_date() => {
                (code::OUT_OF_RANGE, "is outside the years 0001 to 9999".into())
            }
            Self::OutOfRange => (code::OUT_OF_RANGE, format!("is out of range for {data_type}; use a wider type")),
            Self::Inexact if data_type == DataType::Date => {
                (code::PRECISION_LOSS, "has a time of day, which a date cannot hold; use timestamp".into())
            }
            Self::Inexact if data_type.is_number() => {
                (code::PRECISION_LOSS, format!("would be rounded by {data_type}; use a type with more digits"))
            }
            Self::Inexact => (code::PRECISION_LOSS, format!("is finer than the microseconds of {data_type}; use text")),
            Self::TooLong => {
                let length = value.chars().count();
                (code::TOO_LONG, format!("has {length} characters, too many for {data_type}; use a longer type"))
            }
            Self::AmbiguousMark => {
                (code::AMBIGUOUS_VALUE, "may have a decimal comma or a thousands separator; set decimal_mark".into())
            }
            Self::AmbiguousOrder => (
                code::AMBIGUOUS_VALUE,
                "may have the day or the month first; set date_format, as in %dd/%mm/%yyyy".into(),
            ),
            Self::TwoDigitYear => {
                (code::AMBIGUOUS_VALUE, "does not say its century; set date_format, as in %dd/%mm/%2000yy".into())
            }
            Self::SkippedTime => (code::INVALID_VALUE, format!("does not exist in {zone}, whose clocks skip it")),
            Self::RepeatedTime => (code::AMBIGUOUS_VALUE, format!("happens twice in {zone}; give it an offset")),
        }
    }
}

/// Whether programs commonly write this word for NULL.
pub fn stands_for_null(value: &str) -> bool {
    ["null", "na", "n/a", "#n/a", "nan", "\\n", "none", "-", "."].iter().any(|word| value.eq_ignore_ascii_case(word))
}

fn invalid(data_type: DataType, value: &str, text_format: &TextFormat) -> String {
    let format = match data_type {
        DataType::Date => text_format.date_format.as_ref(),
        DataType::Time => text_format.time_format.as_ref(),
        _ if data_type.has_date() => text_format.timestamp_format.as_ref().or(text_format.date_format.as_ref()),
        _ => None,
    };
    let hint = match (data_type, format) {
        _ if stands_for_null(value) => "; if it means NULL, set null_text".to_owned(),
        (_, Some(format)) => format!(" in the format {format}"),
        (DataType::Binary, _) => "; write it in hexadecimal, as in \\x00ff".to_owned(),
        _ if data_type.is_number() && text_format.decimal_mark == Some(DecimalMark::Comma) => {
            " with a decimal comma".into()
        }
        _ => String::new(),
    };
    format!("is not a valid {data_type}{hint}")
}
