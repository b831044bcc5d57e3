//! What a running stage has to work with, and the ways in which it starts its workers.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use longshore_model::distributed::SnapshotTicket;
use longshore_model::{Error, Result, SchemaRef};
use parking_lot::Mutex;

use super::{Outputs, Port};
use crate::flow::{Flow, Gate, Item};
use crate::keys::Keys;
use crate::sorting::{SortedInput, SortedRows, slice_bytes};
use crate::tally::Tally;
use crate::task_group::{TaskGroup, wait};

#[derive(Clone)]
pub struct StageRun {
    pub task_group: TaskGroup,
    pub partitions: usize,
    pub ports: Vec<Port>,
    /// For each port, whether any stage reads it.
    pub is_read: Vec<bool>,
    /// For each input, whether it may be left standing, since that holds up no other stage's rows.
    pub can_wait: Vec<bool>,
    pub tally: Arc<Tally>,
    /// Opens when the stages that this one waits for have ended. Only sources and targets wait.
    pub turn: Option<Gate>,
    /// Opens when a target may publish the rows that it has staged.
    pub turn_to_publish: Option<Gate>,
    /// Opens when all of the stage's [`Outputs`] have closed well.
    pub ended: Gate,
    /// The number of this worker, where the stage runs on every worker of a cluster.
    pub worker: Option<usize>,
    /// Their count.
    pub workers: usize,
    /// Set for a source on a worker.
    pub ticket: Option<SnapshotTicket>,
}

/// One partition of a stage, on a thread of its own.
pub trait Worker: Send + 'static {
    /// `rows` is never empty.
    fn take(&mut self, rows: RecordBatch, outputs: &mut Outputs) -> Result<()>;

    /// Rows that are sent now have a place in the link's order only if there is one partition.
    fn finish(&mut self, _outputs: &mut Outputs) -> Result<()> {
        Ok(())
    }
}

impl<F: FnMut(RecordBatch, &mut Outputs) -> Result<()> + Send + 'static> Worker for F {
    fn take(&mut self, rows: RecordBatch, outputs: &mut Outputs) -> Result<()> {
        self(rows, outputs)
    }
}

/// A piece of a stage's work that any partition can do.
pub type Task = Box<dyn FnOnce(&mut Outputs) -> Result<()> + Send>;

/// A task for each [range of keys](SortedInput::into_ranges), in turns. It waits for the inputs to end.
pub fn key_range_tasks(
    inputs: Vec<(SortedInput, Keys)>,
    run: &StageRun,
    work: impl Fn(Vec<SortedRows>, &mut Outputs) -> Result<()> + Send + Sync + 'static,
) -> Result<Flow<Task>> {
    let work = Arc::new(work);
    let task = move |range| {
        let work = work.clone();
        Ok(Box::new(move |outputs: &mut Outputs| work(range, outputs)) as Task)
    };
    let tasks = SortedInput::into_ranges(inputs, &run.task_group)?.into_iter().map(task);
    Ok(Flow::deal(stream::iter(tasks).boxed(), run.partitions, &run.task_group))
}

pub fn only(inputs: Vec<Flow>) -> Result<Flow> {
    inputs.into_iter().next().ok_or_else(|| Error::internal("a stage has no input"))
}

impl StageRun {
    /// Which machine this is of how many that share the stage.
    pub fn share(&self) -> (usize, usize) {
        self.worker.map_or((0, 1), |worker| (worker, self.workers))
    }

    /// Gives out the rows of the input at `position` once `gate` opens. Meanwhile they are spooled, unless they can
    /// wait.
    pub fn held_until(&self, position: usize, input: Flow, gate: Gate, schema: &SchemaRef) -> Flow {
        match self.worker {
            _ if self.can_wait.get(position) == Some(&true) => input.left_standing_until(gate, &self.task_group),
            // The workers' rows fall back into one order by their turns.
            Some(_) => input.held_in_turns_until(gate, schema, &self.task_group),
            None => Flow::of(input.held_until(gate, schema, &self.task_group)),
        }
    }

    /// Gives each partition of `input` to a worker, and keeps the order. In one partition, that sees all rows in order.
    pub fn each_partition<W: Worker>(&self, input: Flow, mut worker: impl FnMut(usize) -> W) -> Result<Vec<Flow>> {
        let Flow { partitions, in_turns } = input.in_partitions(self.partitions, &self.task_group);
        let work = partitions.into_iter().enumerate().map(|(partition, mut items)| {
            let mut worker = worker(partition);
            move |outputs: &mut Outputs| {
                while let Some(item) = wait(items.try_next())? {
                    match item {
                        Item::Rows(rows) => worker.take(rows, outputs)?,
                        Item::EndOfTurn => outputs.end_turn()?,
                    }
                }
                worker.finish(outputs)
            }
        });
        self.spawn(work, in_turns)
    }

    /// [`Self::each_partition`] for a stage that has one input, and remembers nothing between batches.
    pub fn each_batch(
        &self,
        inputs: Vec<Flow>,
        work: impl Fn(RecordBatch, &mut Outputs) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Vec<Flow>> {
        let work = Arc::new(work);
        self.each_partition(only(inputs)?, |_| {
            let work = work.clone();
            move |rows: RecordBatch, outputs: &mut Outputs| work(rows, outputs)
        })
    }

    /// Has the partitions do `work` on one range of keys after another, and keeps the ranges' order. `work` gets the
    /// range's rows of each input, and returns counts. `conclude` gets their sums at the end.
    pub fn each_key_range<const N: usize>(
        &self,
        inputs: Vec<(SortedInput, Keys)>,
        work: impl Fn(Vec<SortedRows>, &mut Outputs) -> Result<[u64; N]> + Send + Sync + 'static,
        conclude: impl FnOnce([u64; N]) + Send + 'static,
    ) -> Result<Vec<Flow>> {
        let sums = Arc::new(Mutex::new([0; N]));
        let counting = {
            let sums = sums.clone();
            move |range, outputs: &mut Outputs| {
                let counts = work(range, outputs)?;
                sums.lock().iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
                Ok(())
            }
        };
        let run = self.clone();
        let tasks = Flow::decided_later(self.partitions, true, &self.task_group, move || {
            key_range_tasks(inputs, &run, counting)
        })?;
        let last = move |_: &mut Outputs| {
            conclude(*sums.lock());
            Ok(())
        };
        self.each_task(tasks, Box::new(last))
    }

    /// Has each partition of `tasks` done by a thread. Whichever ends last does `last`, which has no place in the
    /// order.
    pub fn each_task(&self, tasks: Flow<Task>, last: Task) -> Result<Vec<Flow>> {
        let last = Arc::new(Mutex::new(last));
        let work =
            tasks.partitions.into_iter().zip(std::iter::repeat_n(last, self.partitions)).map(|(mut tasks, last)| {
                move |outputs: &mut Outputs| {
                    while let Some(item) = wait(tasks.try_next())? {
                        match item {
                            Item::Rows(task) => task(outputs)?,
                            Item::EndOfTurn => outputs.end_turn()?,
                        }
                    }
                    Arc::into_inner(last).map_or(Ok(()), |last| last.into_inner()(outputs))
                }
            });
        let flows = self.spawn(work, tasks.in_turns)?;
        // One task may have all rows, so the next stage is to deal them out anew.
        Ok(flows
            .into_iter()
            .map(|flow| Flow::of(flow.collect_ahead(self.task_group.context.limits, slice_bytes)))
            .collect())
    }

    /// Runs `work` on one thread. What it sends to each port is in order.
    pub fn alone(&self, work: impl FnOnce(&mut Outputs) -> Result<()> + Send + 'static) -> Result<Vec<Flow>> {
        self.spawn([work].into_iter(), true)
    }

    /// Runs each piece of `work` as a partition, on a thread of its own. `in_turns`, they end their turns themselves.
    pub fn spawn<F>(&self, work: impl ExactSizeIterator<Item = F>, in_turns: bool) -> Result<Vec<Flow>>
    where
        F: FnOnce(&mut Outputs) -> Result<()> + Send + 'static,
    {
        let (outputs, flows) = Outputs::of(self, work.len(), in_turns);
        for (work, mut outputs) in work.zip(outputs) {
            self.task_group
                .spawn_thread_after(self.turn.clone(), move || work(&mut outputs).and_then(|()| outputs.close()))?;
        }
        Ok(flows)
    }
}
