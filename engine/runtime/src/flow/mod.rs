//! Links at run time, and every way in which rows move between partitions.

mod channel;
mod coalesce;
pub mod spill;
mod spool;
mod turns;

use std::task::Poll;

use arrow::array::RecordBatch;
pub use channel::{Outlet, Stream, channel, channel_of};
use futures::future::ready;
use futures::stream::{self, StreamExt, TryStreamExt};
use longshore_model::context::Limits;
use longshore_model::metrics::{Activity, Meter};
use longshore_model::{Result, SchemaRef};
pub use spool::{Gate, spool};

use crate::cluster::Wire;
use crate::task_group::{TaskGroup, wait};

#[derive(Clone)]
pub enum Item<T = RecordBatch> {
    /// Never an empty batch.
    Rows(T),
    /// The rows that come next in the link's order are in the next partition.
    EndOfTurn,
}

impl<T> Item<T> {
    pub fn rows(self) -> Option<T> {
        if let Self::Rows(rows) = self { Some(rows) } else { None }
    }
}

/// The rows of a link, as a stream for each partition.
///
/// Order costs no column and no sort: the partitions of an ordered flow take turns, starting with the first. Whoever
/// makes one ends each turn on all its ports before it begins the next, so the earliest open turn can always move, and
/// consumers that collect in order never block each other.
pub struct Flow<T = RecordBatch> {
    pub partitions: Vec<Stream<Item<T>>>,
    pub in_turns: bool,
}

impl<T: Send + 'static> Flow<T> {
    pub fn channels(count: usize, in_turns: bool, task_group: &TaskGroup) -> (Vec<Outlet<Item<T>>>, Self) {
        let (outlets, partitions) = (0..count).map(|_| channel(&task_group.context)).unzip();
        (outlets, Self { partitions, in_turns })
    }

    /// One partition, with the rows in their order.
    pub fn of(rows: Stream<T>) -> Self {
        Self { partitions: vec![rows.map_ok(Item::Rows).boxed()], in_turns: true }
    }

    /// A flow that `decide` makes on a thread of its own, where it may wait.
    pub fn decided_later(
        count: usize,
        in_turns: bool,
        task_group: &TaskGroup,
        decide: impl FnOnce() -> Result<Self> + Send + 'static,
    ) -> Result<Self> {
        let partition = |_| {
            let (outlet, decided) = channel_of::<Stream<Item<T>>>(1, &task_group.context);
            (outlet, decided.try_flatten().boxed())
        };
        let (outlets, partitions): (Vec<_>, _) = (0..count).map(partition).unzip();
        let own_crew = task_group.clone();
        task_group.spawn_thread(move || {
            for (outlet, items) in outlets.into_iter().zip(decide()?.in_partitions(count, &own_crew).partitions) {
                wait(outlet.send(items))?;
                outlet.finish();
            }
            Ok(())
        })?;
        Ok(Self { partitions, in_turns })
    }

    /// All rows in one stream: in the link's order if it has one, else as they come.
    pub fn collect(self) -> Stream<T> {
        without_turns(self.turns())
    }

    /// The same, for partitions that work [in parallel](Self::in_parallel) and may have long turns, such as the row
    /// groups of a Parquet file. While it waits for one, it lets the others run ahead.
    pub fn collect_ahead(self, limits: Limits, bytes_of: fn(&T) -> usize) -> Stream<T> {
        without_turns(self.turns_ahead(limits.read_ahead_bytes, bytes_of))
    }

    /// [`Self::collect`] with the ends of the turns.
    pub fn turns(self) -> Stream<Item<T>> {
        self.turns_ahead(0, |_| 0)
    }

    /// It takes up to `bytes` from each partition before its turn.
    pub fn turns_ahead(self, bytes: usize, bytes_of: fn(&T) -> usize) -> Stream<Item<T>> {
        if self.in_turns {
            turns::in_turn(self.partitions, bytes, bytes_of)
        } else {
            stream::select_all(self.partitions).boxed()
        }
    }

    /// [`Self::in_partitions`], but each turn stays one turn.
    pub fn turn_by_turn(self, count: usize, task_group: &TaskGroup) -> Self {
        if self.partitions.len() == count || !self.in_turns {
            return self.in_partitions(count, task_group);
        }
        let ((mut outlets, flow), mut items) = (Self::channels(count, true, task_group), self.turns());
        task_group.spawn_task(async move {
            while let Some(item) = items.try_next().await? {
                let ends_turn = matches!(item, Item::EndOfTurn);
                outlets[0].send(item).await?;
                outlets.rotate_left(ends_turn.into());
            }
            outlets.into_iter().for_each(Outlet::finish);
            Ok(())
        });
        flow
    }

    /// Gives each partition a batch in turn.
    pub fn deal(mut rows: Stream<T>, count: usize, task_group: &TaskGroup) -> Self {
        let (outlets, flow) = Self::channels(count, true, task_group);
        task_group.spawn_task(async move {
            for outlet in outlets.iter().cycle() {
                let Some(batch) = rows.try_next().await? else { break };
                outlet.send(Item::Rows(batch)).await?;
                outlet.send(Item::EndOfTurn).await?;
            }
            outlets.into_iter().for_each(Outlet::finish);
            Ok(())
        });
        flow
    }

    /// The same rows, in the same order, in `count` partitions.
    pub fn in_partitions(self, count: usize, task_group: &TaskGroup) -> Self {
        if self.partitions.len() == count { self } else { Self::deal(self.collect(), count, task_group) }
    }

    /// Applies a function of its own to each partition's batches, when they are asked for. Its time counts for the stage
    /// that calls this, whichever thread asks.
    pub fn map<U, F>(self, mut for_partition: impl FnMut() -> F) -> Flow<U>
    where
        F: FnMut(T) -> Result<U> + Send + 'static,
    {
        let mapped = |partition: Stream<Item<T>>| {
            let mut function = for_partition();
            let meter = Meter::current();
            let apply = move |item: Result<_>| match item? {
                Item::Rows(rows) => {
                    let _entered = meter.as_ref().map(|meter| meter.enter(Activity::Busy));
                    function(rows).map(Item::Rows)
                }
                Item::EndOfTurn => Ok(Item::EndOfTurn),
            };
            partition.map(apply).boxed()
        };
        Flow { partitions: self.partitions.into_iter().map(mapped).collect(), in_turns: self.in_turns }
    }

    /// Lets each partition do its pending work in a task of its own, a little ahead of the consumer.
    pub fn in_parallel(self, task_group: &TaskGroup) -> Self {
        let (outlets, flow) = Self::channels(self.partitions.len(), self.in_turns, task_group);
        outlets
            .into_iter()
            .zip(self.partitions)
            .for_each(|(outlet, items)| task_group.spawn_task(outlet.forward(items)));
        flow
    }
}

fn without_turns<T: Send + 'static>(items: Stream<Item<T>>) -> Stream<T> {
    items.try_filter_map(|item| ready(Ok(item.rows()))).boxed()
}

impl<T: Send + 'static> Flow<Box<dyn Iterator<Item = Result<T>> + Send>> {
    /// What each iterator gives, in its partition and its turn.
    pub fn flatten(self) -> Flow<T> {
        let flattened = |item: Item<Box<dyn Iterator<Item = Result<T>> + Send>>| match item {
            Item::Rows(batches) => stream::iter(batches).map_ok(Item::Rows).left_stream(),
            Item::EndOfTurn => stream::iter([Ok(Item::EndOfTurn)]).right_stream(),
        };
        let partitions = self.partitions.into_iter().map(|items| items.map_ok(flattened).try_flatten().boxed());
        Flow { partitions: partitions.collect(), in_turns: self.in_turns }
    }
}

impl Flow {
    /// A copy for each of `readers`; with none, the rows are let go. No row changes its partition.
    pub fn fan_out(self, readers: usize, task_group: &TaskGroup) -> Vec<Self> {
        if readers == 1 {
            return vec![self];
        }
        let (mut outlets, copies): (Vec<_>, Vec<_>) =
            (0..readers).map(|_| Self::channels(self.partitions.len(), self.in_turns, task_group)).unzip();
        for mut items in self.partitions.into_iter().rev() {
            let outlets: Vec<_> = outlets.iter_mut().filter_map(Vec::pop).collect();
            task_group.spawn_task(async move {
                while let Some(item) = items.try_next().await? {
                    for outlet in &outlets {
                        outlet.send(item.clone()).await?;
                    }
                }
                outlets.into_iter().for_each(Outlet::finish);
                Ok(())
            });
        }
        copies
    }

    /// Takes in rows without ever blocking their producer, and gives them out once `gate` opens.
    pub fn held_until(self, gate: Gate, schema: &SchemaRef, task_group: &TaskGroup) -> Stream<RecordBatch> {
        spool(self.collect(), gate, schema.arrow(), task_group)
    }

    /// The same, and each turn stays one turn.
    pub fn held_in_turns_until(self, gate: Gate, schema: &SchemaRef, task_group: &TaskGroup) -> Self {
        let wire = Wire::new(schema, 0);
        let in_turns = self.in_turns;
        let partitions = self.partitions.len();
        let items = wire.decode(spool(wire.encode(self.turns()), gate, &wire.schema, task_group), 1);
        Self { partitions: vec![items], in_turns }.turn_by_turn(partitions, task_group)
    }

    /// Takes no row until `gate` opens.
    pub fn left_standing_until(self, gate: Gate, task_group: &TaskGroup) -> Self {
        let after_the_gate = |items: Stream<Item>| {
            let gate = gate.clone();
            let context = task_group.context.clone();
            stream::once(async move { gate.opened(&context).await.map(|()| items) }).try_flatten().boxed()
        };
        Self { partitions: self.partitions.into_iter().map(after_the_gate).collect(), in_turns: self.in_turns }
    }

    /// The same rows, which end only when all of `gates` have opened.
    pub fn ending_after(self, gates: Vec<Gate>, task_group: &TaskGroup) -> Self {
        if gates.is_empty() {
            return self;
        }
        let all = Gate::all(gates, task_group);
        let ending_late = |items: Stream<Item>| {
            let gate = all.clone();
            let context = task_group.context.clone();
            let opened = async move { gate.opened(&context).await.map(|()| stream::empty()) };
            items.chain(stream::once(opened).try_flatten()).boxed()
        };
        Self { partitions: self.partitions.into_iter().map(ending_late).collect(), in_turns: self.in_turns }
    }

    /// All rows of each flow in turn. Those whose turn has not come are spooled.
    pub fn one_after_another(
        flows: impl Iterator<Item = Self>,
        schema: &SchemaRef,
        task_group: &TaskGroup,
    ) -> Stream<RecordBatch> {
        let in_its_turn = |flow: Self| {
            let gate = Gate::default();
            (flow.held_until(gate.clone(), schema, task_group), gate)
        };
        let open = |(rows, gate): (_, Gate)| {
            gate.open();
            rows
        };
        stream::iter(flows.map(in_its_turn).collect::<Vec<_>>()).flat_map(open).boxed()
    }

    /// Takes in all rows without ever blocking their producer, and only then gives them out.
    pub fn drained(self, schema: &SchemaRef, task_group: &TaskGroup) -> Stream<RecordBatch> {
        let gate = Gate::default();
        let opener = gate.clone();
        let open = stream::poll_fn(move |_| {
            opener.open();
            Poll::Ready(None)
        });
        spool(self.collect().chain(open).boxed(), gate, schema.arrow(), task_group)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{AsArray, Int64Array};
    use arrow::datatypes::Int64Type;
    use longshore_model::context::Context;
    use longshore_model::{Column, DataType, Schema};

    use super::*;
    use crate::task_group::supervise;

    fn numbers(rows: Stream<RecordBatch>) -> Result<Vec<i64>> {
        wait(rows.map_ok(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec()).try_concat())
    }

    /// One copy is read only after the other has ended, and is far larger than the memory budget.
    #[test]
    fn order_survives_dealing_forking_and_spilling() {
        const ROWS: i64 = 100_000;
        for partitions in [1, 2, 7] {
            let context = Arc::new(Context::new(Limits::new(64 << 10, partitions, 1, None)));
            let check = move |task_group: &TaskGroup| {
                let schema = Schema::new(vec![Column::new("n", DataType::BigInt)])?;
                let batch = |start| schema.batch(vec![Arc::new(Int64Array::from_iter_values(start..start + 500))]);
                let batches = stream::iter((0..ROWS).step_by(500).map(batch).collect::<Vec<_>>()).boxed();
                let mut copies =
                    Flow::deal(batches, partitions, task_group).in_parallel(task_group).fan_out(2, task_group);
                let gate = Gate::default();
                let held = copies.remove(0).held_until(gate.clone(), &schema, task_group);
                assert_eq!(numbers(copies.remove(0).in_partitions(3, task_group).collect())?, Vec::from_iter(0..ROWS));
                gate.open();
                assert_eq!(numbers(held)?, Vec::from_iter(0..ROWS));
                Ok(())
            };
            supervise(&context, check).unwrap();
        }
    }
}
