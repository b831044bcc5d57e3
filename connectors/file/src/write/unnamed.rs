//! A temporary file that has no name for as long as the system allows, so that a killed job leaves nothing behind.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use longshore_model::context::{SPILL_PREFIX, spill_prefix};
use rustix::fs::OFlags;
use tempfile::{Builder, TempPath};

const HIDDEN_SUFFIX: &str = ".tmp";

pub struct Unnamed {
    pub file: File,
    /// Only where the file system has no files without names, or another machine writes it.
    name: Option<Name>,
    /// Those that the system has not yet been asked to put on the disk.
    recent_bytes: u64,
}

/// Dropping it removes the file.
pub struct Name {
    pub path: TempPath,
    /// A link to it from the spill folder, by which `clean` finds what a killed job has left.
    _trail: Option<TempPath>,
}

fn hidden<T>(
    folder: &Path,
    spill_folder: &Path,
    mut make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, Name)> {
    let prefix = format!(".{}", spill_prefix(std::process::id()));
    let after_its_trail = |name: &Path| {
        let trail = trail(name, spill_folder);
        Ok((make(name)?, trail))
    };
    let ((made, trail), path) =
        Builder::new().prefix(&prefix).suffix(HIDDEN_SUFFIX).make_in(folder, after_its_trail)?.into_parts();
    Ok((made, Name { path, _trail: trail }))
}

/// Opens what another machine has made by [`Unnamed::create_hidden`], and no other file.
pub fn open_hidden(folder: &Path, name: &str) -> io::Result<File> {
    let is_hidden = name.strip_prefix('.').is_some_and(|name| name.starts_with(SPILL_PREFIX))
        && name.ends_with(HIDDEN_SUFFIX)
        && !name.contains(std::path::is_separator);
    // A link would lead to another file, and a pipe would never open.
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let open = || OpenOptions::new().write(true).custom_flags(flags).open(folder.join(name));
    let file = is_hidden.then(open).transpose()?;
    let file = file.filter(|file| file.metadata().is_ok_and(|found| found.is_file() && found.len() == 0));
    file.ok_or_else(|| io::Error::other(format!("{name} is no new temporary file")))
}

fn trail(name: &Path, spill_folder: &Path) -> Option<TempPath> {
    let name = std::path::absolute(name).ok()?;
    let prefix = spill_prefix(std::process::id());
    let link = Builder::new().prefix(&prefix).make_in(spill_folder, |link| std::os::unix::fs::symlink(&name, link));
    Some(link.ok()?.into_temp_path())
}

impl Unnamed {
    /// It gets the permissions of any new file, not the private ones of a temporary file.
    pub fn create(folder: &Path, spill_folder: &Path) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(file) = linux::create(folder) {
            return Ok(Self { file, name: None, recent_bytes: 0 });
        }
        Self::create_hidden(folder, spill_folder).map(|(file, _)| file)
    }

    /// One that has a hidden name from the start, which is returned with it.
    pub fn create_hidden(folder: &Path, spill_folder: &Path) -> io::Result<(Self, String)> {
        let create = |name: &Path| OpenOptions::new().write(true).create_new(true).open(name);
        let (file, name) = hidden(folder, spill_folder, create)?;
        let hidden_name = name.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok((Self { file, name: Some(name), recent_bytes: 0 }, hidden_name))
    }

    /// The disk works while the job does, so that the sync at its end has little to wait for.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const WRITE_BACK_BYTES: u64 = 4 << 20;
        let count = self.file.write(bytes)?;
        self.recent_bytes += count as u64;
        if self.recent_bytes >= WRITE_BACK_BYTES {
            let _bytes = std::mem::take(&mut self.recent_bytes);
            #[cfg(target_os = "linux")]
            linux::start_write_back(&self.file, _bytes);
        }
        Ok(count)
    }

    /// A name on the file system of `folder`, to rename it from.
    pub fn into_name(self, folder: &Path, spill_folder: &Path) -> io::Result<Name> {
        #[cfg(target_os = "linux")]
        if self.name.is_none() {
            return Ok(hidden(folder, spill_folder, |name| linux::link(&self.file, name))?.1);
        }
        self.name.ok_or_else(|| io::Error::other(format!("a temporary file in {} has no name", folder.display())))
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{Advice, AtFlags, CWD, Mode, OFlags, fadvise, linkat, open, tell};

    pub fn create(folder: &Path) -> Option<File> {
        let file = open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from(0o666)).ok()?.into();
        handle(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    /// Of the last `bytes` before the file's position. Linux keeps pages that are not yet written, in spite of the advice.
    pub fn start_write_back(file: &File, bytes: u64) {
        let _ = tell(file).and_then(|end| fadvise(file, end.saturating_sub(bytes), None, Advice::DontNeed));
    }

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}
