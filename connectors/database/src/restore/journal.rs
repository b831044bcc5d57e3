//! The files that say what a run has switched off.
//!
//! A journal is whole and on disk before anything is switched off, never changes, and is removed when all is on again.
//! Its run holds a lock on it, which the system releases however the run ends: a journal that can be locked is abandoned.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use longshore_model::context::Context;
use longshore_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Recovery, describe};
use crate::driver::{Database, Switch};

const VERSION: u32 = 1;
const FOLDER: &str = "journal";
const EXTENSION: &str = "json";

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    identity: String,
    /// The name of a connection, or else the database's. It has no password.
    db: String,
    /// The folder of the job.
    folder: PathBuf,
    switches: Vec<Switch>,
}

/// A journal as anyone may read it.
pub struct Journalled {
    path: PathBuf,
    stored: Stored,
}

/// A journal that this process has locked. Dropping it leaves it to the next run.
pub struct Journal {
    journalled: Journalled,
    _lock: File,
}

/// The journals of all databases, the oldest first.
pub fn journalled(context: &Context) -> Result<Vec<Result<Journalled>>> {
    let Some(folder) = context.home.as_ref().map(|home| home.join(FOLDER)).filter(|folder| folder.is_dir()) else {
        return Ok(Vec::new());
    };
    let paths = fs::read_dir(&folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(|error| unreadable(&folder, error))?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    paths.sort();
    Ok(paths.into_iter().filter_map(|path| Journalled::read(path).transpose()).collect())
}

fn unreadable(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot read the journal {}: {error}", path.display()))
        .help("it may name indexes or constraints that are still off")
}

impl Journalled {
    /// `None` if its run has removed it meanwhile.
    fn read(path: PathBuf) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.map_err(|error| unreadable(&path, error))?,
        };
        let Versioned { version } = serde_json::from_slice(&text).map_err(|error| unreadable(&path, error))?;
        if version != VERSION {
            let error = unreadable(&path, format!("it has format {version}, and this Longshore knows {VERSION}"));
            return Err(error.help("run longshore recover with the Longshore that wrote it"));
        }
        let stored = serde_json::from_slice(&text).map_err(|error| unreadable(&path, error))?;
        Ok(Some(Self { path, stored }))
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
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Err(0)),
            file => file.map_err(|error| unreadable(&self.path, error))?,
        };
        match file.try_lock() {
            // Its holder may have finished between the two calls.
            Ok(()) if !self.path.exists() => Ok(Err(0)),
            Ok(()) => Ok(Ok(Journal { journalled: self, _lock: file })),
            Err(TryLockError::WouldBlock) => Ok(Err(self.stored.switches.len())),
            Err(TryLockError::Error(error)) => Err(unreadable(&self.path, error)),
        }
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
        let remedy = "set LONGSHORE_HOME to a folder that can be written to, and that outlasts the job";
        let home = context.home.as_ref();
        let folder = home.ok_or_else(|| Error::new("there is no folder for the journal").help(remedy))?.join(FOLDER);
        let stored = Stored {
            version: VERSION,
            identity: database.lasting_identity(),
            db: connection.unwrap_or_else(|| database.name()),
            folder: std::path::absolute(context.path(".")).unwrap_or_default(),
            switches: switches.to_vec(),
        };
        let cannot =
            |error| Error::new(format!("cannot write a journal in {}: {error}", folder.display())).help(remedy);
        let name = context.started_at.format("%Y%m%dT%H%M%S-").to_string();
        let (path, lock) = publish(&folder, &name, &stored).map_err(cannot)?;
        let journal = Self { journalled: Journalled { path, stored }, _lock: lock };
        // Looking only now, two jobs that start together cannot miss each other.
        match journal.check_alone(context) {
            Ok(()) => Ok(journal),
            Err(error) => {
                journal.discard();
                Err(error)
            }
        }
    }

    fn check_alone(&self, context: &Context) -> Result<()> {
        let Journalled { path, stored: own } = &self.journalled;
        for other in journalled(context)?.into_iter().flatten() {
            let is_shared = |switch: &&Switch| own.switches.iter().any(|own| own.table == switch.table);
            let shared = other.stored.switches.iter().find(is_shared).map(describe);
            if let Some(shared) = shared.filter(|_| other.path != *path && other.identity() == own.identity)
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
        let _ = fs::remove_file(&self.journalled.path);
    }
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
