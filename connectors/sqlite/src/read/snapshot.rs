//! One moment for all of a job's readers, although they have several connections.

use std::borrow::Borrow;
use std::sync::{Arc, Weak};

use arrow::array::ArrayRef;
use longshore_database::driver::{Bound, Found, Reader};
use longshore_database::{Readers, SharedConnection, TableColumn};
use longshore_model::{Error, Result};
use parking_lot::Mutex;
use rusqlite::Connection;

use crate::file::{File, read_schema};

/// Each connection holds the whole schema. So further readers take turns on this many, or on two for each partition.
const MOST_CONNECTIONS: usize = 32;

/// The claims that have no connections yet.
#[derive(Clone, Default)]
pub struct Snapshot(Arc<Mutex<Vec<Weak<Claim>>>>);

/// A source owns its claim, so one that is dropped unread lets go of its locks.
struct Claim {
    snapshot: Snapshot,
    file: File,
    count: usize,
    /// Each in a read transaction.
    readers: Mutex<Vec<Box<dyn Reader>>>,
}

impl Snapshot {
    pub fn reserve(&self, file: &File, count: usize) -> Arc<dyn Readers> {
        let claim = Arc::new(Claim { snapshot: self.clone(), file: file.clone(), count, readers: Mutex::default() });
        self.0.lock().push(Arc::downgrade(&claim));
        claim
    }
}

impl Readers for Claim {
    /// The first call connects for all claims.
    fn open(&self) -> Result<()> {
        let mut waiting = self.snapshot.0.lock();
        let claims: Vec<_> = waiting.drain(..).filter_map(|claim| claim.upgrade()).collect();
        let count: usize = claims.iter().map(|claim| claim.count).sum();
        let most = MOST_CONNECTIONS.max(2 * self.file.context.limits.partitions);
        self.file.close_spare();
        let connections = (0..count.min(most)).map(|_| self.file.reader()).collect::<Result<Vec<_>>>()?;
        while let Some((last, others)) = connections.split_last()
            && !begin_together(last, others).map_err(|error| self.file.error(error))?
        {
            self.file.context.check_cancelled()?;
        }
        let own = connections.into_iter().map(|connection| Box::new(SqliteReader(self.file.clone(), connection)));
        let mut readers: Vec<Box<dyn Reader>> = if count <= most {
            own.map(|reader| reader as _).collect()
        } else {
            let share = |reader| {
                let shared = SharedConnection::new(&self.file.context);
                shared.with(|connection| *connection = Some(reader));
                shared
            };
            own.map(share).collect::<Vec<_>>().iter().cycle().take(count).map(SharedConnection::reader).collect()
        };
        for claim in &claims {
            *claim.readers.lock() = readers.split_off(readers.len() - claim.count);
        }
        Ok(())
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        self.readers.lock().pop().ok_or_else(|| Error::internal("a read has no connection"))
    }
}

pub struct SqliteReader<C = Connection>(pub File, pub C);

impl<C: Borrow<Connection> + Send> Reader for SqliteReader<C> {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        super::query((&self.0, self.1.borrow()), sql, keys, columns, found)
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
