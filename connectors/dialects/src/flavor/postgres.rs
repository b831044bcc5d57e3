//! PostgreSQL, through psqlODBC.

use longshore_database::driver::Syntax;
use longshore_model::DataType;

use super::{Flavor, Kind, STANDARD, standard_type};

pub const FLAVOR: Flavor = Flavor {
    kind: Kind::Postgres,
    // Results stream, values stay as they are, and the driver neither sets savepoints nor rolls back by itself.
    settings: &[("UseDeclareFetch", "1"), ("Fetch", "1000"), ("LFConversion", "0"), ("Protocol", "7.4-0")],
    set_up: &[
        "SET client_encoding = 'UTF8'",
        "SET TimeZone = 'UTC'",
        "SET extra_float_digits = 3",
        "SET statement_timeout = 0",
    ],
    lock_timeout: Some("SET lock_timeout = '{}s'"),
    current_schema: Some("SELECT current_schema()"),
    // The driver would take UTF-16 through the locale, of which a job under cron has none. Bytes it passes on.
    has_wide_text: false,
    has_result_for_each_row: false,
    counts_arrays: true,
    // Without this, a server that is set to a stricter level would hide what the run before has written.
    set_up_writer: &[
        "SET default_transaction_isolation = 'read committed'",
        "SET idle_in_transaction_session_timeout = 0",
    ],
    syntax: Syntax::POSTGRES,
    longest_name: 63,
    has_transactional_ddl: true,
    has_nulls_order: true,
    has_row_values: true,
    by_code_point: "{} COLLATE \"C\"",
    truncate: "TRUNCATE {}",
    statistics: Some("ANALYZE {}"),
    check_deferred: Some("SET CONSTRAINTS ALL IMMEDIATE"),
    declare,
    key_types: None,
    generated: Some(sql!("postgres/generated")),
    ..STANDARD
};

fn declare(data_type: DataType) -> (String, DataType) {
    match data_type {
        DataType::AnyDecimal | DataType::Text | DataType::TimestampTz => (data_type.to_string(), data_type),
        DataType::Binary => ("bytea".into(), data_type),
        other => standard_type(other),
    }
}
