//! Planning a worker's own stages, between those that the coordinator has described.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use longshore_job::Job;
use longshore_model::context::Context;
use longshore_model::distributed::Distribution;
use longshore_model::{Error, Result};

use super::{Planner, graph, straight_links};
use crate::cluster::{AssignedStage, Crossing, Declined, Member};
use crate::plan::{Node, PlannedStage};
use crate::registry::{Registry, Role};
use crate::stages::{Design, RemoteOperator};

/// The coordinator has planned the stage, so a fault here lies in what this machine sees.
const SEE_THE_SAME: &str = "give all machines the same files at the same path";

pub fn plan_on_worker(
    job: &Job,
    stages: Vec<AssignedStage>,
    member: &Member,
    registry: Registry,
    context: &Arc<Context>,
) -> Result<(Vec<Node>, Vec<Declined>)> {
    let links = stages.iter().flat_map(|stage| &stage.inputs).map(|(_, planned)| planned.link.clone());
    let mut planner = Planner {
        job,
        registry,
        context,
        vertices: &[],
        shown: None,
        is_on_worker: true,
        read: links.collect(),
        readers: HashMap::new(),
        expected: stages.iter().map(|stage| (stage.name.clone(), stage.expected.clone())).collect(),
        findings: stages.iter().filter_map(|stage| Some((stage.name.clone(), stage.findings.clone()?))).collect(),
        nodes: IndexMap::new(),
    };
    let mut declined = Vec::new();
    for (position, assigned) in stages.into_iter().enumerate() {
        let is_own = member.is_at(assigned.place) || member.has(Crossing::Unwritten(position));
        let mut node = elsewhere(&assigned);
        if let Some(spec) = job.stage(&assigned.name).filter(|_| is_own) {
            let planned = graph::vertex(spec, job, &planner.registry).and_then(|vertex| planner.node(&vertex));
            match planned.and_then(|(node, _)| checked(node, &assigned, member, position)) {
                Ok(own) => node = own,
                Err(cause) if assigned.is_optional && !cause.is_cancelled() => {
                    declined.push(Declined { stage: assigned.name.clone(), cause });
                }
                Err(error) => return Err(spec.locate(error.help(SEE_THE_SAME))),
            }
        }
        let AssignedStage { name, place, can_wait, source_bytes, .. } = assigned;
        planner.nodes.insert(name, Node { place, can_wait, source_bytes, ..node });
    }
    let mut nodes = Vec::from_iter(planner.nodes.into_values());
    straight_links::push_down_on_worker(&mut nodes, |stage| member.has(Crossing::Input { stage, input: 0 }));
    Ok((nodes, declined))
}

fn checked(mut node: Node, assigned: &AssignedStage, member: &Member, position: usize) -> Result<Node> {
    let own = &node.operator.fingerprint();
    let theirs = &assigned.fingerprint;
    if let Some(at) = (0..own.len().max(theirs.len())).find(|at| own.get(*at) != theirs.get(*at)) {
        let [own, theirs] = [own, theirs].map(|lines| lines.get(at).map_or("no further file", String::as_str));
        return Err(Error::new(format!("it sees {own}, where the coordinator sees {theirs}")));
    }
    let may_run_here = match node.role {
        // Whatever the caller asks for, a worker writes only what the coordinator has to publish.
        Role::Target(_) => member.has(Crossing::Unwritten(position)),
        _ => !matches!(node.distribution(member.workers), Distribution::Coordinator(_)),
    };
    if node.ports != assigned.ports || !may_run_here {
        return Err(Error::new("it plans the stage differently from the coordinator"));
    }
    // The coordinator has kept those that move rows.
    node.exchanges.clear();
    node.wanted = node.operator.wants(&assigned.wanted_of_ports).into_iter().flatten().next().unwrap_or_default();
    node.operator.need_order(&assigned.order_of_ports);
    Ok(node)
}

fn elsewhere(assigned: &AssignedStage) -> Node {
    let (ids, inputs) = assigned.inputs.iter().cloned().unzip();
    let stage =
        PlannedStage { name: assigned.name.clone(), kind: "", inputs, facts: Vec::new(), tally: Arc::default() };
    Node::new(stage, ids, Role::Source(0), 1, Design::new(assigned.outputs.clone(), RemoteOperator))
}
