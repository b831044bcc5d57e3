//! The lock of a SQLite database, whose own locks end with each commit and would keep out the run's own reads.
//!
//! It is on a file of its own, because closing a second handle of the database would drop the locks that SQLite holds.
//! The last run to let go removes that file.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use longshore_model::{Error, Result};

pub struct FileLock {
    path: PathBuf,
    file: Option<File>,
    /// Those that were made for it, deepest first. They go again if the job leaves them empty.
    folders: Vec<PathBuf>,
}

impl FileLock {
    /// It is not taken yet. The database need not exist.
    pub fn beside(database: &Path) -> Self {
        let mut path = database.as_os_str().to_owned();
        path.push("-longshore");
        Self { path: path.into(), file: None, folders: Vec::new() }
    }

    /// Whether it is now held.
    pub fn try_lock(&mut self, is_exclusive: bool) -> Result<bool> {
        let file = self.open().map_err(|error| self.failure(&error))?;
        match if is_exclusive { file.try_lock() } else { file.try_lock_shared() } {
            // The run that had it may have removed it after it was opened here.
            Ok(()) => self.file = self.is_in_place(&file).then_some(file),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(self.failure(&error)),
        }
        Ok(self.file.is_some())
    }

    /// Reading is enough for a lock, and all that another user's file may allow.
    fn open(&mut self) -> io::Result<File> {
        match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            found => return found,
        }
        self.folders.extend(self.path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned));
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::options().create(true).append(true).open(&self.path)
    }

    fn is_in_place(&self, file: &File) -> bool {
        matches!((file.metadata(), fs::metadata(&self.path)), (Ok(opened), Ok(named)) if opened.ino() == named.ino())
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::new(format!("{}: {error}", self.path.display())).help("check the permissions of the database's folder")
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Whatever cannot be removed is empty, and does no harm.
        if let Some(file) = &self.file
            && file.try_lock().is_ok()
            && self.is_in_place(file)
        {
            let _ = fs::remove_file(&self.path);
        }
        for folder in &self.folders {
            let _ = fs::remove_dir(folder);
        }
    }
}
