//! The database file, connections to it, and their errors.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use longshore_database::driver::Timeouts;
use longshore_model::context::{CancellationToken, Context};
use longshore_model::key::caseless;
use longshore_model::{Error, Result};
use parking_lot::Mutex;
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::dialect::CASELESS;
use crate::{PREFIX, number};

/// How long another program may hold a lock that the job needs, unless the job says.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(10);
const STEPS_BETWEEN_CHECKS_FOR_A_STOP: i32 = 10_000;

#[derive(Clone)]
pub struct File {
    /// Absolute, with links resolved. It may not exist.
    pub path: PathBuf,
    /// For messages.
    pub name: String,
    pub context: Arc<Context>,
    pub timeouts: Arc<Timeouts>,
    pub stop: CancellationToken,
    pub spare: Arc<Mutex<Spare>>,
}

/// Each new connection parses the whole schema, which for each of thousands of tables would take quadratic time. So planning
/// uses one connection again and again. It holds no lock between its uses.
#[derive(Default)]
pub enum Spare {
    #[default]
    Missing,
    /// With the device and inode of the file, which another run may remove and make again.
    Idle(Connection, (u64, u64)),
    /// Once rows move, none is kept. Only the last connection to close moves a write-ahead log into the file.
    Unwanted,
}

impl File {
    pub fn locate(given: &Path, timeouts: Arc<Timeouts>, context: &Arc<Context>) -> Result<Self> {
        let name = format!("{PREFIX}{}", given.display());
        let path = resolve(given).map_err(|error| Error::new(format!("cannot open {name}: {error}")))?;
        if path.is_dir() {
            return Err(Error::new(format!("{name} is a folder")).help("name the database file"));
        }
        let file = Self {
            path,
            name,
            context: context.clone(),
            timeouts,
            stop: context.cancel.clone(),
            spare: Arc::default(),
        };
        if file.path.exists() {
            file.inspect(read_schema)?;
        }
        Ok(file)
    }

    /// Never creates the file. Even a reader opens it for writing, to undo what a killed writer left in it.
    pub fn connect(&self) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(&self.path, flags)?;
        self.stop_with(&mut connection, self.stop.clone())?;
        connection.pragma_update(None, "foreign_keys", true)?;
        Ok(connection)
    }

    pub fn reader(&self) -> Result<Connection> {
        if !self.path.exists() {
            return Err(Error::new(format!("the file of {} does not exist", self.name)).help("check the path in `db`"));
        }
        let connect = || {
            let connection = self.connect()?;
            connection.pragma_update(None, "query_only", true)?;
            connection.create_collation(number::COLLATION, number::compare)?;
            connection.create_scalar_function(CASELESS, 1, FunctionFlags::SQLITE_DETERMINISTIC, |call| {
                Ok(call.get_raw(0).as_str().ok().map(|text| text.chars().flat_map(caseless).collect::<String>()))
            })?;
            Ok(connection)
        };
        connect().map_err(|error| self.error(error))
    }

    /// Looks into the file. No lock outlives the call.
    pub fn inspect<T>(&self, look: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.with_reader(|connection| look(connection).map_err(|error| self.error(error)))?
    }

    /// The outer error is that of connecting.
    pub fn with_reader<T>(&self, look: impl FnOnce(&mut Connection) -> T) -> Result<T> {
        let identity = self.path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let mut connection = match self.take_spare().filter(|(_, of)| Some(*of) == identity) {
            None => self.reader()?,
            Some((mut connection, _)) => {
                // A later stage may have set another time-out, and another program may have changed the schema.
                let refreshed =
                    self.stop_with(&mut connection, self.stop.clone()).and_then(|()| read_schema(&connection));
                refreshed.map(|()| connection).map_err(|error| self.error(error))?
            }
        };
        let found = look(&mut connection);
        let mut spare = self.spare.lock();
        if let (Spare::Missing, Some(identity)) = (&*spare, identity) {
            *spare = Spare::Idle(connection, identity);
        }
        Ok(found)
    }

    fn take_spare(&self) -> Option<(Connection, (u64, u64))> {
        let mut spare = self.spare.lock();
        match std::mem::take(&mut *spare) {
            Spare::Idle(connection, identity) => return Some((connection, identity)),
            other => *spare = other,
        }
        None
    }

    pub fn close_spare(&self) {
        *self.spare.lock() = Spare::Unwanted;
    }

    fn lock_timeout(&self) -> Duration {
        self.timeouts.lock_timeout().unwrap_or(LOCK_TIMEOUT)
    }

    /// Makes `cancel` end a statement, and a wait for a lock.
    pub fn stop_with(&self, connection: &mut Connection, cancel: CancellationToken) -> rusqlite::Result<()> {
        let stop = cancel.clone();
        let limit = self.lock_timeout();
        let mut since = Instant::now();
        connection.progress_handler(STEPS_BETWEEN_CHECKS_FOR_A_STOP, Some(move || stop.is_cancelled()))?;
        connection.busy_handler(Some(move |earlier_tries| {
            if earlier_tries == 0 {
                since = Instant::now();
            }
            std::thread::sleep(PAUSE);
            !cancel.is_cancelled() && since.elapsed() < limit
        }))
    }

    pub fn error(&self, error: rusqlite::Error) -> Error {
        let described = Error::new(format!("{}: {}", self.name, message(&error)));
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::OperationInterrupted) if self.stop.is_cancelled() => {
                Error::cancelled()
            }
            Some(ErrorCode::DatabaseBusy) => described.help(format!(
                "another program has been using it for over {} seconds; run the job when that has finished, \
                 or raise `lock_timeout`",
                self.lock_timeout().as_secs()
            )),
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                described.help("check that its disk and the temporary folder have room")
            }
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
                described.help("check the permissions of the file and of its folder")
            }
            Some(ErrorCode::NotADatabase) => described.help("check the path in `db`"),
            _ => described,
        }
    }
}

/// SQLite's own words, without the statement.
pub fn message(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    }
}

/// The smallest read, which takes a shared lock and finds a file that is no database.
pub fn read_schema(connection: &Connection) -> rusqlite::Result<()> {
    connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))
}

/// Like `canonicalize`, for a path whose last parts may not exist yet.
fn resolve(given: &Path) -> io::Result<PathBuf> {
    let mut path = PathBuf::new();
    for part in std::path::absolute(given)?.components() {
        if part == Component::ParentDir {
            path.pop();
            continue;
        }
        path.push(part);
        match path.canonicalize() {
            Ok(real) => path = real,
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(path)
}
