//! The snapshot that PostgreSQL lets several connections share.

use std::sync::Arc;

use longshore_database::Readers;
use longshore_database::catalog::ask;
use longshore_database::driver::postgres_catalog::{self, LIMIT_LOCK_WAIT};
use longshore_database::driver::{Reader, SharedSnapshot};
use longshore_model::{Error, Result};
use parking_lot::Mutex;

use super::SqlDatabase;
use super::reading::refuse_hidden_rows;
use crate::connection::Connection;

/// The reads own it, so that its locks end with the last of them.
pub struct ExportedSnapshot {
    database: Arc<SqlDatabase>,
    /// For each read, a statement that locks its tables.
    probes: Mutex<Vec<String>>,
    /// Its id, and the connection that holds it, unless that is on the coordinator of a cluster.
    taken: Mutex<Option<(String, Option<Connection>)>>,
}

impl SqlDatabase {
    pub(super) fn exported_snapshot(self: &Arc<Self>) -> Arc<ExportedSnapshot> {
        let mut shared = self.exported.lock();
        let new = || ExportedSnapshot { database: self.clone(), probes: Mutex::default(), taken: Mutex::default() };
        let snapshot = shared.upgrade().unwrap_or_else(|| Arc::new(new()));
        *shared = Arc::downgrade(&snapshot);
        snapshot
    }
}

impl ExportedSnapshot {
    /// A table that is truncated after a snapshot looks empty in it. So the locks come first, and only READ COMMITTED
    /// takes a snapshot after its first statement.
    fn take(&self) -> Result<(String, Option<Connection>)> {
        let mut holder = self.database.take(&["SET idle_in_transaction_session_timeout = 0"])?;
        holder.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")?;
        for probe in &*self.probes.lock() {
            holder.execute("SAVEPOINT probe")?;
            // The read itself tells of a fault, and may see what this connection cannot.
            if holder.describe(probe).is_err() {
                holder.execute("ROLLBACK TO SAVEPOINT probe")?;
            }
            holder.execute("RELEASE SAVEPOINT probe")?;
        }
        let id = ask(&mut holder, "SELECT pg_export_snapshot()")?.pop();
        id.map(|[id]| (id, Some(holder))).ok_or_else(|| Error::internal("the server exported no snapshot"))
    }
}

impl SharedSnapshot for ExportedSnapshot {
    fn protect(&self, select: &str) {
        self.probes.lock().push(format!("{select} LIMIT 0"));
    }

    fn adoption(&self) -> Result<Vec<String>> {
        Ok(postgres_catalog::adoption(&self.moment()?))
    }
}

impl Readers for ExportedSnapshot {
    fn open(&self) -> Result<()> {
        self.moment().map(drop)
    }

    fn can_lend(&self) -> bool {
        true
    }

    /// The first call takes the snapshot.
    fn moment(&self) -> Result<String> {
        let mut taken = self.taken.lock();
        let (id, _) = match &mut *taken {
            Some(taken) => taken,
            none => none.insert(self.take()?),
        };
        Ok(id.clone())
    }

    fn adopt(&self, id: String) {
        self.taken.lock().get_or_insert((id, None));
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        let mut connection = self.database.take(&[])?;
        self.adoption()?.iter().try_for_each(|sql| connection.execute(sql))?;
        connection.execute(LIMIT_LOCK_WAIT)?;
        refuse_hidden_rows(&mut connection)?;
        Ok(Box::new(connection))
    }
}
