//! The pass that makes stages take turns as their connectors ask.

use std::collections::HashMap;

use longshore_job::topological_order;
use longshore_model::connector::Wait;
use longshore_model::{Error, Result, names};

use crate::plan::{Node, PortId};
use crate::registry::Role;
use crate::stages::Placement;

const WAITS: &str = "waits";

pub fn arrange(nodes: &mut [Node], waits: Vec<Wait>) -> Result<()> {
    let positions: HashMap<_, _> =
        nodes.iter().enumerate().map(|(position, node)| (node.stage.name.clone(), position)).collect();
    for wait in waits {
        let (Some(node), Some(until)) = (positions.get(&wait.stage), positions.get(&wait.until)) else {
            return Err(Error::internal("a wait names no stage"));
        };
        let node = &mut nodes[*node];
        let (awaited, when) = match wait.is_late {
            true => (&mut node.publishes_after, "; its rows are staged meanwhile"),
            false => (&mut node.waits_for, ""),
        };
        awaited.push(*until);
        node.stage.facts.push((WAITS, format!("for {}: {}{when}", wait.until, wait.reason)));
    }
    // A stage that waits for one downstream of itself would wait for ever.
    topological_order(&needs(nodes)).map_err(|circle| {
        let stages = circle.iter().map(|node| &nodes[*node].stage);
        let waits = stages.flat_map(|stage| {
            stage.facts.iter().filter(|fact| fact.0 == WAITS).map(|fact| format!("{} waits {}", stage.name, fact.1))
        });
        let error = Error::new(format!("stages would wait for each other: {}", names::list(waits)));
        error.help("split the job in two").in_stage(&nodes[circle[0]].stage.name)
    })?;
    defer_reads(nodes);
    find_inputs_that_can_wait(nodes);
    Ok(())
}

/// A stage that cannot take an input yet must spool it, unless all stages upstream of that input work for it alone, and
/// hold nothing meanwhile. So the source must be regular files: a pipe's writer may have others to fill, and a table's
/// reader keeps its connections. And the stages between must take one batch at a time, and so reserve no memory.
fn find_inputs_that_can_wait(nodes: &mut [Node]) {
    let mut dependents = vec![0; nodes.len()];
    needs(nodes).into_iter().flatten().for_each(|node| dependents[node] += 1);
    let mut works_for_one = Vec::with_capacity(nodes.len());
    for (node, dependents) in nodes.iter_mut().zip(dependents) {
        node.can_wait = node.inputs.iter().map(|input| works_for_one[input.node]).collect();
        let holds_nothing = match node.role {
            Role::Source(_) => node.reads_regular_files,
            Role::Processor(_) => node.placement == Placement::Any && node.inputs.len() == 1,
            Role::Target(_) => false,
        };
        works_for_one
            .push(dependents == 1 && holds_nothing && node.exchanges.is_empty() && !node.can_wait.contains(&false));
    }
}

fn needs(nodes: &[Node]) -> Vec<Vec<usize>> {
    nodes.iter().map(|node| node.inputs.iter().map(|input| input.node).chain(awaited(node)).collect()).collect()
}

fn awaited(node: &Node) -> impl Iterator<Item = usize> {
    node.waits_for.iter().chain(&node.publishes_after).copied()
}

/// A table that goes straight to one waiting target is read at that target's turn, and so needs no spool. A file is not,
/// because it may be a pipe whose writer has others to fill.
fn defer_reads(nodes: &mut [Node]) {
    let mut uses = HashMap::<PortId, usize>::new();
    for node in &*nodes {
        let awaited = awaited(node).map(|node| PortId { node, port: 0 });
        node.inputs.iter().copied().chain(awaited).for_each(|port| *uses.entry(port).or_default() += 1);
    }
    let deferred = |target: &Node| match (target.role, target.inputs.as_slice()) {
        (Role::Target(writer), [input @ PortId { node, port: 0 }])
            if uses[input] == 1 && !target.waits_for.is_empty() =>
        {
            let is_alike = matches!(nodes[*node].role, Role::Source(reader) if reader == writer);
            is_alike.then(|| (*node, target.waits_for.clone(), target.stage.name.clone()))
        }
        _ => None,
    };
    let deferred: Vec<_> = nodes.iter().filter_map(deferred).collect();
    let mut needs = needs(nodes);
    deferred.iter().for_each(|(source, awaited, _)| needs[*source].extend(awaited));
    if topological_order(&needs).is_ok() {
        for (source, awaited, target) in deferred {
            nodes[source].waits_for = awaited;
            nodes[source]
                .stage
                .facts
                .push((WAITS, format!("for the turn of {target}, and reads as of the job's start")));
        }
    }
}
