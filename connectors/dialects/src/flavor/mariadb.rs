//! MariaDB and MySQL.

use longshore_database::driver::Syntax;
use longshore_model::DataType;

use super::{Flavor, Kind, STANDARD, standard_type};
use crate::mariadb::INSTANT;

pub const FLAVOR: Flavor = Flavor {
    kind: Kind::Mariadb,
    // They make the drivers that can do so stream a result.
    settings: &[("NO_CACHE", "1"), ("FORWARDONLY", "1")],
    // A connection that the driver makes again has lost its settings, and commits each statement.
    fixed_settings: &[("AUTO_RECONNECT", "0"), ("CHARSET", "utf8mb4")],
    set_up: &[
        "SET time_zone = '+00:00', net_write_timeout = 86400, sql_select_limit = 18446744073709551615",
        // The server's `init_connect` and the driver's `INITSTMT` come after `CHARSET`.
        "SET character_set_client = utf8mb4, character_set_results = utf8mb4, collation_connection = \
         IF(@@character_set_connection = 'utf8mb4', @@collation_connection, 'utf8mb4_general_ci')",
    ],
    set_up_writer: &[
        "SET sql_mode = CONCAT(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', ''), \
         ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')",
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
    ],
    lock_timeout: Some("SET lock_wait_timeout = {}, innodb_lock_wait_timeout = {}"),
    current_schema: Some("SELECT DATABASE()"),
    packet_bytes: Some("SELECT @@max_allowed_packet"),
    has_wide_text: false,
    has_result_for_each_row: false,
    shows_warnings: true,
    counts_arrays: true,
    refusals: &[
        // Data truncated, no default, an incorrect value, a view's check, and no partition.
        1265, 1364, 1366, 1369, 1526, // Text that the column's character set lacks.
        3854, 3988, // The wrong SRID, and a value that the index of an expression cannot hold.
        3643, 3751, 3752, // MySQL's and MariaDB's CHECK.
        3819, 4025,
    ],
    quotes: ('`', '`'),
    syntax: Syntax::MARIADB,
    longest_name: 64,
    has_row_values: true,
    by_code_point: "CAST(CONVERT({} USING utf8mb4) AS BINARY)",
    truncate: "TRUNCATE TABLE {}",
    statistics: Some("ANALYZE TABLE {}"),
    declare,
    key_types: Some(["varchar({}) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin", "varbinary(255)"]),
    generated: Some(sql!("mariadb/generated")),
    // They outlast the table.
    grants: None,
    ..STANDARD
};

/// It has another name for the collation in which all different texts differ.
pub const MYSQL: Flavor = Flavor {
    has_sequences: false,
    // It cannot prepare them, and MariaDB's ODBC driver then leaves their rows unread and loses its place.
    shows_warnings: false,
    key_types: Some(["varchar({}) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin", "varbinary(255)"]),
    ..FLAVOR
};

impl Flavor {
    pub fn is_mysql(&self) -> bool {
        self.kind == Kind::Mariadb && !self.has_sequences
    }
}

fn declare(data_type: DataType) -> (String, DataType) {
    let unicode = |name: &str| (format!("{name} CHARACTER SET utf8mb4"), data_type);
    match data_type {
        DataType::Decimal(_, ..=30) => standard_type(data_type),
        DataType::Decimal(..) | DataType::AnyDecimal => ("varchar(255)".into(), DataType::Varchar(255)),
        DataType::Real => ("float".into(), data_type),
        DataType::Char(..=255) | DataType::Varchar(..=1000) => unicode(&data_type.to_string()),
        DataType::Char(_) | DataType::Varchar(_) | DataType::Text => unicode("longtext"),
        DataType::Binary => ("longblob".into(), data_type),
        DataType::Timestamp => ("datetime(6)".into(), data_type),
        DataType::TimestampTz => (INSTANT.into(), data_type),
        other => standard_type(other),
    }
}
