//! The records that say what a run has switched off: files in the home folder, or rows of the job's table of state.
//!
//! A journal is whole and durable before anything is switched off, never changes, and is removed when all is on again.
//! Its run holds a lock on it, which is released however the run ends: a journal that can be locked is abandoned.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use longshore_model::context::Context;
use longshore_model::state::Store;
use longshore_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Recovery, describe};
use crate::driver::{Database, Switch};
use crate::state::{RecordLock, Row, StateTable};

const VERSION: u32 = 1;
const FOLDER: &str = "journal";
const EXTENSION: &str = "json";

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// It is empty in a row of a table that is in that very database, so that any URL will do.
    identity: String,
    /// The name of a connection, or else the database's. It has no password.
    db: String,
    /// The folder of the job.
    folder: PathBuf,
    switches: Vec<Switch>,
}

impl Stored {
    fn new(database: &dyn Database, connection: Option<String>, switches: &[Switch], context: &Context) -> Self {
        Self {
            version: VERSION,
            identity: database.lasting_identity(),
            db: connection.unwrap_or_else(|| database.name()),
            folder: std::path::absolute(context.path(".")).unwrap_or_default(),
            switches: switches.to_vec(),
        }
    }
}

/// Journals sort by the start of their runs.
fn name_prefix(context: &Context) -> String {
    context.started_at.format("%Y%m%dT%H%M%S-").to_string()
}

/// A journal as anyone may read it.
pub struct Journalled {
    place: Place,
    stored: Stored,
}

enum Place {
    File(PathBuf),
    /// With the row's id.
    Row(Arc<StateTable>, String),
}

/// A journal that this process has locked. Dropping it leaves it to the next run.
pub struct Journal {
    journalled: Journalled,
    lock: Lock,
}

enum Lock {
    File(#[expect(dead_code, reason = "closing it releases the lock")] File),
    Row(RecordLock),
}

/// The journals of all databases, in the home folder and then in the job's table, each with the oldest first.
pub fn journalled(context: &Context) -> Result<Vec<Result<Journalled>>> {
    let mut all = Vec::new();
    if let Some(folder) = context.home.as_ref().map(|home| home.join(FOLDER)).filter(|folder| folder.is_dir()) {
        let paths = fs::read_dir(&folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = paths.map_err(|error| unreadable(folder.display(), error))?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        paths.sort();
        all.extend(paths.into_iter().filter_map(|path| Journalled::read(path).transpose()));
    }
    if let Some(table) = StateTable::of(context) {
        let parse = |(id, text): (String, String)| Journalled::parse(Place::Row(table.clone(), id), text.as_bytes());
        all.extend(table.list(FOLDER)?.into_iter().map(parse));
    }
    Ok(all)
}

fn unreadable(place: impl std::fmt::Display, error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot read the journal {place}: {error}"))
        .help("it may name indexes or constraints that are still off")
}

impl Place {
    fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Row(table, id) => format!("{id:?} in {}", table.name()),
        }
    }
}

impl Journalled {
    /// `None` if its run has removed it meanwhile.
    fn read(path: PathBuf) -> Result<Option<Self>> {
        match fs::read(&path) {
            Ok(text) => Self::parse(Place::File(path), &text).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unreadable(path.display(), error)),
        }
    }

    fn parse(place: Place, text: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_slice(text).map_err(|error| unreadable(place.name(), error))?;
        if version != VERSION {
            let error =
                unreadable(place.name(), format!("it has format {version}, and this Longshore knows {VERSION}"));
            return Err(error.help("run longshore recover with the Longshore that wrote it"));
        }
        let stored = serde_json::from_slice(text).map_err(|error| unreadable(place.name(), error))?;
        Ok(Self { place, stored })
    }

    pub(super) fn is_of(&self, database: &dyn Database) -> bool {
        match &self.place {
            Place::Row(table, _) if self.stored.identity.is_empty() => table.is_in(database),
            _ => self.stored.identity == database.lasting_identity(),
        }
    }

    /// Equal for the journals of one database.
    pub fn identity(&self) -> &str {
        &self.stored.identity
    }

    /// What leads to the database, short of a password, from [`Self::folder`].
    pub fn db(&self) -> &str {
        &self.stored.db
    }

    pub fn folder(&self) -> &Path {
        &self.stored.folder
    }

    /// The journal if it is abandoned, and otherwise the count of switches that its holder still has off.
    pub(super) fn claim(self) -> Result<Result<Journal, usize>> {
        let lock = match &self.place {
            Place::File(path) => match File::open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Err(0)),
                Err(error) => return Err(unreadable(path.display(), error)),
                Ok(file) => match file.try_lock() {
                    Ok(()) => Some(Lock::File(file)),
                    Err(TryLockError::WouldBlock) => None,
                    Err(TryLockError::Error(error)) => return Err(unreadable(path.display(), error)),
                },
            },
            Place::Row(table, id) => RecordLock::take(table, id)?.map(Lock::Row),
        };
        let Some(lock) = lock else { return Ok(Err(self.stored.switches.len())) };
        // Its holder may have finished since it was read.
        let is_there = match &self.place {
            Place::File(path) => path.exists(),
            Place::Row(table, id) => table.get(id)?.is_some(),
        };
        Ok(if is_there { Ok(Journal { journalled: self, lock }) } else { Err(0) })
    }
}

impl Journal {
    /// Refuses to switch off what a running job has off, since each would restore it under the other's load.
    pub fn write(
        database: &dyn Database,
        connection: Option<String>,
        switches: &[Switch],
        context: &Context,
    ) -> Result<Self> {
        let stored = Stored::new(database, connection, switches, context);
        let name = name_prefix(context);
        // Without a lock, another host could not tell a run that is alive from one that has died.
        let journal = match StateTable::of(context).filter(|table| RecordLock::excludes_others(table)) {
            Some(table) if table.is_in(database) => {
                in_table(table, &name, Stored { identity: String::new(), ..stored })?
            }
            Some(table) => in_table(table, &name, stored)?,
            None => in_home(&name, stored, context)?,
        };
        // Looking only now, two jobs that start together cannot miss each other.
        match journal.check_alone(database, context) {
            Ok(()) => Ok(journal),
            Err(error) => {
                journal.discard();
                Err(error)
            }
        }
    }

    /// One with no switch, which leads `longshore clean` to a database that may have a staging table. A job can do
    /// without it, since the next run there finds the table by itself.
    pub fn point_to(database: &dyn Database, connection: Option<String>, context: &Context) -> Option<Self> {
        in_home(&name_prefix(context), Stored::new(database, connection, &[], context), context).ok()
    }

    fn check_alone(&self, database: &dyn Database, context: &Context) -> Result<()> {
        let Journalled { place, stored: own } = &self.journalled;
        for other in journalled(context)?.into_iter().flatten() {
            let is_shared = |switch: &&Switch| own.switches.iter().any(|candidate| candidate.table == switch.table);
            let shared = other.stored.switches.iter().find(is_shared).map(describe);
            if let Some(shared) = shared.filter(|_| other.place.name() != place.name() && other.is_of(database))
                && matches!(other.claim()?, Err(1..))
            {
                return Err(Error::new(format!("another job has switched off {shared}, and is still running"))
                    .help("run this one when that has ended"));
            }
        }
        Ok(())
    }

    pub fn restore(self, database: &dyn Database) -> Recovery {
        let mut recovery = Recovery::default();
        self.restore_into(&mut recovery, database);
        recovery
    }

    /// For when a statement that is still at work may switch something off after it has been found to be on.
    pub fn restore_and_keep(self, database: &dyn Database) -> Recovery {
        let mut recovery = Recovery::default();
        recovery.restore(&self.journalled.stored.switches, database);
        recovery
    }

    pub(super) fn restore_into(self, recovery: &mut Recovery, database: &dyn Database) {
        if recovery.restore(&self.journalled.stored.switches, database) {
            self.discard();
        }
    }

    pub fn discard(self) {
        // One that stays is harmless: the next run finds nothing to do.
        match (&self.journalled.place, self.lock) {
            (Place::Row(table, id), Lock::Row(lock)) => drop(table.delete(id).and_then(|()| lock.remove(table, id))),
            (Place::File(path), _lock) => drop(fs::remove_file(path)),
            (Place::Row(..), Lock::File(_)) => {}
        }
    }
}

/// The row is written when it is locked.
fn in_table(table: Arc<StateTable>, name: &str, stored: Stored) -> Result<Journal> {
    let id = format!("{name}{}", uuid::Uuid::new_v4().simple());
    table.create()?;
    let lock = RecordLock::take(&table, &id)?.ok_or_else(|| Error::internal("a new journal is locked already"))?;
    let record = serde_json::to_string_pretty(&stored).map_err(Error::internal)?;
    table.put(&Row { id: id.clone(), scope: FOLDER.to_owned(), record })?;
    Ok(Journal { journalled: Journalled { place: Place::Row(table, id), stored }, lock: Lock::Row(lock) })
}

fn in_home(name: &str, stored: Stored, context: &Context) -> Result<Journal> {
    let remedy =
        "set LONGSHORE_HOME to a folder that can be written to and that outlasts the job, or give the job a `state`";
    let home = context.home.as_ref().ok_or_else(|| Error::new("there is no folder for the journal").help(remedy))?;
    let folder = home.join(FOLDER);
    let cannot = |error| Error::new(format!("cannot write a journal in {}: {error}", folder.display())).help(remedy);
    let (path, file) = publish(&folder, name, &stored).map_err(cannot)?;
    Ok(Journal { journalled: Journalled { place: Place::File(path), stored }, lock: Lock::File(file) })
}

/// The file gets its name when it is locked and whole.
fn publish(folder: &Path, name: &str, stored: &Stored) -> io::Result<(PathBuf, File)> {
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().prefix(name).tempfile_in(folder)?;
    draft.as_file().lock()?;
    draft.write_all(&serde_json::to_vec_pretty(stored)?)?;
    draft.as_file().sync_all()?;
    let path = draft.path().with_extension(EXTENSION);
    let file = draft.persist(&path)?;
    folder.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())?;
    Ok((path, file))
}
