//! One moment for all of a job's readers, although each has its own connection.

use std::sync::{Arc, Weak};

use arrow::array::ArrayRef;
use longshore_database::driver::{Bound, Found, Reader};
use longshore_database::{Readers, TableColumn};
use longshore_model::{Error, Result};
use parking_lot::Mutex;
use rusqlite::Connection;

use crate::file::{File, read_schema};

/// The claims that have no connections yet.
#[derive(Clone, Default)]
pub struct Snapshot(Arc<Mutex<Vec<Weak<Claim>>>>);

/// A source owns its claim, so one that is dropped unread lets go of its locks.
struct Claim {
    snapshot: Snapshot,
    file: File,
    count: usize,
    /// Each in a read transaction.
    connections: Mutex<Vec<Connection>>,
}

impl Snapshot {
    pub fn reserve(&self, file: &File, count: usize) -> Arc<dyn Readers> {
        let claim =
            Arc::new(Claim { snapshot: self.clone(), file: file.clone(), count, connections: Mutex::default() });
        self.0.lock().push(Arc::downgrade(&claim));
        claim
    }
}

impl Readers for Claim {
    /// The first call connects for all claims.
    fn open(&self) -> Result<()> {
        let mut waiting = self.snapshot.0.lock();
        let claims: Vec<_> = waiting.drain(..).filter_map(|claim| claim.upgrade()).collect();
        let count = claims.iter().map(|claim| claim.count).sum();
        let mut connections = (0..count).map(|_| self.file.reader()).collect::<Result<Vec<_>>>()?;
        while let Some((last, others)) = connections.split_last()
            && !begin_together(last, others).map_err(|error| self.file.error(error))?
        {
            self.file.context.check_cancelled()?;
        }
        claims.iter().for_each(|claim| claim.connections.lock().extend(connections.drain(..claim.count)));
        Ok(())
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        let connection = self.connections.lock().pop().ok_or_else(|| Error::internal("a read has no connection"))?;
        Ok(Box::new(SqliteReader(self.file.clone(), connection)))
    }
}

pub struct SqliteReader(pub File, pub Connection);

impl Reader for SqliteReader {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        super::query((&self.0, &self.1), sql, keys, columns, found)
    }
}

/// Begins on `last` after all `others`. False, with none begun, if a writer committed meanwhile, as one can in WAL mode.
fn begin_together(last: &Connection, others: &[Connection]) -> rusqlite::Result<bool> {
    let version = || last.pragma_query_value(None, "data_version", |row| row.get::<_, i64>(0));
    let all = || others.iter().chain([last]);
    let before = version()?;
    for connection in all() {
        connection.execute_batch("BEGIN")?;
        read_schema(connection)?;
    }
    if others.is_empty() || version()? == before {
        return Ok(true);
    }
    all().try_for_each(|connection| connection.execute_batch("ROLLBACK"))?;
    Ok(false)
}
