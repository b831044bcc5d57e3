//! Taking a link from where its rows are to where they are read, in its order.

use std::sync::Arc;

use futures::stream::{self, StreamExt, TryStreamExt};
use longshore_model::{Error, Result, SchemaRef};

use super::wire::Wire;
use super::{Lane, Network, Place, Site};
use crate::flow::{Flow, Gate, Item, Stream, channel};
use crate::stages::Port;
use crate::task_group::TaskGroup;

/// One machine of a run.
#[derive(Clone)]
pub struct Member {
    pub site: Site,
    pub workers: usize,
    /// A run on one machine has none.
    pub network: Option<Arc<dyn Network>>,
}

/// One reader's copy of a link.
pub struct Edge<'a> {
    /// The same on every machine, and that of no other edge.
    pub label: String,
    pub port: &'a Port,
    pub from: Place,
    pub to: Place,
    /// Whether each worker gets all of the rows.
    pub is_broadcast: bool,
    /// The link ends only when these have opened.
    pub awaited: Vec<Gate>,
}

impl Member {
    pub const ALONE: Self = Self { site: Site::Coordinator, workers: 0, network: None };

    pub fn is_at(&self, place: Place) -> bool {
        self.sites(place).contains(&self.site)
    }

    pub fn sites(&self, place: Place) -> Vec<Site> {
        match place {
            Place::At(site) => vec![site],
            Place::EveryWorker => (0..self.workers).map(Site::Worker).collect(),
        }
    }

    /// Every machine calls this for every edge. It has a `flow` where the rows are, and gets one where they go.
    pub fn carry(&self, flow: Option<Flow>, edge: Edge, task_group: &TaskGroup) -> Result<Option<Flow>> {
        let Edge { label, port, from, to, is_broadcast, awaited } = edge;
        let is_dealt = to == Place::EveryWorker && !is_broadcast;
        let partitions = task_group.context.limits.partitions;
        let settled = |flow: Flow| if is_dealt { flow.turn_by_turn(partitions, task_group) } else { flow };
        if from == to && (is_dealt || to != Place::EveryWorker) {
            return Ok(flow.map(settled));
        }
        let streams = flow.map_or_else(Vec::new, |flow| {
            if is_dealt {
                return Flow::deal(flow.collect(), self.workers, task_group).partitions;
            }
            let whole = if from == Place::EveryWorker { flow.in_one_partition() } else { Flow::of(flow.collect()) };
            whole.fan_out(self.sites(to).len(), task_group).into_iter().flat_map(|copy| copy.partitions).collect()
        });
        let arrived = self.exchange(streams, (from, to), &label, &port.schema, task_group)?;
        let partitions = Vec::from_iter(arrived.into_iter().map(|items| ending_after(&awaited, items, task_group)));
        let in_turns = port.is_ordered || from != Place::EveryWorker;
        Ok(self.is_at(to).then(|| settled(Flow { partitions, in_turns })))
    }

    /// Sends one of `streams` to each machine of the second place, and gives a stream from each of the first.
    pub fn exchange(
        &self,
        streams: Vec<Stream<Item>>,
        (senders, receivers): (Place, Place),
        label: &str,
        schema: &SchemaRef,
        task_group: &TaskGroup,
    ) -> Result<Vec<Stream<Item>>> {
        let network = self.network.as_ref().ok_or_else(|| Error::internal("a link leaves the only machine"))?;
        let (wire, lane, mut kept) = (Wire::new(schema), |from, to| Lane { label: label.to_owned(), from, to }, None);
        for (items, to) in streams.into_iter().zip(self.sites(receivers)) {
            match to == self.site {
                true => kept = Some(items),
                false => task_group.spawn_stoppable(network.send(lane(self.site, to), wire.encode(items))),
            }
        }
        let receive = |from| {
            kept.take_if(|_| from == self.site).unwrap_or_else(|| {
                let (outlet, items) = channel(&task_group.context);
                let batches = network.receive(lane(from, self.site), wire.schema.clone());
                task_group.spawn_stoppable(outlet.forward(wire.decode(batches)));
                items
            })
        };
        Ok(self.sites(senders).into_iter().filter(|_| self.is_at(receivers)).map(receive).collect())
    }
}

fn ending_after(gates: &[Gate], items: Stream<Item>, task_group: &TaskGroup) -> Stream<Item> {
    let context = task_group.context.clone();
    let opened = move |gate: Gate| {
        let context = context.clone();
        async move { gate.opened(&context).await.map(|()| stream::empty()) }
    };
    items.chain(stream::iter(gates.to_vec()).then(opened).try_flatten()).boxed()
}
