//! From `path` to the files and pipes that it names.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use longshore_model::context::Context;
use longshore_model::{Error, Result};
use longshore_remote::Location;

use super::{Input, Origin, Stamp, temporary};
use crate::format::Compression;
use crate::read::options::{Missing, ReadFile};
use crate::read::pipe::Pipe;

const STANDARD_INPUT: &str = "-";

impl Input {
    /// All that `path` names, in order. Files on servers are downloaded, and no other is opened.
    pub fn resolve(options: &ReadFile, context: &Arc<Context>) -> Result<Vec<Self>> {
        if options.path.is_empty() {
            return Err(Error::new("no file is named").help("give `path` a file, a glob or a list"));
        }
        if options.path.iter().filter(|path| *path == STANDARD_INPUT).count() > 1 {
            return Err(Error::new("standard input can be read only once"));
        }
        let mut inputs = Vec::new();
        for path in &options.path {
            let (found, shown) = match Location::parse(path, context)? {
                Some(location) => (download(&location, context)?, location.to_string()),
                None => (find(path, context)?, context.path(path).display().to_string()),
            };
            if found.is_empty() && options.missing == Missing::Error {
                let what = if is_glob(&shown) { "no file matches" } else { "there is no file" };
                return Err(Error::new(format!("{what} {shown}"))
                    .help("check the path, or set `missing` to ok if it may be absent"));
            }
            inputs.extend(found.into_iter().map(|(name, origin)| Self {
                compression: options.compression.unwrap_or_else(|| Compression::of(&name)),
                name,
                origin,
                context: context.clone(),
            }));
        }
        Ok(inputs)
    }
}

fn is_glob(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// Planning reads a file more than once, and must see the same bytes each time.
fn download(location: &Location, context: &Context) -> Result<Vec<(String, Origin)>> {
    let mut server = location.connect(context)?;
    let found = server.find(location)?;
    let fetch = |location: Location| {
        let (mut file, path) = temporary(context)?;
        let stamp = Stamp { size: server.download(&location, &mut file)?, modified: None };
        Ok((location.to_string(), Origin::File { path: path.to_path_buf(), stamp, copy: Some(Arc::new(path)) }))
    };
    found.into_iter().map(fetch).collect()
}

/// A file of exactly this name wins over the name as a glob.
fn find(name: &str, context: &Context) -> Result<Vec<(String, Origin)>> {
    if name == STANDARD_INPUT {
        return Ok(vec![("standard input".to_owned(), Origin::Pipe(Pipe::new(None, context)))]);
    }
    let path = context.path(name);
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() => Err(Error::new(format!("{name} is a folder"))
            .help(format!("name its files, as in {}", Path::new(name).join("*.csv").display()))),
        Ok(metadata) => Ok(vec![(name.to_owned(), origin(path, &metadata, context))]),
        Err(_) if is_glob(name) => expand(name, context),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(Error::new(format!("cannot read {name}: {error}"))),
    }
}

fn expand(pattern: &str, context: &Context) -> Result<Vec<(String, Origin)>> {
    let whole = Path::new(&glob::Pattern::escape(&context.folder.to_string_lossy())).join(pattern);
    // As in a shell, a star does not match hidden files, such as those that are still being written.
    let rules = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let mut paths = glob::glob_with(&whole.to_string_lossy(), rules)
        .map_err(|error| Error::new(format!("{pattern} is neither a file nor a glob: {}", error.msg)))?
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| Error::new(format!("cannot list {}: {}", error.path().display(), error.error())))?;
    paths.sort();
    let mut found = Vec::new();
    for path in paths {
        let relative = path.strip_prefix(&context.folder).ok().filter(|_| Path::new(pattern).is_relative());
        let name = relative.unwrap_or(&path).display().to_string();
        let metadata = path.metadata().map_err(|error| Error::new(format!("cannot read {name}: {error}")))?;
        if !metadata.is_dir() {
            found.push((name, origin(path, &metadata, context)));
        }
    }
    Ok(found)
}

fn origin(path: PathBuf, metadata: &Metadata, context: &Context) -> Origin {
    if metadata.is_file() {
        Origin::File { path, stamp: Stamp::of(metadata), copy: None }
    } else {
        Origin::Pipe(Pipe::new(Some(path), context))
    }
}
