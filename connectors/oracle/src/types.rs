//! Oracle's types and ours.

use longshore_database::{Capacity, TableColumn};
use longshore_model::{Column, DataType, Error, Result};

use crate::dialect::job_name;
use crate::link::Described;

const LONGEST_VARCHAR: u32 = 4000;
const LONGEST_CHAR: u32 = 2000;

pub fn column(Described { name, kind, precision, scale, length }: &Described) -> Result<TableColumn> {
    let (bare, digits) = match kind.split_once('(').and_then(|(before, rest)| Some((before, rest.split_once(')')?))) {
        Some((before, (digits, after))) => (format!("{before}{after}"), digits.parse::<u8>().ok()),
        None => (kind.clone(), None),
    };
    let fraction = Capacity::of_fraction(digits);
    let plain = |data_type| (data_type, Capacity::OfItsType, kind.clone());
    let (data_type, capacity, sql_type) = match (bare.as_str(), *precision, *scale) {
        ("NUMBER", precision, Some(scale)) => number(precision.unwrap_or(38), scale),
        ("FLOAT", Some(bits), _) => (DataType::AnyDecimal, Capacity::OfItsType, format!("FLOAT({bits})")),
        ("NUMBER" | "FLOAT", ..) => plain(DataType::AnyDecimal),
        ("BINARY_FLOAT", ..) => plain(DataType::Real),
        ("BINARY_DOUBLE", ..) => plain(DataType::Double),
        ("BOOLEAN", ..) => plain(DataType::Boolean),
        ("CHAR" | "NCHAR", ..) if *length > 0 => plain(DataType::Char(*length)),
        ("VARCHAR" | "VARCHAR2" | "NVARCHAR" | "NVARCHAR2", ..) if *length > 0 => plain(DataType::Varchar(*length)),
        ("CHAR" | "VARCHAR" | "VARCHAR2" | "CLOB" | "NCLOB" | "LONG" | "ROWID" | "UROWID", ..) => plain(DataType::Text),
        ("RAW" | "BLOB" | "LONG RAW", ..) => plain(DataType::Binary),
        ("DATE", ..) => (DataType::Timestamp, Capacity::FractionDigits(0), kind.clone()),
        ("TIMESTAMP", ..) => (DataType::Timestamp, fraction, kind.clone()),
        ("TIMESTAMP WITH TIME ZONE" | "TIMESTAMP WITH LOCAL TIME ZONE", ..) => {
            (DataType::TimestampTz, fraction, kind.clone())
        }
        // These pass through as the text that the dialect selects.
        (other, ..) if other.starts_with("INTERVAL") || ["JSON", "XMLTYPE"].contains(&other) => plain(DataType::Text),
        _ => {
            return Err(Error::new(format!(
                "the column {:?} has the type {kind}, which Longshore cannot move",
                job_name(name)
            ))
            .help("use a query or a view that converts it or leaves it out"));
        }
    };
    Ok(TableColumn { capacity, ..TableColumn::new(Column::new(job_name(name), data_type), sql_type) })
}

/// Whether the column is in the national character set.
pub fn is_national(column: &TableColumn) -> bool {
    ["NCHAR", "NVARCHAR", "NCLOB"].iter().any(|kind| column.sql_type.starts_with(kind))
}

fn number(precision: i64, scale: i64) -> (DataType, Capacity, String) {
    let (decimal, capacity) = Capacity::of_decimal(precision, scale);
    let data_type = match (precision, scale) {
        (1..=4, 0) => DataType::SmallInt,
        (5..=9, 0) => DataType::Integer,
        (10..=18, 0) => DataType::BigInt,
        _ => decimal,
    };
    (data_type, capacity, format!("NUMBER({precision},{scale})"))
}

/// How a new column is declared.
pub fn declaration(column: &Column, has_boolean: bool) -> String {
    let is_short = column.longest.is_some_and(|bytes| bytes <= LONGEST_VARCHAR as usize);
    match column.data_type {
        DataType::Boolean => if has_boolean { "BOOLEAN" } else { "NUMBER(1)" }.to_owned(),
        DataType::SmallInt => "NUMBER(5)".to_owned(),
        DataType::Integer => "NUMBER(10)".to_owned(),
        DataType::BigInt => "NUMBER(19)".to_owned(),
        DataType::Decimal(precision, scale) => format!("NUMBER({precision},{scale})"),
        DataType::AnyDecimal => "NUMBER".to_owned(),
        DataType::Real => "BINARY_FLOAT".to_owned(),
        DataType::Double => "BINARY_DOUBLE".to_owned(),
        DataType::Char(length) if length <= LONGEST_CHAR => format!("CHAR({length} CHAR)"),
        DataType::Char(length) | DataType::Varchar(length) if length <= LONGEST_VARCHAR => {
            format!("VARCHAR2({length} CHAR)")
        }
        DataType::Text if is_short => format!("VARCHAR2({LONGEST_VARCHAR} CHAR)"),
        DataType::Char(_) | DataType::Varchar(_) | DataType::Text => "CLOB".to_owned(),
        DataType::Binary => "BLOB".to_owned(),
        DataType::Date => "DATE".to_owned(),
        DataType::Time => "VARCHAR2(15 CHAR)".to_owned(),
        DataType::Timestamp => "TIMESTAMP(6)".to_owned(),
        DataType::TimestampTz => "TIMESTAMP(6) WITH TIME ZONE".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_declaration_is_refused_or_gives_a_type_that_exists(
            kind in "(NUMBER|FLOAT|CHAR|VARCHAR2|TIMESTAMP|INTERVAL DAY|é)(\\([0-9é]{0,3}\\)?)?( WITH TIME ZONE)?",
            precision in prop::option::of(0..=126_i64),
            scale in prop::option::of(-127..=127_i64),
            length in 0..=32_767_u32,
        ) {
            if let Ok(own) = column(&Described { name: "C".into(), kind, precision, scale, length }) {
                prop_assert_eq!(own.column.data_type.to_string().parse().ok(), Some(own.column.data_type));
            }
        }
    }
}
