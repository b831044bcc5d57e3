//! A regular file: written aside, synced, and renamed into place.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use longshore_model::Error;
use longshore_model::connector::Fact;

use super::options::FileMode;
use super::permissions::inherit;
use super::place::existing_folder;
use super::sink::{Sink, not_open};
use super::unnamed::Unnamed;
use crate::sets::own_parts;

pub struct Replacement {
    path: PathBuf,
    mode: FileMode,
    spill_folder: PathBuf,
    pending: Option<Unnamed>,
    /// Each with its name.
    companions: Vec<(Unnamed, String)>,
    /// Those that have their names, and belong to no file yet.
    placed: Vec<PathBuf>,
    /// The length and age of the file that was copied for appending.
    copied: Option<(u64, Option<SystemTime>)>,
    /// Innermost first.
    made_folders: Vec<PathBuf>,
    published: bool,
}

impl Replacement {
    pub fn new(path: PathBuf, mode: FileMode, spill_folder: PathBuf) -> Self {
        Self {
            path,
            mode,
            spill_folder,
            pending: None,
            companions: Vec::new(),
            placed: Vec::new(),
            copied: None,
            made_folders: Vec::new(),
            published: false,
        }
    }

    fn file(&mut self) -> io::Result<&mut File> {
        Ok(&mut self.pending.as_mut().ok_or_else(not_open)?.file)
    }

    fn add_companion(&mut self, companion: Unnamed, name: &str) -> io::Result<File> {
        fs::metadata(&self.path).iter().try_for_each(|old| inherit(&companion.file, &self.path, old))?;
        let file = companion.file.try_clone();
        self.companions.push((companion, name.to_owned()));
        file
    }

    /// Refuses to overwrite what someone else has written meanwhile, unless the mode is to replace.
    fn check_undisturbed(&self) -> io::Result<()> {
        let error = match (self.mode, fs::metadata(&self.path).ok().as_ref().map(version)) {
            (FileMode::Create, Some(_)) => Error::new("it was made while the job ran, and now exists")
                .help("remove it, or set `mode` to replace or append"),
            (FileMode::Append, now) if now != self.copied => {
                Error::new("it was changed while the job ran, and appending would undo that").help("run the job again")
            }
            _ => return Ok(()),
        };
        Err(io::Error::other(error))
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.as_mut().ok_or_else(not_open)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Replacement {
    fn explain(&self) -> Fact {
        let how = match self.mode {
            FileMode::Replace => "replace: written aside, and renamed at the commit",
            FileMode::Create => "create: written aside, and renamed at the commit unless the file exists",
            FileMode::Append => "append: copied aside, added to, and renamed at the commit",
        };
        ("mode", how.to_owned())
    }

    /// Missing folders wait for the commit: the file starts in the one above them, on the same file system.
    fn open(&mut self) -> io::Result<()> {
        let mut pending = Unnamed::create(existing_folder(&self.path), &self.spill_folder)?;
        match fs::metadata(&self.path) {
            Ok(old) => {
                inherit(&pending.file, &self.path, &old)?;
                if self.mode == FileMode::Append {
                    io::copy(&mut File::open(&self.path)?, &mut pending.file)?;
                    self.copied = Some(version(&old));
                }
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        self.pending = Some(pending);
        Ok(())
    }

    fn companion(&mut self, name: &str) -> io::Result<File> {
        let companion = Unnamed::create(existing_folder(&self.path), &self.spill_folder)?;
        self.add_companion(companion, name)
    }

    fn shared_companion(&mut self, name: &str) -> io::Result<String> {
        let (companion, hidden_name) = Unnamed::create_hidden(existing_folder(&self.path), &self.spill_folder)?;
        self.add_companion(companion, name).map(|_| hidden_name)
    }

    fn prepare(&mut self) -> io::Result<()> {
        self.file()?.sync_all()?;
        self.companions.iter().try_for_each(|(companion, _)| companion.file.sync_all())?;
        self.check_undisturbed()
    }

    fn commit(&mut self) -> io::Result<()> {
        let pending = self.pending.take().ok_or_else(not_open)?;
        let folder = self.path.parent().ok_or_else(not_open)?;
        self.made_folders = folder.ancestors().take_while(|folder| !folder.exists()).map(PathBuf::from).collect();
        fs::create_dir_all(folder)?;
        let turn = (self.mode == FileMode::Append).then(|| take_turn(folder));
        let name = pending.into_name(folder, &self.spill_folder)?;
        for (companion, name) in self.companions.drain(..) {
            companion.into_name(folder, &self.spill_folder)?.path.persist_noclobber(folder.join(&name))?;
            self.placed.push(folder.join(name));
        }
        let outdated =
            if self.placed.is_empty() { Vec::new() } else { sync_folder(folder).map(|()| own_parts(&self.path))? };
        self.check_undisturbed()?;
        match self.mode {
            FileMode::Create => name.path.persist_noclobber(&self.path)?,
            FileMode::Replace | FileMode::Append => name.path.persist(&self.path)?,
        }
        self.published = true;
        self.placed.clear();
        drop(turn);
        folder.ancestors().take(self.made_folders.len() + 1).try_for_each(sync_folder)?;
        // One that stays takes only room.
        outdated.into_iter().for_each(|part| _ = fs::remove_file(part));
        Ok(())
    }

    fn roll_back(&mut self) -> bool {
        (self.pending, self.companions) = (None, Vec::new());
        self.placed.drain(..).for_each(|companion| _ = fs::remove_file(companion));
        for folder in self.made_folders.drain(..) {
            // One that is not empty is in use, and stays.
            let _ = fs::remove_dir(folder);
        }
        self.published
    }
}

fn version(file: &Metadata) -> (u64, Option<SystemTime>) {
    (file.len(), file.modified().ok())
}

/// Keeps another job from renaming between our check and our rename. That takes it a moment, so a lock that is held
/// for long belongs to some other program, and is not waited for.
fn take_turn(folder: &Path) -> Option<File> {
    let folder = File::open(folder).ok()?;
    for _ in 0..100 {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(10)),
            _ => break,
        }
    }
    Some(folder)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // A drop folder cannot be opened, and some file systems cannot sync one.
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => Ok(()),
        result => result,
    }
}
