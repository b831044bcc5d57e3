//! Finding the rows that commit late, from a transaction that the database did not show.
//!
//! Such a row has a value that was the newest when it was written. So each run reads again the newest rows that the last
//! one saw, and delivers those whose fingerprints were not stored. Each value is judged by itself, so that a source
//! without a key is in doubt only where a late row has the very value of one that has changed.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use longshore_model::Result;
use longshore_model::state::{Fingerprints, Overlap};

use super::Increment;
use super::advance::{Point, Start};
use super::fingerprint;
use super::reread::{Doubt, Known, Reread};
use super::sift::Marks;

/// The most rows that are read again. All rows of a value are among them, or none.
const MOST_ROWS: usize = 10_000;

/// The newest rows that the last run saw, by their values' keys.
#[derive(Default)]
pub struct Earlier {
    values: BTreeMap<Vec<u8>, Reread>,
    pub delivered: u64,
}

impl Earlier {
    /// `room` is for the changed rows of a source without a key, and is shared out by each value's count of rows.
    pub fn new(
        stored: &Overlap,
        point: impl Fn(&str) -> Result<Point>,
        known: impl Fn(&Fingerprints) -> Result<Known>,
        room: usize,
    ) -> Result<Self> {
        let mut values = BTreeMap::new();
        for (value, list) in &stored.rows {
            let count = fingerprint::count(list);
            let known = known(&Fingerprints { count: count as u64, list: Some(list.clone()) })?;
            values.insert(point(value)?.key, Reread::new(known, room / MOST_ROWS * count));
        }
        Ok(Self { values, delivered: 0 })
    }

    /// As [`Reread::is_new`], for a row with the value `key`.
    pub fn is_new(
        &mut self,
        key: &[u8],
        row: (&RecordBatch, usize),
        fingerprint: u64,
        released: &mut Vec<RecordBatch>,
    ) -> Result<bool> {
        let is_new = self.values.get_mut(key).map_or(Ok(true), |value| value.is_new(row, fingerprint, released))?;
        self.delivered += u64::from(is_new) + released.len() as u64;
        Ok(is_new)
    }

    pub fn has(&self, key: &[u8], fingerprint: u64) -> bool {
        self.values.get(key).is_some_and(|value| value.known.lists(fingerprint))
    }

    pub fn doubt(&self) -> Option<Doubt> {
        self.values.values().find_map(|value| value.doubt(false))
    }
}

/// The newest rows that this run has seen. A source that is read in order replaces them with each batch, so they are
/// hashed only at the end, or when their batches take too much memory.
#[derive(Default)]
pub struct Newest {
    /// Rows up to this key have been let go.
    dropped: Option<Vec<u8>>,
    unhashed: Vec<(RecordBatch, Marks, Vec<usize>)>,
    hashed: BTreeMap<Point, Vec<u64>>,
}

impl Newest {
    fn wants(&self, key: &[u8]) -> bool {
        self.dropped.as_deref().is_none_or(|dropped| key > dropped)
    }

    fn trim_unhashed(&mut self) {
        let keys = self.unhashed.iter().flat_map(|(_, marks, rows)| rows.iter().map(|row| marks.keys.value(*row)));
        let mut keys: Vec<&[u8]> = keys.collect();
        let Some(last_dropped) = keys.len().checked_sub(MOST_ROWS + 1) else { return };
        let dropped = keys.select_nth_unstable(last_dropped).1.to_vec();
        self.unhashed.retain_mut(|(_, marks, rows)| {
            rows.retain(|row| marks.keys.value(*row) > dropped.as_slice());
            !rows.is_empty()
        });
        self.hashed.retain(|value, _| value.key > dropped);
        self.dropped = Some(dropped);
    }

    fn trim_hashed(&mut self) {
        let mut count: usize = self.hashed.values().map(Vec::len).sum();
        while count > MOST_ROWS
            && let Some((value, rows)) = self.hashed.pop_first()
        {
            count -= rows.len();
            self.dropped = Some(value.key);
        }
    }

    /// Keeps the delivered rows that this run has not seen, so that one which is away for a while is not new when it is back.
    fn carry_over(&mut self, value: Point, stored: &str, has_key: bool) -> Result<()> {
        if !self.wants(&value.key) {
            return Ok(());
        }
        let rows = self.hashed.entry(value).or_default();
        let mut unseen = fingerprint::parse(stored)?;
        rows.iter().for_each(|row| _ = fingerprint::cross_off(&mut unseen, *row));
        // Without a key, a row that has changed has taken the place of its former self.
        let room = if has_key { usize::MAX } else { fingerprint::count(stored).saturating_sub(rows.len()) };
        let mut unseen: Vec<u64> =
            unseen.into_iter().flat_map(|(row, count)| std::iter::repeat_n(row, count as usize)).collect();
        unseen.sort_unstable();
        rows.extend(unseen.into_iter().take(room));
        Ok(())
    }
}

impl Increment {
    /// Notes the rows at `positions`, which are delivered or have been.
    pub(super) fn note_newest(&self, batch: &RecordBatch, marks: &Marks, positions: &[usize]) -> Result<()> {
        let Some(newest) = &mut *self.newest.lock() else { return Ok(()) };
        let wanted: Vec<_> = positions.iter().copied().filter(|row| newest.wants(marks.keys.value(*row))).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        newest.unhashed.push((batch.clone(), marks.clone(), wanted));
        let (count, bytes) = newest.unhashed.iter().fold((0, 0), |(count, bytes), (batch, _, rows)| {
            (count + rows.len(), bytes + batch.get_array_memory_size())
        });
        if count > 2 * MOST_ROWS {
            newest.trim_unhashed();
        } else if bytes > self.stage.context.limits.buffer_bytes() {
            self.hash(newest)?;
        }
        Ok(())
    }

    fn hash(&self, newest: &mut Newest) -> Result<()> {
        newest.trim_unhashed();
        for (batch, marks, rows) in std::mem::take(&mut newest.unhashed) {
            for (row, fingerprint) in rows.iter().zip(self.fingerprinter.of(&batch, &rows)?) {
                newest.hashed.entry(self.point_at(&marks, *row)?).or_default().push(fingerprint);
            }
        }
        newest.trim_hashed();
        Ok(())
    }

    /// What the next run reads again below `start`.
    pub(super) fn next_overlap(&self, start: &Start) -> Result<Option<Overlap>> {
        let (Some(mut newest), Some(start)) = (self.newest.lock().take(), start) else { return Ok(None) };
        self.hash(&mut newest)?;
        let record = &self.watermark.entry.record;
        // Where changes are wanted, a row that changes back must not be taken for its earlier self.
        let recent = record.recent.as_ref().filter(|recent| recent.columns == self.identity && !self.wants_changes);
        for (value, list) in recent.iter().flat_map(|recent| &recent.overlap).flat_map(|overlap| &overlap.rows) {
            newest.carry_over(self.point(value)?, list, self.has_key)?;
        }
        newest.trim_hashed();

        let from = match (&newest.dropped, newest.hashed.first_key_value()) {
            (None, _) => record.read_from().cloned(),
            (Some(_), Some((lowest, _))) if lowest < start => Some(lowest.text.clone()),
            (Some(_), _) => return Ok(None),
        };
        let rows = newest.hashed.into_iter().map(|(value, mut rows)| (value.text, fingerprint::list(&mut rows)));
        Ok(Some(Overlap { from, rows: rows.collect() }))
    }
}
