//! The manifest of a data set, in JSON Lines: a head, a line for each batch in the link's order, and an end.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use longshore_model::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::shape::Shape;
use super::{Info, Partition, check_version};
use crate::format::Format;

pub const VERSION: u32 = 1;
const MOST_LINE_BYTES: u64 = 16 << 20;
pub const TOKEN_DIGITS: usize = 12;

#[derive(Serialize, Deserialize)]
pub struct Head {
    pub longshore_data_set: u32,
    #[serde(flatten)]
    pub shape: Shape,
    /// For each partition, the name of its file in the same folder.
    pub parts: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Batch(Batch),
    /// With the checksum of all lines before it.
    End {
        xxh3: String,
    },
}

/// An IPC message in a part.
#[derive(Serialize, Deserialize)]
pub struct Batch {
    pub part: usize,
    pub offset: u64,
    pub bytes: u64,
    pub rows: u64,
    pub xxh3: String,
}

pub fn spelled(checksum: u64) -> String {
    format!("{checksum:016x}")
}

pub struct Manifest {
    pub path: PathBuf,
    pub head: Head,
    lines: BufReader<File>,
    checksum: Xxh3Default,
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Format::Dataset.damaged(&path.display().to_string(), cause)
}

fn next_line(lines: &mut BufReader<File>, path: &Path) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    lines.take(MOST_LINE_BYTES).read_until(b'\n', &mut line).map(|_| line).map_err(|error| damaged(path, error))
}

fn parse<T: DeserializeOwned>(line: &[u8], path: &Path, complaint: &str) -> Result<T> {
    serde_json::from_slice(line).map_err(|_| damaged(path, complaint))
}

impl Manifest {
    pub fn open(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            longshore_data_set: u32,
        }
        let unreadable = |error| Error::new(format!("cannot read {}: {error}", path.display()));
        let mut lines = BufReader::new(File::open(path).map_err(unreadable)?);
        let line = next_line(&mut lines, path)?;
        let mut checksum = Xxh3Default::new();
        check_version(parse::<Versioned>(&line, path, "it is none of Longshore's")?.longshore_data_set, VERSION, path)?;
        let head: Head = parse(&line, path, "its first line is damaged")?;
        if head.parts.iter().any(|part| Path::new(part).file_name().is_none_or(|name| name != part.as_str())) {
            return Err(damaged(path, "it names a file in another folder"));
        }
        checksum.update(&line);
        Ok(Self { path: path.to_owned(), head, lines, checksum })
    }

    pub fn part(&self, name: &str) -> PathBuf {
        fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone()).with_file_name(name)
    }

    pub fn open_parts(&self) -> Result<Vec<File>> {
        let help = "a data set is its manifest and the .arrow files beside it: copy them together";
        let open = |name: &String| {
            File::open(self.part(name)).map_err(|error| self.damaged(format!("{name}: {error}")).help(help))
        };
        self.head.parts.iter().map(open).collect()
    }

    /// `None` at the end, once that has vouched for all before it.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let line = next_line(&mut self.lines, &self.path)?;
        match parse(&line, &self.path, "its manifest is cut off or damaged")? {
            Line::Batch(batch) if batch.part < self.head.parts.len() => {
                self.checksum.update(&line);
                Ok(Some(batch))
            }
            Line::End { xxh3 } if xxh3 == spelled(self.checksum.digest()) => Ok(None),
            _ => Err(self.damaged("its manifest has been changed")),
        }
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        damaged(&self.path, cause)
    }
}

pub fn info(path: &Path) -> Result<Info> {
    let mut manifest = Manifest::open(path)?;
    let mut partitions: Vec<_> =
        manifest.head.parts.iter().map(|file| Partition { file: file.clone(), rows: 0 }).collect();
    while let Some(batch) = manifest.next_batch()? {
        partitions[batch.part].rows = partitions[batch.part].rows.saturating_add(batch.rows);
    }
    let bytes = manifest.open_parts()?.iter().filter_map(|part| part.metadata().ok()).map(|part| part.len()).sum();
    let rows = partitions.iter().map(|partition| partition.rows).fold(0, u64::saturating_add);
    Ok(Info {
        format: "dataset",
        version: VERSION,
        rows,
        bytes,
        shape: manifest.head.shape,
        keys: Vec::new(),
        partitions,
    })
}

pub fn part_name(manifest: &Path, token: &str, partition: usize) -> String {
    format!("{}.{token}.{partition}.arrow", manifest.file_name().unwrap_or_default().to_string_lossy())
}

fn is_named_after(manifest: &Path, name: &str) -> bool {
    let mut words = name.rsplit('.').skip(1);
    let own = words
        .next()
        .and_then(|partition| partition.parse().ok())
        .zip(words.next().filter(|token| token.len() == TOKEN_DIGITS));
    own.is_some_and(|(partition, token)| part_name(manifest, token, partition) == name)
}

/// The parts that go when the data set at `path` is replaced. A copy of a manifest does not own those of the original.
pub fn own_parts(path: &Path) -> Vec<PathBuf> {
    let names = Manifest::open(path).map(|manifest| manifest.head.parts).unwrap_or_default();
    names.iter().filter(|name| is_named_after(path, name)).map(|name| path.with_file_name(name)).collect()
}

/// Those that go with the data set at `path`, and any that a job has left which was killed as it committed. Those that
/// another manifest names stay, since a manifest may be a copy, or have been renamed.
pub fn all_parts_beside(path: &Path) -> Vec<PathBuf> {
    let parts_of = |manifest: &Path| Manifest::open(manifest).map(|own| own.head.parts).unwrap_or_default();
    let entries = fs::read_dir(path.with_file_name(".")).into_iter().flatten().flatten();
    let names = Vec::from_iter(
        entries.filter(|own| own.path().is_file()).map(|own| own.file_name().to_string_lossy().into_owned()),
    );
    let others = names
        .iter()
        .map(|name| path.with_file_name(name))
        .filter(|own| own != path && Format::of(own) == Format::Dataset);
    let own = parts_of(path);
    let in_use = HashSet::<_>::from_iter(others.flat_map(|other| parts_of(&other)));
    let goes = |name: &&String| (own.contains(name) || is_named_after(path, name)) && !in_use.contains(*name);
    names.iter().filter(goes).map(|name| path.with_file_name(name)).collect()
}
