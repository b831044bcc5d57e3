//! The stages of a parallel job. A new type is a function here and a line in [`translator`].

mod aggregator;
mod changes;
mod connector;
mod debugging;
mod files;
mod generators;
mod joins;
mod keys;
mod lookup;
mod mapping;
mod modify;
mod ordering;
mod placement;
mod routing;
mod site;
mod transformer;

use std::collections::HashMap;

use site::{Flow, Input, Site};

use crate::containers::EDGE;
use crate::draft::{Attempt, Draft, Gap};
use crate::model::{CONTAINER, JobKind};
use crate::wiring::Wiring;
use crate::yaml::Map;

fn translator(kind: &str) -> Option<fn(&mut Site) -> Attempt> {
    Some(match kind {
        "PxSequentialFile" => files::sequential_file,
        "PxDataSet" => files::data_set,
        "OracleConnectorPX" | "ODBCConnectorPX" | "DB2ConnectorPX" | "JDBCConnectorPX" => connector::connector,
        "CTransformerStage" => transformer::transformer,
        "PxLookup" => lookup::lookup,
        "PxJoin" => joins::join,
        "PxMerge" => joins::merge,
        "PxAggregator" => aggregator::aggregator,
        "PxSort" => ordering::sort,
        "PxRemDup" => ordering::remove_duplicates,
        "PxFunnel" => ordering::funnel,
        "PxFilter" => routing::filter,
        "PxSwitch" => routing::switch,
        "PxCopy" => routing::copy,
        "PxModify" => modify::modify,
        "PxChangeCapture" => changes::capture,
        "PxChangeApply" => changes::apply,
        "PxSurrogateKeyGeneratorN" => generators::surrogate_key,
        "PxSurrogateKeyGenerator" => generators::counted_key,
        "PxRowGenerator" => generators::rows,
        "PxColumnGenerator" => generators::columns,
        "PxPeek" => debugging::peek,
        "PxHead" => debugging::head,
        "PxTail" => debugging::tail,
        "PxSample" => debugging::sample,
        EDGE => routing::edge,
        _ => return None,
    })
}

pub fn translate(draft: &mut Draft) -> Map {
    let job = draft.job;
    let mut stages = Map::block();
    let wiring = Wiring::of(&job.stages, &job.links);
    let order = wiring.order(|_| true).unwrap_or_else(|| {
        draft.mark(Gap::new("links that go round in a circle", ""));
        (0..job.stages.len()).collect()
    });
    if job.kind != JobKind::Parallel {
        draft.mark(Gap::new("a job that is not a parallel job", "only its stages and their options are listed"));
    }
    let names: Vec<_> = job.stages.iter().map(|stage| draft.names.fresh(&stage.name)).collect();
    let mut flows = HashMap::new();
    for at in order {
        let input = |link: &usize| {
            let source = wiring.ends[*link][0].map_or("", |from| &names[from]);
            let link = &job.links[*link];
            let flow = flows.remove(&link.from.pin).unwrap_or_else(|| Flow::declared(source, link));
            Input { link, flow }
        };
        let inputs = wiring.inputs[at].iter().map(input).collect();
        let outputs = wiring.outputs[at].iter().map(|link| &job.links[*link]).collect();
        let mut site = Site::new(draft, &job.stages[at], &names[at], inputs, outputs);
        let is_loose = |link: &usize| wiring.ends[*link].contains(&None);
        let outcome = match translator(&site.stage.kind) {
            _ if job.kind != JobKind::Parallel => Err(Gap::new("a job that is not a parallel job", "")),
            _ if wiring.inputs[at].iter().chain(&wiring.outputs[at]).any(is_loose) => {
                Err(Gap::new("a link with a loose end", ""))
            }
            Some(translate) => site.translate(translate),
            None if site.stage.kind == CONTAINER => Err(Gap::new(
                "a container that is not in the export, or does not fit",
                site.options().text("ContainerName"),
            )),
            None => Err(Gap::new(format!("the stage type {}", site.stage.kind), "")),
        };
        let (entries, delivered) = site.finish(outcome);
        stages.entries.extend(entries);
        flows.extend(delivered);
    }
    Map::block().with("stages", stages)
}
