//! A reference's rows in memory, with their index.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{Field, Schema};
use longshore_model::byte_arrays::gather_columns;
use longshore_model::{Error, Result};

use super::intervals::{Ends, Entries, Intervals, RangeProbe};
use super::plan::Step;
use crate::exchange::hashes;
use crate::keys::{KeyIds, Keys, Probe};
use crate::memory::Reservation;
use crate::sorting::{mean_row_bytes, slice_bytes};
use crate::task_group::TaskGroup;

const NONE: u32 = u32::MAX;

/// The first and the last row of a key.
type Chain = (u32, u32);

/// A batch of the columns added, of which there may be none.
pub fn payload(arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let schema =
        Schema::new(arrays.iter().map(|array| Field::new("", array.data_type().clone(), true)).collect::<Vec<_>>());
    Ok(RecordBatch::try_new_with_options(
        Arc::new(schema),
        arrays,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// The bytes of one side's keys, for a batch.
pub struct Encoded {
    pub equal: Option<BinaryArray>,
    ends: Option<[BinaryArray; 2]>,
    nulls: Option<NullBuffer>,
}

impl Encoded {
    fn new(step: &Step, equal: Option<&Keys>, ends: Option<&[Keys; 2]>, rows: &RecordBatch) -> Result<Self> {
        let all = equal.filter(|_| !step.nulls_match).into_iter().chain(ends.into_iter().flatten());
        Ok(Self {
            nulls: all.fold(None, |nulls, keys| NullBuffer::union(nulls.as_ref(), keys.nulls(rows).as_ref())),
            equal: equal.map(|keys| keys.encode(rows)).transpose()?,
            ends: ends.map(|[low, high]| Ok::<_, Error>([low.encode(rows)?, high.encode(rows)?])).transpose()?,
        })
    }

    pub fn of_input(step: &Step, rows: &RecordBatch) -> Result<Self> {
        Self::new(
            step,
            step.equal.as_ref().map(|keys| &keys.input),
            step.range.as_ref().map(|range| &range.ends.input),
            rows,
        )
    }

    pub fn has_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn key(&self, row: usize) -> &[u8] {
        self.equal.as_ref().map_or(&[], |keys| keys.value(row))
    }

    fn ends(&self, row: usize) -> Option<[&[u8]; 2]> {
        self.ends.as_ref().map(|[low, high]| [low.value(row), high.value(row)])
    }
}

pub struct Table {
    /// The first has the defaults. Small ones are put together, since picking costs a little for each.
    batches: Vec<RecordBatch>,
    /// The number of each batch's first row. The rows of the reference count from 0.
    starts: Vec<u32>,
    keys: KeyIds,
    /// By the id of their key.
    chains: Vec<Chain>,
    next: Vec<u32>,
    /// For each row of a reference that has no order. The lower rank comes first.
    ranks: Vec<u64>,
    ends: Vec<Ends>,
    intervals: Option<Intervals>,
    memory: Reservation,
    row_bytes: usize,
}

impl Table {
    pub fn new(step: &Step, task_group: &TaskGroup) -> Self {
        Self::empty(step, Reservation::greedy(task_group))
    }

    fn empty(step: &Step, memory: Reservation) -> Self {
        let (chains, next, ends) = Default::default();
        Self {
            batches: vec![step.defaults.clone()],
            starts: Vec::new(),
            keys: KeyIds::default(),
            chains,
            next,
            ranks: Vec::new(),
            ends,
            intervals: None,
            memory,
            row_bytes: 0,
        }
    }

    pub fn clear(&mut self, step: &Step) {
        *self = Self::empty(step, self.memory.sibling());
    }

    pub fn bytes(&self) -> usize {
        self.memory.bytes()
    }

    /// Those of its widest rows.
    pub fn row_bytes(&self) -> usize {
        self.row_bytes
    }

    /// Takes the rows whose key `is_wanted`. Of a key that gives one match, two rows are enough to tell that it has more.
    pub fn add(&mut self, step: &Step, rows: &RecordBatch, is_wanted: impl Fn(&[u8]) -> bool) -> Result<()> {
        let ranges = step.range.as_ref().map(|range| &range.ends.reference);
        let keys = Encoded::new(step, step.equal.as_ref().map(|keys| &keys.reference), ranges, rows)?;
        let (first, keeps_all, mut bytes) = (self.next.len() as u32, step.multiple || ranges.is_some(), 0);
        let ranks = step.ranking.as_ref().map(|ranking| hashes(ranking, rows)).transpose()?;
        let mut keep = |row: usize| {
            let number = self.next.len() as u32;
            let key = keys.key(row);
            let rank = ranks.as_ref().map(|ranks| ranks[row]);
            let mut next = NONE;
            let probe = Probe::new(key);
            match self.keys.find(&probe, || key).map(|id| &mut self.chains[id as usize]) {
                _ if keys.has_null(row) || !is_wanted(key) => return false,
                Some(chain) if !keeps_all && rank.is_some_and(|rank| rank < self.ranks[chain.0 as usize]) => {
                    next = chain.0;
                    *chain = (number, next);
                }
                Some((first, last)) if !keeps_all && first != last => return false,
                Some((_, last)) => self.next[std::mem::replace(last, number) as usize] = number,
                None => {
                    let bytes_before = self.keys.bytes();
                    self.keys.add(&probe, key);
                    self.chains.push((number, number));
                    bytes += self.keys.bytes() - bytes_before + size_of::<Chain>();
                }
            }
            self.next.push(next);
            self.ranks.extend(rank);
            bytes += rank.map_or(0, |_| 2 * size_of::<u64>());
            self.ends.extend(keys.ends(row).map(|ends| ends.map(Box::from)));
            bytes += 8 + keys.ends(row).map_or(0, |[low, high]| 2 * size_of::<Ends>() + low.len() + high.len());
            true
        };
        let kept = BooleanArray::from((0..rows.num_rows()).map(&mut keep).collect::<Vec<_>>());
        let batch = filter_record_batch(
            &payload(step.added.iter().map(|at| rows.column(*at).clone()).collect(), kept.len())?,
            &kept,
        )?;
        if !self.memory.try_grow(bytes + slice_bytes(&batch)) || self.next.len() >= NONE as usize / 2 {
            return Err(Error::new(format!("the reference {} does not fit in memory", step.name)).help(
                "raise --memory, add fewer `columns`, use a join, or ask its database by `db` for only the keys needed",
            ));
        }
        if batch.num_rows() > 0 {
            self.row_bytes = self.row_bytes.max(mean_row_bytes(&batch));
            self.starts.push(first);
            self.batches.push(batch);
        }
        self.compact(step.stage.context.limits.buffer_bytes())
    }

    /// Joins the last two batches while they are of a like size, and smaller than `most` bytes together.
    fn compact(&mut self, most: usize) -> Result<()> {
        while let [_, .., earlier, last] = self.batches.as_slice()
            && earlier.num_rows() <= 2 * last.num_rows()
            && slice_bytes(earlier) + slice_bytes(last) <= most
        {
            let joined = concat_batches(last.schema_ref(), [earlier, last])?;
            self.batches.splice(self.batches.len() - 2.., [joined]);
            self.starts.pop();
        }
        Ok(())
    }

    /// Without this, a range is tested on each row of its key.
    pub fn finish(&mut self, step: &Step) {
        self.intervals = step.range.is_some().then(|| Intervals::new(self.entries()));
    }

    fn entries(&self) -> Entries<'_> {
        Entries { ends: &self.ends, ranks: &self.ranks }
    }

    /// What [`Self::find`] needs for each of `rows`. In loops of their own, the waits for memory overlap.
    pub fn chains(&self, keys: &Encoded, rows: Range<usize>) -> Vec<Option<Chain>> {
        let probes: Vec<_> = rows.clone().map(|row| Probe::new(keys.key(row))).collect();
        let ids: Vec<_> = self.keys.find_all(rows.len(), |at| &probes[at], |at| keys.key(rows.start + at));
        ids.into_iter().map(|id| id.map(|id| self.chains[id as usize])).collect()
    }

    /// Puts the numbers of the rows that match into `found`, in the reference's order, or else by rank. Unless the step
    /// takes them all, it may stop after two.
    #[inline]
    pub fn find(&self, step: &Step, keys: &Encoded, row: usize, chain: Option<Chain>, found: &mut Vec<u32>) {
        found.clear();
        let sought =
            keys.ends(row).zip(step.range.as_ref()).map(|(ends, range)| RangeProbe { ends, touches: range.touches });
        match (&self.intervals, sought) {
            _ if keys.has_null(row) => {}
            (Some(intervals), Some(sought)) => intervals.find(self.entries(), sought, step.multiple, found),
            _ => {
                let Some((first, last)) = chain else { return };
                let chain =
                    std::iter::successors(Some(first), |number| (*number != last).then(|| self.next[*number as usize]));
                found.extend(chain.filter(|number| {
                    let ends = || &self.ends[*number as usize];
                    sought.is_none_or(|sought| sought.overlaps(&ends()[0], &ends()[1]))
                }));
            }
        }
        if found.len() > 1 && step.ranking.is_some() {
            found.sort_unstable_by_key(|number| self.ranks[*number as usize]);
        }
    }

    /// The added columns of these rows. `None` gives the defaults.
    pub fn take(&self, numbers: &[Option<u32>]) -> Result<Vec<ArrayRef>> {
        let place = |number: &Option<u32>| {
            number.map_or((0, 0), |number| {
                let batch = self.starts.partition_point(|start| *start <= number);
                (batch, (number - self.starts[batch - 1]) as usize)
            })
        };
        let places: Vec<_> = numbers.iter().map(place).collect();
        gather_columns(&self.batches, self.batches[0].num_columns(), &places)
    }
}
