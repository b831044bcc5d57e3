//! The pass that lets rows go from a source to a target undecoded, where nothing between them looks at a value.

use std::collections::HashMap;

use longshore_model::connector::Reach;

use crate::plan::Node;

pub fn connect(nodes: &mut [Node]) {
    let mut readers = HashMap::<_, usize>::new();
    for input in nodes.iter().flat_map(|node| &node.inputs) {
        *readers.entry(*input).or_default() += 1;
    }
    let leaves_rows_alone = |node: &Node| node.exchanges.is_empty() && node.reshape.is_none();
    for position in 0..nodes.len() {
        let [input] = nodes[position].inputs[..] else { continue };
        let Ok([source, target]) = nodes.get_disjoint_mut([input.node, position]) else { continue };
        let is_straight = readers.get(&input) == Some(&1) && source.main_port() == Some(input.port);
        if is_straight
            && leaves_rows_alone(source)
            && leaves_rows_alone(target)
            && source.operator.offer_raw_rows(&mut |format| target.operator.accept_raw_rows(format))
        {
            source.stage.facts.push(("rows", format!("pass to {} undecoded", target.stage.name)));
            source.reach = Reach::Coordinator("its rows pass to their target undecoded");
        }
    }
}
