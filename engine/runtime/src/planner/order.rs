//! The pass that tells each stage how much of its rows' order can be seen downstream, so that it need not sort for
//! nobody.

use crate::plan::{Node, PortId};
use crate::stages::{OrderNeed, Placement};

/// A stage that `is_merged` from the workers of a cluster gives all of its rows or none in order, since the merge looks
/// at each.
pub fn relax(nodes: &mut [Node], shown: Option<PortId>, is_merged: impl Fn(usize) -> bool) {
    // A port has no need until a reader has been found.
    let mut needs: Vec<_> = nodes.iter().map(|node| vec![None; node.ports.len()]).collect();
    if let Some(shown) = shown {
        needs[shown.node][shown.port] = Some(OrderNeed::All);
    }
    for (position, node) in nodes.iter_mut().enumerate().rev() {
        // Which partition a row is in follows from its place in the order.
        let shows_places = node.shows_partitions || node.placement == Placement::Seen || !node.exchanges.is_empty();
        let of_port = |need: &Option<OrderNeed>| match need.unwrap_or(OrderNeed::AnyOrder) {
            _ if shows_places => OrderNeed::All,
            OrderNeed::First(_) if is_merged(position) => OrderNeed::All,
            need => need,
        };
        node.order_of_ports = needs[position].iter().map(of_port).collect();
        node.order_of_inputs = if shows_places { Vec::new() } else { node.operator.need_order(&node.order_of_ports) };
        node.order_of_inputs.resize(node.inputs.len(), OrderNeed::All);
        for (input, need) in node.inputs.iter().zip(&node.order_of_inputs) {
            let upstream = &mut needs[input.node][input.port];
            *upstream = Some(upstream.map_or(*need, |other| need.and(other)));
        }
    }
}
