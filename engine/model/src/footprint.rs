//! The files that one run reads and writes, and the check that no output is an input or another output.
//!
//! Each file is added while the run is planned, so before anything is written. Files are the same by their identity,
//! whatever links and relative paths lead to them.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use glob::{MatchOptions, Pattern};
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MOST_LINKS: u8 = 40;

/// As in a shell, a star matches neither a slash nor a hidden file.
const GLOB_RULES: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It says what the run is to do, as a job file, a copybook or a key does.
    Definition,
    /// Its rows are read.
    Source,
    /// A database in a file, which any number of stages may read and write.
    Database,
    Output,
    /// An output that is meant to replace a source.
    InPlaceOutput,
    /// An inherited descriptor, such as standard output. Several may lead to one file.
    Stream,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
enum Place {
    /// The path has no link in it. A file that exists has its device and inode.
    File {
        server: Option<String>,
        path: String,
        inode: Option<(u64, u64)>,
    },
    Glob {
        server: Option<String>,
        pattern: String,
    },
    /// A pipe or a device, which holds nothing that could be lost, or a path that its stage is about to refuse.
    Nowhere,
}

/// What a run does with a file, or with all files that a glob matches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileUse {
    place: Place,
    role: Role,
    /// The file as a message shows it.
    name: String,
    /// What it is to the run, as in "the job file".
    purpose: String,
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

fn inode_of(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// Like `canonicalize`, for a path whose end may not exist yet, or may be a link to what does not.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    resolve_absolute(&path::absolute(path)?, MOST_LINKS)
}

fn resolve_absolute(path: &Path, links_left: u8) -> io::Result<PathBuf> {
    let missing = match fs::canonicalize(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && links_left > 0 => error,
        found => return found,
    };
    let mut resolved = resolve_absolute(path.parent().ok_or(missing)?, links_left)?;
    match path.file_name() {
        Some(name) => match fs::read_link(resolved.join(name)) {
            Ok(target) => return resolve_absolute(&resolved.join(target), links_left - 1),
            Err(_) => resolved.push(name),
        },
        // It ends in `..`.
        None => _ = resolved.pop(),
    }
    Ok(resolved)
}

impl FileUse {
    /// A file on this machine, which need not exist.
    pub fn local(path: &Path, role: Role, purpose: impl Into<String>) -> Self {
        let name = path.display().to_string();
        let is_descriptor = ["/dev/std", "/dev/fd/", "/proc/self/fd/"].iter().any(|start| name.starts_with(start));
        let role = if is_descriptor && role == Role::Output { Role::Stream } else { role };
        let metadata = fs::metadata(path).ok();
        let place = match resolve(path) {
            Ok(path) if metadata.as_ref().is_none_or(Metadata::is_file) => {
                Place::File { server: None, path: path.display().to_string(), inode: metadata.as_ref().map(inode_of) }
            }
            _ => Place::Nowhere,
        };
        Self { place, role, name, purpose: purpose.into() }
    }

    /// A file or a glob that is read, below `folder`. A file of exactly this name wins over the name as a glob.
    pub fn local_glob(folder: &Path, written: &str, role: Role, purpose: impl Into<String>) -> Self {
        let path = folder.join(written);
        if !is_glob(written) || path.exists() {
            return Self::local(&path, role, purpose);
        }
        // The folders before the first wildcard are resolved, as the paths of outputs are.
        let plain = written.find(['*', '?', '[']).and_then(|wildcard| written[..wildcard].rfind('/'));
        let (start, rest) = written.split_at(plain.map_or(0, |slash| slash + 1));
        let place = resolve(&Path::new(".").join(folder).join(start)).map_or(Place::Nowhere, |start| {
            let pattern = Path::new(&Pattern::escape(&start.to_string_lossy())).join(rest);
            Place::Glob { server: None, pattern: pattern.display().to_string() }
        });
        Self { place, role, name: path.display().to_string(), purpose: purpose.into() }
    }

    /// A file on a server. `server` and `path` are spelled alike for one file, and `name` has no password.
    pub fn remote(server: String, path: String, name: String, role: Role, purpose: impl Into<String>) -> Self {
        let server = Some(server);
        let (folder, file) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let place = match role {
            Role::Source if is_glob(file) => Place::Glob { server, pattern: Pattern::escape(folder) + file },
            _ => Place::File { server, path, inode: None },
        };
        Self { place, role, name, purpose: purpose.into() }
    }

    fn is_written(&self) -> bool {
        matches!(self.role, Role::Output | Role::InPlaceOutput | Role::Stream)
    }

    /// Whether writing this would change what `other` reads or writes.
    fn harms(&self, other: &Self) -> bool {
        let could_harm = match (self.role, other.role) {
            (Role::InPlaceOutput, Role::Source) | (Role::Stream, Role::Stream) => false,
            (Role::Database, Role::Source) => matches!(other.place, Place::Glob { .. }),
            _ => self.is_written(),
        };
        // The folders that Longshore keeps may hold very many files, and no links.
        could_harm && other.place.covers(&self.place, other.role == Role::Source)
    }

    fn refusal(&self, harmed: &Self) -> Error {
        let Self { name, purpose, .. } = self;
        if matches!(harmed.place, Place::Glob { .. }) {
            let cause = format!("{name} is {purpose}, and matches {}, which is {}", harmed.name, harmed.purpose);
            let or_narrow =
                if harmed.role == Role::Source { ", or narrow the glob, so that no run reads it" } else { "" };
            return Error::new(cause).help(format!("put it in another folder{or_narrow}"));
        }
        let other_name = if harmed.name == *name { String::new() } else { format!(" as {}", harmed.name) };
        let error = Error::new(format!("{name} is {purpose}, and{other_name} also {}", harmed.purpose));
        match harmed.role {
            Role::Source => {
                error.help("write to another file; a target that is meant to replace its input needs `in_place`")
            }
            _ => error.help("give the output a file of its own"),
        }
    }
}

impl Place {
    /// Whether this is the file, or a glob that matches it or would once it exists.
    fn covers(&self, file: &Self, may_have_links: bool) -> bool {
        let Self::File { server: its_server, path: its_path, inode: its_inode } = file else { return false };
        match self {
            Self::File { server, path, inode } => {
                server == its_server && (path == its_path || (inode.is_some() && inode == its_inode))
            }
            Self::Glob { server, pattern } if server == its_server => {
                let matches_name = Pattern::new(pattern).is_ok_and(|glob| glob.matches_with(its_path, GLOB_RULES));
                matches_name || its_inode.is_some_and(|inode| may_have_links && has_link_to(pattern, inode))
            }
            Self::Glob { .. } | Self::Nowhere => false,
        }
    }
}

/// Whether a file that the glob matches is a link to this one.
fn has_link_to(pattern: &str, inode: (u64, u64)) -> bool {
    let mut paths = glob::glob_with(pattern, GLOB_RULES).into_iter().flatten().flatten();
    paths.any(|path| path.metadata().is_ok_and(|metadata| inode_of(&metadata) == inode))
}

/// By name and purpose.
type Uses = IndexMap<(String, String), FileUse>;

#[derive(Debug, Default)]
pub struct Footprint(Mutex<Known>);

#[derive(Debug, Default)]
struct Known {
    /// These may be very many, and are never compared with each other.
    read: Uses,
    written: Uses,
    refused: Vec<FileUse>,
}

impl Footprint {
    /// Refuses a use that does not go with an earlier one. The same use may be added again.
    pub fn add(&self, new: FileUse) -> Result<()> {
        let Known { read, written, refused } = &mut *self.0.lock();
        let key = (new.name.clone(), new.purpose.clone());
        let may_write = new.is_written() || new.role == Role::Database;
        if written.contains_key(&key) {
            return Ok(());
        }
        for known in written.values().chain(read.values().take_while(|_| may_write)) {
            for (output, other) in [(&new, known), (known, &new)] {
                if output.harms(other) {
                    refused.extend([output.clone(), other.clone()]);
                    return Err(output.refusal(other));
                }
            }
        }
        let uses = if may_write { written } else { read };
        uses.insert(key, new);
        Ok(())
    }

    /// Adds a file that says what the run is to do.
    pub fn add_definition(&self, path: &Path, purpose: &str) -> Result<()> {
        self.add(FileUse::local(path, Role::Definition, purpose))
    }

    pub fn uses(&self) -> Vec<FileUse> {
        let known = self.0.lock();
        known.read.values().chain(known.written.values()).cloned().collect()
    }

    /// Whether this output was one of two uses that did not go together, so that it must not be written.
    pub fn has_refused(&self, output: &FileUse) -> bool {
        self.0.lock().refused.contains(output)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn an_output_is_found_among_the_sources_by_any_of_its_names() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::create_dir(path("in")).unwrap();
        fs::write(path("in/a.csv"), "").unwrap();
        fs::write(path("far.csv"), "").unwrap();
        fs::hard_link(path("in/a.csv"), path("hard.csv")).unwrap();
        symlink("in", path("alias")).unwrap();
        symlink("../far.csv", path("in/near.csv")).unwrap();
        for (source, output, clashes) in [
            ("in/a.csv", "alias/../in/./a.csv", true),
            ("in/a.csv", "hard.csv", true),
            ("in/absent.csv", "alias/absent.csv", true),
            ("alias/*.csv", "in/new.csv", true),
            ("**/*.csv", "in/deep/new.csv", true),
            ("in/*.csv", "far.csv", true),
            ("in/*.csv", "in/deep/new.csv", false),
            ("in/*.csv", "in/.new.csv", false),
            ("in/a.csv", "in/b.csv", false),
            ("/dev/null", "/dev/null", false),
        ] {
            let source = FileUse::local_glob(folder.path(), source, Role::Source, "the input");
            let output = FileUse::local(&path(output), Role::Output, "the output");
            for (first, second) in [(&source, &output), (&output, &source)] {
                let footprint = Footprint::default();
                footprint.add(first.clone()).unwrap();
                assert_eq!(footprint.add(second.clone()).is_err(), clashes, "{first:?} and {second:?}");
            }
        }
    }
}
