//! What a path leads to, found out without changing anything.

use std::fs;
use std::io;
use std::path::{self, Path, PathBuf};

use longshore_model::context::Context;
use longshore_model::footprint::resolve;
use longshore_model::{Error, Result};
use longshore_remote::Location;
use rustix::fs::{Access, access};

use super::options::FileMode;
use super::sink::cannot_write;

#[derive(PartialEq, Eq)]
pub enum Place {
    StandardOutput,
    /// A pipe, a device or an inherited descriptor, which a rename must not replace.
    Stream(PathBuf),
    /// A regular file or none yet, with no symbolic link left in its path.
    File(PathBuf),
    Server(Location),
}

impl Place {
    pub fn of(written: &str, context: &Context) -> Result<Self> {
        if ["-", "/dev/stdout", "/dev/fd/1"].contains(&written) {
            return Ok(Self::StandardOutput);
        }
        if let Some(location) = Location::parse(written, context)? {
            return Ok(Self::Server(location));
        }
        if written.starts_with("~/") && !context.path("~").exists() {
            return Err(Error::new("only a shell takes ~ for the home folder").help("write the whole path"));
        }
        let path = context.path(written);
        let failed = |error| cannot_write(&path.display().to_string(), error);
        if written.is_empty() || written.ends_with(path::is_separator) || path.is_dir() {
            return Err(
                Error::new(format!("{written:?} is not the name of a file")).help("end `path` with a file name")
            );
        }
        let is_descriptor = ["/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|start| path.starts_with(start));
        if is_descriptor || fs::metadata(&path).is_ok_and(|found| !found.is_file()) {
            return Ok(Self::Stream(path));
        }
        let file = resolve(&path).map_err(failed)?;
        check_access(&file).map_err(failed)?;
        Ok(Self::File(file))
    }

    /// Whether what is written there gets out at once.
    pub fn is_stream(&self) -> bool {
        matches!(self, Self::StandardOutput | Self::Stream(_))
    }

    pub fn collides_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(one), Self::File(other)) => one.starts_with(other) || other.starts_with(one),
            (Self::Stream(path), _) if path == Path::new("/dev/null") => false,
            _ => self == other,
        }
    }

    /// Checks `mode` against what is there, and returns the file that it adds to.
    pub fn appended_file(&self, mode: FileMode, name: &str) -> Result<Option<&Path>> {
        match (self, mode) {
            (Self::File(path), FileMode::Append) => Ok(Some(path)),
            (Self::File(path), FileMode::Create) if path.exists() => Err(Error::new(format!("{name} already exists"))
                .help("remove it, or set `mode` to replace or append")
                .at("path")),
            _ => Ok(None),
        }
    }
}

/// The innermost folder above `file` that exists.
pub fn existing_folder(file: &Path) -> &Path {
    file.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(file)
}

/// A rename would replace even a read-only file, which its owner does not expect.
fn check_access(file: &Path) -> io::Result<()> {
    if file.exists() {
        access(file, Access::WRITE_OK)?;
    }
    Ok(access(existing_folder(file), Access::WRITE_OK)?)
}
