//! Finding the rows that commit late, from a transaction that the database did not show.
//!
//! Such a row has a value that was the newest when it was written. So each run reads again the newest rows that the last
//! one saw, which are the overlap, and delivers those that it does not know. A row that has only changed is not late.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use longshore_model::state::{Fingerprints, KnownBy, Overlap};
use longshore_model::watermark::Watermark;
use longshore_model::{Result, Schema};

use super::advance::Point;
use super::conflicts::keys_in_source;
use super::fingerprint;
use super::reread::{Doubt, Known, Reread};
use super::{Increment, takes_rows_twice};

/// The columns by which the rows of the next overlap are known. `source_keys` include the watermark's column. Where all
/// targets are keyed, the keys of the first serve for a source that has none.
pub fn identity(watermark: &Watermark, source: &Schema, source_keys: Option<&[String]>) -> (KnownBy, Vec<String>) {
    let target_keys = || {
        let mut keys = keys_in_source(watermark.destinations.first().filter(|_| takes_rows_twice(watermark))?, source)?;
        keys.retain(|key| *key != watermark.column.name);
        keys.push(watermark.column.name.clone());
        Some(keys)
    };
    match source_keys.map(<[String]>::to_vec).or_else(target_keys) {
        Some(keys) => (KnownBy::Keys, keys),
        None => (KnownBy::AllColumns, source.names().map(str::to_owned).collect()),
    }
}

/// What the last run stored of the overlap.
#[derive(Default)]
pub struct KnownRows {
    /// The rows of each value, by its key. Each value is judged by itself, so that a source without a key is in doubt only
    /// where a late row has the very value of one that has changed.
    values: HashMap<Vec<u8>, (String, Reread)>,
    rejects: HashMap<u64, u32>,
    pub delivered: u64,
}

impl KnownRows {
    /// `can_match` says whether the source still has the columns that the stored fingerprints are made of.
    pub fn new(stored: &Overlap, can_match: bool, point: impl Fn(&str) -> Result<Point>) -> Result<Self> {
        let mut values = HashMap::new();
        for (value, list) in &stored.rows {
            let Point { key, text } = point(value)?;
            let rows = Fingerprints { count: fingerprint::count(list) as u64, list: Some(list.clone()) };
            let known = Known::of(&rows, can_match, false, stored.known_by == KnownBy::AllColumns)?;
            values.insert(key, (text, Reread::new(known)));
        }
        Ok(Self { values, rejects: fingerprint::parse(&stored.rejects)?, delivered: 0 })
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
            None => true,
        };
        self.delivered += u64::from(is_new) + released.len() as u64;
        Ok(is_new)
    }

    /// Whether a row that the source cannot read has been reported or delivered before.
    pub fn knows_reject(&self, key: &[u8], fingerprint: u64) -> bool {
        self.rejects.contains_key(&fingerprint)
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
