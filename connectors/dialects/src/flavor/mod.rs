//! What differs between the databases, as data. A new one is a file here and a line in [`Flavor::of`].

mod db2;
mod mariadb;
mod postgres;
mod sql_server;
mod sqlite;

use longshore_database::driver::Syntax;
use longshore_model::context::Context;
use longshore_model::{Column, DataType, Error, Result};

/// In its templates `{}` stands for the one thing that each needs.
#[derive(Clone, Copy)]
pub struct Flavor {
    pub kind: Kind,
    /// Whether the server is reached by its own protocol. The settings, encodings and arrays below are those of ODBC.
    pub is_native: bool,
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
    /// Whether SQL, names and messages go as UTF-16 too. That is up to the driver, and not the database.
    pub has_utf16_calls: bool,
    /// Whether the rows of an array may each have a result, and are done only once all of those have been fetched.
    pub has_result_for_each_row: bool,
    /// Whether SHOW WARNINGS and SHOW ERRORS may be sent.
    pub shows_warnings: bool,
    /// The product's name, if its tables may only be read.
    pub only_read: Option<&'static str>,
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
        &Self::in_both_encodings(system)[0]
    }

    /// The same, for a driver that keeps text whole only in its UTF-16 calls.
    pub fn of_utf16_driver(system: &str) -> &'static Self {
        &Self::in_both_encodings(system)[1]
    }

    /// From the version with which a server of MariaDB or MySQL greets a client of its own protocol.
    pub fn of_mysql_protocol(version: &str) -> &'static Self {
        const fn native(flavor: Flavor) -> Flavor {
            Flavor { is_native: true, shows_warnings: true, ..flavor }
        }
        match version.to_lowercase().contains("mariadb") {
            true => const { &native(mariadb::FLAVOR) },
            false => const { &native(mariadb::MYSQL) },
        }
    }

    fn in_both_encodings(system: &str) -> &'static [Self; 2] {
        const fn both(flavor: Flavor) -> [Flavor; 2] {
            [flavor, Flavor { has_utf16_calls: true, ..flavor }]
        }
        let system = system.trim().to_lowercase();
        let has = |sign: &str| system.contains(sign);
        match system.as_str() {
            _ if has("mariadb") => const { &both(mariadb::FLAVOR) },
            _ if has("mysql") => const { &both(mariadb::MYSQL) },
            // These two drivers pass UTF-8 on as it is.
            _ if has("postgresql") => &[postgres::FLAVOR; 2],
            _ if has("sqlite") => &[sqlite::FLAVOR; 2],
            _ if has("sql server") => const { &both(sql_server::FLAVOR) },
            _ if has("db2") && (has("400") || has("iseries")) => const { &both(db2::IBM_I) },
            "as" | "qsq" => const { &both(db2::IBM_I) },
            // Only Db2 for Linux, UNIX and Windows adds its platform, as in DB2/NT64.
            _ if system.starts_with("db2/") => const { &both(db2::FLAVOR) },
            _ if has("db2") || system.starts_with("dsn") => const { &both(db2::Z_OS) },
            _ => const { &both(STANDARD) },
        }
    }

    /// Refuses a table as a target where Longshore cannot keep its promises.
    pub fn check_writable(&self) -> Result<()> {
        let Some(product) = self.only_read else { return Ok(()) };
        Err(Error::new(format!("the tables of {product} can be read, but not written"))
            .help("write a file for the system's own load utility, or give your own statement with the method sql"))
    }

    /// The COLLATE clause under which all different texts differ.
    pub fn exact_collation(&self) -> Option<&'static str> {
        let [text, _] = self.key_types?;
        text.find(" COLLATE ").map(|at| &text[at..])
    }

    /// The declaration of a new column for `given`, and the type that it then has.
    pub fn declaration(&self, given: &Column, context: &Context) -> Result<(String, DataType)> {
        match (self.kind, given.meaning()) {
            (Kind::Postgres, Some(meaning)) => return Ok((meaning.name().to_owned(), DataType::Text)),
            (Kind::Sqlite, Some(meaning)) => return Ok((format!("{}_text", meaning.name()), DataType::Text)),
            _ => {}
        }
        let (mut declared, data_type) = (self.declare)(given.data_type);
        // Any column may be named as a key later, and by the usual collation texts that differ in case would be one.
        if self.kind == Kind::Mariadb && given.data_type.is_text() {
            declared.extend(self.exact_collation());
        }
        // Nothing would tell a later run that the column is in UTC, and local times repeat an hour in autumn.
        let loses_zone = given.data_type == DataType::TimestampTz && data_type == DataType::Timestamp;
        if loses_zone && context.zone != Default::default() {
            return Err(Error::new(format!("this database has no type for {:?}, which is timestamptz", given.name))
                .help("set `time_zone` to UTC, or make the column a timestamp or text before it is written"));
        }
        Ok((declared, data_type))
    }
}

/// It assumes the least: that DDL commits, and that a write may lock out readers.
const STANDARD: Flavor = Flavor {
    kind: Kind::Standard,
    is_native: false,
    settings: &[],
    fixed_settings: &[],
    set_up: &[],
    set_up_writer: &[],
    lock_timeout: None,
    current_schema: None,
    packet_bytes: None,
    has_wide_text: true,
    has_utf16_calls: false,
    has_result_for_each_row: true,
    shows_warnings: false,
    only_read: None,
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
