//! What jobs keep from one run to the next, and the locks that keep two runs apart.
//!
//! Each value is a file that is replaced whole. A run locks what it may change until it ends, however it ends.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::connector::Stage;
use crate::context::Context;
use crate::secret::mask;
use crate::{DataType, Error, Result};

const VERSION: u32 = 1;
const EXTENSION: &str = "json";
const REMEDY: &str = "set LONGSHORE_HOME to a folder that can be written to, and that outlasts the job";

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

#[derive(Debug, Default)]
pub struct State {
    purpose: Purpose,
    /// By id, each with the stage that has it.
    claims: Mutex<HashMap<String, (String, Option<File>)>>,
    opened: Mutex<Vec<Kept>>,
}

impl State {
    pub fn new(purpose: Purpose) -> Self {
        Self { purpose, ..Self::default() }
    }

    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// What the stages that have been planned keep.
    pub fn opened(&self) -> Vec<Kept> {
        self.opened.lock().clone()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Watermark,
    Counter,
}

/// One value. Its fields are a stored format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept {
    version: u32,
    pub id: String,
    pub kind: Kind,
    pub job: String,
    pub stage: String,
    /// What it belongs to, in words. It has no password.
    pub source: String,
    #[serde(rename = "type")]
    pub data_type: String,
    /// In the standard spelling, in UTC.
    pub value: Option<String>,
    /// A run may have published rows, and did not get to move the value.
    pub is_unsettled: bool,
    /// What that run would have moved it to, if it got so far as to know.
    pub pending: Option<String>,
    /// Whether it has a file. One without a value says that its source is meant to be read from the start.
    #[serde(skip)]
    pub is_stored: bool,
}

/// The name of its file. It must never change for the same parts.
pub fn id_of(parts: &[&str]) -> String {
    let framed: String = parts.iter().map(|part| format!("{}:{part}", part.len())).collect();
    format!("{:032x}", xxh3_128(framed.as_bytes()))
}

fn folder(context: &Context) -> io::Result<PathBuf> {
    context.home.as_ref().map(|home| home.join("state")).ok_or_else(|| io::Error::other("there is no home folder"))
}

fn cannot_keep(context: &Context, cause: impl Display) -> Error {
    let place = folder(context).map(|folder| format!(" in {}", folder.display())).unwrap_or_default();
    Error::new(format!("cannot keep state{place}: {cause}")).help(REMEDY)
}

/// Keeps other runs from `what` until this one ends. The inner error is that of a home folder that takes no lock.
pub fn claim(context: &Context, stage: &str, id: &str, what: &str) -> Result<Result<()>> {
    let mut claims = context.state.claims.lock();
    if let Some((other, _)) = claims.get(id) {
        return Err(Error::new(format!("stage {other:?} keeps {what} too")).help("funnel the rows into one stage"));
    }
    let (_, lock) = claims.entry(id.to_owned()).or_insert((stage.to_owned(), None));
    if context.state.purpose != Purpose::Run {
        return Ok(Ok(()));
    }
    let file = folder(context).and_then(|folder| {
        fs::create_dir_all(&folder)?;
        File::options().create(true).append(true).open(folder.join(id).with_extension("lock"))
    });
    match file.map_err(TryLockError::Error).and_then(|file| lock.insert(file).try_lock()) {
        Ok(()) => Ok(Ok(())),
        Err(TryLockError::Error(error)) => Ok(Err(cannot_keep(context, error))),
        Err(TryLockError::WouldBlock) => {
            Err(Error::new(format!("a job that keeps {what} is already running")).help("run this when that has ended"))
        }
    }
}

impl Kept {
    /// Claims and reads it. One that is not stored has no value.
    pub fn open(stage: &Stage, kind: Kind, id: String, source: &str, data_type: DataType) -> Result<Self> {
        let context = &stage.context;
        let mut kept = Self {
            version: VERSION,
            id,
            kind,
            job: context.job.clone(),
            stage: stage.name.clone(),
            source: mask(source).into_owned(),
            data_type: data_type.to_string(),
            value: None,
            is_unsettled: false,
            pending: None,
            is_stored: false,
        };
        kept.claim(context)?;
        let path = kept.path(context).ok().filter(|_| context.state.purpose != Purpose::Change);
        if let Some(stored) = path.map_or(Ok(None), |path| Self::read(&path))? {
            // As text, 10 would be below 9.
            if stored.value.is_some() && stored.data_type.parse::<DataType>()?.is_text() != data_type.is_text() {
                let error = Error::new(format!("{} was {}, and is now {data_type}", kept.describe(), stored.data_type));
                return Err(error.help("mend the column's values or type, or give the value anew with longshore state set and the job's file"));
            }
            (kept.value, kept.is_unsettled, kept.pending) = (stored.value, stored.is_unsettled, stored.pending);
            kept.is_stored = true;
        }
        context.state.opened.lock().push(kept.clone());
        Ok(kept)
    }

    /// Those that are not blank, by job, stage and source.
    pub fn all(context: &Context) -> Result<Vec<Self>> {
        let mut all = Self::each(context)?.collect::<Result<Vec<_>>>()?;
        all.sort_by(|a, b| (&a.job, &a.stage, &a.source).cmp(&(&b.job, &b.stage, &b.source)));
        Ok(all)
    }

    /// The watermarks that its stage has of other sources, as far as their files can be read.
    pub fn other_watermarks(&self, context: &Context) -> Result<Vec<Self>> {
        let is_other = |other: &Self| {
            (other.kind, &other.job, &other.stage) == (Kind::Watermark, &self.job, &self.stage) && other.id != self.id
        };
        let mut others: Vec<_> = Self::each(context)?.flatten().filter(is_other).collect();
        others.sort_by(|a, b| a.source.cmp(&b.source));
        Ok(others)
    }

    fn each(context: &Context) -> Result<impl Iterator<Item = Result<Self>>> {
        let mut paths = Vec::<PathBuf>::new();
        if let Some(folder) = folder(context).ok().filter(|folder| folder.is_dir()) {
            let listed = fs::read_dir(&folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            paths = listed.map_err(|error| unreadable(&folder, error))?;
        }
        paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        let read = paths.into_iter().filter_map(|path| Self::read(&path).transpose());
        Ok(read.filter(|kept| !kept.as_ref().is_ok_and(Self::is_blank)))
    }

    fn is_blank(&self) -> bool {
        self.value.is_none() && !self.is_unsettled
    }

    pub fn describe(&self) -> String {
        match self.kind {
            Kind::Watermark => format!("the watermark of {}", self.source),
            Kind::Counter => format!("the counter of {}", self.source),
        }
    }

    pub fn claim(&self, context: &Context) -> Result<()> {
        claim(context, &self.stage, &self.id, &self.describe())?
    }

    pub fn settled_at(&self, value: Option<String>) -> Self {
        Self { value, is_unsettled: false, pending: None, ..self.clone() }
    }

    pub fn unsettled(&self, pending: Option<String>) -> Self {
        Self { is_unsettled: true, pending, ..self.clone() }
    }

    /// It is on disk when this returns. One that is blank has no file, unless it [is stored](Self::is_stored).
    pub fn save(&self, context: &Context) -> Result<()> {
        let save = || -> io::Result<()> {
            let (folder, path) = (folder(context)?, self.path(context)?);
            if self.is_stored || !self.is_blank() {
                let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
                draft.write_all(&serde_json::to_vec_pretty(self)?)?;
                draft.as_file().sync_all()?;
                draft.persist(path)?;
            } else if path.exists() {
                fs::remove_file(path)?;
            }
            folder.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())?;
            Ok(())
        };
        if context.state.purpose == Purpose::Run { save().map_err(|error| cannot_keep(context, error)) } else { Ok(()) }
    }

    fn path(&self, context: &Context) -> io::Result<PathBuf> {
        Ok(folder(context)?.join(&self.id).with_extension(EXTENSION))
    }

    fn read(path: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = match fs::read(path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            text => text.map_err(|error| unreadable(path, error))?,
        };
        let Versioned { version } = serde_json::from_slice(&text).map_err(|error| unreadable(path, error))?;
        if version != VERSION {
            let error = unreadable(path, format!("it has format {version}, and this Longshore knows {VERSION}"));
            return Err(error.help("use the Longshore that wrote it, or a later one"));
        }
        serde_json::from_slice(&text).map_err(|error| unreadable(path, error))
    }
}

fn unreadable(path: &Path, cause: impl Display) -> Error {
    Error::new(format!("cannot read the state in {}: {cause}", path.display()))
        .help("restore the file, or give the value with longshore state set JOB.yaml STAGE VALUE")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_never_changes_and_keeps_its_parts_apart() {
        assert_eq!(id_of(&["counter", "orders"]), "273b055ebc2d228030295d1060e0f930");
        assert_ne!(id_of(&["ab", "c"]), id_of(&["a", "bc"]));
    }
}
