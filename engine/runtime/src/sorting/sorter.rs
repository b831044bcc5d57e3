//! A stable sort by the keys' bytes, which writes runs to disk when its share of the memory is used up.
//!
//! Each batch is sorted as it comes, while it is still in the processor's cache. Those in memory are then merged by
//! [ranges of keys](super::ranges), and runs on disk by a [heap](super::merge).

use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use datafusion_physical_plan::spill::get_record_batch_memory_size;
use longshore_model::Result;
use longshore_model::context::{Context, Limits};

use super::merge::Merge;
use super::ranges::SortedBatches;
use super::run::{Batches, Pieces, SortedBatch, SpillFile};
use crate::memory::Reservation;
use crate::task_group::TaskGroup;

/// Picking rows costs a little for each batch that they could come from, so a run is no longer than this.
const MOST_BATCHES: usize = 2048;
/// How many runs are merged at once. Each is in batches of a quarter of the usual size.
const FAN_IN: usize = 32;
/// What a row takes beyond its values if one key has most of the rows, so that they are all in one range.
const SORTING_BYTES: usize = 48;

pub struct Sorter {
    context: Arc<Context>,
    memory: Reservation,
    fan_in: usize,
    /// Each with its keys as the last column.
    batches: Vec<RecordBatch>,
    /// In input order, each with the count of merges that it has been through.
    runs: Vec<(u32, SpillFile)>,
}

/// What a sort has come to.
pub enum Sorted {
    InMemory(SortedBatches),
    OnDisk(Pieces),
}

impl Sorter {
    pub fn new(task_group: &TaskGroup) -> Self {
        Self {
            context: task_group.context.clone(),
            memory: Reservation::fair(task_group),
            fan_in: FAN_IN,
            batches: Vec::new(),
            runs: Vec::new(),
        }
    }

    /// For a stage with a sorter in each of `count` partitions. Together they take no more memory than one would, and
    /// few more open files.
    pub fn siblings(count: usize, task_group: &TaskGroup) -> impl Iterator<Item = Self> + use<> {
        let first = Self::new(task_group);
        let fan_in = (FAN_IN / count).max(4);
        (0..count).map(move |_| Self {
            context: first.context.clone(),
            memory: first.memory.sibling(),
            fan_in,
            batches: Vec::new(),
            runs: Vec::new(),
        })
    }

    pub fn push(&mut self, rows: &RecordBatch, keys: BinaryArray) -> Result<()> {
        self.push_sorted(SortedBatch::new(rows, keys)?)
    }

    pub fn push_sorted(&mut self, SortedBatch(batch): SortedBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let bytes = get_record_batch_memory_size(&batch) + batch.num_rows() * SORTING_BYTES;
        self.batches.push(batch);
        if self.batches.len() >= MOST_BATCHES || !self.memory.try_grow(bytes) { self.spill() } else { Ok(()) }
    }

    /// The rows so far. It then starts again with none.
    pub fn take(&mut self) -> Result<Sorted> {
        if self.runs.is_empty() {
            return Ok(Sorted::InMemory(self.take_batches()));
        }
        self.spill()?;
        while self.runs.len() > self.fan_in {
            self.merge_last(self.fan_in.min(self.runs.len() - self.fan_in + 1))?;
        }
        let Limits { batch_bytes, batch_rows, .. } = self.context.limits;
        let mut runs = std::mem::take(&mut self.runs);
        Ok(Sorted::OnDisk(Box::new(Merge::new(runs.iter_mut().map(|(_, run)| run), batch_bytes, batch_rows)?)))
    }

    /// [`Self::take`] for one thread that goes through all rows.
    pub fn take_pieces(&mut self) -> Result<Pieces> {
        match self.take()? {
            Sorted::InMemory(batches) => batches.into_pieces(self.context.limits),
            Sorted::OnDisk(pieces) => Ok(pieces),
        }
    }

    fn take_batches(&mut self) -> SortedBatches {
        SortedBatches::new(Batches(std::mem::take(&mut self.batches), Some(Box::new(self.memory.take()))))
    }

    fn run_bytes(&self) -> usize {
        self.context.limits.batch_bytes / 4
    }

    fn write(&mut self, pieces: Pieces, merges: u32) -> Result<()> {
        let mut file = None;
        pieces.into_iter().try_for_each(|piece| SpillFile::add(&mut file, &piece?.rows_with_keys()?, &self.context))?;
        self.runs.extend(file.map(|file| (merges, file)));
        Ok(())
    }

    /// Runs are merged as they pile up, so that few files are open.
    fn spill(&mut self) -> Result<()> {
        let limits = Limits { batch_bytes: self.run_bytes(), ..self.context.limits };
        let pieces = self.take_batches().into_pieces(limits)?;
        self.write(pieces, 0)?;
        while let [(first, _), .., (last, _)] = self.runs[self.runs.len().saturating_sub(self.fan_in)..]
            && first == last
            && self.runs.len() >= self.fan_in
        {
            self.merge_last(self.fan_in)?;
        }
        Ok(())
    }

    fn merge_last(&mut self, count: usize) -> Result<()> {
        let mut runs = self.runs.split_off(self.runs.len() - count);
        let merges = runs[0].0 + 1;
        let merged = Merge::new(runs.iter_mut().map(|(_, run)| run), self.run_bytes(), self.context.limits.batch_rows)?;
        self.write(Box::new(merged), merges)
    }
}
