//! The column types, their spelling in a job file, and how Arrow holds each.

use std::fmt::{self, Display};
use std::str::FromStr;

use arrow::datatypes::{DataType as Arrow, TimeUnit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, names};

pub const MAX_DECIMAL_DIGITS: u8 = 38;

/// Dates and timestamps lie in the years 0001 to 9999, and times before 24:00. Whoever makes an array sees to that,
/// and to a decimal's precision and a text's length.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataType {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    /// Precision (1 to 38) and scale (0 to the precision).
    Decimal(u8, u8),
    /// A bare `decimal` of any size, held as plain digits (`-12.50`), `NaN`, `Infinity` or `-Infinity`.
    AnyDecimal,
    Real,
    Double,
    Char(u32),
    Varchar(u32),
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    TimestampTz,
}

const PLAIN_TYPES: [(&str, DataType); 13] = [
    ("boolean", DataType::Boolean),
    ("smallint", DataType::SmallInt),
    ("integer", DataType::Integer),
    ("bigint", DataType::BigInt),
    ("decimal", DataType::AnyDecimal),
    ("real", DataType::Real),
    ("double", DataType::Double),
    ("text", DataType::Text),
    ("binary", DataType::Binary),
    ("date", DataType::Date),
    ("time", DataType::Time),
    ("timestamp", DataType::Timestamp),
    ("timestamptz", DataType::TimestampTz),
];

impl DataType {
    /// Microseconds, because nanosecond timestamps end in 2262.
    pub fn arrow(self) -> Arrow {
        match self {
            Self::Boolean => Arrow::Boolean,
            Self::SmallInt => Arrow::Int16,
            Self::Integer => Arrow::Int32,
            Self::BigInt => Arrow::Int64,
            Self::Decimal(precision, scale) => Arrow::Decimal128(precision, scale.cast_signed()),
            Self::Real => Arrow::Float32,
            Self::Double => Arrow::Float64,
            Self::AnyDecimal | Self::Char(_) | Self::Varchar(_) | Self::Text => Arrow::Utf8,
            Self::Binary => Arrow::Binary,
            Self::Date => Arrow::Date32,
            Self::Time => Arrow::Time64(TimeUnit::Microsecond),
            Self::Timestamp => Arrow::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => Arrow::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        }
    }

    /// `decimal(p,s)` where that is a type of ours, and otherwise the bare `decimal`, which holds any.
    pub fn decimal(precision: i64, scale: i64) -> Self {
        match (u8::try_from(precision), u8::try_from(scale)) {
            (Ok(precision @ 1..=MAX_DECIMAL_DIGITS), Ok(scale)) if scale <= precision => {
                Self::Decimal(precision, scale)
            }
            _ => Self::AnyDecimal,
        }
    }

    /// The digits before the point and after it, of an integer or a sized decimal.
    pub fn shape(self) -> Option<(u8, u8)> {
        match self {
            Self::SmallInt => Some((5, 0)),
            Self::Integer => Some((10, 0)),
            Self::BigInt => Some((19, 0)),
            Self::Decimal(precision, scale) => Some((precision - scale, scale)),
            _ => None,
        }
    }

    /// A type of their own kind that holds every value of both.
    pub fn common(self, other: Self) -> Option<Self> {
        let digits = |own: Self| if own == Self::AnyDecimal { Some((u8::MAX, 0)) } else { own.shape() };
        match (self, other) {
            _ if self == other => Some(self),
            _ if self.is_text() && other.is_text() => Some(Self::Text),
            (Self::Real | Self::Double, Self::Real | Self::Double) => Some(Self::Double),
            _ if self.is_integer() && other.is_integer() => [self, other].into_iter().max_by_key(|own| own.shape()),
            _ => {
                let own = digits(self)?;
                let other = digits(other)?;
                let scale = i64::from(own.1.max(other.1));
                Some(Self::decimal(i64::from(own.0.max(other.0)) + scale, scale))
            }
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Char(_) | Self::Varchar(_) | Self::Text)
    }

    /// A name that is the same for the types in which a value has the same text, whatever their sizes.
    pub fn family(self) -> String {
        match self {
            Self::Real | Self::Double => self.to_string(),
            _ if self.is_number() => "number".to_owned(),
            _ if self.is_text() => "text".to_owned(),
            _ => self.to_string(),
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::SmallInt | Self::Integer | Self::BigInt)
    }

    pub fn is_number(self) -> bool {
        self.is_integer() || matches!(self, Self::Decimal(..) | Self::AnyDecimal | Self::Real | Self::Double)
    }

    pub fn has_date(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampTz)
    }
}

impl Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            plain => f.write_str(PLAIN_TYPES.iter().find(|(_, known)| known == plain).map_or("", |(name, _)| name)),
        }
    }
}

impl FromStr for DataType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let (name, sizes) = match lower.strip_suffix(')').and_then(|inner| inner.split_once('(')) {
            Some((name, sizes)) => (name.trim(), sizes.split(',').map(|size| size.trim().parse().ok()).collect()),
            None => (lower.as_str(), Vec::<Option<u32>>::new()),
        };
        let wrong = |help: &str| Err(Error::new(format!("{text:?} is not a type")).help(help));
        let plain = PLAIN_TYPES.iter().find(|(known, _)| *known == name).map(|(_, data_type)| *data_type);
        match (name, sizes.as_slice(), plain) {
            (_, [], Some(data_type)) => Ok(data_type),
            ("char", &[Some(length @ 1..)], _) => Ok(Self::Char(length)),
            ("varchar", &[Some(length @ 1..)], _) => Ok(Self::Varchar(length)),
            ("char" | "varchar", ..) => wrong(&format!("give a length, as in {name}(20), or use text")),
            ("decimal", sizes, _) => match match *sizes {
                [Some(precision)] => Self::decimal(precision.into(), 0),
                [Some(precision), Some(scale)] => Self::decimal(precision.into(), scale.into()),
                _ => Self::AnyDecimal,
            } {
                Self::AnyDecimal => {
                    wrong("in decimal(p,s), p is 1 to 38 and s at most p; a bare decimal holds any size")
                }
                sized => Ok(sized),
            },
            (_, _, Some(_)) => wrong(&format!("{name} takes no size")),
            ("int" | "int4", ..) => wrong("write integer"),
            ("numeric" | "number", ..) => wrong("write decimal or decimal(p,s)"),
            ("string" | "str", ..) => wrong("write text or varchar(n)"),
            ("float" | "double precision", ..) => wrong("write double"),
            ("datetime", ..) => wrong("write timestamp"),
            _ => {
                wrong(&names::suggest(name, PLAIN_TYPES.iter().map(|(name, _)| *name).chain(["char(n)", "varchar(n)"])))
            }
        }
    }
}

/// A type with an optional `not null`, such as `decimal(12,2) not null`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct ColumnType {
    pub data_type: DataType,
    pub nullable: bool,
}

impl FromStr for ColumnType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_lowercase();
        let required = words.strip_suffix(" not null");
        Ok(Self { data_type: required.unwrap_or(&words).parse()?, nullable: required.is_none() })
    }
}

impl Serialize for ColumnType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}{}", self.data_type, if self.nullable { "" } else { " not null" }))
    }
}

impl<'de> Deserialize<'de> for ColumnType {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_reads_back_from_its_name() {
        let sized = [DataType::Decimal(38, 12), DataType::Char(3), DataType::Varchar(20)];
        for data_type in PLAIN_TYPES.iter().map(|(_, data_type)| *data_type).chain(sized) {
            assert_eq!(data_type.to_string().parse::<DataType>().unwrap(), data_type);
        }
    }

    #[test]
    fn case_and_blanks_do_not_matter() {
        let parsed: ColumnType = "DECIMAL (12, 2)  Not Null".parse().unwrap();
        assert_eq!(parsed, ColumnType { data_type: DataType::Decimal(12, 2), nullable: false });
    }

    #[test]
    fn a_wrong_type_names_the_right_one() {
        for (text, help) in [("int", "integer"), ("decimal(39,0)", "1 to 38"), ("varchar", "length"), ("txet", "text")]
        {
            assert!(text.parse::<DataType>().unwrap_err().help_text().unwrap().contains(help), "{text}");
        }
    }

    #[test]
    fn the_common_type_holds_both() {
        for (a, b, expected) in [
            ("smallint", "bigint", Some("bigint")),
            ("integer", "decimal(5,2)", Some("decimal(12,2)")),
            ("decimal(38,0)", "decimal(3,2)", Some("decimal")),
            ("char(2)", "varchar(9)", Some("text")),
            ("double", "bigint", None),
            ("date", "text", None),
        ] {
            let common = DataType::common(a.parse().unwrap(), b.parse().unwrap());
            assert_eq!(common.map(|common| common.to_string()).as_deref(), expected);
        }
    }
}
