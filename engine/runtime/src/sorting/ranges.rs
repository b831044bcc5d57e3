//! Sorted batches in memory, divided into ranges of keys.
//!
//! A range has a slice of each batch, and is about two batches large. So it is sorted and gathered within the
//! processor's cache, and any partition can do that while the others work on theirs.

use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use longshore_model::Result;
use longshore_model::context::Limits;

use super::order::sorted_order;
use super::picks::{mean_row_bytes, slice_bytes};
use super::run::{Batches, Piece, Pieces, keys_of};

/// More samples make the ranges more even.
const SAMPLES_PER_RANGE: usize = 16;
/// Finding a slice takes a search, so the mean one is to have at least this many rows.
const LEAST_SLICE_ROWS: usize = 8;
const ALWAYS_AFFORDABLE_RANGES: usize = 8;

/// The keys from the first bound on, and below the second. `None` is no bound.
pub type Bounds = [Option<Arc<[u8]>>; 2];

#[derive(Clone)]
pub struct SortedBatches {
    /// In input order, each with its keys as the last column.
    batches: Arc<Batches>,
    /// The mean size of a row of each, so that wide rows, which come in short batches, count for what they are.
    widths: Arc<[usize]>,
}

/// A row at which a range may start.
pub struct Sample<'a> {
    pub side: usize,
    pub batch: &'a RecordBatch,
    pub row: usize,
}

impl Sample<'_> {
    pub fn key(&self) -> &[u8] {
        keys_of(self.batch).value(self.row)
    }
}

impl SortedBatches {
    pub fn new(batches: Batches) -> Self {
        let widths = batches.0.iter().map(mean_row_bytes).collect();
        Self { batches: Arc::new(batches), widths }
    }

    /// Ranges that follow each other and have all keys of `sides`. `bound_at` gives a start of a row's key, and rows
    /// whose keys share such a start stay in one range.
    pub fn divide(
        sides: &[&Self],
        limits: Limits,
        bound_at: impl Fn(&Sample) -> Result<Arc<[u8]>>,
    ) -> Result<Vec<Bounds>> {
        let batches = || {
            sides.iter().enumerate().flat_map(|(side, sorted)| sorted.batches.0.iter().map(move |batch| (side, batch)))
        };
        let rows: usize = batches().map(|(_, batch)| batch.num_rows()).sum();
        let bytes: usize = batches().map(|(_, batch)| slice_bytes(batch)).sum();
        let affordable = (rows / batches().count().max(1) / LEAST_SLICE_ROWS).max(ALWAYS_AFFORDABLE_RANGES);
        let count = ((bytes / limits.batch_bytes).max(rows / limits.batch_rows) / 2).clamp(1, affordable);

        let stride = (rows / (count * SAMPLES_PER_RANGE)).max(1);
        let mut samples = Vec::new();
        for (number, (side, batch)) in batches().enumerate() {
            // With one offset for all, batches of a like size would give only a few quantiles.
            let offset = xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes()) as usize % stride;
            samples.extend((offset..batch.num_rows()).step_by(stride).map(|row| Sample { side, batch, row }));
        }
        samples.sort_by(|a, b| a.key().cmp(b.key()));
        let chosen = (1..count).filter_map(|range| samples.get(range * samples.len() / count));
        let mut bounds = chosen.map(|sample| bound_at(sample).map(Some)).collect::<Result<Vec<_>>>()?;
        bounds.dedup();
        let starts = [None].into_iter().chain(bounds.clone());
        Ok(starts.zip(bounds.into_iter().chain([None])).map(Into::into).collect())
    }

    /// Ranges that may part any two keys that differ.
    pub fn ranges(&self, limits: Limits) -> Result<Vec<Bounds>> {
        Self::divide(&[self], limits, |sample| Ok(sample.key().into()))
    }

    /// All rows in their order, in pieces of up to `limits`' batches.
    pub fn into_pieces(self, limits: Limits) -> Result<Pieces> {
        Ok(Box::new(self.ranges(limits)?.into_iter().flat_map(move |bounds| self.pieces(&bounds, limits))))
    }

    /// Sorts the rows of one range.
    pub fn pieces(&self, [low, high]: &Bounds, limits: Limits) -> Pieces {
        let mut keys = Vec::new();
        let mut places = Vec::new();
        for (number, batch) in self.batches.0.iter().enumerate() {
            let of_batch = keys_of(batch);
            let start = low.as_ref().map_or(0, |low| count_below(of_batch, low));
            let end = high.as_ref().map_or(batch.num_rows(), |high| count_below(of_batch, high));
            keys.extend((start..end).map(|row| of_batch.value(row)));
            places.extend((start..end).map(|row| (number as u32, row as u32)));
        }
        if let Some(order) = sorted_order(&keys) {
            places = order.into_iter().map(|index| places[index as usize]).collect();
        }
        let Self { batches, widths } = self.clone();
        let mut places = places.into_iter();
        Box::new(std::iter::from_fn(move || {
            let mut picks = Vec::with_capacity(places.len().min(limits.batch_rows));
            let mut size = 0;
            while size < limits.batch_bytes
                && picks.len() < limits.batch_rows
                && let Some((batch, row)) = places.next()
            {
                size += widths[batch as usize];
                picks.push((batch as usize, row as usize));
            }
            (!picks.is_empty()).then(|| Ok(Piece { batches: batches.clone(), picks }))
        }))
    }
}

/// How many of the sorted `keys` are below `bound`.
fn count_below(keys: &BinaryArray, bound: &[u8]) -> usize {
    let mut open = 0..keys.offsets().len() - 1;
    while !open.is_empty() {
        let middle = open.start.midpoint(open.end);
        open = if keys.value(middle) < bound { middle + 1..open.end } else { open.start..middle };
    }
    open.start
}
