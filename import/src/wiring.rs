//! Which links meet which stages, in a job or a sequence.

use std::collections::HashMap;

use longshore_job::topological_order;

use crate::model::{Link, Stage};

/// The positions of each stage's links, in the order of its pins.
pub struct Wiring {
    pub inputs: Vec<Vec<usize>>,
    pub outputs: Vec<Vec<usize>>,
    /// For each link, the stages at its start and its end.
    pub ends: Vec<[Option<usize>; 2]>,
}

impl Wiring {
    pub fn of(stages: &[Stage], links: &[Link]) -> Self {
        let places: HashMap<_, _> = stages.iter().enumerate().map(|(at, stage)| (&stage.id, at)).collect();
        let ends: Vec<_> =
            links.iter().map(|link| [&link.from, &link.to].map(|end| places.get(&end.stage).copied())).collect();
        let mut inputs = vec![Vec::new(); stages.len()];
        let mut outputs = vec![Vec::new(); stages.len()];
        for (link, [from, to]) in ends.iter().enumerate() {
            from.iter().for_each(|at| outputs[*at].push(link));
            to.iter().for_each(|at| inputs[*at].push(link));
        }
        for (at, stage) in stages.iter().enumerate() {
            let pins: HashMap<_, _> = stage.inputs.iter().chain(&stage.outputs).zip(0..).collect();
            inputs[at].sort_by_key(|link| pins.get(&links[*link].to.pin).copied());
            outputs[at].sort_by_key(|link| pins.get(&links[*link].from.pin).copied());
        }
        Self { inputs, outputs, ends }
    }

    /// Upstream first, by the links that `counts`. `None` if those go round in a circle.
    pub fn order(&self, counts: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let upstream = |links: &Vec<usize>| {
            links.iter().filter(|link| counts(**link)).filter_map(|own| self.ends[*own][0]).collect()
        };
        topological_order(&self.inputs.iter().map(upstream).collect::<Vec<Vec<_>>>()).ok()
    }
}
