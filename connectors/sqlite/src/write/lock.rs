//! Taking the write lock on a file that may not exist yet, and removing one that a failed job made.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use longshore_model::{Error, Result};
use rusqlite::Connection;

use crate::file::File;

/// What a job has added to the file system. Dropping this removes it, unless a job has committed to the file.
pub struct CreatedFiles {
    file: Option<File>,
    /// Deepest first.
    folders: Vec<PathBuf>,
}

impl CreatedFiles {
    pub fn nothing() -> Self {
        Self { file: None, folders: Vec::new() }
    }

    pub fn keep(&mut self) {
        self.file = None;
        self.folders.clear();
    }

    fn create_if_missing(&mut self, file: &File) -> io::Result<()> {
        self.folders.extend(file.path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned));
        file.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        match fs::File::create_new(&file.path) {
            Ok(_) => self.file = Some(file.clone()),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl Drop for CreatedFiles {
    fn drop(&mut self) {
        // Whatever cannot be removed is empty, and does no harm.
        if let Some(file) = &self.file {
            let _ = remove_if_empty(file);
        }
        self.folders.iter().for_each(|folder| drop(fs::remove_dir(folder)));
    }
}

/// Under the lock, because another job may have found the file and be loading it.
fn remove_if_empty(file: &File) -> rusqlite::Result<()> {
    let connection = file.connect()?;
    connection.busy_timeout(Duration::ZERO)?;
    connection.execute_batch("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")?;
    if fs::metadata(&file.path).is_ok_and(|metadata| metadata.len() == 0) {
        let _ = fs::remove_file(&file.path);
    }
    Ok(())
}

/// A connection in a write transaction.
///
/// The lock is exclusive from the start. A load needs that as soon as it outgrows the page cache, and if a reader were
/// in the way then, SQLite would let the cache grow without bound.
pub fn lock(file: &File, made: &mut CreatedFiles) -> Result<Connection> {
    loop {
        made.create_if_missing(file).map_err(|error| Error::new(format!("cannot create {}: {error}", file.name)))?;
        let opened = identity(&file.path);
        let locked = file.connect().and_then(|connection| {
            let cache_kib = (file.context.limits.buffer_bytes() / 1024) as i64;
            connection.pragma_update(None, "cache_size", -cache_kib)?;
            connection.execute_batch("BEGIN EXCLUSIVE")?;
            Ok(connection)
        });
        // The job that this one waited for may have failed, and removed the file.
        if identity(&file.path) == opened {
            return locked.map_err(|error| file.error(error));
        }
    }
}

fn identity(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|metadata| std::os::unix::fs::MetadataExt::ino(&metadata))
}
