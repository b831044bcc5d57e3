//! `dataset`: looking at and removing data sets and lookup file sets.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use clap::Subcommand;
use longshore_director::report::Status;
use longshore_file::sets::{self, Info};
use longshore_job::Link;
use longshore_model::parameters::escape;
use longshore_model::{Coding, Error, Result, names};
use serde_json::{Map, json};

use crate::arguments::{Resources, ShownRows};
use crate::connectors::READ_FILE;
use crate::copy::Ends;
use crate::script::Script;
use crate::{finished, look, output};

#[derive(Subcommand)]
pub enum Action {
    /// Print its columns, order and counts
    Info {
        path: PathBuf,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show its first rows
    Show {
        path: PathBuf,
        #[command(flatten)]
        rows: ShownRows,
    },
    /// Remove each, with all of its files
    Rm {
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
}

impl Action {
    pub fn run(self) -> Status {
        match self {
            Self::Info { path, json } => {
                let text = |info| {
                    if json { serde_json::to_string_pretty(&info).map_err(Error::internal) } else { in_words(&info) }
                };
                finished(sets::info(&path).and_then(text).and_then(|text| output::print(&(text + "\n"))))
            }
            Self::Show { path, rows } => {
                look::preview(reading(&path), &Link::from("rows".to_owned()), rows.count, &Resources::default())
            }
            Self::Rm { paths } => finished(paths.iter().try_for_each(|path| sets::remove(path))),
        }
    }
}

/// A job whose stage `rows` has the rows. Compressed blocks are expanded.
fn reading(path: &Path) -> Result<Script> {
    let info = sets::info(path)?;
    let mut stages = Map::new();
    let mut last = json!({"type": READ_FILE, "path": escape(&path.to_string_lossy()), "format": info.format});
    let mut shape = &info.shape;
    while let Some((Coding::Gzip | Coding::Zstd, inside)) = &shape.blocks {
        let name = format!("blocks_{}", stages.len());
        stages.insert(name.clone(), std::mem::replace(&mut last, json!({"type": "expand", "input": name})));
        shape = inside;
    }
    stages.insert("rows".to_owned(), last);
    Ok(Script::of_job(&json!({"stages": stages}), Some(Ends { source: READ_FILE, target: "a table of rows" })))
}

fn in_words(info: &Info) -> Result<String> {
    let mut shape = &info.shape;
    let mut codings = Vec::new();
    while let Some((coding, inside)) = &shape.blocks {
        codings.insert(0, format!("{coding:?}").to_lowercase());
        shape = inside;
    }
    let unit = if codings.is_empty() { "row" } else { "block" };
    let mut facts = vec![
        ("format", format!("{}, version {}", info.format, info.version)),
        ("size", format!("{} in {}", names::counted(info.rows, unit), ByteSize(info.bytes))),
        ("coded by", names::list(codings)),
        ("sorted by", names::list(shape.sort_keys().iter().map(ToString::to_string))),
        ("keys", names::list(&info.keys)),
    ];
    facts.extend(
        info.partitions
            .iter()
            .map(|part| ("partition", format!("{} in {}", names::counted(part.rows, unit), part.file))),
    );
    let lines: String =
        facts.iter().filter(|(_, text)| !text.is_empty()).map(|(topic, text)| format!("{topic:10} {text}\n")).collect();
    let columns =
        shape.schema()?.columns().iter().map(|column| vec![column.name.clone(), column.declaration()]).collect();
    Ok(format!("{lines}\n{}", output::table([("column", false), ("type", false)], columns)))
}
