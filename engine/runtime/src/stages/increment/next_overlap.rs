//! Collecting the newest rows of a read, which the next run reads again as its [overlap](super::overlap).

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;
use longshore_model::Result;
use longshore_model::state::{KnownBy, Overlap};
use longshore_model::watermark::{Watermark, spelled};

use super::advance::{Point, Start};
use super::fingerprint::{self, Fingerprinter};
use super::sift::Marks;

/// The most rows that are read again. All rows of a value are among them, or none.
const MOST_ROWS: usize = 10_000;

/// A source that is read in order replaces the newest rows with each batch. So they are hashed only at the end, or when
/// their batches take more than `room`.
pub struct NextOverlap {
    known_by: KnownBy,
    fingerprinter: Fingerprinter,
    room: usize,
    /// The rows up to this key are too old to be kept.
    cutoff: Option<Vec<u8>>,
    unhashed: Vec<(RecordBatch, Marks, Vec<usize>)>,
    /// For each value's key, its text and its rows. A number may be written in several ways, and is still one value.
    hashed: BTreeMap<Vec<u8>, (String, Vec<u64>)>,
    rejects: BTreeSet<(Vec<u8>, u64)>,
}

impl NextOverlap {
    pub fn new(known_by: KnownBy, fingerprinter: Fingerprinter, room: usize) -> Self {
        let (unhashed, hashed, rejects) = Default::default();
        Self { known_by, fingerprinter, room, cutoff: None, unhashed, hashed, rejects }
    }

    /// Notes the rows at `positions`, which are delivered or have been.
    pub fn add(&mut self, batch: &RecordBatch, marks: &Marks, positions: &[usize]) -> Result<()> {
        let wanted: Vec<_> = positions.iter().copied().filter(|row| self.wants(marks.keys.value(*row))).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        self.unhashed.push((batch.clone(), marks.clone(), wanted));
        if self.unhashed.iter().map(|(.., rows)| rows.len()).sum::<usize>() > 2 * MOST_ROWS {
            self.trim_unhashed();
        }
        let bytes: usize = self.unhashed.iter().map(|(batch, ..)| batch.get_array_memory_size()).sum();
        if bytes > self.room { self.hash() } else { Ok(()) }
    }

    /// Notes rows that the source could not read. They are kept apart, so that one which is corrected is delivered.
    pub fn add_rejects(&mut self, batch: &RecordBatch, marks: &Marks, positions: &[usize]) -> Result<()> {
        for (row, fingerprint) in positions.iter().zip(self.fingerprinter.of(batch, positions)?) {
            self.rejects.insert((marks.keys.value(*row).to_vec(), fingerprint));
            if self.rejects.len() > MOST_ROWS {
                self.rejects.pop_first();
            }
        }
        Ok(())
    }

    /// The rows that the next run reads again below `start`. `point` reads a stored value.
    pub fn finish(
        mut self,
        start: &Start,
        watermark: &Watermark,
        point: impl Fn(&str) -> Result<Point>,
    ) -> Result<Option<Overlap>> {
        let Some(start) = start else { return Ok(None) };
        self.hash()?;
        let columns = self.fingerprinter.columns();
        for (value, list) in
            watermark.overlap().iter().filter(|last| last.columns == columns).flat_map(|last| &last.rows)
        {
            self.carry_over(point(value)?, list)?;
        }
        self.trim_hashed();

        let from = match self.hashed.first_key_value() {
            _ if self.cutoff.is_none() => {
                watermark.floor.as_ref().map(|floor| (floor.text.clone(), floor.is_inclusive))
            }
            Some((key, (text, _))) if *key < start.key => Some((text.clone(), true)),
            _ => return Ok(None),
        };
        let mut rejects: Vec<u64> = self.rejects.into_iter().map(|(_, fingerprint)| fingerprint).collect();
        Ok(Some(Overlap {
            excludes_from: from.as_ref().is_some_and(|(_, is_inclusive)| !is_inclusive),
            from: from.map(|(text, _)| text),
            value_type: watermark.column.data_type.family(),
            known_by: self.known_by,
            columns,
            rows: self.hashed.into_values().map(|(text, mut rows)| (text, fingerprint::list(&mut rows))).collect(),
            rejects: fingerprint::list(&mut rejects),
        }))
    }

    fn wants(&self, key: &[u8]) -> bool {
        self.cutoff.as_deref().is_none_or(|cutoff| key > cutoff)
    }

    fn hash(&mut self) -> Result<()> {
        self.trim_unhashed();
        for (batch, marks, rows) in std::mem::take(&mut self.unhashed) {
            for (row, fingerprint) in rows.iter().zip(self.fingerprinter.of(&batch, &rows)?) {
                let text = spelled(&marks.values, *row, marks.data_type)?;
                self.hashed.entry(marks.keys.value(*row).to_vec()).or_insert((text, Vec::new())).1.push(fingerprint);
            }
        }
        self.trim_hashed();
        Ok(())
    }

    fn trim_unhashed(&mut self) {
        let keys = self.unhashed.iter().flat_map(|(_, marks, rows)| rows.iter().map(|row| marks.keys.value(*row)));
        let mut keys: Vec<&[u8]> = keys.collect();
        let Some(last_too_old) = keys.len().checked_sub(MOST_ROWS + 1) else { return };
        let cutoff = keys.select_nth_unstable(last_too_old).1.to_vec();
        self.unhashed.retain_mut(|(_, marks, rows)| {
            rows.retain(|row| marks.keys.value(*row) > cutoff.as_slice());
            !rows.is_empty()
        });
        self.hashed.retain(|key, _| *key > cutoff);
        self.cutoff = Some(cutoff);
    }

    fn trim_hashed(&mut self) {
        let mut count: usize = self.hashed.values().map(|(_, rows)| rows.len()).sum();
        while count > MOST_ROWS
            && let Some((key, (_, rows))) = self.hashed.pop_first()
        {
            count -= rows.len();
            self.cutoff = Some(key);
        }
    }

    /// Keeps the delivered rows that this run has not seen, so that one which is away for a while is not new when it is back.
    fn carry_over(&mut self, value: Point, stored: &str) -> Result<()> {
        if !self.wants(&value.key) {
            return Ok(());
        }
        let (_, rows) = self.hashed.entry(value.key).or_insert((value.text, Vec::new()));
        let mut unseen = fingerprint::parse(stored)?;
        for row in rows.iter() {
            fingerprint::cross_off(&mut unseen, *row);
        }
        let most = match self.known_by {
            // A row that has changed has taken the place of its former self.
            KnownBy::AllColumns => fingerprint::count(stored).saturating_sub(rows.len()),
            KnownBy::Keys => usize::MAX,
        };
        rows.extend(fingerprint::each(&unseen).into_iter().take(most));
        Ok(())
    }
}
