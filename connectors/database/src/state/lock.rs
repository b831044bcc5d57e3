//! The lock by which a run keeps other hosts from a row of the state's table. It ends with the run, however that ends.

use std::path::PathBuf;

use longshore_model::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::{Row, StateTable};
use crate::catalog::ask;
use crate::driver::Session;
use crate::locks::FileLock;
use crate::rules::{AdvisoryLock, Locking};

pub struct RecordLock {
    _session: Option<Box<dyn Session>>,
    _file: Option<FileLock>,
}

impl RecordLock {
    /// Where a database has no lock that can be asked for without waiting, every run gets one. Their writes are still
    /// checked against each other.
    pub fn excludes_others(table: &StateTable) -> bool {
        let rules = table.database.dialect().write_rules();
        matches!(rules.locking, Locking::Advisory(_) | Locking::File) || rules.row_lock.is_some()
    }

    /// `None` if another run has it.
    pub fn take(table: &StateTable, id: &str) -> Result<Option<Self>> {
        let database = &table.database;
        let rules = table.database.dialect().write_rules();
        let mut lock = Self { _session: None, _file: None };
        let is_taken = match (&rules.locking, rules.row_lock) {
            (Locking::Advisory(request), _) => {
                let number = xxh3_64(format!("longshore state\0{id}").as_bytes()).cast_signed();
                let AdvisoryLock { statement, query } = request(number, false);
                let session = lock._session.insert(database.begin_unstoppable()?);
                statement.iter().try_for_each(|sql| session.execute(sql))?;
                ask(&mut **session, &query)?.iter().any(|[answer]| answer.trim() == "1")
            }
            (Locking::File, _) => match database.file()? {
                Some(path) => lock._file.insert(FileLock::beside(&with_suffix(path, id))).try_lock(true)?,
                None => true,
            },
            // The record's own row has to stay free for the load's transaction, so the lock is on a row beside it.
            (_, Some(words)) if table.exists() => {
                let id = Self::row_id(id);
                if table.get(&id)?.is_none() {
                    // If this fails, another run has just made it.
                    let _ = table.put(&Row { id: id.clone(), scope: "lock".to_owned(), record: "{}".to_owned() });
                }
                let session = lock._session.insert(database.begin_unstoppable()?);
                session.execute_unless_busy(&format!("{} {words}", table.query_of(&id)?))?
            }
            _ => true,
        };
        Ok(is_taken.then_some(lock))
    }

    /// For a record that is gone for good.
    pub fn remove(self, table: &StateTable, id: &str) -> Result<()> {
        drop(self);
        match table.database.dialect().write_rules().row_lock {
            Some(_) => table.delete(&Self::row_id(id)),
            None => Ok(()),
        }
    }

    fn row_id(id: &str) -> String {
        format!("lock of {id}")
    }
}

fn with_suffix(path: PathBuf, id: &str) -> PathBuf {
    let mut path = path.into_os_string();
    path.push(format!("-{id}"));
    path.into()
}
