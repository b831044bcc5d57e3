//! One file or pipe, and its bytes.

mod find;
#[cfg(test)]
mod tests;
mod watched;

use std::fmt::{self, Display};
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use chrono::DateTime;
use longshore_model::connector::Progress;
use longshore_model::context::{Context, spill_prefix};
use longshore_model::{Error, Result};
use parking_lot::Mutex;
use tempfile::TempPath;

pub use self::watched::WatchedFile;
use super::converted::{Conversion, Converted};
use super::pipe::{Pipe, PipeReader};
use crate::format::Compression;

pub type Reader = Box<dyn Read + Send>;

#[derive(Clone)]
pub struct Input {
    /// As messages, rejects and `file_column` show it.
    pub name: String,
    pub compression: Compression,
    origin: Origin,
    context: Arc<Context>,
}

#[derive(Clone)]
enum Origin {
    /// It may be a copy of one on a server, which lasts as long as this does.
    File {
        path: PathBuf,
        stamp: Stamp,
        copy: Option<Arc<TempPath>>,
    },
    Pipe(Arc<Mutex<Pipe>>),
    Converted(Box<Input>, Arc<dyn Conversion>),
}

/// What tells one state of a file from another, on any machine.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl Display for Stamp {
    /// To the second, which is all that some file systems keep.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let since_1970 = self.modified.and_then(|at| at.duration_since(UNIX_EPOCH).ok()?.as_secs().try_into().ok());
        write!(f, "{} bytes", self.size)?;
        since_1970.and_then(DateTime::from_timestamp_secs).map_or(Ok(()), |at| write!(f, ", changed {at}"))
    }
}

impl Input {
    /// The bytes on disk. A pipe has no size.
    pub fn size(&self) -> Option<u64> {
        match &self.origin {
            Origin::File { stamp, .. } => Some(stamp.size),
            Origin::Pipe(_) => None,
            Origin::Converted(original, _) => original.size(),
        }
    }

    /// As it was found. Only a file that another machine can see has one: no pipe, download or alias of standard input.
    pub fn stamp(&self) -> Option<Stamp> {
        let is_alias = |path: &Path| ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|own| path.starts_with(own));
        match &self.origin {
            Origin::File { path, stamp, copy: None } if !is_alias(path) => Some(*stamp),
            _ => None,
        }
    }

    /// Fails if the file has changed since it was found. It is for a reader that opens the file by itself, and checks
    /// all that it reads by other means.
    pub fn check_unchanged(&self) -> Result<()> {
        self.plain_file().transpose().map(drop)
    }

    /// The file itself, unless it is a pipe, compressed or converted.
    fn plain_file(&self) -> Option<Result<(WatchedFile, &Path)>> {
        let (Origin::File { path, .. }, Compression::None) = (&self.origin, self.compression) else { return None };
        Some(self.watch(path).map(|file| (file, path.as_path())))
    }

    fn watch(&self, path: &Path) -> Result<WatchedFile> {
        let stamp = match self.origin {
            Origin::File { stamp, copy: None, .. } => Some(stamp),
            _ => None,
        };
        WatchedFile::new(File::open(path).map_err(|error| self.unreadable(&error))?, &self.name, stamp)
    }

    /// The text that `conversion` makes of it, each time that is read.
    pub fn converted(self, conversion: impl Conversion) -> Self {
        let origin = Origin::Converted(Box::new(self.clone()), Arc::new(conversion));
        Self { origin, compression: Compression::None, ..self }
    }

    /// Where it lies, if it is a plain file on this machine.
    pub fn path(&self) -> Option<&Path> {
        match (&self.origin, self.compression) {
            (Origin::File { path, copy: None, .. }, Compression::None) => Some(path),
            _ => None,
        }
    }

    /// Gives `work` the path of the file itself, or of a temporary copy. It fails if the file changes meanwhile.
    pub fn with_path<T>(&self, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        if let Some((file, path)) = self.plain_file().transpose()? {
            let outcome = work(path);
            return file.check().and(outcome);
        }
        let (mut file, path) = temporary(&self.context)?;
        self.copy(self.look()?, &mut file)?;
        work(&path)
    }

    fn copy(&self, mut reader: Reader, file: &mut File) -> Result<()> {
        while io::copy(&mut reader.by_ref().take(8 << 20), file).map_err(|error| self.unreadable(&error))? > 0 {
            self.context.check_cancelled()?;
        }
        file.rewind().map_err(|error| self.unreadable(&error))
    }

    pub fn is_pipe(&self) -> bool {
        self.size().is_none()
    }

    /// Whether [`Self::look`] still gives all of it, now that it has been read.
    pub fn can_be_read_again(&self) -> bool {
        match &self.origin {
            Origin::File { .. } => true,
            Origin::Pipe(pipe) => pipe.lock().has_kept_all(),
            Origin::Converted(original, _) => original.can_be_read_again(),
        }
    }

    /// The decompressed bytes, for planning. They can be read again afterwards.
    pub fn look(&self) -> Result<Reader> {
        self.open(None)
    }

    /// The decompressed bytes, for the last time. `progress` advances towards [`Self::size`].
    pub fn read(&self, progress: &Progress) -> Result<Reader> {
        self.open(Some(progress.clone()))
    }

    /// The file itself, or a temporary copy where it is a pipe or compressed. Call it once for a pipe.
    pub fn seekable(&self) -> Result<WatchedFile> {
        if let Some((file, _)) = self.plain_file().transpose()? {
            return Ok(file);
        }
        let mut file =
            tempfile::tempfile_in(&self.context.spill_folder).map_err(|error| self.context.spill_error(error))?;
        self.copy(self.read(&Progress::default())?, &mut file)?;
        WatchedFile::new(file, &self.name, None)
    }

    /// The error for a failure to read this input.
    pub fn unreadable(&self, error: &io::Error) -> Error {
        if self.context.cancel.is_cancelled() {
            return Error::cancelled();
        }
        if let Some(own) = error.get_ref().and_then(|cause| cause.downcast_ref::<Error>()) {
            return own.clone();
        }
        match (self.compression, error.raw_os_error()) {
            (Compression::None, _) | (_, Some(_)) => Error::new(format!("cannot read {}: {error}", self.name)),
            (compression, None) => Error::new(format!("cannot read {} as {compression}: {error}", self.name)).help(
                "if the file is cut off or damaged, get a whole copy; if it is of another kind, set `compression`",
            ),
        }
    }

    /// [`Self::read`] with a progress, and [`Self::look`] without.
    pub fn open(&self, last_time: Option<Progress>) -> Result<Reader> {
        let open = || -> io::Result<Reader> {
            let stored: Reader = match &self.origin {
                Origin::File { path, .. } => {
                    Box::new(Counted(self.watch(path).map_err(io::Error::other)?, last_time.unwrap_or_default()))
                }
                Origin::Pipe(pipe) => Box::new(PipeReader::new(pipe, last_time.is_none())),
                Origin::Converted(original, conversion) => Box::new(Converted::start(original, conversion, last_time)?),
            };
            self.compression.reader(stored)
        };
        open().map_err(|error| self.unreadable(&error))
    }
}

struct Counted(WatchedFile, Progress);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1.advance(*count as u64))
    }
}

fn temporary(context: &Context) -> Result<(File, TempPath)> {
    let file = tempfile::NamedTempFile::with_prefix_in(spill_prefix(std::process::id()), &context.spill_folder);
    Ok(file.map_err(|error| context.spill_error(error))?.into_parts())
}
