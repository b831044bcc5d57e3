//! Starting the stages that are seated on this machine, and joining their links.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use longshore_model::Result;

use crate::cluster::{Edge, Member, Place, Spread, Tickets};
use crate::flow::{Flow, Gate};
use crate::plan::{Node, PortId};
use crate::registry::Role;
use crate::rows::RejectSample;
use crate::stages::{Operator, Port, PortRole, StageRun};
use crate::tally::Tally;
use crate::task_group::TaskGroup;
use crate::unread_rejects;

pub struct Links {
    member: Member,
    shown: Option<PortId>,
    /// The coordinator fills them in, and workers take them out.
    tickets: Tickets,
    readers: HashMap<PortId, usize>,
    /// A flow for each reader that has not started yet, of the ports whose rows are on this machine.
    copies: HashMap<PortId, Vec<Flow>>,
    nodes: Vec<Outline>,
}

/// What the stages around it need to know of a node.
struct Outline {
    inputs: Vec<PortId>,
    outputs: Vec<(Port, Place)>,
    place: Place,
    ended: Gate,
}

impl Links {
    pub fn new(member: Member, shown: Option<PortId>, tickets: Tickets) -> Self {
        Self { member, shown, tickets, readers: HashMap::new(), copies: HashMap::new(), nodes: Vec::new() }
    }

    /// Gives back the flow of the link that is shown, and the tickets for workers with this many partitions in all.
    pub fn start(
        mut self,
        nodes: Vec<Node>,
        partitions_away: usize,
        task_group: &TaskGroup,
    ) -> Result<(Option<Flow>, Tickets)> {
        for port in nodes.iter().flat_map(|node| &node.inputs).chain(&self.shown) {
            *self.readers.entry(*port).or_default() += 1;
        }
        let outline = |node: &Node| Outline {
            inputs: node.inputs.clone(),
            outputs: (0..node.ports.len()).map(|port| (node.output(port), node.place_of(port))).collect(),
            place: node.seat.place,
            ended: node.ended.clone(),
        };
        self.nodes = nodes.iter().map(outline).collect();
        for (position, node) in nodes.into_iter().enumerate() {
            let name = node.stage.name.clone();
            let task_group = task_group.for_stage(&name);
            let _entered = task_group.enter();
            let started = self.start_node(position, node, partitions_away, &task_group);
            started.map_err(|error| error.in_stage(&name))?;
        }
        Ok((self.shown.and_then(|port| self.take(port)), self.tickets))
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
            let Outline { inputs, outputs, place, ended } = &self.nodes[position];
            if *place != Place::COORDINATOR && seen.insert(position) {
                gates.extend(outputs.iter().any(|(port, _)| port.is_rejects()).then(|| ended.clone()));
                rest.extend(inputs.iter().map(|input| input.node));
            }
        }
        gates
    }

    /// None, unless the node runs on this machine.
    fn inputs(&mut self, position: usize, node: &mut Node, task_group: &TaskGroup) -> Result<Vec<Flow>> {
        let mut flows = Vec::new();
        let to = node.seat.place;
        let mut exchanges = node.exchanges.drain(..node.exchanges.len().min(node.inputs.len()));
        for (index, (input, planned)) in node.inputs.iter().zip(&node.stage.inputs).enumerate() {
            let flow = self.take(*input);
            let (port, from) = &self.nodes[input.node].outputs[input.port];
            let awaited = if to == Place::COORDINATOR { self.to_be_judged(input.node) } else { Vec::new() };
            let label = format!("{position} reads {index}");
            let edge = Edge { label, port, from: *from, to, is_broadcast: planned.is_reference, awaited };
            let Some(mut flow) = self.member.carry(flow, edge, task_group)? else { continue };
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

    fn stage_run(&mut self, position: usize, node: &Node, task_group: &TaskGroup) -> Result<StageRun> {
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
            spread: Spread::new(&self.member, position, node.seat.place),
            ticket: self.tickets.remove(&position),
        })
    }

    fn lend(
        &mut self,
        position: usize,
        operator: Box<dyn Operator>,
        partitions: usize,
        tally: &Tally,
        task_group: &TaskGroup,
    ) -> Result<()> {
        let Some((ticket, held)) = operator.lend(partitions, tally.progress.clone())? else { return Ok(()) };
        self.tickets.insert(position, ticket);
        let Some(held) = held else { return Ok(()) };
        task_group.spawn_thread_after(Some(self.nodes[position].ended.clone()), move || {
            drop(held);
            Ok(())
        })
    }

    fn start_node(
        &mut self,
        position: usize,
        mut node: Node,
        partitions_away: usize,
        task_group: &TaskGroup,
    ) -> Result<()> {
        let inputs = self.inputs(position, &mut node, task_group)?;
        let run =
            self.member.is_at(node.seat.place).then(|| self.stage_run(position, &node, task_group)).transpose()?;
        let carried: Vec<_> = (0..node.ports.len()).map(|port| node.carries(port)).collect();
        let Node { stage, ports, role, partitions, mut exchanges, reshape, wanted, operator, seat, .. } = node;
        let mut outputs = match run {
            Some(run) => operator.start(inputs, run)?,
            None if self.member.is_at(Place::COORDINATOR) => {
                self.lend(position, operator, partitions_away, &stage.tally, task_group).map(|()| Vec::new())?
            }
            None => Vec::new(),
        }
        .into_iter();
        let is_merged = |port: usize| !ports[port].is_rejects() && self.readers(position, port) > 0;
        let has_several_merges = (0..ports.len()).filter(|port| is_merged(*port)).count() > 1;

        for (index, port) in ports.iter().enumerate() {
            let mut flow = outputs.next();
            let readers = self.readers(position, index);
            let label = format!("{position} gives {index}");
            if port.is_rejects() && readers == 0 && self.shown.is_none() {
                let from = seat.place;
                let to = Place::COORDINATOR;
                let edge = Edge { label, port, from, to, is_broadcast: false, awaited: Vec::new() };
                if let Some(rejects) = self.member.carry(flow, edge, task_group)? {
                    let readable = (!node.is_added).then(|| stage.name.clone());
                    unread_rejects::fail_on_any(rejects, port.schema.clone(), wanted.clone(), readable, task_group);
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
            if let Some(home) = seat.merged_at.filter(|_| !port.is_rejects() && readers > 0) {
                // Each merge could wait for a worker that is held up by the other.
                let unblocking = |flow: Flow| {
                    if has_several_merges { Flow::of(flow.drained(&port.schema, task_group)) } else { flow }
                };
                flow = self.member.merge(flow.map(unblocking), &label, port, home, task_group)?;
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
            self.copies.insert(PortId { node: position, port: index }, flow.fan_out(readers, task_group));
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
