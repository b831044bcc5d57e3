//! The pass that decides how far each stage is spread over a cluster, and puts a boundary wherever rows change machines.

use std::collections::HashSet;

use longshore_job::{Job, Mentions};
use longshore_model::distributed::{Distribution, ONE_WRITER};
use longshore_model::{Result, SchemaRef};

use super::{order, placement, straight_links};
use crate::cluster::{Boundary, Crossing, Method, Place, Site};
use crate::exchange::Exchange;
use crate::plan::{Node, PortId};
use crate::registry::Role;
use crate::stages::{OrderNeed, source, target};

const RUNS_ON: &str = "runs on";

/// Sets the place of each node. The stages that are `kept` stay on the coordinator.
pub fn distribute(nodes: &mut [Node], job: &Job, workers: &[String], kept: &[String]) -> Result<Vec<Boundary>> {
    let distributions = distributions(nodes, job, workers.len(), kept);
    order::relax(nodes, None, |position| distributions[position] == Distribution::ByKey);
    let read = nodes.iter().flat_map(|node| node.inputs.iter().copied()).collect();
    let mut distributor = Distributor { workers, read, next_worker: 0, ports: Vec::new(), boundaries: Vec::new() };
    for (position, distribution) in distributions.into_iter().enumerate() {
        let (place, fact) = distributor.add(nodes, position, distribution)?;
        let node = &mut nodes[position];
        node.place = place;
        // A worker has its own count of partitions.
        node.stage
            .facts
            .retain(|(topic, _)| *topic != RUNS_ON && (*topic != "partitions" || place == Place::COORDINATOR));
        node.stage.facts.insert(0, (RUNS_ON, fact));
    }
    straight_links::forget_remote_tests(nodes, &distributor.boundaries);
    Ok(distributor.boundaries)
}

fn distributions(nodes: &[Node], job: &Job, workers: usize, kept: &[String]) -> Vec<Distribution> {
    let mut distributions = Vec::from_iter(nodes.iter().map(|node| by_itself(node, job, workers, kept)));
    let shows_partitions =
        placement::shown_on_a_cluster(nodes, |target| distributions[target] == Distribution::EveryWorker);
    for (position, node) in nodes.iter().enumerate() {
        let of_input = node.inputs.first().map(|input| (&nodes[input.node], distributions[input.node]));
        let has_spread_input = matches!(of_input, Some((_, Distribution::EveryWorker | Distribution::ByKey)));
        distributions[position] = match (distributions[position], of_input) {
            (Distribution::Coordinator(_), _) => continue,
            _ if shows_partitions[position] || node.exchanges.iter().any(Exchange::moves_rows) => {
                Distribution::Coordinator("a result depends on which partition a row is in")
            }
            // The source counts the rows that it leaves out in the tally that this stage has on its machine.
            (_, Some((source, Distribution::Coordinator(_)))) if source.is_tested => {
                Distribution::Coordinator("its source leaves out rows for it")
            }
            // Rows that are on one machine gain nothing by a detour.
            _ if matches!(node.role, Role::Target(_)) && !has_spread_input => ONE_WRITER,
            _ => continue,
        };
    }
    distributions
}

/// How far a stage could be spread, whatever the stages around it do.
fn by_itself(node: &Node, job: &Job, workers: usize, kept: &[String]) -> Distribution {
    let Some(spec) = job.stage(&node.stage.name) else { return ONE_WRITER };
    let mentions = Mentions::of(job, &[spec]);
    let lacks_key_order = node.ports.iter().any(|port| !port.is_rejects() && port.sorted_by.is_empty());
    let is_target = matches!(node.role, Role::Target(_));
    match node.distribution(workers) {
        own @ Distribution::Coordinator(_) => own,
        _ if kept.contains(&spec.name) => Distribution::Coordinator("a worker cannot reach what it reads or writes"),
        _ if mentions.has_secret() => Distribution::Coordinator("its options hold a secret"),
        _ if mentions.has_word("GetEnvironment") => Distribution::Coordinator("it reads the environment"),
        _ if is_target && (spec.common.sequential || !node.waits_for.is_empty()) => ONE_WRITER,
        _ if !node.waits_for.is_empty() => Distribution::Coordinator("it is read at the turn of its target"),
        Distribution::EveryWorker | Distribution::ByKey if spec.common.sequential => {
            Distribution::OneWorker("it is sequential")
        }
        Distribution::ByKey if lacks_key_order => {
            Distribution::OneWorker("its keys are padded in one input and not in another")
        }
        own => own,
    }
}

/// Where the rows of a port or an input are.
#[derive(Clone, Copy)]
struct Whereabouts {
    place: Place,
    /// False for a link that has no order, or whose order has been given up because nothing can see it.
    is_ordered: bool,
}

struct Distributor<'a> {
    workers: &'a [String],
    read: HashSet<PortId>,
    next_worker: usize,
    /// For each port of the nodes so far.
    ports: Vec<Vec<Whereabouts>>,
    boundaries: Vec<Boundary>,
}

impl Distributor<'_> {
    /// Adds the boundaries before, in and after a stage. Returns its place, and that in words.
    fn add(&mut self, nodes: &[Node], position: usize, distribution: Distribution) -> Result<(Place, String)> {
        let node = &nodes[position];
        let (mut place, mut fact) = match distribution {
            Distribution::Coordinator(why) => (Place::COORDINATOR, format!("the coordinator: {why}")),
            Distribution::OneWorker(why) => {
                let worker = self.one_worker(node);
                (Place::At(Site::Worker(worker)), format!("worker {}: {why}", self.workers[worker]))
            }
            Distribution::EveryWorker | Distribution::ByKey => (Place::EveryWorker, "every worker".to_owned()),
        };
        let inputs_are_ordered = self.add_inputs(nodes, position, place);
        let is_spread = place == Place::EveryWorker;
        let mut keeps_turns =
            !is_spread || node.row_inputs().zip(&inputs_are_ordered).all(|(_, is_ordered)| *is_ordered);
        if is_spread && node.operator.describes_splits() {
            let from = Whereabouts { place: Place::COORDINATOR, is_ordered: true };
            self.push(Crossing::Splits(position), Method::RoundRobin, from, place, source::split_schema()?);
        }
        if is_spread && matches!(node.role, Role::Target(_)) {
            self.add_writers(nodes, position, keeps_turns)?;
            (place, keeps_turns) = (Place::COORDINATOR, true);
            fact = "every worker, and the coordinator publishes what they have written".to_owned();
        }
        let shuffles = if is_spread { node.operator.shuffles()? } else { Vec::new() };
        for (input, shuffle) in shuffles.iter().enumerate() {
            let is_ordered =
                shuffle.has_order && inputs_are_ordered[input] && node.order_of_inputs[input] != OrderNeed::AnyOrder;
            let crossing = Crossing::Shuffle { stage: position, input };
            self.push(
                crossing,
                Method::Hash,
                Whereabouts { place, is_ordered },
                place,
                shuffle.narrowing.schema().clone(),
            );
        }
        let merged_on =
            self.add_ports(node, position, Whereabouts { place, is_ordered: keeps_turns }, !shuffles.is_empty());
        if !shuffles.is_empty() {
            fact.push_str(", each with some of the keys");
            fact.extend(merged_on.map(|worker| format!("; merged on {}", self.workers[worker])));
        }
        Ok((place, fact))
    }

    /// Staying with its input saves the rows a journey. Other stages go to the workers in rotation.
    fn one_worker(&mut self, node: &Node) -> usize {
        let beside_input = node.row_inputs().find_map(|input| match self.ports[input.node][input.port].place {
            Place::At(Site::Worker(worker)) => Some(worker),
            _ => None,
        });
        beside_input.unwrap_or_else(|| {
            self.next_worker += 1;
            (self.next_worker - 1) % self.workers.len()
        })
    }

    fn push(&mut self, crossing: Crossing, method: Method, from: Whereabouts, to: Place, schema: SchemaRef) {
        self.boundaries.push(Boundary { crossing, method, from: from.place, to, is_ordered: from.is_ordered, schema });
    }

    /// Returns for each input whether its rows arrive in order.
    fn add_inputs(&mut self, nodes: &[Node], stage: usize, to: Place) -> Vec<bool> {
        let node = &nodes[stage];
        let mut are_ordered = Vec::new();
        for (input, (port, planned)) in node.inputs.iter().zip(&node.stage.inputs).enumerate() {
            let from = self.ports[port.node][port.port];
            are_ordered.push(from.is_ordered);
            let method = match to {
                Place::EveryWorker if planned.is_reference => Method::Broadcast,
                _ if to == from.place => continue,
                Place::EveryWorker => Method::RoundRobin,
                Place::At(_) => Method::Gather,
            };
            self.push(Crossing::Input { stage, input }, method, from, to, nodes[port.node].output(port.port).schema);
        }
        are_ordered
    }

    /// The boundaries between a target and the workers that write for it.
    fn add_writers(&mut self, nodes: &[Node], stage: usize, is_ordered: bool) -> Result<()> {
        let node = &nodes[stage];
        let mut input = nodes[node.inputs[0].node].output(node.inputs[0].port);
        node.reshape.iter().for_each(|reshape| reshape.alter(&mut input));
        let coordinator = Whereabouts { place: Place::COORDINATOR, is_ordered: true };
        let workers = Whereabouts { place: Place::EveryWorker, is_ordered: false };
        let messages = target::message_schema()?;
        self.push(Crossing::Instructions(stage), Method::Broadcast, coordinator, workers.place, messages.clone());
        self.push(Crossing::Replies(stage), Method::Gather, workers, coordinator.place, messages);
        let unwritten = Whereabouts { is_ordered, ..workers };
        self.push(Crossing::Unwritten(stage), Method::Gather, unwritten, coordinator.place, input.schema);
        Ok(())
    }

    /// After a shuffle each worker has some of the keys, in their order. Where that order can be seen, one worker merges
    /// them, and it is returned.
    fn add_ports(&mut self, node: &Node, position: usize, stage: Whereabouts, is_shuffled: bool) -> Option<usize> {
        let mut merged_on = None;
        let mut ports = Vec::new();
        for (index, port) in node.ports.iter().enumerate() {
            let id = PortId { node: position, port: index };
            let mut rows = Whereabouts { is_ordered: stage.is_ordered && node.output(index).is_ordered, ..stage };
            if port.is_rejects() {
                if !self.read.contains(&id) && stage.place != Place::COORDINATOR {
                    self.push(Crossing::Rejects(id), Method::Gather, rows, Place::COORDINATOR, port.schema.clone());
                }
            } else if is_shuffled {
                rows.is_ordered = false;
                if self.read.contains(&id) && node.order_of_ports[index] != OrderNeed::AnyOrder {
                    let place = Place::At(Site::Worker(*merged_on.get_or_insert_with(|| self.one_worker(node))));
                    self.push(Crossing::Merge(id), Method::Gather, rows, place, port.schema.clone());
                    rows = Whereabouts { place, is_ordered: true };
                }
            }
            ports.push(rows);
        }
        self.ports.push(ports);
        merged_on
    }
}
