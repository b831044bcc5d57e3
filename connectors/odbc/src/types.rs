//! ODBC's types and ours.

use std::num::NonZeroUsize;

use longshore_database::{Capacity, TableColumn};
use longshore_dialects::{Flavor, Kind};
use longshore_model::{Column, DataType};
use odbc_api::sys::Desc;
use odbc_api::{ColumnDescription, DataType as Odbc, ResultSetMetadata};

use crate::calls;
use crate::failure::Failure;

/// SQL Server's own codes.
const TIME_WITH_FRACTION: i16 = -154;
const TIMESTAMP_WITH_OFFSET: i16 = -155;

/// The columns of a result. All allow NULL: what a driver says of that does not hold for an outer join.
pub fn describe(result: &mut impl ResultSetMetadata, flavor: &Flavor) -> Result<Vec<TableColumn>, Failure> {
    let count = u16::try_from(result.num_result_cols()?).unwrap_or(0);
    let column = |number: u16| {
        let mut description = ColumnDescription::default();
        result.describe_col(number, &mut description)?;
        let name = calls::column_text(result, number, Desc::Name, flavor);
        let mut type_name = calls::column_text(result, number, Desc::TypeName, flavor).to_lowercase();
        if let (Odbc::Binary { length: Some(length) }, "binary") = (description.data_type, type_name.as_str()) {
            type_name = format!("binary({length})");
        }
        let (data_type, capacity) = match flavor.kind {
            Kind::Sqlite => {
                (longshore_sqlite::types::data_type(&type_name).unwrap_or(DataType::Text), Capacity::OfItsType)
            }
            _ => of_driver(description.data_type, &type_name, result.column_is_unsigned(number)?, flavor.kind),
        };
        Ok(TableColumn { capacity, ..TableColumn::new(Column::new(flavor.job_name(&name), data_type), type_name) })
    };
    (1..=count).map(column).collect()
}

fn of_driver(odbc: Odbc, name: &str, is_unsigned: bool, kind: Kind) -> (DataType, Capacity) {
    let fraction = |data_type, digits: i16| (data_type, Capacity::of_fraction(digits.try_into().ok()));
    let sized = |length: Option<NonZeroUsize>, sized: fn(u32) -> DataType| {
        length.and_then(|length| u32::try_from(length.get()).ok()).map_or(DataType::Text, sized)
    };
    let is_zoned = name == "timestamptz" || (kind == Kind::Mariadb && name == "timestamp");
    let data_type = match odbc {
        // psqlODBC makes up a size for these if they have none. The catalog has those that are real.
        _ if kind == Kind::Postgres && name == "bool" => DataType::Boolean,
        _ if kind == Kind::Postgres && name == "numeric" => DataType::AnyDecimal,
        _ if kind == Kind::Postgres && ["varchar", "bpchar", "money", "timetz"].contains(&name) => DataType::Text,
        Odbc::Bit => DataType::Boolean,
        Odbc::TinyInt => DataType::SmallInt,
        Odbc::SmallInt if is_unsigned => DataType::Integer,
        Odbc::SmallInt => DataType::SmallInt,
        Odbc::Integer if is_unsigned => DataType::BigInt,
        Odbc::Integer => DataType::Integer,
        Odbc::BigInt if is_unsigned => DataType::Decimal(20, 0),
        Odbc::BigInt => DataType::BigInt,
        Odbc::Numeric { precision, scale } | Odbc::Decimal { precision, scale } => {
            return Capacity::of_decimal(precision as i64, scale.into());
        }
        // The precision of a FLOAT is in bits for some drivers and in digits for others, and a double holds any.
        Odbc::Real if name != "double" => DataType::Real,
        Odbc::Real | Odbc::Float { .. } | Odbc::Double => DataType::Double,
        // There ENUM, SET, INET6 and UUID pass for CHAR, and have no fixed width. The catalog has the columns that do.
        Odbc::Char { length } | Odbc::WChar { length } if kind == Kind::Mariadb => sized(length, DataType::Varchar),
        Odbc::Char { length } | Odbc::WChar { length } => sized(length, DataType::Char),
        Odbc::Varchar { length } | Odbc::WVarchar { length } if name.contains("char") => {
            sized(length, DataType::Varchar)
        }
        Odbc::Binary { .. } | Odbc::Varbinary { .. } | Odbc::LongVarbinary { .. } => DataType::Binary,
        Odbc::Date => DataType::Date,
        Odbc::Time { precision } => return fraction(DataType::Time, precision),
        Odbc::Timestamp { precision } if is_zoned => return fraction(DataType::TimestampTz, precision),
        Odbc::Timestamp { .. } if kind == Kind::SqlServer && name == "datetime" => {
            return (DataType::Timestamp, Capacity::ThreeHundredths);
        }
        Odbc::Timestamp { .. } if kind == Kind::SqlServer && name == "smalldatetime" => {
            return (DataType::Timestamp, Capacity::WholeMinutes);
        }
        Odbc::Timestamp { precision } => return fraction(DataType::Timestamp, precision),
        Odbc::Other { data_type, decimal_digits, .. } => match data_type.0 {
            TIME_WITH_FRACTION => return fraction(DataType::Time, decimal_digits),
            TIMESTAMP_WITH_OFFSET => return fraction(DataType::TimestampTz, decimal_digits),
            _ if name.contains("blob") => DataType::Binary,
            _ => DataType::Text,
        },
        _ => DataType::Text,
    };
    (data_type, Capacity::OfItsType)
}
