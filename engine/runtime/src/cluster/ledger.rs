//! The counts, messages and outcomes that workers report, and the coordinator's sum of them.

use std::collections::HashMap;
use std::sync::Arc;

use longshore_model::context::Context;
use longshore_model::messages::Message;
use longshore_model::{Error, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::{Crossing, Member, Place};
use crate::flow::Gate;
use crate::plan::Node;
use crate::tally::{Tally, TallySnapshot};
use crate::task_group::TaskGroup;

/// All that one worker has done so far.
#[derive(Serialize, Deserialize)]
pub struct Report {
    /// Each with its position in the plan, and whether it has ended.
    stages: Vec<(usize, bool, TallySnapshot)>,
    messages: Vec<Message>,
    /// Only the last report has one. It is a cancellation where the cause lies on another machine.
    pub outcome: Option<Result<()>>,
}

struct Watched {
    name: String,
    tally: Arc<Tally>,
    ended: Gate,
    /// On how many workers it has to end. A target has none, since it ends on the coordinator.
    machines: Option<usize>,
}

fn watched(nodes: &[Node], member: &Member, is_wanted: impl Fn(Place) -> bool) -> HashMap<usize, Watched> {
    let watch = |(position, node): (usize, &Node)| {
        let is_target = member.has(Crossing::Unwritten(position));
        let watched = Watched {
            name: node.stage.name.clone(),
            tally: node.stage.tally.clone(),
            ended: node.ended.clone(),
            machines: (!is_target).then(|| node.place.sites(member.workers).len()),
        };
        is_wanted(if is_target { Place::EveryWorker } else { node.place }).then_some((position, watched))
    };
    nodes.iter().enumerate().filter_map(watch).collect()
}

pub struct Reporter {
    context: Arc<Context>,
    stages: HashMap<usize, Watched>,
}

impl Reporter {
    pub fn new(nodes: &[Node], member: &Member, context: &Arc<Context>) -> Self {
        Self { context: context.clone(), stages: watched(nodes, member, |place| member.is_at(place)) }
    }

    pub fn ended(&self) -> usize {
        self.stages.values().filter(|stage| stage.ended.is_open()).count()
    }

    pub fn report(&self, outcome: Option<Result<()>>) -> Report {
        // The end is looked at first, so that the counts of a stage that has ended are whole.
        let stage =
            |(position, own): (&usize, &Watched)| (*position, own.ended.is_open(), own.tally.read(outcome.is_some()));
        Report { stages: self.stages.iter().map(stage).collect(), messages: self.context.warnings.messages(), outcome }
    }
}

/// By worker: whether the stage has ended there, and its counts.
type Heard = HashMap<usize, (bool, TallySnapshot)>;

pub struct Ledger {
    context: Arc<Context>,
    stages: HashMap<usize, Watched>,
    /// By stage.
    heard: Mutex<HashMap<usize, Heard>>,
    outcomes: UnboundedSender<Result<()>>,
}

impl Ledger {
    /// The run then lasts until every worker has given its outcome.
    pub(crate) fn open(nodes: &[Node], member: &Member, task_group: &TaskGroup) -> Arc<Self> {
        let ((outcomes, mut arriving), workers) = (unbounded_channel::<Result<()>>(), member.workers);
        task_group.spawn_stoppable(async move {
            let mut outcome = Ok(());
            for _ in 0..workers {
                match arriving.recv().await.unwrap_or_else(|| Err(Error::internal("a worker gave no outcome"))) {
                    Err(cause) if !cause.is_cancelled() => return Err(cause),
                    own => outcome = outcome.and(own),
                }
            }
            outcome
        });
        let stages = watched(nodes, member, |place| place != Place::COORDINATOR);
        Arc::new(Self { context: task_group.context.clone(), stages, heard: Mutex::default(), outcomes })
    }

    pub fn enter(&self, worker: usize, Report { mut stages, messages, outcome }: Report) {
        messages
            .into_iter()
            .for_each(|Message { stage, code, text, .. }| self.context.warnings.add(&stage, code, text));
        stages.sort_by_key(|(position, ..)| *position);
        let mut heard = self.heard.lock();
        let mut verdict = Ok(());
        for (position, has_ended, reading) in stages {
            let Some(Watched { name, tally, ended, machines }) = self.stages.get(&position) else { continue };
            let heard = heard.entry(position).or_default();
            tally.absorb(&reading, heard.get(&worker).map(|(_, earlier)| earlier));
            heard.insert(worker, (has_ended, reading));
            // A limit on rejects is for all workers together.
            let judged = match Some(heard.values().filter(|(has_ended, _)| *has_ended).count()) == *machines {
                true => tally.conclude().map(|()| ended.open()),
                false => tally.check_limit(None),
            };
            verdict = verdict.and(judged.map_err(|error| error.in_stage(name)));
        }
        match (outcome, verdict) {
            (Some(Err(cause)), _) if !cause.is_cancelled() => self.fail(cause),
            (_, Err(cause)) if !cause.is_cancelled() => self.fail(cause),
            (outcome, _) => outcome.into_iter().for_each(|outcome| _ = self.outcomes.send(outcome)),
        }
    }

    pub fn fail(&self, cause: Error) {
        // No one listens once the run has failed.
        let _ = self.outcomes.send(Err(cause));
    }
}
