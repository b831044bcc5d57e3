//! What a stage that runs on every worker does beyond its work on one machine.

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use futures::stream::StreamExt;
use longshore_model::{Result, SchemaRef};

use super::wire::Wire;
use super::{Member, Place, Site};
use crate::exchange::{hashes, shares};
use crate::flow::{Flow, Gate, Item, Outlet, spool};
use crate::keys::Keys;
use crate::sorting::merged;
use crate::stages::{Narrowing, Port};
use crate::task_group::TaskGroup;

/// One worker's share of a stage.
#[derive(Clone)]
pub struct Spread {
    member: Member,
    node: usize,
    pub worker: usize,
    pub workers: usize,
}

impl Spread {
    pub fn new(member: &Member, node: usize, place: Place) -> Option<Self> {
        let (Site::Worker(worker), Place::EveryWorker) = (member.site, place) else { return None };
        Some(Self { member: member.clone(), node, worker, workers: member.workers })
    }

    /// This worker's keys from all workers' rows of the stage's `side`, in their order. Only `wanted` columns travel.
    ///
    /// Each turn of a sender is a turn on all of its lanes. Whoever reads the result must never block it.
    pub fn regrouped(
        &self,
        side: usize,
        flow: Flow,
        keys: &Keys,
        (port, wanted): (&Port, &[bool]),
        task_group: &TaskGroup,
    ) -> Result<Flow> {
        let narrowing = Narrowing::new(&port.schema, wanted)?;
        let workers = self.workers;
        let divide = || {
            let keys = keys.clone();
            let narrowing = narrowing.clone();
            move |rows: RecordBatch| shares(&narrowing.narrow(&rows)?, hashes(&keys, &rows)?, workers)
        };
        let mut divided = flow.map(divide).in_parallel(task_group).turns();
        let (outlets, outgoing) = Flow::channels(workers, true, task_group);
        task_group.spawn_task(async move {
            while let Some(item) = divided.try_next().await? {
                let items = match item {
                    Item::Rows(shares) => shares.into_iter().map(Item::Rows).collect(),
                    Item::EndOfTurn => vec![Item::EndOfTurn; workers],
                };
                for (outlet, item) in outlets.iter().zip(items) {
                    if !matches!(&item, Item::Rows(rows) if rows.num_rows() == 0) {
                        outlet.send(item).await?;
                    }
                }
            }
            outlets.into_iter().for_each(Outlet::finish);
            Ok(())
        });
        let label = format!("{} regroups {side}", self.node);
        let places = (Place::EveryWorker, Place::EveryWorker);
        let partitions = self.member.exchange(outgoing.partitions, places, &label, narrowing.schema(), task_group)?;
        Ok(Flow { partitions, in_turns: port.is_ordered }.map(|| {
            let mut narrowing = narrowing.clone();
            move |rows: RecordBatch| narrowing.widen(&rows)
        }))
    }

    /// [`Flow::held_until`], but with the turns, by which the workers' rows fall back into one order.
    pub fn held_until(flow: Flow, gate: Gate, schema: &SchemaRef, task_group: &TaskGroup) -> Flow {
        let wire = Wire::new(schema);
        let in_turns = flow.in_turns;
        let partitions = flow.partitions.len();
        let items = wire.decode(spool(wire.encode(flow.turns()), gate, &wire.schema, task_group));
        Flow { partitions: vec![items], in_turns }.turn_by_turn(partitions, task_group)
    }
}

impl Member {
    /// The rows of a port that is sorted on each worker, in key order at `home`. No key is on two workers.
    pub fn merge(
        &self,
        flow: Option<Flow>,
        label: &str,
        port: &Port,
        home: Site,
        task_group: &TaskGroup,
    ) -> Result<Option<Flow>> {
        let streams = flow.into_iter().map(|flow| flow.collect().map_ok(Item::Rows).boxed()).collect();
        let runs = self.exchange(streams, (Place::EveryWorker, Place::At(home)), label, &port.schema, task_group)?;
        if runs.is_empty() {
            return Ok(None);
        }
        let keys = Keys::new(&port.sorted_by, &port.schema, task_group.context.zone)?;
        let runs = runs.into_iter().map(|items| Flow { partitions: vec![items], in_turns: true });
        merged(runs, &keys, &port.schema, task_group).map(Flow::of).map(Some)
    }
}
