//! Starting the stages that run on this machine, and joining their links.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use longshore_model::Result;

use crate::cluster::{Crossing, Member, Place, Site};
use crate::flow::{Flow, Gate};
use crate::plan::{Node, PortId};
use crate::registry::Role;
use crate::rows::RejectSample;
use crate::stages::{PortRole, RemoteOperator, StageRun};
use crate::tally::Tally;
use crate::task_group::TaskGroup;
use crate::unread_rejects;

pub struct Links {
    member: Member,
    shown: Option<PortId>,
    readers: HashMap<PortId, usize>,
    /// A flow for each reader that has not started yet, of the ports whose rows are on this machine.
    copies: HashMap<PortId, Vec<Flow>>,
    nodes: Vec<Outline>,
}

/// What the stages around it need to know of a node.
struct Outline {
    inputs: Vec<PortId>,
    can_reject: bool,
    place: Place,
    ended: Gate,
}

impl Links {
    pub fn new(member: Member, shown: Option<PortId>) -> Self {
        Self { member, shown, readers: HashMap::new(), copies: HashMap::new(), nodes: Vec::new() }
    }

    /// Gives back the flow of the link that is shown.
    pub fn start(mut self, nodes: Vec<Node>, task_group: &TaskGroup) -> Result<Option<Flow>> {
        for port in nodes.iter().flat_map(|node| &node.inputs).chain(&self.shown) {
            *self.readers.entry(*port).or_default() += 1;
        }
        let outline = |node: &Node| Outline {
            inputs: node.inputs.clone(),
            can_reject: node.ports.iter().any(|port| port.is_rejects()),
            place: node.place,
            ended: node.ended.clone(),
        };
        self.nodes = nodes.iter().map(outline).collect();
        for (position, node) in nodes.into_iter().enumerate() {
            let name = node.stage.name.clone();
            let task_group = task_group.for_stage(&name);
            let _entered = task_group.enter();
            self.start_node(position, node, &task_group).map_err(|error| error.in_stage(&name))?;
        }
        Ok(self.shown.and_then(|port| self.take(port)))
    }

    fn take(&mut self, port: PortId) -> Option<Flow> {
        self.copies.get_mut(&port).and_then(Vec::pop)
    }

    fn readers(&self, node: usize, port: usize) -> usize {
        self.readers.get(&PortId { node, port }).copied().unwrap_or(0)
    }

    /// The ends of the workers' stages that lead here and can reject. Only the coordinator can judge one of those, and
    /// must take no link for whole until it has.
    fn to_be_judged(&self, node: usize) -> Vec<Gate> {
        let mut rest = vec![node];
        let mut seen = HashSet::new();
        let mut gates = Vec::new();
        while let Some(position) = rest.pop() {
            let Outline { inputs, can_reject, place, ended } = &self.nodes[position];
            if *place != Place::COORDINATOR && seen.insert(position) {
                gates.extend(can_reject.then(|| ended.clone()));
                rest.extend(inputs.iter().map(|input| input.node));
            }
        }
        gates
    }

    /// None, unless the node takes its rows on this machine.
    fn inputs(&mut self, position: usize, node: &mut Node, task_group: &TaskGroup) -> Result<Vec<Flow>> {
        let mut flows = Vec::new();
        let is_spread = node.place == Place::EveryWorker || self.member.has(Crossing::Unwritten(position));
        let mut exchanges = node.exchanges.drain(..node.exchanges.len().min(node.inputs.len()));
        for (index, (input, planned)) in node.inputs.iter().zip(&node.stage.inputs).enumerate() {
            let crossing = Crossing::Input { stage: position, input: index };
            let flow = self.take(*input);
            let Some(mut flow) = self.member.cross(crossing, flow, task_group)? else { continue };
            if is_spread && !planned.is_reference {
                flow = flow.turn_by_turn(task_group.context.limits.partitions, task_group);
            } else if node.place == Place::COORDINATOR {
                flow = flow.ending_after(self.to_be_judged(input.node), task_group);
            }
            if let Some(exchange) = exchanges.next() {
                flow = exchange.apply(flow, node.partitions, task_group)?;
            }
            flows.push(match node.role {
                Role::Target(_) => node.reshape.iter().fold(flow, |flow, reshape| reshape.apply(flow)),
                _ if planned.is_reference => flow,
                _ => counted(flow, &node.stage.tally, Tally::add_input),
            });
        }
        Ok(flows)
    }

    fn stage_run(&self, position: usize, node: &Node, task_group: &TaskGroup) -> Result<StageRun> {
        if let Some(rejects) = node.ports.iter().find(|port| port.is_rejects()) {
            node.stage.tally.sample_rejects(RejectSample::new(
                &rejects.schema,
                node.wanted.clone(),
                task_group.context.zone,
            )?);
        }
        let end_of = |awaited: &[usize]| {
            let ends: Vec<_> = awaited.iter().map(|node| self.nodes[*node].ended.clone()).collect();
            (!ends.is_empty()).then(|| Gate::all(ends, task_group))
        };
        Ok(StageRun {
            task_group: task_group.clone(),
            partitions: node.partitions,
            ports: node.ports.clone(),
            is_read: (0..node.ports.len()).map(|port| self.readers(position, port) > 0).collect(),
            can_wait: node.can_wait.clone(),
            tally: node.stage.tally.clone(),
            turn: end_of(&node.waits_for),
            turn_to_publish: end_of(&node.publishes_after),
            ended: node.ended.clone(),
            worker: self.member.worker().filter(|_| node.place == Place::EveryWorker),
            workers: self.member.workers,
            ticket: None,
        })
    }

    /// Starts whatever part of a stage runs on this machine, and gives the flows of the ports that it has here.
    fn start_operator(&mut self, position: usize, node: &mut Node, task_group: &TaskGroup) -> Result<Vec<Flow>> {
        let inputs = self.inputs(position, node, task_group)?;
        let operator = std::mem::replace(&mut node.operator, Box::new(RemoteOperator));
        let run = || self.stage_run(position, node, task_group);
        if self.member.has(Crossing::Unwritten(position)) {
            let mut run = run()?;
            if self.member.site == Site::Coordinator {
                let judged = self.to_be_judged(node.inputs[0].node);
                return self.member.start_target(position, operator, judged, run);
            }
            run.worker = self.member.worker();
            let rejects = self.member.start_writer(position, operator, inputs, run)?;
            let name = Some(node.stage.name.clone());
            unread_rejects::fail_on_any(
                rejects,
                node.ports[0].schema.clone(),
                node.wanted.clone(),
                name,
                node.stage.tally.clone(),
                task_group,
            );
        } else if self.member.is_at(node.place) {
            return self.member.start_stage(position, operator, inputs, run()?);
        } else if self.member.has(Crossing::Splits(position)) {
            self.member.describe_splits(position, operator, run()?)?;
        }
        Ok(Vec::new())
    }

    fn start_node(&mut self, position: usize, mut node: Node, task_group: &TaskGroup) -> Result<()> {
        let mut outputs = self.start_operator(position, &mut node, task_group)?.into_iter();
        let carried: Vec<_> = (0..node.ports.len()).map(|port| node.carries(port)).collect();
        let Node { stage, ports, role, partitions, mut exchanges, reshape, wanted, .. } = node;
        let is_merged = |port: usize| self.member.has(Crossing::Merge(PortId { node: position, port }));
        let has_several_merges = (0..ports.len()).filter(|port| is_merged(*port)).count() > 1;

        for (index, port) in ports.iter().enumerate() {
            let mut flow = outputs.next();
            let readers = self.readers(position, index);
            let id = PortId { node: position, port: index };
            if port.is_rejects() && readers == 0 && self.shown.is_none() {
                if let Some(rejects) = self.member.cross(Crossing::Rejects(id), flow, task_group)? {
                    let readable = (!node.is_added).then(|| stage.name.clone());
                    unread_rejects::fail_on_any(
                        rejects,
                        port.schema.clone(),
                        wanted.clone(),
                        readable,
                        stage.tally.clone(),
                        task_group,
                    );
                }
                continue;
            }
            if matches!(role, Role::Processor(_)) && !port.is_rejects() {
                flow = flow.map(|flow| match carried[index] {
                    PortRole::Rows if readers == 0 => counted(flow, &stage.tally, Tally::add_filtered),
                    PortRole::Rows | PortRole::Written => counted(flow, &stage.tally, Tally::add_output),
                    PortRole::Others | PortRole::Changes => flow,
                });
            }
            if self.member.has(Crossing::Merge(id)) {
                // Each merge could wait for a worker that is held up by the other.
                let unblocking = |flow: Flow| {
                    if has_several_merges { Flow::of(flow.drained(&port.schema, task_group)) } else { flow }
                };
                flow = self.member.merge(id, flow.map(unblocking), port, task_group)?;
            }
            let Some(mut flow) = flow else { continue };
            if port.name.is_none() {
                flow = exchanges
                    .drain(..)
                    .try_fold(flow, |flow, exchange| exchange.apply(flow, partitions, task_group))?;
                flow = reshape.iter().fold(flow, |flow, reshape| reshape.apply(flow));
            }
            if readers > 0 {
                let link = stage.tally.add_link(port.name.clone().unwrap_or_default());
                flow = counted(flow, &link, |count, rows| _ = count.fetch_add(rows, Relaxed));
            }
            self.copies.insert(id, flow.fan_out(readers, task_group));
        }
        Ok(())
    }
}

fn counted<T: Send + Sync + 'static>(flow: Flow, tally: &Arc<T>, add: fn(&T, u64)) -> Flow {
    flow.map(|| {
        let tally = tally.clone();
        move |rows: RecordBatch| {
            add(&tally, rows.num_rows() as u64);
            Ok(rows)
        }
    })
}
