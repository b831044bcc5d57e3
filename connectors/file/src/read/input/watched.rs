//! An open file that gives no byte unless it is still as it was found.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use longshore_model::Result;

use super::Stamp;
use crate::read::changed;

/// It watches the open file, not its name: one that is renamed or replaced once it is open can still be read whole.
pub struct WatchedFile {
    file: File,
    name: String,
    /// `None` for a copy that only this job has.
    stamp: Option<Stamp>,
}

impl WatchedFile {
    /// Fails if the file no longer has `stamp`.
    pub(super) fn new(file: File, name: &str, stamp: Option<Stamp>) -> Result<Self> {
        let watched = Self { file, name: name.to_owned(), stamp };
        watched.check().map(|()| watched)
    }

    /// Watches a file from now on.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let stamp = Some(Stamp::of(&file.metadata()?));
        Ok(Self { file, name: path.display().to_string(), stamp })
    }

    pub fn check(&self) -> Result<()> {
        let is_as_found = |stamp: Stamp| self.file.metadata().is_ok_and(|now| Stamp::of(&now) == stamp);
        if self.stamp.is_none_or(is_as_found) { Ok(()) } else { Err(changed(&self.name)) }
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }
}

impl Read for WatchedFile {
    /// The check comes after the read, since a writer stamps a file before its bytes show.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.check().map(|()| count).map_err(io::Error::other)
    }
}

impl Seek for WatchedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
