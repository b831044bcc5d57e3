//! The history of runs: one SQLite file in `LONGSHORE_HOME`, which any number of processes share.
//!
//! A run holds a lock on a file while it lives. So one that is recorded as running, and holds none, has crashed.

mod checkpoints;
mod committed;
mod log;
mod overlap;
mod recording;
mod runs;
mod schedules;
mod upkeep;

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use checkpoints::Resumed;
use chrono::{DateTime, Utc};
pub use log::{Entry, LogFilter};
use longshore_model::footprint::resolve;
use longshore_model::{Error, Result};
pub use recording::{Recording, Start};
pub use runs::{Details, Run, RunFilter, RunKind, RunStatus};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Params, Row};
use serde::de::DeserializeOwned;
pub use upkeep::Cleaned;

/// Each brings the file from one version, SQLite's `user_version`, to the next.
const MIGRATIONS: [&str; 1] = [include_str!("../../../sql/history/1.sql")];

pub struct History {
    connection: Connection,
    folder: PathBuf,
}

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

impl History {
    pub fn open(home: Option<&Path>) -> Result<Self> {
        let home = home.ok_or_else(|| Error::new("there is no folder for the history").help("set LONGSHORE_HOME"))?;
        let folder = home.join("history");
        let connection = connect(&folder).map_err(|cause| failure(&folder, cause))?;
        Ok(Self { connection, folder })
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        failure(&self.folder, cause)
    }

    fn execute(&self, sql: &str, arguments: impl Params) -> Result<usize> {
        self.connection
            .prepare_cached(sql)
            .and_then(|mut own| own.execute(arguments))
            .map_err(|cause| self.failed(cause))
    }

    fn select<T>(
        &self,
        sql: &str,
        arguments: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.connection.prepare_cached(sql).and_then(|mut own| own.query_map(arguments, read)?.collect());
        rows.map_err(|cause| self.failed(cause))
    }

    /// What `change` commits survives a power cut. Other writes survive only the end of the process, and cost less.
    fn durably<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let set = |level| self.connection.pragma_update(None, "synchronous", level).map_err(|cause| self.failed(cause));
        let changed = set("full").and_then(|()| change());
        set("normal").and(changed)
    }

    fn at_once<T>(&self, changes: impl FnOnce() -> Result<T>) -> Result<T> {
        let begun = rusqlite::Transaction::new_unchecked(&self.connection, rusqlite::TransactionBehavior::Immediate);
        let transaction = begun.map_err(|cause| self.failed(cause))?;
        changes().and_then(|done| transaction.commit().map(|()| done).map_err(|cause| self.failed(cause)))
    }

    pub(crate) fn lock_file(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.lock"))
    }
}

fn failure(folder: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot use the history in {}: {cause}", folder.display()))
}

fn private_file(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

fn connect(folder: &Path) -> Outcome<Connection> {
    let path = folder.join("runs.db");
    fs::create_dir_all(folder)?;
    // SQLite does not wait for others while it changes the journal mode.
    let turn = private_file(&folder.join("turn"))?;
    turn.lock()?;
    // Closing any other handle on an existing file would drop SQLite's locks on it.
    if !path.exists() {
        private_file(&path)?;
    }
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(30))?;
    // It would cost each run two syncs. The log is folded in when it has grown instead.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection
        .execute_batch("pragma foreign_keys = on; pragma synchronous = normal; pragma wal_autocheckpoint = 200")?;
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(due) = MIGRATIONS.get(version as usize..) else {
        return Err(format!("it has format {version}, and this Longshore knows {}", MIGRATIONS.len()).into());
    };
    for (migration, version) in due.iter().zip(version + 1..) {
        connection.pragma_update(None, "journal_mode", "wal")?;
        connection.execute_batch(&format!("begin immediate; {migration}; pragma user_version = {version}; commit"))?;
    }
    Ok(connection)
}

/// A job's file as the history names it, also one that is missing.
fn whole_path(file: impl AsRef<Path>) -> String {
    resolve(file.as_ref()).as_deref().unwrap_or(file.as_ref()).display().to_string()
}

fn now() -> i64 {
    Utc::now().timestamp_millis()
}

fn moment(row: &Row, column: &str) -> rusqlite::Result<String> {
    Ok(crate::report::spelled(DateTime::from_timestamp_millis(row.get(column)?).unwrap_or_default()))
}

/// The name of an enum's variant.
fn word(variant: impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|own| own.as_str().map(str::to_owned)).unwrap_or_default()
}

fn parsed<T: DeserializeOwned>(json: &str) -> rusqlite::Result<T> {
    serde_json::from_str(json).map_err(|cause| rusqlite::types::FromSqlError::Other(cause.into()).into())
}

fn from_word<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<T> {
    parsed(&format!("\"{}\"", row.get::<_, String>(column)?))
}

fn from_json<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<T> {
    parsed(row.get::<_, Option<String>>(column)?.as_deref().unwrap_or("null"))
}
