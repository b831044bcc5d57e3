//! Noticing a late row that would do harm by itself.
//!
//! A keyed target lets a row take the place of what it has for that key. If the source has other rows for the key, which
//! were delivered before and are now left out, a late row could overwrite a newer one, or replace its whole group.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use longshore_model::destination::{Destination, Effect};
use longshore_model::names::NameIndex;
use longshore_model::{Result, Schema};

use super::fingerprint::Fingerprinter;
use super::sift::Marks;

/// The source's columns with the names of a target's keys, if it has them all.
pub fn keys_in_source(target: &Destination, source: &Schema) -> Option<Vec<String>> {
    let names = NameIndex::new(source.names());
    let in_source = |key: &String| names.find(key).map(|position| source.columns()[position].name.clone());
    let is_keyed = matches!(target.effect, Effect::Merges | Effect::Changes) && !target.keys.is_empty();
    target.keys.iter().map(in_source).collect::<Option<_>>().filter(|_| is_keyed)
}

/// The rows that are read again, by the fingerprint of one target's keys.
pub struct Conflicts {
    pub stage: String,
    pub replaces_groups: bool,
    fingerprinter: Fingerprinter,
    /// The newest value among the rows that are left out.
    left_out: HashMap<u64, Vec<u8>>,
    /// The oldest value among those that are delivered.
    delivered: HashMap<u64, Vec<u8>>,
}

impl Conflicts {
    /// `None` for a target that has no keys, or whose keys the source lacks. Groups are too easily lost for that, so there
    /// all rows count as one group.
    pub fn of(target: &Destination, source: &Schema) -> Result<Option<Self>> {
        let Some(keys) = keys_in_source(target, source).or(target.replaces_groups.then(Vec::new)) else {
            return Ok(None);
        };
        Ok(Some(Self {
            stage: target.stage.clone(),
            replaces_groups: target.replaces_groups,
            fingerprinter: Fingerprinter::new(&keys, source)?,
            left_out: HashMap::new(),
            delivered: HashMap::new(),
        }))
    }

    /// Notes the rows at `positions`, of which `is_new` tells whether they are delivered.
    pub fn add(&mut self, batch: &RecordBatch, marks: &Marks, positions: &[usize], is_new: &[bool]) -> Result<()> {
        for (&row, key) in positions.iter().zip(self.fingerprinter.of(batch, positions)?) {
            let value = marks.keys.value(row);
            let known = if is_new[row] { &mut self.delivered } else { &mut self.left_out };
            let extreme = known.entry(key).or_insert_with(|| value.to_vec());
            if is_new[row] == (value < extreme.as_slice()) {
                value.clone_into(extreme);
            }
        }
        Ok(())
    }

    /// Asked when all rows have been read.
    pub fn has_any(&self) -> bool {
        let is_harmful =
            |(key, oldest)| self.left_out.get(key).is_some_and(|newest| self.replaces_groups || newest > oldest);
        self.delivered.iter().any(is_harmful)
    }
}
