//! Telling the run which files a stage names, so that none of its outputs is one of its inputs.

use std::path::Path;

use longshore_model::Result;
use longshore_model::connector::Stage;
use longshore_model::footprint::{FileUse, Role};
use longshore_remote::Location;

use crate::{ReadFile, WriteFile};

pub fn add_source(options: &ReadFile, stage: &Stage) -> Result<()> {
    for path in &options.path {
        add(path, Role::Source, stage).map_err(|error| error.at("path"))?;
    }
    add_copybook(options.copybook.as_deref(), stage)
}

pub fn add_target(options: &WriteFile, stage: &Stage) -> Result<()> {
    let role = if options.in_place { Role::InPlaceOutput } else { Role::Output };
    add_copybook(options.copybook.as_deref(), stage)?;
    add(&options.path, role, stage).map_err(|error| error.at("path"))
}

pub fn add_lookup_set(path: &str, stage: &Stage) -> Result<()> {
    let purpose = format!("the reference of the stage {:?}", stage.name);
    stage.context.files.add(FileUse::local(&stage.context.path(path), Role::Source, purpose))
}

fn add_copybook(copybook: Option<&str>, stage: &Stage) -> Result<()> {
    let Some(copybook) = copybook else { return Ok(()) };
    stage
        .context
        .files
        .add_definition(&stage.context.path(copybook), "a copybook")
        .map_err(|error| error.at("copybook"))
}

fn add(path: &str, role: Role, stage: &Stage) -> Result<()> {
    let context = &stage.context;
    let is_source = role == Role::Source;
    let purpose = format!("the {} of the stage {:?}", if is_source { "input" } else { "output" }, stage.name);
    let file = match Location::parse(path, context)? {
        Some(location) => return location.add_to(&context.files, role, purpose),
        // The shell may have tied either to a file.
        None if path == "-" && is_source => FileUse::local(Path::new("/dev/stdin"), role, purpose),
        None if path == "-" => FileUse::local(Path::new("/dev/stdout"), Role::Stream, purpose),
        None if is_source => FileUse::local_glob(&context.folder, path, role, purpose),
        None => FileUse::local(&context.path(path), role, purpose),
    };
    context.files.add(file)
}
