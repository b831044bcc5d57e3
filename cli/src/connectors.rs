//! The connectors that this program has.

use longshore_database::Databases;
use longshore_database::driver::Driver;
use longshore_file::Files;
use longshore_runtime::Registry;

use crate::copy_tables::CopyTables;

pub const READ_FILE: &str = "read_file";
pub const WRITE_FILE: &str = "write_file";
pub const READ_DB: &str = "read_db";
pub const WRITE_DB: &str = "write_db";
pub const COPY_TABLES: &str = "copy_tables";

pub fn drivers() -> Vec<Box<dyn Driver>> {
    vec![
        Box::new(longshore_sqlite::Sqlite),
        Box::new(longshore_postgres::Postgres),
        Box::new(longshore_mysql::Mysql),
        Box::new(longshore_oracle::Oracle),
        Box::new(longshore_odbc::Odbc),
    ]
}

pub fn registry() -> Registry {
    Registry::default()
        .with_connector(READ_FILE, WRITE_FILE, Files::default())
        .with_connector(READ_DB, WRITE_DB, Databases::new(drivers()))
        .with_shorthand::<CopyTables>(COPY_TABLES)
}
