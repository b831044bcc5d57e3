//! The pass that tells each stage how much of its rows' order can be seen downstream, so that it need not sort for
//! nobody.

use crate::plan::{Node, PortId};
use crate::stages::{OrderNeed, Placement};

pub fn relax(nodes: &mut [Node], shown: Option<PortId>) {
    // A port has no need until a reader has been found.
    let mut needs: Vec<_> = nodes.iter().map(|node| vec![None; node.ports.len()]).collect();
    if let Some(shown) = shown {
        needs[shown.node][shown.port] = Some(OrderNeed::All);
    }
    for (position, node) in nodes.iter_mut().enumerate().rev() {
        // Which partition a row is in follows from its place in the order.
        let shows_places = node.shows_partitions || node.placement == Placement::Seen || !node.exchanges.is_empty();
        let of_ports: Vec<_> = needs[position].iter().map(|need| need.unwrap_or(OrderNeed::AnyOrder)).collect();
        let of_inputs = if shows_places { Vec::new() } else { node.operator.need_order(&of_ports) };
        for (index, input) in node.inputs.iter().enumerate() {
            let upstream = &mut needs[input.node][input.port];
            let need = of_inputs.get(index).copied().unwrap_or(OrderNeed::All);
            *upstream = Some(upstream.map_or(need, |other| need.and(other)));
        }
    }
}

/// Undoes [`relax`]. Between the machines of a cluster, rows are merged by their order.
pub fn keep_whole(nodes: &mut [Node]) {
    for node in nodes {
        node.operator.need_order(&vec![OrderNeed::All; node.ports.len()]);
    }
}
