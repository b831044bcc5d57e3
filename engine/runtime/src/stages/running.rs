//! What a running stage has to work with, and the ways in which it starts its workers.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use longshore_model::connector::Ticket;
use longshore_model::{Error, Result, SchemaRef};

use super::{Outputs, Port};
use crate::cluster::Spread;
use crate::crew::{Crew, wait};
use crate::flow::{Flow, Gate, Item};
use crate::keys::Keys;
use crate::tally::Tally;

pub struct StageRun {
    pub crew: Crew,
    pub partitions: usize,
    pub ports: Vec<Port>,
    /// For each port, whether any stage reads it.
    pub is_read: Vec<bool>,
    pub tally: Arc<Tally>,
    /// Opens when the stages that this one waits for have ended. Only sources and targets wait.
    pub turn: Option<Gate>,
    /// Opens when a target may publish the rows that it has staged.
    pub turn_to_publish: Option<Gate>,
    /// Opens when all of the stage's [`Outputs`] have closed well.
    pub ended: Gate,
    /// Set where the stage runs on every worker of a cluster.
    pub spread: Option<Spread>,
    /// Set for a source on a worker.
    pub ticket: Option<Ticket>,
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

pub fn only(inputs: Vec<Flow>) -> Result<Flow> {
    inputs.into_iter().next().ok_or_else(|| Error::internal("a stage has no input"))
}

impl StageRun {
    /// Which machine this is of how many that share the stage.
    pub fn share(&self) -> (usize, usize) {
        self.spread.as_ref().map_or((0, 1), |spread| (spread.worker, spread.workers))
    }

    /// All rows of this machine's keys, in their order. `side` tells the stage's inputs apart, and `link` has the port
    /// and what is wanted of it.
    pub fn regrouped(&self, side: usize, input: Flow, keys: &Keys, link: (&Port, &[bool])) -> Result<Flow> {
        match &self.spread {
            Some(spread) => spread.regrouped(side, input, keys, link, &self.crew),
            None => Ok(input),
        }
    }

    /// Takes in rows without ever blocking their producer, and gives them out once `gate` opens.
    pub fn held_until(&self, input: Flow, gate: Gate, schema: &SchemaRef) -> Flow {
        match self.spread {
            Some(_) => Spread::held_until(input, gate, schema, &self.crew),
            None => Flow::of(input.held_until(gate, schema, &self.crew)),
        }
    }

    /// Gives each partition of `input` to a worker, and keeps the order. In one partition, that sees all rows in order.
    pub fn each_partition<W: Worker>(&self, input: Flow, mut worker: impl FnMut(usize) -> W) -> Result<Vec<Flow>> {
        let Flow { partitions, in_turns } = input.in_partitions(self.partitions, &self.crew);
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
            self.crew
                .spawn_thread_after(self.turn.clone(), move || work(&mut outputs).and_then(|()| outputs.close()))?;
        }
        Ok(flows)
    }
}
