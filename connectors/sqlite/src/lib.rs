//! The SQLite driver, type map and dialect.

mod catalog;
mod database;
mod dialect;
mod file;
mod number;
mod read;
mod switches;
#[cfg(test)]
mod tests;
pub mod types;
mod write;

use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_database::TableColumn;
use longshore_database::driver::{Address, Database, Driver};
use longshore_model::context::Context;
use longshore_model::footprint::{FileUse, Role};
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result};

use crate::database::SqliteDatabase;
pub use crate::dialect::SqliteDialect;
use crate::file::File;

const PREFIX: &str = "sqlite:";

pub struct Sqlite;

impl Driver for Sqlite {
    fn prefixes(&self) -> &'static [&'static str] {
        &[PREFIX]
    }

    fn open(&self, address: Address<'_>, context: &Arc<Context>) -> Result<Arc<dyn Database>> {
        let path = address.url.expose().strip_prefix(PREFIX).unwrap_or_default();
        let path = path.strip_prefix("//").unwrap_or(path);
        if matches!(path, "" | ":memory:") {
            return Err(Error::new("the URL names no file").help("write sqlite:FILE, as in sqlite:warehouse.db"));
        }
        let file = File::locate(&address.folder.join(path), address.timeouts, context)?;
        add_to_footprint(&address.folder.join(path), context)?;
        Ok(Arc::new(SqliteDatabase::new(file)))
    }
}

/// Keeps the run's outputs off a database's file and its journals, by whichever driver it is reached.
pub fn add_to_footprint(database: &Path, context: &Context) -> Result<()> {
    context.files.add(FileUse::local(database, Role::Database, "a SQLite database of the job"))?;
    for ending in ["-journal", "-wal", "-shm"] {
        let mut journal = database.as_os_str().to_owned();
        journal.push(ending);
        context.files.add(FileUse::local(
            journal.as_ref(),
            Role::Database,
            "a journal of the job's SQLite database",
        ))?;
    }
    Ok(())
}

/// Finds the values that SQLite would store changed, by whichever driver they reach it.
pub fn check_values(columns: &[TableColumn], values: &RecordBatch, faults: &mut Faults) -> Result<()> {
    write::Wire::pack(columns, values.columns(), faults).map(drop)
}
