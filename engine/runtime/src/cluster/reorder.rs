//! Putting the batches of a shuffle back into the link's order.
//!
//! A shuffle keeps the order of each sender's batches, and mixes the senders as they come. In the link's order the senders
//! take turns. So a batch that comes before its sender's turn waits in a backlog, and no row has to be sorted.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion_execution::SendableRecordBatchStream;
use datafusion_physical_plan::spill::spill_pool::{SpillPoolSink, spsc_channel};
use futures::stream::{self, StreamExt, TryStreamExt};
use longshore_model::context::Context;
use longshore_model::{Error, Result, metrics};

use super::Batches;
use super::wire::{Kind, Wire};
use crate::flow::spill;
use crate::memory::Reservation;
use crate::sorting::slice_bytes;
use crate::task_group::TaskGroup;

/// A file is removed when all of its batches have been read.
const FILE_BYTES: usize = 64 << 20;

/// The batches of one sender that have come early.
struct Backlog {
    /// `None` stands for the next batch on disk.
    batches: VecDeque<Option<RecordBatch>>,
    disk: (SpillPoolSink, SendableRecordBatchStream),
}

struct Reorder {
    input: Batches,
    backlogs: Vec<Backlog>,
    /// The senders that have not ended, from the one whose turn it is.
    turns: VecDeque<usize>,
    memory: Reservation,
    context: Arc<Context>,
}

/// The same batches, markers included, with the `senders` in turn.
pub fn in_senders_turns(input: Batches, senders: usize, schema: &SchemaRef, task_group: &TaskGroup) -> Batches {
    let spills = Arc::new(spill::manager(schema, task_group));
    let backlog = |_| Backlog { batches: VecDeque::new(), disk: spsc_channel(FILE_BYTES, spills.clone()) };
    let reorder = Reorder {
        input,
        backlogs: (0..senders).map(backlog).collect(),
        turns: (0..senders).collect(),
        memory: Reservation::greedy(task_group),
        context: task_group.context.clone(),
    };
    stream::try_unfold(reorder, async |mut reorder| Ok(reorder.next().await?.map(|batch| (batch, reorder)))).boxed()
}

impl Reorder {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(&sender) = self.turns.front() else { return Ok(None) };
        let batch = self.next_of(sender).await?;
        match Wire::tag_of(&batch)?.1 {
            Kind::Rows => {}
            Kind::EndOfTurn | Kind::Turn => self.turns.rotate_left(1),
            Kind::End => drop(self.turns.pop_front()),
        }
        Ok(Some(batch))
    }

    async fn next_of(&mut self, sender: usize) -> Result<RecordBatch> {
        let Backlog { batches, disk: (_, spilled) } = &mut self.backlogs[sender];
        match batches.pop_front() {
            Some(Some(batch)) => {
                self.memory.shrink(slice_bytes(&batch));
                return Ok(batch);
            }
            Some(None) => {
                let batch = spilled.try_next().await.map_err(|error| self.context.spill_error(error))?;
                return batch.ok_or_else(|| Error::internal("a spilled batch is missing"));
            }
            None => {}
        }
        loop {
            let batch = self.input.try_next().await?.ok_or_else(Error::cancelled)?;
            match Wire::tag_of(&batch)?.0 {
                from if from == sender => return Ok(batch),
                from => self.keep(from, batch)?,
            }
        }
    }

    fn keep(&mut self, sender: usize, batch: RecordBatch) -> Result<()> {
        let backlog = self.backlogs.get_mut(sender).ok_or_else(|| Error::internal("a batch is of no known sender"))?;
        let bytes = slice_bytes(&batch);
        if self.memory.bytes() + bytes <= self.context.limits.buffer_bytes() && self.memory.try_grow(bytes) {
            backlog.batches.push_back(Some(batch));
            return Ok(());
        }
        metrics::spilled(bytes);
        backlog.batches.push_back(None);
        backlog.disk.0.push_batch(&batch).map_err(|error| self.context.spill_error(error))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, Int64Array};
    use arrow::datatypes::Int64Type;
    use longshore_model::context::Limits;
    use longshore_model::{Column, DataType, Schema};
    use proptest::prelude::*;

    use super::*;
    use crate::flow::{Flow, Item};
    use crate::task_group::supervise;

    const SENDERS: usize = 3;
    const TURNS: i64 = 40;
    const TURN_ROWS: i64 = 3_000;

    /// The backlogs soon outgrow the memory, so batches are read from files that are still being written.
    #[test]
    fn any_mixture_of_senders_comes_out_in_the_links_order() {
        let config = ProptestConfig { cases: 8, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() };
        proptest!(config, |(arrivals in prop::collection::vec((0..SENDERS, 1..12_usize), 30))| {
            let context = Arc::new(Context::new(Limits::new(256 << 10, 1, 1, None)));
            supervise(&context, move |task_group| check(arrivals, task_group)).unwrap();
        });
    }

    fn check(arrivals: Vec<(usize, usize)>, task_group: &TaskGroup) -> Result<()> {
        let schema = Schema::new(vec![Column::new("n", DataType::BigInt)])?;
        let turn = |turn: i64| {
            let numbers = Int64Array::from_iter_values(turn * TURN_ROWS..(turn + 1) * TURN_ROWS);
            [schema.batch(vec![Arc::new(numbers)]).map(Item::Rows), Ok(Item::EndOfTurn)]
        };
        let of_sender = |sender: usize| {
            let items = Vec::from_iter((sender as i64..TURNS).step_by(SENDERS).flat_map(turn));
            futures::executor::block_on_stream(Wire::new(&schema, sender).encode(stream::iter(items).boxed()))
        };
        let mut sent = Vec::from_iter((0..SENDERS).map(of_sender));
        let mut mixed = Vec::new();
        for (sender, count) in arrivals.into_iter().chain((0..SENDERS).map(|sender| (sender, usize::MAX))) {
            mixed.extend(sent[sender].by_ref().take(count));
        }
        let wire = Wire::new(&schema, 0);
        let items =
            wire.decode(in_senders_turns(stream::iter(mixed).boxed(), SENDERS, &wire.schema, task_group), SENDERS);
        let rows = Flow { partitions: vec![items], in_turns: true }.collect();
        let numbers = rows.map_ok(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec());
        task_group.spawn_task(async move {
            assert!(numbers.try_concat().await? == Vec::from_iter(0..TURNS * TURN_ROWS));
            Ok(())
        });
        Ok(())
    }
}
