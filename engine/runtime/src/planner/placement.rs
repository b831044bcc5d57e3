//! The pass that decides which of a job's own `partition` options move rows.
//!
//! Keyed stages regroup their rows anyway, and the rest give the same result wherever a row is. So rows are moved only
//! where that can be seen, and a job that spells out its partitioning is as fast, and as well ordered, as one that does not.

use longshore_job::PartitionMethod;
use longshore_model::context::Context;
use longshore_model::messages::Code;
use longshore_model::names;

use crate::exchange::Exchange;
use crate::plan::Node;
use crate::registry::Role;
use crate::stages::Placement;

pub fn place(nodes: &mut [Node], context: &Context) {
    (0..nodes.len()).for_each(|position| warn_of_split_keys(position, nodes, context));
    // For each node, whether the partitions of its output are seen downstream.
    let mut is_seen = vec![false; nodes.len()];
    for (position, node) in nodes.iter_mut().enumerate().rev() {
        let shows = shows_partitions(node, is_seen[position]);
        node.shows_partitions = shows;
        if is_seen[position] {
            node.operator.partitions_are_seen();
        }
        let regroups = matches!(node.placement, Placement::Own(_));
        for (index, exchange) in node.exchanges.iter_mut().enumerate() {
            let facts = exchange.settle(shows, regroups);
            node.stage.facts.extend(facts.into_iter().filter(|_| index == 0));
        }
        see_inputs(node, shows, &mut is_seen);
    }
}

/// For each node, whether a result shows which partition its rows were in, if `can_spread` says which targets the workers
/// of a cluster could write for. Such a target stores the partitions of the workers, unless the job has chosen others.
pub fn shown_on_a_cluster(nodes: &[Node], can_spread: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut is_chosen = Vec::with_capacity(nodes.len());
    for node in nodes {
        let inherits =
            !matches!(node.placement, Placement::Own(_)) && node.row_inputs().any(|input| is_chosen[input.node]);
        is_chosen.push(inherits || node.chooses_partitions || node.exchanges.iter().any(Exchange::moves_rows));
    }
    let mut is_seen = vec![false; nodes.len()];
    let mut shows = is_seen.clone();
    for (position, node) in nodes.iter().enumerate().rev() {
        let is_free = matches!(node.role, Role::Target(_)) && can_spread(position) && !is_chosen[position];
        shows[position] = !is_free && shows_partitions(node, is_seen[position]);
        see_inputs(node, shows[position], &mut is_seen);
    }
    shows
}

/// `is_seen` is whether the partitions of its output are.
fn shows_partitions(node: &Node, is_seen: bool) -> bool {
    match node.placement {
        Placement::Any => is_seen,
        Placement::Seen => true,
        Placement::Own(_) => false,
    }
}

fn see_inputs(node: &Node, shows: bool, is_seen: &mut [bool]) {
    for (index, (input, planned)) in node.inputs.iter().zip(&node.stage.inputs).enumerate() {
        let shows = node.exchanges.get(index).map_or(shows, |exchange| exchange.shows_input(shows));
        is_seen[input.node] |= shows && !planned.is_reference;
    }
}

fn warn_of_split_keys(position: usize, nodes: &[Node], context: &Context) {
    let node = &nodes[position];
    let Placement::Own(keys) = &node.placement else { return };
    let Some(method) = node.exchanges.first().and_then(Exchange::method) else { return };
    let splits = |input: usize| {
        let placed_by = placing_keys(position, input, nodes);
        placed_by.is_empty()
            || placed_by.iter().any(|placing| !keys.iter().any(|key| names::fold(key) == names::fold(placing)))
    };
    if !keys.is_empty() && (0..node.exchanges.len()).any(splits) {
        let method = method.name();
        let keys = names::list(keys);
        let warning = format!(
            "partitioning by {method} would split the rows of one key ({keys}), so the stage regroups them; remove `partition`"
        );
        context.warnings.add(&node.stage.name, Code::IgnoredOption, warning);
    } else if method == PartitionMethod::Entire {
        context.warnings.add(
            &node.stage.name,
            Code::IgnoredOption,
            "partitioning by entire has no effect: the stage takes each row once",
        );
    }
}

/// The columns that decide the partition of a row of this input.
fn placing_keys(mut position: usize, mut input: usize, nodes: &[Node]) -> Vec<String> {
    loop {
        let exchange = nodes[position].exchanges.get(input);
        if let Some(exchange) =
            exchange.filter(|exchange| exchange.method().is_some_and(|method| method != PartitionMethod::Same))
        {
            return exchange.placing_keys();
        }
        let Some(upstream) = nodes[position].inputs.get(input) else { return Vec::new() };
        if let Placement::Own(keys) = &nodes[upstream.node].placement {
            let placed_by = nodes[upstream.node].exchanges.first().map(Exchange::placing_keys);
            return placed_by.filter(|placed_by| !placed_by.is_empty()).unwrap_or_else(|| keys.clone());
        }
        (position, input) = (upstream.node, 0);
    }
}
