//! Longshore's own stored formats: data sets and lookup file sets.

pub(crate) mod data;
pub(crate) mod lookup;
mod manifest;
mod shape;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use longshore_model::{Error, Result};
pub(crate) use manifest::{Batch, own_parts};
use serde::Serialize;

use self::shape::Shape;
use crate::format::Format;

/// What `dataset info` says. Its fields are JSON that users get.
#[derive(Serialize)]
pub struct Info {
    pub format: &'static str,
    pub version: u32,
    pub rows: u64,
    pub bytes: u64,
    #[serde(flatten)]
    pub shape: Shape,
    pub keys: Vec<String>,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Serialize)]
pub struct Partition {
    pub file: String,
    pub rows: u64,
}

/// By its content, whatever its name.
pub fn info(path: &Path) -> Result<Info> {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(lookup::MAGIC.len() as u64).read_to_end(&mut start));
    read.map_err(|error| Error::new(format!("cannot read {}: {error}", path.display())))?;
    if start == lookup::MAGIC { lookup::info(path) } else { manifest::info(path) }
}

/// Refuses a file that is neither kind of set. One whose parts are missing goes all the same.
pub fn remove(path: &Path) -> Result<()> {
    let parts = if manifest::Manifest::open(path).is_ok() {
        manifest::all_parts_beside(path)
    } else {
        info(path).map(|_| Vec::new())?
    };
    let remove = |file: &Path| {
        fs::remove_file(file).map_err(|error| Error::new(format!("cannot remove {}: {error}", file.display())))
    };
    remove(path).and_then(|()| parts.iter().try_for_each(|part| remove(part)))
}

pub(crate) fn not_a_file(format: Format) -> Error {
    Error::new(format!("{format} must be a plain file on this machine")).help("give `path` one").at("path")
}

fn check_version(found: u32, known: u32, path: &Path) -> Result<()> {
    let error = || Error::new(format!("{} has format {found}, and this Longshore knows {known}", path.display()));
    if found == known { Ok(()) } else { Err(error().help("use the Longshore that wrote it, or a later one")) }
}

/// The one schema of several sets.
fn shared_shape(shapes: Vec<(&Path, Shape)>) -> Result<Shape> {
    let mut shapes = shapes.into_iter();
    let (first, mut shape) =
        shapes.next().ok_or_else(|| Error::new("there is no file to take the columns from").at("path"))?;
    for (path, other) in shapes {
        if other.schema()? != shape.schema()? {
            let error = Error::new(format!("{} has other columns than {}", path.display(), first.display()));
            return Err(error.help("read each with a stage of its own, and funnel them").at("path"));
        }
        shape.sorted_by.clear();
    }
    Ok(shape)
}
