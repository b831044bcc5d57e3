//! The rows that have been drawn from the input and that the database has not yet taken or refused.

use std::collections::{BTreeMap, VecDeque};
use std::iter::Fuse;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_model::Result;
use longshore_model::connector::Encoded;
use longshore_model::rejects::Faults;

use super::ledger::Ledger;
use crate::driver::{Packed, Refusal, Run};

/// Refusals are slow to find, so they are reported before their batch ends: they may be about to fail the job.
const REFUSALS_TO_A_REPORT: usize = 16;

pub struct Backlog<'a> {
    input: Fuse<&'a mut dyn Iterator<Item = Result<Encoded<Packed>>>>,
    batches: VecDeque<Kept>,
    bytes: usize,
    most_bytes: usize,
    unreported_refusals: usize,
}

struct Kept {
    rows: RecordBatch,
    packed: Arc<Packed>,
    bytes: usize,
    /// The rows still to be inserted.
    waiting: VecDeque<Range<usize>>,
    /// The rows that will not be, until they are reported.
    refused: BTreeMap<usize, Refusal>,
}

fn held_bytes(Encoded { rows, faults, piece }: &Encoded<Packed>) -> usize {
    let mut arrays: Vec<_> = rows.columns().iter().chain(piece.values.columns()).collect();
    arrays.sort_unstable_by_key(|array| Arc::as_ptr(array).addr());
    arrays.dedup_by(|a, b| Arc::ptr_eq(a, b));
    arrays.iter().map(|array| array.get_array_memory_size()).sum::<usize>()
        + faults.iter().map(|(_, fault)| size_of::<Refusal>() + fault.reason.len()).sum::<usize>()
        + piece.wire.len()
        + size_of_val(piece.row_starts.as_slice())
}

/// The stretches of a batch of `count` rows that have no fault.
pub fn sound_runs(faults: &Faults, count: usize) -> VecDeque<Range<usize>> {
    let mut runs = VecDeque::new();
    let mut start = 0;
    for end in faults.iter().map(|(row, _)| row).chain([count]) {
        runs.extend((start < end).then_some(start..end));
        start = end + 1;
    }
    runs
}

impl Kept {
    fn new(batch: Encoded<Packed>) -> Self {
        let (bytes, Encoded { rows, faults, piece }) = (held_bytes(&batch), batch);
        let waiting = sound_runs(&faults, rows.num_rows());
        let refused =
            faults.iter().map(|(row, fault)| (row, Refusal { row: None, fault: fault.clone(), is_orphan: false }));
        Self { rows, packed: Arc::new(piece), bytes, waiting, refused: refused.collect() }
    }
}

impl<'a> Backlog<'a> {
    pub fn new(input: &'a mut dyn Iterator<Item = Result<Encoded<Packed>>>, most_bytes: usize) -> Self {
        Self { input: input.fuse(), batches: VecDeque::new(), bytes: 0, most_bytes, unreported_refusals: 0 }
    }

    /// Whether there was another batch.
    fn draw(&mut self) -> Result<bool> {
        let Some(batch) = self.input.next().transpose()?.map(Kept::new) else { return Ok(false) };
        self.bytes += batch.bytes;
        self.batches.push_back(batch);
        Ok(true)
    }

    /// Reports the rejects before the first waiting row and lets go of what is done. False if no row is left.
    pub fn report_and_refill(&mut self, ledger: &mut Ledger<'_>) -> Result<bool> {
        while !self.batches.is_empty() || self.draw()? {
            let first = &mut self.batches[0];
            let next = first.waiting.front().map(|run| run.start);
            if next.is_none() || self.unreported_refusals >= REFUSALS_TO_A_REPORT {
                let later = first.refused.split_off(&next.unwrap_or(usize::MAX));
                ledger.refused(&first.rows, &first.packed, std::mem::replace(&mut first.refused, later))?;
                self.unreported_refusals = 0;
            }
            if next.is_some() {
                return Ok(true);
            }
            self.bytes -= first.bytes;
            self.batches.pop_front();
        }
        Ok(false)
    }

    /// The next `rows` waiting rows, or as many as the input has and the buffer holds.
    pub fn window(&mut self, rows: usize) -> Window<'_, 'a> {
        Window { backlog: self, batch: 0, run: 0, drawn: 0, most: rows }
    }

    /// The next `count` waiting rows are in the table.
    pub fn accept(&mut self, mut count: usize) {
        for batch in &mut self.batches {
            while let Some(run) = batch.waiting.front_mut() {
                if count < run.len() {
                    run.start += count;
                    return;
                }
                count -= run.len();
                batch.waiting.pop_front();
            }
        }
    }

    pub fn refuse_next(&mut self, refusal: Refusal) {
        if let Some(batch) = self.batches.iter_mut().find(|batch| !batch.waiting.is_empty()) {
            batch.refused.insert(batch.waiting[0].start, refusal);
            self.unreported_refusals += 1;
            self.accept(1);
        }
    }
}

pub struct Window<'b, 'a> {
    backlog: &'b mut Backlog<'a>,
    batch: usize,
    run: usize,
    drawn: usize,
    most: usize,
}

impl Window<'_, '_> {
    pub fn drawn(&self) -> usize {
        self.drawn
    }

    fn next_run(&mut self) -> Result<Option<Run>> {
        while self.drawn < self.most {
            let backlog = &mut *self.backlog;
            if self.batch == backlog.batches.len() && (backlog.bytes >= backlog.most_bytes || !backlog.draw()?) {
                break;
            }
            let batch = &backlog.batches[self.batch];
            if let Some(run) = batch.waiting.get(self.run) {
                let count = run.len().min(self.most - self.drawn);
                (self.run, self.drawn) = (self.run + 1, self.drawn + count);
                return Ok(Some(Run { batch: batch.packed.clone(), rows: run.start..run.start + count }));
            }
            (self.batch, self.run) = (self.batch + 1, 0);
        }
        Ok(None)
    }
}

impl Iterator for Window<'_, '_> {
    type Item = Result<Run>;

    fn next(&mut self) -> Option<Result<Run>> {
        self.next_run().transpose()
    }
}
