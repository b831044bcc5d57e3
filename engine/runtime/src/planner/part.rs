//! Planning a worker's own stages, between those that the coordinator has described.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use longshore_job::Job;
use longshore_model::connector::Distribution;
use longshore_model::context::Context;
use longshore_model::{Error, Result};

use super::{Planner, graph};
use crate::cluster::{AssignedStage, Member};
use crate::flow::Flow;
use crate::plan::{Node, PlannedStage};
use crate::registry::{Registry, Role};
use crate::stages::{Design, Operator, StageRun};

/// The coordinator has planned the stage, so a fault here lies in what this machine sees.
const SEE_THE_SAME: &str =
    "give all machines the same files at the same path, and the same databases with their passwords in the environment";

pub fn plan_part(
    job: &Job,
    stages: Vec<AssignedStage>,
    member: &Member,
    registry: Registry,
    context: &Arc<Context>,
) -> Result<Vec<Node>> {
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
        nodes: IndexMap::new(),
    };
    for assigned in stages {
        let node = match job.stage(&assigned.name).filter(|_| member.is_at(assigned.seat.place)) {
            Some(spec) => {
                let planned = graph::vertex(spec, job, &planner.registry).and_then(|vertex| planner.node(&vertex));
                planned
                    .and_then(|(node, _)| checked(node, &assigned))
                    .map_err(|error| spec.locate(error.help(SEE_THE_SAME)))?
            }
            None => elsewhere(&assigned),
        };
        planner.nodes.insert(assigned.name, Node { seat: assigned.seat, ..node });
    }
    Ok(planner.nodes.into_values().collect())
}

fn checked(mut node: Node, assigned: &AssignedStage) -> Result<Node> {
    let own = &node.fingerprint;
    let theirs = &assigned.fingerprint;
    if let Some(at) = (0..own.len().max(theirs.len())).find(|at| own.get(*at) != theirs.get(*at)) {
        let [own, theirs] = [own, theirs].map(|lines| lines.get(at).map_or("no further file", String::as_str));
        return Err(Error::new(format!("it sees {own}, where the coordinator sees {theirs}")));
    }
    if node.ports != assigned.ports || matches!(node.distribution, Distribution::Coordinator(_)) {
        return Err(Error::new("it plans the stage differently from the coordinator"));
    }
    // The coordinator has kept those that move rows.
    node.exchanges.clear();
    node.wanted = node.operator.wants(&assigned.wanted_of_ports).into_iter().flatten().next().unwrap_or_default();
    Ok(node)
}

/// It stands for a stage that runs on other machines.
fn elsewhere(assigned: &AssignedStage) -> Node {
    struct RemoteOperator;
    impl Operator for RemoteOperator {
        fn start(self: Box<Self>, _: Vec<Flow>, _: StageRun) -> Result<Vec<Flow>> {
            Err(Error::internal("a worker lacks the options of its own stage"))
        }
    }
    let (ids, inputs) = assigned.inputs.iter().cloned().unzip();
    let stage =
        PlannedStage { name: assigned.name.clone(), kind: "", inputs, facts: Vec::new(), tally: Arc::default() };
    Node::new(stage, ids, Role::Source(0), 1, Design::new(assigned.outputs.clone(), RemoteOperator))
}
