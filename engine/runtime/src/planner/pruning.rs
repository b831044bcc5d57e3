//! The pass that tells each stage which of its columns are used downstream, so that it need not sort or hold the others.
//! A source need not build them either, though it checks each that the job declares.

use crate::plan::{Node, PortId};
use crate::stages::Projection;

pub fn prune(nodes: &mut [Node], shown: Option<PortId>) {
    let nothing =
        |node: &Node| (0..node.ports.len()).map(|port| vec![false; node.output(port).schema.columns().len()]).collect();
    let mut wanted: Vec<Vec<Projection>> = nodes.iter().map(nothing).collect();
    shown.iter().for_each(|shown| wanted[shown.node][shown.port].fill(true));
    for (position, node) in nodes.iter_mut().enumerate().rev() {
        let mut of_ports = std::mem::take(&mut wanted[position]);
        if let Some(main) = node.main_port().map(|main| &mut of_ports[main]) {
            node.reshape.iter().for_each(|reshape| *main = reshape.wants(main));
            node.exchanges.iter().filter(|_| node.inputs.is_empty()).for_each(|exchange| exchange.want_keys(main));
        }
        let of_inputs = node.operator.wants(&of_ports).unwrap_or_default();
        for (index, input) in node.inputs.iter().enumerate() {
            let upstream = &mut wanted[input.node][input.port];
            match of_inputs.get(index) {
                Some(own) => upstream.iter_mut().zip(own).for_each(|(upstream, own)| *upstream |= own),
                None => upstream.fill(true),
            }
            node.exchanges.get(index).iter().for_each(|exchange| exchange.want_keys(upstream));
        }
        node.wanted = of_inputs.into_iter().next().unwrap_or_default();
        node.wanted_of_ports = of_ports;
    }
}
