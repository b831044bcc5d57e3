//! The server's types and ours. They are the same as through ODBC, so that a job can change its driver.

use longshore_database::{Capacity, TableColumn};
use longshore_model::{Column, DataType};
use mysql_common::constants::{ColumnFlags, ColumnType};
use mysql_common::packets;

const BINARY_CHARACTER_SET: u16 = 63;
/// A length counts the bytes that the longest value could have in utf8mb4.
const BYTES_PER_CHARACTER: u32 = 4;

/// A column of a result. For a table's, the catalog then tells more.
pub fn described(sent: &packets::Column) -> TableColumn {
    let is_unsigned = sent.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let length = sent.column_length();
    let plain = |name, data_type| (name, (data_type, Capacity::OfItsType));
    let integer = |name, signed, unsigned| plain(name, if is_unsigned { unsigned } else { signed });
    let with_fraction = |name, data_type| (name, (data_type, Capacity::of_fraction(Some(sent.decimals()))));
    let (name, (data_type, capacity)) = match sent.column_type() {
        ColumnType::MYSQL_TYPE_TINY => plain("tinyint", DataType::SmallInt),
        ColumnType::MYSQL_TYPE_YEAR => plain("year", DataType::SmallInt),
        ColumnType::MYSQL_TYPE_SHORT => integer("smallint", DataType::SmallInt, DataType::Integer),
        ColumnType::MYSQL_TYPE_INT24 => integer("mediumint", DataType::Integer, DataType::BigInt),
        ColumnType::MYSQL_TYPE_LONG => integer("int", DataType::Integer, DataType::BigInt),
        ColumnType::MYSQL_TYPE_LONGLONG => integer("bigint", DataType::BigInt, DataType::Decimal(20, 0)),
        ColumnType::MYSQL_TYPE_DECIMAL | ColumnType::MYSQL_TYPE_NEWDECIMAL => {
            // The length has room for the sign and the point.
            let precision = i64::from(length) - i64::from(!is_unsigned) - i64::from(sent.decimals() > 0);
            ("decimal", Capacity::of_decimal(precision, sent.decimals().into()))
        }
        ColumnType::MYSQL_TYPE_FLOAT => plain("float", DataType::Real),
        ColumnType::MYSQL_TYPE_DOUBLE => plain("double", DataType::Double),
        ColumnType::MYSQL_TYPE_DATE | ColumnType::MYSQL_TYPE_NEWDATE => plain("date", DataType::Date),
        ColumnType::MYSQL_TYPE_TIME => with_fraction("time", DataType::Time),
        ColumnType::MYSQL_TYPE_DATETIME => with_fraction("datetime", DataType::Timestamp),
        ColumnType::MYSQL_TYPE_TIMESTAMP => with_fraction("timestamp", DataType::TimestampTz),
        ColumnType::MYSQL_TYPE_BIT if length == 1 => plain("bit", DataType::Boolean),
        ColumnType::MYSQL_TYPE_BIT => plain("bit", DataType::Binary),
        ColumnType::MYSQL_TYPE_JSON => plain("json", DataType::Text),
        ColumnType::MYSQL_TYPE_NULL => plain("text", DataType::Text),
        _ if sent.character_set() == BINARY_CHARACTER_SET => plain("blob", DataType::Binary),
        // ENUM, SET, INET6 and UUID pass for CHAR, and have no fixed width. The catalog has the columns that do.
        ColumnType::MYSQL_TYPE_STRING | ColumnType::MYSQL_TYPE_VAR_STRING | ColumnType::MYSQL_TYPE_VARCHAR
            if length > 0 =>
        {
            plain("varchar", DataType::Varchar(length.div_ceil(BYTES_PER_CHARACTER)))
        }
        _ => plain("text", DataType::Text),
    };
    TableColumn { capacity, ..TableColumn::new(Column::new(sent.name_str(), data_type), name) }
}
