//! Telling the new rows from the delivered ones, among those that a run reads again.

use std::collections::HashMap;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use longshore_model::Result;
use longshore_model::state::Fingerprints;

use super::fingerprint::{self, cross_off};

/// What is known of the rows that were delivered.
pub enum Known {
    /// Nothing, and every row is delivered: it is new, or its targets can take it twice.
    DeliverAll,
    /// Nothing, and every row counts as delivered.
    DeliverNone,
    /// Only how many they are, so a new one among them can be noticed and not found.
    Count(u64),
    /// Their fingerprints. A row with another one is new, or has changed in a way that its targets want to know.
    Listed(HashMap<u64, u32>),
    /// Their fingerprints and count. A changed row has another fingerprint too, and must not be delivered again.
    ListedWithoutKey(HashMap<u64, u32>, u64),
}

impl Known {
    pub fn of(stored: &Fingerprints, can_match: bool, takes_rows_twice: bool, confuses_changes: bool) -> Result<Self> {
        Ok(match stored.list.as_deref().filter(|_| can_match).map(fingerprint::parse).transpose()? {
            Some(listed) if confuses_changes => Self::ListedWithoutKey(listed, stored.count),
            Some(listed) => Self::Listed(listed),
            None if takes_rows_twice => Self::DeliverAll,
            None => Self::Count(stored.count),
        })
    }

    /// The fingerprints of the rows that have not been read again yet.
    pub fn unseen(&self) -> Option<&HashMap<u64, u32>> {
        match self {
            Self::Listed(listed) | Self::ListedWithoutKey(listed, _) => Some(listed),
            Self::DeliverAll | Self::DeliverNone | Self::Count(_) => None,
        }
    }

    pub fn lists(&self, fingerprint: u64) -> bool {
        self.unseen().is_some_and(|listed| listed.contains_key(&fingerprint))
    }
}

/// Why the new rows cannot be found.
#[derive(Debug, PartialEq, Eq)]
pub enum Doubt {
    /// So many have come among rows that were only counted.
    NotListed(u64),
    /// Some are new and others have changed, and there is no key to tell which.
    NoKey,
}

pub struct Reread {
    pub known: Known,
    pub seen: u64,
    pub delivered: u64,
    /// Rows with an unknown fingerprint and no key. They are changed rows, unless more rows come than there were.
    waiting: Vec<RecordBatch>,
    /// Whether such a row did not fit in memory.
    has_dropped_rows: bool,
}

impl Reread {
    pub fn new(known: Known) -> Self {
        Self { known, seen: 0, delivered: 0, waiting: Vec::new(), has_dropped_rows: false }
    }

    /// Whether this row of `batch` is to be delivered. Earlier rows that prove to be new now are put in `released`.
    /// `room` is the bytes that waiting rows may yet take.
    pub fn is_new(
        &mut self,
        (batch, row): (&RecordBatch, usize),
        fingerprint: u64,
        room: &mut usize,
        released: &mut Vec<RecordBatch>,
    ) -> Result<bool> {
        self.seen += 1;
        let is_new = match &mut self.known {
            Known::DeliverAll => true,
            Known::DeliverNone | Known::Count(_) => false,
            Known::Listed(listed) => !cross_off(listed, fingerprint),
            Known::ListedWithoutKey(listed, count) if self.seen > *count => {
                self.delivered += self.waiting.len() as u64;
                released.append(&mut self.waiting);
                !cross_off(listed, fingerprint)
            }
            Known::ListedWithoutKey(listed, _) => {
                if !cross_off(listed, fingerprint) && !self.has_dropped_rows {
                    let copy = take_record_batch(batch, &UInt64Array::from(vec![row as u64]))?;
                    match room.checked_sub(copy.get_array_memory_size()) {
                        Some(left) => *room = left,
                        None => self.has_dropped_rows = true,
                    }
                    self.waiting.push(copy);
                }
                false
            }
        };
        self.delivered += u64::from(is_new);
        Ok(is_new)
    }

    /// Asked when all rows have been read. If rows `may_have_left` for a greater value, as many new ones may have come.
    pub fn doubt(&self, may_have_left: bool) -> Option<Doubt> {
        match &self.known {
            Known::Count(count) if self.seen > *count => Some(Doubt::NotListed(self.seen - count)),
            Known::ListedWithoutKey(unmatched, count) if self.seen > *count => {
                (!unmatched.is_empty() || self.has_dropped_rows).then_some(Doubt::NoKey)
            }
            Known::ListedWithoutKey(..) if may_have_left && !self.waiting.is_empty() => Some(Doubt::NoKey),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, AsArray};
    use arrow::datatypes::UInt64Type;

    use super::*;

    /// Each row is its own fingerprint.
    fn delivered(before: &[u64], now: &[u64]) -> Result<Vec<u64>, Doubt> {
        let mut listed = HashMap::new();
        before.iter().for_each(|row| *listed.entry(*row).or_default() += 1);
        let mut reread = Reread::new(Known::ListedWithoutKey(listed, before.len() as u64));
        let mut room = usize::MAX;
        let batch = RecordBatch::try_from_iter([("n", Arc::new(UInt64Array::from(now.to_vec())) as ArrayRef)]).unwrap();
        let mut rows = Vec::new();
        for (row, value) in now.iter().enumerate() {
            let mut released = Vec::new();
            let is_new = reread.is_new((&batch, row), *value, &mut room, &mut released).unwrap();
            rows.extend(released.iter().map(|one| one.column(0).as_primitive::<UInt64Type>().value(0)));
            rows.extend(is_new.then_some(*value));
        }
        reread.doubt(false).map_or(Ok(rows), Err)
    }

    #[test]
    fn without_a_key_rows_are_new_only_if_all_old_ones_are_still_there() {
        assert_eq!(delivered(&[1, 1, 2], &[3, 1, 1, 1, 2]), Ok(vec![3, 1]));
        assert_eq!(delivered(&[1, 2], &[1, 9]), Ok(vec![]));
        assert_eq!(delivered(&[1, 2], &[1, 9, 3]), Err(Doubt::NoKey));
    }
}
