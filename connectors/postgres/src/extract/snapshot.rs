//! The one moment as of which a job reads a database.

use std::sync::Arc;

use arrow::array::ArrayRef;
use longshore_database::driver::postgres_catalog::{self, LIMIT_LOCK_WAIT, REFUSE_HIDDEN_ROWS};
use longshore_database::driver::{Bound, Found, Reader, SharedSnapshot};
use longshore_database::{Readers, TableColumn};
use longshore_model::context::Context;
use longshore_model::{Error, Result};
use parking_lot::Mutex;

use crate::bound::Prepared;
use crate::connection::{Connection, Failure, Server};

pub struct Snapshot {
    pub server: Arc<Server>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// For each source, a statement that locks what it reads.
    probes: Vec<String>,
    /// The same for sources with a session of their own, which may see what the holder cannot.
    doubtful_probes: Vec<String>,
    /// Whether another transaction than those of the sources may adopt it.
    expects_adoption: bool,
    holder: Option<Connection>,
    /// Those that have read a table, and are in no transaction.
    idle: Vec<Connection>,
    /// Empty until it is taken.
    id: String,
}

impl Snapshot {
    pub fn new(server: Arc<Server>) -> Self {
        Self { server, state: Mutex::default() }
    }

    pub fn add_source(&self, probe: String) {
        self.state.lock().probes.push(probe);
    }

    pub fn expect_adoption(&self) {
        self.state.lock().expects_adoption = true;
    }

    /// Runs `work` with the locks held, taking the snapshot first if no other source has.
    pub fn hold<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let State { probes, doubtful_probes, holder, id, .. } = &mut *self.state.lock();
        let holder = match holder {
            Some(holder) => holder,
            None => {
                // A table that is truncated after a snapshot looks empty in it. So the locks come first, and only
                // READ COMMITTED takes a snapshot after its first statement.
                let begin = format!("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; {REFUSE_HIDDEN_ROWS}");
                let mut connection = self.server.begin(&begin)?;
                doubtful_probes.iter().try_for_each(|probe| lock_if_possible(&mut connection, probe))?;
                probes.iter().try_for_each(|probe| connection.query(probe, &[]).map(drop))?;
                *id = connection.query_one("SELECT pg_export_snapshot() AS id", &[])?.get("id")?;
                holder.insert(connection)
            }
        };
        work(holder)
    }

    pub fn id(&self) -> String {
        self.state.lock().id.clone()
    }

    /// Reads as of a snapshot that another process holds.
    pub fn adopt(&self, id: String) {
        self.state.lock().id = id;
    }

    /// A connection for one of a source's `readers`.
    pub fn connection(&self, readers: usize) -> Result<Connection> {
        let mut state = self.state.lock();
        // A job's only statement agrees with itself, and so needs no second login.
        let is_alone = readers == 1 && state.probes.len() == 1 && !state.expects_adoption;
        if let Some(holder) = state.holder.take_if(|_| is_alone) {
            return Ok(holder);
        }
        drop(state);
        self.join(readers)
    }

    /// Ends the transaction of a connection that has read a whole table, and keeps it for the next source, since a login
    /// costs more than reading a small table.
    pub fn keep(&self, mut connection: Connection) {
        let has_other_sources = self.state.lock().probes.len() > 1;
        if has_other_sources && connection.script("ROLLBACK").is_ok() {
            self.state.lock().idle.push(connection);
        } else {
            connection.roll_back();
        }
    }

    fn join(&self, readers: usize) -> Result<Connection> {
        let adoption = postgres_catalog::adoption(&self.id()).join("; ");
        let mut begin = format!("BEGIN READ ONLY; {adoption}; {LIMIT_LOCK_WAIT}; {REFUSE_HIDDEN_ROWS}");
        if readers > 1 {
            // A parallel plan would scan the whole table for each range, and compiling costs more than it saves.
            begin += "; SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off";
        }
        let idle = self.state.lock().idle.pop();
        self.server.begin_on(idle, &begin)
    }
}

/// Parsing a statement takes its locks, and runs none of it.
fn lock_if_possible(connection: &mut Connection, select: &str) -> Result<(), Failure> {
    connection.script("SAVEPOINT probe")?;
    match connection.run(async |client| client.prepare(select).await) {
        Ok(_) => connection.script("RELEASE probe"),
        Err(Failure::Statement(_)) => connection.script("ROLLBACK TO probe; RELEASE probe"),
        Err(failure) => Err(failure),
    }
}

impl SharedSnapshot for Snapshot {
    fn protect(&self, select: &str) {
        self.state.lock().doubtful_probes.push(select.to_owned());
    }

    fn adoption(&self) -> Result<Vec<String>> {
        self.open()?;
        Ok(postgres_catalog::adoption(&self.id()))
    }
}

impl Readers for Snapshot {
    fn open(&self) -> Result<()> {
        self.hold(|_| Ok(()))
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        let connection = self.join(1)?;
        let context = self.server.context.clone();
        Ok(Box::new(SnapshotReader { connection: Some(connection), context, prepared: Prepared::default() }))
    }
}

struct SnapshotReader {
    connection: Option<Connection>,
    context: Arc<Context>,
    prepared: Prepared,
}

impl Reader for SnapshotReader {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        let connection = self.connection.as_mut().ok_or_else(|| Error::internal("a closed reader is used"))?;
        self.prepared.query((connection, &self.context), sql, keys, columns, found)
    }
}

impl Drop for SnapshotReader {
    fn drop(&mut self) {
        self.connection.take().into_iter().for_each(Connection::roll_back);
    }
}
