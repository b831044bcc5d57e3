//! Microsoft SQL Server.

use longshore_database::driver::Syntax;
use longshore_model::DataType;

use super::{Flavor, Kind, STANDARD, standard_type};

pub const FLAVOR: Flavor = Flavor {
    kind: Kind::SqlServer,
    // Without the first, a value that is too long is cut. With the second on, a refusal would end the transaction.
    // Without the third, a British or German login swaps the month and day of a datetime.
    set_up: &["SET ANSI_WARNINGS ON", "SET XACT_ABORT OFF", "SET DATEFORMAT ymd"],
    // A row too large, a view's check, a key too long, and text too long.
    refusals: &[511, 550, 1946, 2628],
    lock_timeout: Some("SET LOCK_TIMEOUT {}000"),
    current_schema: Some("SELECT SCHEMA_NAME()"),
    quotes: ('[', ']'),
    syntax: Syntax::SQL_SERVER,
    has_transactional_ddl: true,
    // A varchar would be converted to the code page of that collation.
    by_code_point: "CAST({} AS nvarchar(max)) COLLATE Latin1_General_BIN2",
    truncate: "TRUNCATE TABLE {}",
    statistics: Some("UPDATE STATISTICS {}"),
    // SAVE TRANSACTION needs a transaction, and unlike a read does not start one.
    savepoints: [
        "IF @@TRANCOUNT = 0 SELECT TOP 0 1 FROM sys.objects; SAVE TRANSACTION attempt",
        "",
        "ROLLBACK TRANSACTION attempt",
    ],
    declare,
    key_types: Some(["nvarchar(220) COLLATE Latin1_General_BIN2", "varbinary(220)"]),
    generated: Some(sql!("sqlserver/generated")),
    ..STANDARD
};

fn declare(data_type: DataType) -> (String, DataType) {
    // A length counts UTF-16 units, of which a character may take two.
    let name = match data_type {
        DataType::Boolean => "bit".into(),
        DataType::Char(length @ ..=2000) | DataType::Varchar(length @ ..=2000) => format!("nvarchar({})", 2 * length),
        DataType::Char(_) | DataType::Varchar(_) | DataType::Text => "nvarchar(max)".into(),
        DataType::Binary => "varbinary(max)".into(),
        DataType::Timestamp => "datetime2(6)".into(),
        DataType::TimestampTz => "datetimeoffset(6)".into(),
        other => return standard_type(other),
    };
    (name, data_type)
}
