//! An input of a stage once it is sorted: as one stream, or in ranges of keys that partitions take side by side.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use longshore_model::{Error, Result};

use super::ranges::{Bounds, Sample, SortedBatches};
use super::run::Piece;
use super::sorter::Sorted;
use crate::flow::{Flow, Stream, channel};
use crate::keys::Keys;
use crate::stages::Narrowing;
use crate::task_group::{TaskGroup, wait};

/// Batches in key order, none of them empty. Each is made by the thread that asks for it.
pub type SortedRows = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub enum SortedInput {
    /// The rows have come in key order.
    AsItCame(Stream<RecordBatch>),
    /// The stream has one item, which comes when the input has ended.
    Awaited(Stream<Sorted>, Narrowing),
}

enum Finished {
    InMemory(SortedBatches, Narrowing),
    Streaming(Stream<RecordBatch>),
}

impl SortedInput {
    /// All rows, gathered by all partitions.
    pub fn into_stream(self, task_group: &TaskGroup) -> Result<Stream<RecordBatch>> {
        if let Self::AsItCame(rows) = self {
            return Ok(rows);
        }
        let own_crew = task_group.clone();
        let rows = move || self.finish(&own_crew)?.into_stream(&own_crew).map(Flow::of);
        Ok(Flow::decided_later(1, true, task_group, rows)?.collect())
    }

    /// Waits for the inputs to end, and gives each range of keys with its rows of each input. An input comes with the
    /// first of the keys that it is sorted by, and rows that are equal in those are in one range. Unless all inputs are
    /// in memory, there is only one range.
    pub fn into_ranges(inputs: Vec<(Self, Keys)>, task_group: &TaskGroup) -> Result<Vec<Vec<SortedRows>>> {
        let (inputs, keys): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
        let inputs = inputs.into_iter().map(|input| input.finish(task_group)).collect::<Result<Vec<_>>>()?;
        let Some(sides) = inputs.iter().map(Finished::in_memory).collect::<Option<Vec<_>>>() else {
            let whole = |input: Finished| -> Result<SortedRows> {
                let mut rows = input.into_stream(task_group)?;
                Ok(Box::new(std::iter::from_fn(move || wait(rows.next()))))
            };
            return Ok(vec![inputs.into_iter().map(whole).collect::<Result<_>>()?]);
        };
        let bound_at = |Sample { side, batch, row }: &Sample| {
            let row = sides[*side].1.clone().widen(&batch.slice(*row, 1))?;
            Ok(Arc::from(keys[*side].encode(&row)?.value(0)))
        };
        let batches: Vec<_> = sides.iter().map(|(batches, _)| *batches).collect();
        let ranges = SortedBatches::divide(&batches, task_group.context.limits, bound_at)?;
        let of_range = |bounds: Bounds| {
            sides.iter().map(|(batches, narrowing)| rows_of(batches, bounds.clone(), narrowing, task_group)).collect()
        };
        Ok(ranges.into_iter().map(of_range).collect())
    }

    fn finish(self, task_group: &TaskGroup) -> Result<Finished> {
        let (mut outcome, narrowing) = match self {
            Self::AsItCame(rows) => return Ok(Finished::Streaming(rows)),
            Self::Awaited(outcome, narrowing) => (outcome, narrowing),
        };
        let mut pieces = match wait(outcome.try_next())?.ok_or_else(|| Error::internal("a sort has no outcome"))? {
            Sorted::InMemory(batches) => return Ok(Finished::InMemory(batches, narrowing)),
            Sorted::OnDisk(pieces) => pieces,
        };
        let (outlet, merged) = channel(&task_group.context);
        task_group
            .spawn_thread(move || pieces.try_for_each(|piece| wait(outlet.send(piece?))).map(|()| outlet.finish()))?;
        let gather = || {
            let mut narrowing = narrowing.clone();
            move |piece: Piece| narrowing.widen(&piece.rows()?)
        };
        let gathered =
            Flow::deal(merged, task_group.context.limits.partitions, task_group).map(gather).in_parallel(task_group);
        Ok(Finished::Streaming(gathered.collect()))
    }
}

impl Finished {
    fn in_memory(&self) -> Option<(&SortedBatches, &Narrowing)> {
        match self {
            Self::InMemory(batches, narrowing) => Some((batches, narrowing)),
            Self::Streaming(_) => None,
        }
    }

    fn into_stream(self, task_group: &TaskGroup) -> Result<Stream<RecordBatch>> {
        let (batches, narrowing) = match self {
            Self::Streaming(rows) => return Ok(rows),
            Self::InMemory(batches, narrowing) => (batches, narrowing),
        };
        let limits = task_group.context.limits;
        let ranges =
            batches.ranges(limits)?.into_iter().map(|bounds| Ok(rows_of(&batches, bounds, &narrowing, task_group)));
        let ranges = Flow::deal(stream::iter(Vec::from_iter(ranges)).boxed(), limits.partitions, task_group);
        Ok(ranges.flatten().in_parallel(task_group).collect_ahead(limits, super::slice_bytes))
    }
}

/// The range is sorted when its first batch is asked for.
fn rows_of(batches: &SortedBatches, bounds: Bounds, narrowing: &Narrowing, task_group: &TaskGroup) -> SortedRows {
    let batches = batches.clone();
    let limits = task_group.context.limits;
    let mut narrowing = narrowing.clone();
    let pieces = std::iter::once_with(move || batches.pieces(&bounds, limits)).flatten();
    Box::new(pieces.map(move |piece| narrowing.widen(&piece?.rows()?)))
}
