//! Finding the rows that commit late, from a transaction that the database did not show.
//!
//! Such a row has a value that was the newest when it was written. So each run reads again the newest rows that the last
//! one saw, which are the overlap, and delivers those that it does not know. A row that has only changed is not late.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use longshore_model::names::NameIndex;
use longshore_model::state::{Fingerprints, KnownBy, Overlap};
use longshore_model::watermark::Watermark;
use longshore_model::{Result, Schema};

use super::advance::Point;
use super::fingerprint::{self, Fingerprinter};
use super::reread::{Doubt, Known, Redelivery, Reread};
use super::{Increment, replaces_whole_values, takes_rows_twice};

/// The columns by which the rows of the next overlap are known. `source_keys` include the watermark's column.
pub fn identity(watermark: &Watermark, source: &Schema, source_keys: Option<&[String]>) -> (KnownBy, Vec<String>) {
    match (target_keys(watermark, source), source_keys) {
        (Some(keys), _) => (KnownBy::TargetKeys, keys),
        (None, Some(keys)) => (KnownBy::SourceKeys, keys.to_vec()),
        (None, None) => (KnownBy::AllColumns, source.names().map(str::to_owned).collect()),
    }
}

/// The source's columns with the names of the keys by which all targets take their rows.
fn target_keys(watermark: &Watermark, source: &Schema) -> Option<Vec<String>> {
    let keys = &watermark.destinations.first()?.keys;
    let are_shared = !keys.is_empty() && watermark.destinations.iter().all(|target| target.keys == *keys);
    let names = NameIndex::new(source.names());
    let in_source = |key: &String| names.find(key).map(|position| source.columns()[position].name.clone());
    keys.iter().map(in_source).collect::<Option<_>>().filter(|_| are_shared && takes_rows_twice(watermark))
}

/// What the last run stored of the overlap.
#[derive(Default)]
pub struct KnownRows {
    /// The rows of each value, by its key. Each value is judged by itself, so that a source without a key is in doubt only
    /// where a late row has the very value of one that has changed.
    values: HashMap<Vec<u8>, (String, Reread)>,
    /// Where rows are known by the targets' keys, this takes the place of `values`. It has the newest value that each key was
    /// delivered with, since a late row must not overwrite a newer one.
    newest_of_key: Option<HashMap<u64, Vec<u8>>>,
    rejects: HashMap<u64, u32>,
    pub delivered: u64,
}

impl KnownRows {
    /// `fingerprinter` is that of the stored rows, if the source still has their columns.
    pub fn new(
        stored: &Overlap,
        fingerprinter: Option<&Fingerprinter>,
        watermark: &Watermark,
        point: impl Fn(&str) -> Result<Point>,
    ) -> Result<Self> {
        let mut known = Self { rejects: fingerprint::parse(&stored.rejects)?, ..Self::default() };
        if replaces_whole_values(watermark) {
            return Ok(known);
        }
        let can_match = fingerprinter.is_some();
        known.newest_of_key = (can_match && stored.known_by == KnownBy::TargetKeys).then(HashMap::new);
        let redelivery = if stored.known_by == KnownBy::AllColumns { Redelivery::Surplus } else { Redelivery::Unknown };
        for (value, list) in &stored.rows {
            let Point { key, text } = point(value)?;
            if let Some(newest_of_key) = &mut known.newest_of_key {
                for row in fingerprint::parse(list)?.into_keys() {
                    let newest = newest_of_key.entry(row).or_default();
                    if key > *newest {
                        newest.clone_from(&key);
                    }
                }
            } else {
                let rows = Fingerprints { count: fingerprint::count(list) as u64, list: Some(list.clone()) };
                known.values.insert(key, (text, Reread::new(Known::of(&rows, can_match, false, redelivery)?)));
            }
        }
        Ok(known)
    }

    /// As [`Reread::is_new`], for a row with the value `key`.
    pub fn is_new(
        &mut self,
        key: &[u8],
        row: (&RecordBatch, usize),
        fingerprint: u64,
        room: &mut usize,
        released: &mut Vec<RecordBatch>,
    ) -> Result<bool> {
        let is_new = match self.values.get_mut(key) {
            Some((_, rows)) => rows.is_new(row, fingerprint, room, released)?,
            None => !self.is_superseded(key, fingerprint),
        };
        self.delivered += u64::from(is_new) + released.len() as u64;
        Ok(is_new)
    }

    fn is_superseded(&self, key: &[u8], fingerprint: u64) -> bool {
        let newest = self.newest_of_key.as_ref().and_then(|newest_of_key| newest_of_key.get(&fingerprint));
        newest.is_some_and(|newest| newest.as_slice() >= key)
    }

    /// Whether a row that the source cannot read has been reported or delivered before.
    pub fn knows_reject(&self, key: &[u8], fingerprint: u64) -> bool {
        self.rejects.contains_key(&fingerprint)
            || self.is_superseded(key, fingerprint)
            || self.values.get(key).is_some_and(|(_, rows)| rows.known.lists(fingerprint))
    }

    /// The least value whose late rows cannot be found.
    pub fn doubt(&self) -> Option<(Doubt, &str)> {
        let doubts = self.values.iter().filter_map(|(key, (text, rows))| Some((key, rows.doubt(false)?, text)));
        doubts.min_by_key(|(key, ..)| *key).map(|(_, doubt, text)| (doubt, text.as_str()))
    }
}

impl Increment {
    /// One for each of the rows at `positions`, by which the last run would have known it in the overlap.
    pub(super) fn overlap_fingerprints(&self, rows: &RecordBatch, positions: &[usize]) -> Result<Vec<u64>> {
        fingerprint::of_or_zero(self.overlap_fingerprinter.as_ref(), rows, positions)
    }
}
