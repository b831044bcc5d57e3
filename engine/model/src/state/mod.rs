//! What jobs keep from one run to the next, and the locks that keep two runs apart.
//!
//! Each watermark or counter is a [`Record`] in a [`Store`]: the home folder, or a table that the job names. A run locks
//! what it may change until it ends, however it ends.

mod entry;
mod home;
mod record;

use std::any::Any;
use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

pub use entry::{Entry, Found};
pub use home::Home;
use parking_lot::Mutex;
pub use record::{Fingerprints, JobFile, Kind, KnownBy, OpenWriters, Overlap, Recent, Record, VERSION};
use xxhash_rust::xxh3::xxh3_128;

use crate::context::Context;
use crate::{Error, Result};

/// What a job is planned for.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Purpose {
    /// Nothing is locked or stored.
    #[default]
    Look,
    Run,
    /// To learn what it keeps. Its stages see no stored value, so that none can stand in the way of its own change.
    Change,
}

/// Where records are kept. Each call blocks.
pub trait Store: Any + Send + Sync {
    /// For messages.
    fn name(&self) -> String;

    /// Called before any transaction of the run begins.
    fn get_ready(&self) -> Result<()> {
        Ok(())
    }

    /// Keeps runs on other hosts from the record until this one ends. Returns false if another run has it.
    fn try_lock(&self, _id: &str) -> Result<bool> {
        Ok(true)
    }

    fn read(&self, id: &str) -> Result<Option<Record>>;

    /// The records of all jobs of this name, as far as they can be read.
    fn of_job(&self, job: &str) -> Result<Vec<Record>>;

    /// The record is durable when this returns. It fails if another run has written it since this one read it.
    fn write(&self, record: &Record) -> Result<()>;

    fn remove(&self, id: &str) -> Result<()>;

    /// The identity of the database that holds the records, as [`Destination`](crate::destination::Destination) has it.
    fn database(&self) -> Option<String> {
        None
    }

    /// Whether the job's load locks the whole database, so that only [`Self::write_with_load`] works while it is open.
    fn is_locked_by_load(&self) -> bool {
        false
    }

    /// Makes the write a part of the job's transaction in [`Self::database`], if it has one there. That transaction is
    /// the first to commit.
    fn write_with_load(&self, record: &Record) -> Result<()> {
        self.write(record)
    }
}

#[derive(Debug, Default)]
pub struct State {
    purpose: Purpose,
    /// The job's file as the user named it, and as records name it.
    file: Option<(PathBuf, JobFile)>,
    /// The store holds a database, which holds the context, so a strong reference here would keep its connections open.
    table: OnceLock<Weak<dyn Store>>,
    /// By id, each with the stage that has it.
    claims: Mutex<HashMap<String, (String, Option<File>)>>,
    opened: Mutex<Vec<Record>>,
}

impl State {
    pub fn new(purpose: Purpose) -> Self {
        Self { purpose, ..Self::default() }
    }

    /// For the job that the file at `given` holds as `text`.
    pub fn of_file(self, given: &Path, text: &str) -> Self {
        let absolute = given.canonicalize().or_else(|_| path::absolute(given)).unwrap_or_else(|_| given.to_owned());
        let file = JobFile { path: absolute.to_string_lossy().into_owned(), digest: id_of(&[text]) };
        Self { file: Some((given.to_owned(), file)), ..self }
    }

    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// Has the job's records kept in `table` for as long as the caller, or an [`Entry`], holds that.
    pub fn keep_in(&self, table: &Arc<dyn Store>) {
        self.table.get_or_init(|| Arc::downgrade(table));
    }

    /// The table that the job keeps its records in, if it names one.
    pub fn table(&self) -> Option<Arc<dyn Store>> {
        self.table.get().and_then(Weak::upgrade)
    }

    /// The identity of the database that has that table.
    pub fn database(&self) -> Option<String> {
        self.table()?.database()
    }

    /// What the stages that have been planned keep.
    pub fn opened(&self) -> Vec<Record> {
        self.opened.lock().clone()
    }

    /// Whether `record` is of this job's file, or may be: a file that is gone has probably been moved.
    pub fn may_own(&self, record: &Record) -> bool {
        let (Some((_, own)), Some(owner)) = (&self.file, &record.file) else { return true };
        // A record in a table may be from another host, whose files cannot be seen from here.
        let is_same =
            if self.table.get().is_some() { self.has_text_of(record) } else { !Path::new(&owner.path).exists() };
        own.path == owner.path || is_same
    }

    /// Whether `record` was written by a job with the very same text, such as this job's copy on another host.
    pub fn has_text_of(&self, record: &Record) -> bool {
        self.file.as_ref().zip(record.file.as_ref()).is_some_and(|((_, own), owner)| own.digest == owner.digest)
    }

    /// The `longshore state` command for a stage of this job. It needs the run's parameters too.
    pub fn command(&self, verb: &str, stage: &str) -> String {
        let file = self.file.as_ref().map_or("copy".into(), |(given, _)| given.to_string_lossy());
        format!("longshore state {verb} {} {}", shell_word(&file), shell_word(stage))
    }
}

/// `text` in the quotes that make a shell take it as it is.
pub fn shell_word(text: &str) -> String {
    match text.contains(['$', '`', '\\', '"', '!']) {
        true => format!("'{}'", text.replace('\'', r"'\''")),
        false => format!("\"{text}\""),
    }
}

/// The name of a record or lock. It must never change for the same parts.
pub fn id_of(parts: &[&str]) -> String {
    let framed: String = parts.iter().map(|part| format!("{}:{part}", part.len())).collect();
    format!("{:032x}", xxh3_128(framed.as_bytes()))
}

/// Keeps this host's other runs from `what` until this one ends. The inner error is that of a home folder that takes
/// no lock.
pub fn claim(context: &Context, stage: &str, id: &str, what: &str) -> Result<Result<()>> {
    let mut claims = context.state.claims.lock();
    if let Some((other, _)) = claims.get(id) {
        return Err(Error::new(format!("stage {other:?} keeps {what} too")).help("funnel the rows into one stage"));
    }
    let (_, lock) = claims.entry(id.to_owned()).or_insert((stage.to_owned(), None));
    if context.state.purpose != Purpose::Run {
        return Ok(Ok(()));
    }
    let home = Home::of(context);
    match home.lock_file(id).map_err(TryLockError::Error).and_then(|file| lock.insert(file).try_lock()) {
        Ok(()) => Ok(Ok(())),
        Err(TryLockError::Error(error)) => Ok(Err(home.cannot_keep(error))),
        Err(TryLockError::WouldBlock) => Err(already_running(what)),
    }
}

/// Keeps all other runs from `record` until this one ends.
pub fn lock(record: &Record, context: &Context) -> Result<()> {
    let what = record.describe();
    let in_home = claim(context, &record.stage, &record.id, &what)?;
    // A job whose state is in a table needs no home folder.
    let Some(table) = context.state.table() else { return in_home };
    if context.state.purpose == Purpose::Run && !table.try_lock(&record.id)? {
        return Err(already_running(&what));
    }
    Ok(())
}

/// Where the job of `context` keeps its records.
pub fn store(context: &Context) -> Arc<dyn Store> {
    context.state.table().unwrap_or_else(|| Arc::new(Home::of(context)))
}

/// The records of all jobs with the name of this one, wherever it may find them, by their stage and source.
pub fn records_of(job: &str, context: &Context) -> Result<Vec<Record>> {
    let mut records = Home::of(context).of_job(job)?;
    if let Some(table) = context.state.table() {
        records.extend(table.of_job(job)?);
    }
    records.retain(|record| !record.is_blank());
    records.sort_by(|one, other| (&one.stage, &one.source).cmp(&(&other.stage, &other.source)));
    Ok(records)
}

/// Takes the record with `id` out of the home folder, since `record` has gone on from it. Other jobs may share a counter,
/// and must not start it afresh, so that leaves a note of where it went.
pub fn retire(id: &str, record: &Record, context: &Context) -> Result<()> {
    let home = Home::of(context);
    match context.state.table().filter(|_| record.kind == Kind::Counter) {
        Some(table) if home.read(id).is_ok_and(|found| found.is_some()) => {
            home.write(&Record { moved_to: Some(table.name()), ..record.settled_at(None, None) })
        }
        _ => home.remove(id),
    }
}

fn already_running(what: &str) -> Error {
    Error::new(format!("a job that keeps {what} is already running")).help("run this when that has ended")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_never_changes_and_keeps_its_parts_apart() {
        assert_eq!(id_of(&["counter", "orders"]), "273b055ebc2d228030295d1060e0f930");
        assert_ne!(id_of(&["ab", "c"]), id_of(&["a", "bc"]));
    }

    #[test]
    fn a_value_in_a_command_is_never_run_by_the_shell() {
        assert_eq!(shell_word("2026-01-31 10:00:00"), "\"2026-01-31 10:00:00\"");
        assert_eq!(shell_word("$(date)'"), r"'$(date)'\'''");
    }
}
