//! The pass that decides which machines run each stage.

use longshore_job::{Job, Mentions};
use longshore_model::connector::Distribution;

use crate::cluster::{Place, Seat, Site};
use crate::exchange::Exchange;
use crate::plan::Node;

pub fn seat(nodes: &mut [Node], job: &Job, workers: &[String]) {
    super::order::keep_whole(nodes);
    nodes.iter_mut().for_each(|node| node.can_wait.clear());
    let mut in_rotation = (0..workers.len()).cycle();
    for position in 0..nodes.len() {
        let node = &nodes[position];
        // Staying with its input saves the rows a journey.
        let beside_input = node.row_inputs().find_map(|input| match nodes[input.node].place_of(input.port) {
            Place::At(Site::Worker(worker)) => Some(worker),
            _ => None,
        });
        let mut one_worker = || beside_input.or_else(|| in_rotation.next()).unwrap_or(0);
        let (place, merged_at, fact) = match distribution(node, job) {
            Distribution::Coordinator(why) => (Place::COORDINATOR, None, format!("the coordinator: {why}")),
            Distribution::OneWorker(why) => {
                let worker = one_worker();
                (Place::At(Site::Worker(worker)), None, format!("worker {}: {why}", workers[worker]))
            }
            Distribution::EveryWorker => (Place::EveryWorker, None, "every worker".to_owned()),
            Distribution::ByKey => {
                let home = one_worker();
                let fact = format!("every worker, each with some of the keys; merged on {}", workers[home]);
                (Place::EveryWorker, Some(Site::Worker(home)), fact)
            }
        };
        let Node { seat, stage, .. } = &mut nodes[position];
        *seat = Seat { place, merged_at };
        // A worker has its own count of partitions.
        stage.facts.retain(|(topic, _)| *topic != "partitions" || place == Place::COORDINATOR);
        stage.facts.insert(0, ("runs on", fact));
    }
}

fn distribution(node: &Node, job: &Job) -> Distribution {
    let Some(spec) = job.stage(&node.stage.name).filter(|_| !matches!(node.distribution, Distribution::Coordinator(_)))
    else {
        return node.distribution;
    };
    let mentions = Mentions::of(job, &[spec]);
    let lacks_key_order = node.ports.iter().any(|port| !port.is_rejects() && port.sorted_by.is_empty());
    match node.distribution {
        _ if mentions.has_secret() => Distribution::Coordinator("its options hold a secret"),
        _ if mentions.has_word("GetEnvironment") => Distribution::Coordinator("it reads the environment"),
        _ if node.shows_partitions || node.exchanges.iter().any(Exchange::moves_rows) => {
            Distribution::Coordinator("a result depends on which partition a row is in")
        }
        _ if !node.waits_for.is_empty() => Distribution::Coordinator("it is read at the turn of its target"),
        Distribution::EveryWorker | Distribution::ByKey if spec.common.sequential => {
            Distribution::OneWorker("it is sequential")
        }
        Distribution::ByKey if lacks_key_order => {
            Distribution::OneWorker("its keys are padded in one input and not in another")
        }
        own => own,
    }
}
