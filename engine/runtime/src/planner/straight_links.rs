//! The pass over the links that go straight from a source to one stage. That stage's condition may be pushed down into the
//! source, and a target may take its rows undecoded.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use longshore_model::distributed::Distribution;

use crate::cluster::{Boundary, Crossing, Place};
use crate::plan::{Node, PortId};

const ROWS: &str = "rows";

pub fn connect(nodes: &mut [Node], shown: Option<PortId>) {
    each_straight_link(nodes, shown, |source, reader, _, is_read| {
        if reader.reshape.is_none()
            && source.operator.offer_raw_rows(&mut |format| reader.operator.accept_raw_rows(format))
        {
            source.stage.facts.push((ROWS, format!("pass to {} undecoded", reader.stage.name)));
            source.distribution = Distribution::Coordinator("its rows pass to their target undecoded");
        }
        push_down(source, reader, is_read);
    });
}

/// On a worker. `has_boundary` says whether the input of the stage at a position comes from another machine.
pub fn push_down_on_worker(nodes: &mut [Node], has_boundary: impl Fn(usize) -> bool) {
    each_straight_link(nodes, None, |source, reader, position, is_read| {
        if !has_boundary(position) {
            push_down(source, reader, is_read);
        }
    });
}

/// Takes back what `explain` says of a test that the workers will not make.
pub fn forget_remote_tests(nodes: &mut [Node], boundaries: &[Boundary]) {
    for boundary in boundaries {
        if let Crossing::Input { stage, input } | Crossing::Shuffle { stage, input } = boundary.crossing {
            let source = nodes[stage].inputs[input].node;
            if nodes[source].place != Place::COORDINATOR {
                nodes[source].stage.facts.retain(|(topic, _)| *topic != ROWS);
            }
        }
    }
}

/// `visit` gets the source, its reader, the reader's position, and which of its ports are read.
fn each_straight_link(
    nodes: &mut [Node],
    shown: Option<PortId>,
    mut visit: impl FnMut(&mut Node, &mut Node, usize, &[bool]),
) {
    let mut readers = HashMap::<_, usize>::new();
    for input in nodes.iter().flat_map(|node| &node.inputs).chain(&shown) {
        *readers.entry(*input).or_default() += 1;
    }
    for position in 0..nodes.len() {
        let [input] = nodes[position].inputs[..] else { continue };
        let Ok([source, reader]) = nodes.get_disjoint_mut([input.node, position]) else { continue };
        let is_straight = readers.get(&input) == Some(&1) && source.main_port() == Some(input.port);
        if is_straight && source.reshape.is_none() && source.exchanges.is_empty() && reader.exchanges.is_empty() {
            let is_read = |port| readers.contains_key(&PortId { node: position, port });
            let is_read = Vec::from_iter((0..reader.ports.len()).map(is_read));
            visit(source, reader, position, &is_read);
        }
    }
}

fn push_down(source: &mut Node, reader: &Node, is_read: &[bool]) {
    // Fewer rows make other batches, which could be dealt to other partitions.
    if source.shows_partitions || reader.shows_partitions {
        return;
    }
    let of_source = source.stage.tally.clone();
    let of_reader = reader.stage.tally.clone();
    let count = Box::new(move |rows| {
        of_source.add_output(rows);
        of_source.add_link(String::new()).fetch_add(rows, Relaxed);
        of_reader.add_input(rows);
    });
    let test = reader.operator.row_test(is_read, count, reader.stage.tally.clone());
    if test.is_some_and(|test| source.operator.push_down(test)) {
        let fact = format!("those that {} would drop are not decoded, where they are nearly all", reader.stage.name);
        source.stage.facts.push((ROWS, fact));
        source.is_tested = true;
    }
}
