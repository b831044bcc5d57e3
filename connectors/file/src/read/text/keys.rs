//! Declared columns that no object of JSON Lines has. Such a key may be optional, or mistyped or renamed.

use indexmap::{IndexMap, IndexSet};
use longshore_csv::Dialect;
use longshore_model::messages::Code;
use longshore_model::names::{self, NameIndex};
use longshore_model::{Column, Error, Result};
use serde::de::IgnoredAny;

use super::{Settings, file, json};
use crate::read::Input;
use crate::read::options::Tolerance;

const CHUNK_BYTES: usize = 16 << 10;
/// Enough to suggest one. Some files have a new key in each object.
const MOST_UNREAD_KEYS: usize = 1_000;

/// Reads until it has seen a key for each column, which the first object mostly has.
pub fn check_declared(inputs: &[Input], columns: &[Column], settings: &Settings) -> Result<()> {
    if settings.options.missing_keys == Some(Tolerance::Ok) {
        return Ok(());
    }
    let index = NameIndex::new(columns.iter().map(|column| &column.name));
    let mut missing: IndexSet<_> = (0..columns.len()).collect();
    let mut unread = IndexSet::new();
    for input in inputs {
        let mut cutter = file::start(input, input.look()?, settings)?;
        while let Some(chunk) = cutter.next(Dialect::LINES, CHUNK_BYTES)? {
            let lines = json::lines(chunk.text(&input.name)?);
            let objects = lines.filter_map(|line| serde_json::from_str::<IndexMap<String, IgnoredAny>>(line).ok());
            for key in objects.flat_map(IndexMap::into_keys) {
                match index.find(&key) {
                    Some(column) => _ = missing.swap_remove(&column),
                    None if unread.len() < MOST_UNREAD_KEYS => _ = unread.insert(key),
                    None => {}
                }
                if missing.is_empty() {
                    return Ok(());
                }
            }
        }
    }
    let has_no_column = missing.len() == columns.len();
    if has_no_column && unread.is_empty() {
        return Ok(());
    }
    missing.sort_unstable();
    let files = names::list(inputs.iter().map(|input| &input.name));
    for name in missing.into_iter().map(|column| &columns[column].name) {
        let complaint = format!("no object in {files} has the key {name:?}");
        let near = names::nearest(name, &unread);
        if near.is_none() && !has_no_column && settings.options.missing_keys.is_none() {
            // Many keys are optional, and no other seems to have been meant.
            settings.warn(Code::PathNotFound, format!("{complaint}, so that column is NULL"));
            continue;
        }
        let suggestion = near.map(|near| format!("did you mean {near:?}? ")).unwrap_or_default();
        let help = format!("{suggestion}If the key may be absent from all objects, set `missing_keys` to ok");
        return Err(Error::new(complaint).help(help).at(name).at("columns"));
    }
    Ok(())
}
