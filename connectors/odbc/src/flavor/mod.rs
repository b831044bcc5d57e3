//! What differs between the databases behind ODBC, as data. A new one is a file here and a line in [`Flavor::of`].

mod db2;
mod mariadb;
mod postgres;
mod sql_server;
mod sqlite;

use longshore_database::driver::Syntax;
use longshore_model::DataType;

/// In its templates `{}` stands for the one thing that each needs.
#[derive(Clone, Copy)]
pub struct Flavor {
    pub kind: Kind,
    /// For the connection string, unless it has them.
    pub settings: &'static [(&'static str, &'static str)],
    /// For the connection string, whatever it or the DSN has.
    pub fixed_settings: &'static [(&'static str, &'static str)],
    /// For each new connection. They make it strict, and put it in UTC and UTF-8.
    pub set_up: &'static [&'static str],
    /// For the connection that writes.
    pub set_up_writer: &'static [&'static str],
    /// Takes seconds.
    pub lock_timeout: Option<&'static str>,
    pub current_schema: Option<&'static str>,
    /// Selects the most bytes that the server takes in one message.
    pub packet_bytes: Option<&'static str>,
    /// Whether text goes as UTF-16. Otherwise it goes as UTF-8.
    pub has_wide_text: bool,
    /// Whether the driver counts the rows that a whole array changes.
    pub counts_arrays: bool,
    /// The database's own numbers for refusals that have no SQLSTATE of their own.
    pub refusals: &'static [i32],

    pub quotes: (char, char),
    pub syntax: Syntax,
    /// In characters on MariaDB and SQL Server, and otherwise in bytes.
    pub longest_name: usize,
    pub has_sequences: bool,
    pub has_transactional_ddl: bool,
    pub has_nulls_order: bool,
    pub has_row_values: bool,
    pub by_code_point: &'static str,
    pub truncate: &'static str,
    pub statistics: Option<&'static str>,
    /// Set, keep and undo.
    pub savepoints: [&'static str; 3],
    pub check_deferred: Option<&'static str>,

    /// The declaration of a new column, and the type that it then has.
    pub declare: fn(DataType) -> (String, DataType),
    /// Text and binary types that can be part of a key. The text may take its length.
    pub key_types: Option<[&'static str; 2]>,
    /// Takes a table's quoted name, schema and name as `$1` to `$3`, and selects the columns that the database
    /// fills in: the name, and `Y` if it takes no value.
    pub generated: Option<&'static str>,
    /// Takes a schema and a name as `$1` and `$2`, and selects the privilege, grantee and `YES` if it can be passed on.
    pub grants: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Mariadb,
    Postgres,
    Sqlite,
    SqlServer,
    Db2,
    Standard,
}

impl Flavor {
    /// From the name that the driver gives its database.
    pub fn of(system: &str) -> &'static Self {
        let known = [
            ("mariadb", &mariadb::FLAVOR),
            ("mysql", &mariadb::MYSQL),
            ("postgresql", &postgres::FLAVOR),
            ("sqlite", &sqlite::FLAVOR),
            ("sql server", &sql_server::FLAVOR),
            ("db2", &db2::FLAVOR),
        ];
        known.into_iter().find(|(sign, _)| system.to_lowercase().contains(sign)).map_or(&STANDARD, |(_, flavor)| flavor)
    }
}

/// It assumes the least: that DDL commits, and that a write may lock out readers.
const STANDARD: Flavor = Flavor {
    kind: Kind::Standard,
    settings: &[],
    fixed_settings: &[],
    set_up: &[],
    set_up_writer: &[],
    lock_timeout: None,
    current_schema: None,
    packet_bytes: None,
    has_wide_text: true,
    counts_arrays: false,
    refusals: &[],
    quotes: ('"', '"'),
    syntax: Syntax::STANDARD,
    longest_name: 128,
    has_sequences: true,
    has_transactional_ddl: false,
    has_nulls_order: false,
    has_row_values: false,
    by_code_point: "{}",
    truncate: "DELETE FROM {}",
    statistics: None,
    savepoints: ["SAVEPOINT attempt", "RELEASE SAVEPOINT attempt", "ROLLBACK TO SAVEPOINT attempt"],
    check_deferred: None,
    declare: standard_type,
    key_types: Some(["varchar(255)", "varbinary(255)"]),
    generated: None,
    grants: Some(
        "SELECT privilege_type, grantee, is_grantable FROM information_schema.table_privileges \
         WHERE table_schema = $1 AND table_name = $2 AND grantee <> grantor",
    ),
};

fn standard_type(data_type: DataType) -> (String, DataType) {
    match data_type {
        // No declaration holds every decimal, but text does.
        DataType::AnyDecimal => ("varchar(1000)".into(), DataType::Varchar(1000)),
        DataType::Double => ("double precision".into(), data_type),
        DataType::Text => ("clob".into(), data_type),
        DataType::Binary => ("blob".into(), data_type),
        DataType::Time => ("time(6)".into(), data_type),
        DataType::Timestamp | DataType::TimestampTz => ("timestamp(6)".into(), DataType::Timestamp),
        same => (same.to_string(), same),
    }
}
