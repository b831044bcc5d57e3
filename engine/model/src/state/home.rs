//! The store in the home folder. Each record is a file that is replaced whole.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::record::unreadable;
use super::{Record, Store};
use crate::context::Context;
use crate::{Error, Result};

const EXTENSION: &str = "json";

pub struct Home {
    folder: Option<PathBuf>,
}

impl Home {
    pub fn of(context: &Context) -> Self {
        Self { folder: context.home.as_ref().map(|home| home.join("state")) }
    }

    /// The records of all jobs, each of which may be unreadable.
    pub fn all(&self) -> Result<Vec<Result<Record>>> {
        let Some(folder) = self.folder.as_ref().filter(|folder| folder.is_dir()) else { return Ok(Vec::new()) };
        let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = listed.map_err(|error| unreadable(&folder.display().to_string(), error))?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        Ok(paths.iter().filter_map(|path| read(path).transpose()).collect())
    }

    pub(super) fn lock_file(&self, id: &str) -> io::Result<File> {
        let folder = self.folder()?;
        fs::create_dir_all(folder)?;
        File::options().create(true).append(true).open(folder.join(id).with_extension("lock"))
    }

    pub(super) fn cannot_keep(&self, cause: impl Display) -> Error {
        let place = self.folder.as_ref().map(|folder| format!(" in {}", folder.display())).unwrap_or_default();
        Error::new(format!("cannot keep state{place}: {cause}")).help(
            "set LONGSHORE_HOME to a folder that can be written to and that outlasts the job, or give the job a `state`",
        )
    }

    fn folder(&self) -> io::Result<&Path> {
        self.folder.as_deref().ok_or_else(|| io::Error::other("there is no home folder"))
    }

    fn path(&self, id: &str) -> io::Result<PathBuf> {
        Ok(self.folder()?.join(id).with_extension(EXTENSION))
    }

    /// Makes what `change` does to the folder durable. The folder itself may be new, so its parent is synced too.
    fn durably(&self, change: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let changed = self.folder().and_then(|folder| {
            change(folder)?;
            folder.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())
        });
        changed.map_err(|error| self.cannot_keep(error))
    }
}

impl Store for Home {
    fn name(&self) -> String {
        "the home folder".to_owned()
    }

    fn read(&self, id: &str) -> Result<Option<Record>> {
        self.path(id).map_or(Ok(None), |path| read(&path))
    }

    fn of_job(&self, job: &str) -> Result<Vec<Record>> {
        Ok(self.all()?.into_iter().flatten().filter(|record| record.job == job).collect())
    }

    fn write(&self, record: &Record) -> Result<()> {
        let text = record.to_json()?;
        self.durably(|folder| {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(self.path(&record.id)?)?;
            Ok(())
        })
    }

    fn remove(&self, id: &str) -> Result<()> {
        match self.path(id) {
            Ok(path) if path.exists() => self.durably(|_| fs::remove_file(path)),
            _ => Ok(()),
        }
    }
}

fn read(path: &Path) -> Result<Option<Record>> {
    let place = path.display().to_string();
    match fs::read(path) {
        Ok(text) => Record::parse(&text, &place).map(Some),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(unreadable(&place, error)),
    }
}
