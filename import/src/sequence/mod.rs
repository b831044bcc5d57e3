//! Sequences. Each activity becomes a step, and each link a trigger.

mod activities;
mod commands;
mod triggers;
mod values;

use std::collections::HashMap;

use crate::draft::{Draft, Gap, Interface};
use crate::model::Stage;
use crate::wiring::Wiring;
use crate::yaml::{Entry, Map, Node};

const START_LOOP: &str = "CStartLoopActivity";
const END_LOOP: &str = "CEndLoopActivity";
const MAX_NESTING: usize = 8;

pub struct Sequence<'d, 'a> {
    draft: &'d mut Draft<'a>,
    interfaces: &'d HashMap<String, Interface>,
    stages: &'a [Stage],
    wiring: Wiring,
    names: Vec<String>,
    /// The positions of the activities, by DataStage's names.
    places: HashMap<&'a str, usize>,
    /// For each activity, the start of the innermost loop that it is in. A loop's end is in that loop.
    loops: Vec<Option<usize>>,
    /// Steps that the activity in hand needs before it.
    helpers: Vec<Entry>,
    tests_status: bool,
}

pub fn translate(draft: &mut Draft, interfaces: &HashMap<String, Interface>) -> Map {
    let job = draft.job;
    let stages = &draft.job.stages[..];
    let wiring = Wiring::of(stages, &job.links);
    let names = stages.iter().map(|stage| draft.names.fresh(&stage.name)).collect();
    let places = stages.iter().enumerate().map(|(at, own)| (own.name.as_str(), at)).collect();
    let loops = vec![None; stages.len()];
    let helpers = Vec::new();
    let mut sequence =
        Sequence { draft, interfaces, stages, wiring, names, places, loops, helpers, tests_status: false };
    let order = sequence.wiring.order(|link| !sequence.goes_back(link)).unwrap_or_else(|| {
        sequence.draft.mark(Gap::new("links that go round in a circle", ""));
        (0..stages.len()).collect()
    });
    order.iter().for_each(|at| sequence.loops[*at] = sequence.loop_of(*at));
    let mut members = HashMap::<_, Vec<_>>::new();
    order.iter().for_each(|at| members.entry(sequence.loops[*at]).or_default().push(*at));
    let steps = sequence.steps(None, &members, 0);
    let mut body = Map::block();
    body.set_some("functions", sequence.tests_status.then(values::status_function));
    body.with("steps", steps)
}

impl Sequence<'_, '_> {
    /// From a loop's end to its start.
    fn goes_back(&self, link: usize) -> bool {
        let [from, to] = self.wiring.ends[link].map(|end| end.map(|at| &self.stages[at]));
        from.zip(to).is_some_and(|(from, to)| {
            let start = from.properties.filled("StartActivityID");
            from.kind == END_LOOP
                && to.kind == START_LOOP
                && start.is_none_or(|own| [&to.id, &to.name].contains(&&own.to_owned()))
        })
    }

    /// The loop that a link lies in, by where it starts.
    fn loop_after(&self, from: usize) -> Option<usize> {
        match self.stages[from].kind.as_str() {
            START_LOOP => Some(from),
            END_LOOP => self.loops[from].and_then(|start| self.loops[start]),
            _ => self.loops[from],
        }
    }

    /// Each link that leads to an activity, with the one that it leaves.
    fn entering(&self, at: usize) -> Vec<(usize, usize)> {
        let links = self.wiring.inputs[at].iter().copied().filter(|link| !self.goes_back(*link));
        links.filter_map(|link| Some((link, self.wiring.ends[link][0]?))).collect()
    }

    fn loop_of(&self, at: usize) -> Option<usize> {
        self.entering(at).first().and_then(|(_, from)| self.loop_after(*from))
    }

    fn steps(&mut self, inside: Option<usize>, members: &HashMap<Option<usize>, Vec<usize>>, depth: usize) -> Map {
        let mut steps = Map::block();
        for at in members.get(&inside).into_iter().flatten().copied() {
            let stage = &self.stages[at];
            let name = self.names[at].clone();
            self.draft.begin(stage);
            let outcome = self.waiting(at).and_then(|mut waiting| {
                let mut options = self.activity(at, &mut waiting)?;
                options.entries.extend(waiting.entries);
                Gap::unless(depth < MAX_NESTING || stage.kind != START_LOOP, || {
                    Gap::new("loops that nest too deep", "")
                })?;
                Ok(options)
            });
            let options = match outcome {
                Ok(options) => {
                    self.draft.mark_untaken(&stage.properties);
                    options
                }
                Err(Gap { what, original }) => {
                    self.draft
                        .mark(Gap { what, original: format!("{original}\n{}", Draft::original(&stage.properties)) });
                    let after = self.entering(at).into_iter().map(|(_, from)| self.names[from].clone());
                    Map::block().with("type", &stage.kind).with("after", after.collect::<Vec<_>>())
                }
            };
            let mut entries = std::mem::take(&mut self.helpers);
            entries.push(Entry::new(&name, options.into()));
            self.draft.end(&name, &mut entries);
            if let (START_LOOP, Some(Entry { node: Node::Map(options), .. })) =
                (stage.kind.as_str(), entries.last_mut())
                && depth < MAX_NESTING
            {
                options.set("steps", self.steps(Some(at), members, depth + 1));
            }
            steps.entries.extend(entries);
        }
        steps
    }

    fn add_helper(&mut self, wanted: &str, options: Map) -> String {
        let name = self.draft.names.fresh(wanted);
        self.helpers.push(Entry::new(&name, options.into()));
        name
    }
}
