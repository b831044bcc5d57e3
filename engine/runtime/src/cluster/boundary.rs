//! The places where rows change machines: turning a flow into the batches that a task gives out, and those back into a flow.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::SinkExt;
use futures::stream::{self, StreamExt, TryStreamExt};
use longshore_model::{Error, Result, SchemaRef};
use serde::{Deserialize, Serialize};

use super::reorder::in_senders_turns;
use super::wire::{Kind, Routes, Wire};
use super::{Batches, Place, Site, Tasks};
use crate::exchange::hashes;
use crate::flow::{Flow, Item, channel};
use crate::keys::Keys;
use crate::plan::PortId;
use crate::task_group::TaskGroup;

/// What crosses a boundary. A stage is given by its position in the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Crossing {
    /// The rows of a link, to one of its readers.
    Input { stage: usize, input: usize },
    /// The same rows once they have reached a keyed stage, to the worker of their key.
    Shuffle { stage: usize, input: usize },
    /// The rows of a port that are sorted on each worker, to where they are merged.
    Merge(PortId),
    /// Rejects that no stage reads, to the coordinator, which shows them.
    Rejects(PortId),
    /// The descriptions of a source's splits, from the coordinator.
    Splits(usize),
    /// What a target tells the workers that write for it.
    Instructions(usize),
    /// What they tell it.
    Replies(usize),
    /// The rows that they leave to it.
    Unwritten(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Method {
    /// To one machine.
    Gather,
    /// A batch to each worker in turn.
    RoundRobin,
    /// All rows to each worker.
    Broadcast,
    /// Each row to the worker of its key.
    Hash,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Boundary {
    pub crossing: Crossing,
    pub method: Method,
    pub from: Place,
    pub to: Place,
    /// Whether the rows arrive in the link's order.
    pub is_ordered: bool,
    pub schema: SchemaRef,
}

/// One machine of a run.
#[derive(Clone)]
pub(crate) struct Member {
    pub site: Site,
    pub workers: usize,
    pub boundaries: Arc<HashMap<Crossing, Boundary>>,
    /// A run on one machine has none.
    pub tasks: Option<Arc<Tasks>>,
}

impl Member {
    pub fn alone() -> Self {
        Self::new(Site::Coordinator, 0, &[])
    }

    pub fn new(site: Site, workers: usize, boundaries: &[Boundary]) -> Self {
        let boundaries = boundaries.iter().map(|boundary| (boundary.crossing, boundary.clone())).collect();
        Self { site, workers, boundaries: Arc::new(boundaries), tasks: None }
    }

    pub fn is_at(&self, place: Place) -> bool {
        place == Place::At(self.site) || (place == Place::EveryWorker && self.site != Site::Coordinator)
    }

    /// Its number, unless it is the coordinator.
    pub fn worker(&self) -> Option<usize> {
        if let Site::Worker(worker) = self.site { Some(worker) } else { None }
    }

    pub fn has(&self, crossing: Crossing) -> bool {
        self.boundaries.contains_key(&crossing)
    }

    /// Every machine calls this wherever a boundary may be. It has a `flow` where the rows are, and gets one where they go.
    pub fn cross(&self, crossing: Crossing, flow: Option<Flow>, task_group: &TaskGroup) -> Result<Option<Flow>> {
        if !self.has(crossing) {
            return Ok(flow);
        }
        flow.map_or(Ok(()), |flow| self.send(crossing, flow, None, task_group))?;
        self.receive(crossing, task_group)
    }

    fn boundary(&self, crossing: Crossing) -> Result<(&Boundary, &Tasks)> {
        let found = self.boundaries.get(&crossing).zip(self.tasks.as_deref());
        found.ok_or_else(|| Error::internal("rows change machines where the plan has no boundary"))
    }

    /// [`Method::Hash`] needs the `keys`.
    pub fn send(&self, crossing: Crossing, flow: Flow, keys: Option<&Keys>, task_group: &TaskGroup) -> Result<()> {
        let (boundary, tasks) = self.boundary(crossing)?;
        let sender = self.worker().filter(|_| boundary.from == Place::EveryWorker).unwrap_or(0);
        let wire = Wire::new(&boundary.schema, sender);
        let routes = Routes::to(boundary.to.sites(self.workers).len())?;
        let end = wire.marker(Kind::End, routes.all())?;
        let end_of_turn = wire.marker(Kind::EndOfTurn, routes.all())?;
        let encoded = match (boundary.method, keys) {
            // Each receiver gets only its share of a batch, which with many workers would be a message of a few rows.
            (Method::Hash, Some(keys)) if !boundary.is_ordered => {
                let limits = task_group.context.limits;
                let large = flow.coalesced(limits.batch_rows * self.workers, limits.batch_bytes);
                by_key(large, keys, &wire, &routes).in_parallel(task_group)
            }
            (Method::Hash, Some(keys)) => by_key(flow, keys, &wire, &routes).in_parallel(task_group),
            (Method::Hash, None) => return Err(Error::internal("a shuffle has no keys")),
            (Method::RoundRobin, _) => Flow::of(in_rotation(flow, wire, routes)),
            (Method::Gather | Method::Broadcast, _) => to_all(flow, &wire, &routes),
        };
        // The turns of a single sender say nothing that the order of its batches does not.
        let batches = if boundary.is_ordered && boundary.from == Place::EveryWorker {
            let batch = move |item| if let Item::Rows(batch) = item { batch } else { end_of_turn.clone() };
            encoded.turns().map_ok(batch).boxed()
        } else {
            encoded.collect()
        };
        // An error stays on this machine, which reports it. The receivers only miss the end marker.
        let output = tasks.output(crossing, &task_group.context)?.sink_map_err(|_| Error::cancelled());
        task_group.spawn_stoppable(batches.chain(stream::iter([Ok(end)])).forward(output));
        Ok(())
    }

    /// `None` on a machine that the rows do not go to. After a gather, the flow has a partition for each sender.
    pub fn receive(&self, crossing: Crossing, task_group: &TaskGroup) -> Result<Option<Flow>> {
        let (boundary, tasks) = self.boundary(crossing)?;
        if !self.is_at(boundary.to) {
            return Ok(None);
        }
        let wire = Wire::new(&boundary.schema, 0);
        let senders = if boundary.method == Method::Gather { 1 } else { boundary.from.sites(self.workers).len() };
        let decode = |batches: Batches| {
            let items = match boundary.is_ordered && senders > 1 {
                true => wire.decode(in_senders_turns(batches, senders, &wire.schema, task_group), senders),
                false => wire.decode(batches, senders),
            };
            let (outlet, decoded) = channel(&task_group.context);
            task_group.spawn_stoppable(outlet.forward(items));
            decoded
        };
        let partitions = tasks.inputs(crossing, &task_group.context)?.into_iter().map(decode).collect();
        let flow = Flow { partitions, in_turns: boundary.is_ordered };
        // Where most keys are one worker's, so is most of a batch that was made for all.
        let most_rows = task_group.context.limits.batch_rows;
        Ok(Some(if boundary.method == Method::Hash { flow.sliced(most_rows) } else { flow }))
    }
}

fn by_key(flow: Flow, keys: &Keys, wire: &Wire, routes: &Routes) -> Flow {
    flow.map(|| {
        let keys = keys.clone();
        let wire = wire.clone();
        let routes = routes.clone();
        move |rows: RecordBatch| wire.routed(&rows, hashes(&keys, &rows)?.into_iter().map(|hash| routes.of_hash(hash)))
    })
}

/// Each batch becomes a turn of the worker that gets it.
fn in_rotation(flow: Flow, wire: Wire, routes: Routes) -> Batches {
    flow.collect().enumerate().map(move |(number, rows)| wire.turn(&rows?, routes.of(number as u64))).boxed()
}

fn to_all(flow: Flow, wire: &Wire, routes: &Routes) -> Flow {
    let copies = || {
        let wire = wire.clone();
        let routes = routes.clone();
        move |rows: RecordBatch| {
            let copies = Vec::from_iter(routes.all().iter().map(|route| wire.rows(&rows, *route)));
            Ok(Box::new(copies.into_iter()) as Box<dyn Iterator<Item = _> + Send>)
        }
    };
    flow.map(copies).flatten()
}
