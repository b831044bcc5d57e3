//! Reading first the columns of a pushed-down condition, and then only the rows that meet it.

use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use longshore_model::connector::{Discards, Progress, SourceOutput};
use longshore_model::pushdown::{ForEachRow, Need, RowTest};
use longshore_model::{Error, Result};
use rayon::prelude::*;

use super::SharedRead;
use super::rows::RowGroups;

/// Where more than one row in so many is needed, skipping the others saves less than the test costs.
const ROWS_FOR_ONE_NEEDED: usize = 10;
/// These three limit what is held outside the memory budget: the list of a row group's needed rows, and the keys of
/// the first rows.
const MOST_NEEDED: usize = 1 << 18;
const MOST_FIRST: usize = 4096;
const MOST_KEY_BYTES: usize = 256;
/// The first rows of a file with fewer row groups are likely to be spread over all of them.
const FEWEST_GROUPS: usize = 4;

pub struct Pushdown {
    pub test: RowTest,
    /// That of only the test's columns.
    reading: Arc<SharedRead>,
}

/// A row's key and its number in the file, counted from 0.
type Ranked = (Box<[u8]>, usize);

impl Pushdown {
    /// `None` unless the test needs at most half of the stored columns that are read. `file_column` and `line_column` are
    /// filled in for the test as well.
    pub fn new(test: RowTest, whole: &SharedRead) -> Option<Self> {
        let used: Vec<_> = whole.used.iter().copied().filter(|column| test.columns.contains(column)).collect();
        let wants_many = matches!(test.need, Need::First { count, .. } if count > MOST_FIRST);
        let is_worthwhile = !used.is_empty() && 2 * used.len() <= whole.used.len() && !wants_many;
        let reading = || Arc::new(SharedRead { used, progress: Progress::default(), pushdown: None, ..whole.clone() });
        is_worthwhile.then(|| Self { test, reading: reading() })
    }

    /// For a stage that needs only the first rows: the numbers of those of a file, in rising order. `groups` are all of
    /// its row groups, one each. `None` if it is better read whole.
    pub fn first_rows(&self, groups: &[RowGroups]) -> Option<Vec<usize>> {
        let Need::First { count, keys } = &self.test.need else { return None };
        if groups.len() < FEWEST_GROUPS {
            return None;
        }
        let add = |first, group: &RowGroups| self.keep_first(first, *count, keys, group);
        let merge = |mut first: BinaryHeap<Ranked>, more| {
            first.extend(more);
            while first.len() > *count {
                first.pop();
            }
            Some(first)
        };
        let first = groups.par_iter().try_fold(BinaryHeap::new, add).try_reduce(BinaryHeap::new, merge)?;
        let mut numbers: Vec<_> = first.into_iter().map(|(_, number)| number).collect();
        numbers.sort_unstable();
        Some(numbers)
    }

    /// Adds those of a later row group to the `count` first rows so far, of which the last is on top of the heap.
    fn keep_first(
        &self,
        mut first: BinaryHeap<Ranked>,
        count: usize,
        keys: &ForEachRow<BinaryArray>,
        group: &RowGroups,
    ) -> Option<BinaryHeap<Ranked>> {
        let start = usize::try_from(group.rows_before).ok()?;
        self.read_tested_columns(group, group.groups.start, |place, rows| {
            let keys = keys(rows).filter(|keys| keys.offsets().lengths().all(|bytes| bytes <= MOST_KEY_BYTES))?;
            for (number, key) in (start + place..).zip(keys.iter().flatten()) {
                if first.len() < count {
                    first.push((key.into(), number));
                } else if let Some(mut last) = first.peek_mut().filter(|last| key < &*last.0) {
                    *last = (key.into(), number);
                }
            }
            Some(())
        })?;
        Some(first)
    }

    /// The places in the row group of the rows that are needed. `None` if it is better read whole.
    pub fn needed_rows(&self, whole: &RowGroups, group: usize) -> Option<Vec<usize>> {
        let start = usize::try_from(whole.rows_before).ok()?;
        let stored = usize::try_from(whole.file.row_groups()[group].num_rows()).ok()?;
        let most = (stored / ROWS_FOR_ONE_NEEDED + 1).min(MOST_NEEDED);
        let mut needed = Vec::new();
        match &self.test.need {
            Need::Meeting(condition) => self.read_tested_columns(whole, group, |place, rows| {
                needed.extend(condition(rows)?.set_indices().map(|row| place + row));
                (needed.len() <= most).then_some(())
            })?,
            Need::First { .. } => {
                let numbers = whole.first_rows.as_ref()?.iter().filter(|row| (start..start + stored).contains(row));
                needed.extend(numbers.map(|number| number - start));
            }
        }
        Some(needed)
    }

    /// Shows each batch to `look`, with the place of its first row in the group. `None` if that gives up, or after a fault,
    /// which the whole read then reports.
    fn read_tested_columns(
        &self,
        whole: &RowGroups,
        group: usize,
        look: impl FnMut(usize, &RecordBatch) -> Option<()> + Send,
    ) -> Option<()> {
        let mut tested = RowGroups { reading: self.reading.clone(), ..whole.clone() };
        tested.read_group(group, &mut Looking { look, rows: 0 }).ok()
    }
}

/// Its error ends the test of a row group.
struct Looking<F> {
    look: F,
    rows: usize,
}

impl<F: FnMut(usize, &RecordBatch) -> Option<()> + Send> SourceOutput for Looking<F> {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        (self.look)(self.rows, &rows).ok_or_else(Error::cancelled)?;
        self.rows += rows.num_rows();
        Ok(())
    }
}

impl<F: Send> Discards for Looking<F> {
    fn rejected(&mut self, _rows: RecordBatch) -> Result<()> {
        Err(Error::cancelled())
    }

    fn filtered(&mut self, _count: u64) {}
}
