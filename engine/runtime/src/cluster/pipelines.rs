//! Cutting a job's graph at its boundaries, into a tree of pipelines.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};

use arrow::datatypes::{Schema, SchemaRef};
use longshore_model::distributed::SnapshotTicket;
use longshore_model::names;
use serde::{Deserialize, Serialize};

use super::{Boundary, Crossing, Place, Wire};
use crate::plan::{Node, PortId};

/// Stages that pass rows to each other on one machine. It runs as a task on each machine of its place.
pub struct Pipeline {
    pub task: Task,
    pub place: Place,
    /// The positions of the pipelines that it reads. They are all after its own.
    pub inputs: Vec<usize>,
}

/// What a machine is told of a pipeline.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Task {
    /// There are none if all that it gives out comes from a stage of another task.
    pub(super) stages: Vec<TaskStage>,
    /// For each input of the pipeline. `None` for one without rows.
    pub(super) inputs: Vec<Option<Crossing>>,
    /// `None` where no rows leave it.
    pub(super) output: Option<Boundary>,
}

impl Task {
    /// That of the batches which it gives out.
    pub fn schema(&self) -> SchemaRef {
        self.output.as_ref().map_or_else(|| Schema::empty().into(), |boundary| Wire::new(&boundary.schema, 0).schema)
    }

    /// Whether its batches are divided among the workers. Otherwise one machine gets them all.
    pub fn is_shuffled(&self) -> bool {
        self.output.as_ref().is_some_and(|boundary| boundary.to == Place::EveryWorker)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct TaskStage {
    pub position: usize,
    name: String,
    pub ticket: Option<SnapshotTicket>,
}

impl Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stages=[{}]", names::list(self.stages.iter().rev().map(|stage| &stage.name)))?;
        self.output.iter().try_for_each(|boundary| write!(f, ", output={:?}", boundary.crossing))
    }
}

/// The first pipeline is the root, and runs on the coordinator. `tickets` are by the positions of their sources.
pub(crate) fn cut(
    nodes: &[Node],
    boundaries: &HashMap<Crossing, Boundary>,
    tickets: HashMap<usize, SnapshotTicket>,
) -> Vec<Pipeline> {
    let root = Pipeline { task: Task::default(), place: Place::COORDINATOR, inputs: Vec::new() };
    let mut cutter = Cutter { nodes, boundaries, tickets, seen: HashSet::new(), pipelines: vec![root] };
    for (position, node) in nodes.iter().enumerate().rev() {
        if cutter.seen.contains(&Step::Stage(position)) {
            continue;
        }
        let pipeline = if node.place == Place::COORDINATOR { 0 } else { cutter.add(0, node.place, None) };
        cutter.walk_upstream(pipeline, Step::Stage(position));
    }
    for (node, stage) in nodes.iter().enumerate() {
        for port in 0..stage.ports.len() {
            cutter.walk_upstream(0, Step::Boundary(Crossing::Rejects(PortId { node, port })));
        }
    }
    // A worker that has no stage still has to start, so that it reports its end.
    if !cutter.pipelines.iter().any(|pipeline| pipeline.place == Place::EveryWorker) {
        cutter.add(0, Place::EveryWorker, None);
    }
    cutter.pipelines
}

/// A point on the way of rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Stage(usize),
    /// Where the plan may have a boundary.
    Boundary(Crossing),
}

struct Cutter<'a> {
    nodes: &'a [Node],
    boundaries: &'a HashMap<Crossing, Boundary>,
    tickets: HashMap<usize, SnapshotTicket>,
    seen: HashSet<Step>,
    pipelines: Vec<Pipeline>,
}

impl Cutter<'_> {
    /// Adds an input to the pipeline at `reader`, and returns its position.
    fn add(&mut self, reader: usize, place: Place, output: Option<&Boundary>) -> usize {
        let position = self.pipelines.len();
        let crossing = output.map(|boundary| boundary.crossing);
        self.pipelines[reader].inputs.push(position);
        self.pipelines[reader].task.inputs.push(crossing);
        let task = Task { output: output.cloned(), ..Task::default() };
        self.pipelines.push(Pipeline { task, place, inputs: Vec::new() });
        position
    }

    /// Gives `pipeline` all stages upstream of `start` that no other has, and begins a new one at each boundary.
    fn walk_upstream(&mut self, pipeline: usize, start: Step) {
        let mut rest = vec![(pipeline, start)];
        while let Some((mut pipeline, step)) = rest.pop() {
            if !self.seen.insert(step) {
                continue;
            }
            match step {
                Step::Stage(position) => {
                    let name = self.nodes[position].stage.name.clone();
                    let ticket = self.tickets.remove(&position);
                    self.pipelines[pipeline].task.stages.push(TaskStage { position, name, ticket });
                }
                Step::Boundary(crossing) => {
                    if let Some(boundary) = self.boundaries.get(&crossing) {
                        pipeline = self.add(pipeline, boundary.from, Some(boundary));
                    }
                }
            }
            rest.extend(self.before(step).into_iter().map(|earlier| (pipeline, earlier)));
        }
    }

    fn before(&self, step: Step) -> Vec<Step> {
        let crossings = match step {
            Step::Stage(stage) if self.boundaries.contains_key(&Crossing::Unwritten(stage)) => {
                vec![Crossing::Replies(stage), Crossing::Unwritten(stage)]
            }
            Step::Stage(stage) => {
                let inputs = (0..self.nodes[stage].inputs.len()).map(|input| Crossing::Shuffle { stage, input });
                inputs.chain([Crossing::Splits(stage)]).collect()
            }
            Step::Boundary(Crossing::Unwritten(stage)) => {
                vec![Crossing::Instructions(stage), Crossing::Input { stage, input: 0 }]
            }
            Step::Boundary(Crossing::Shuffle { stage, input }) => vec![Crossing::Input { stage, input }],
            Step::Boundary(Crossing::Input { stage, input }) => vec![Crossing::Merge(self.nodes[stage].inputs[input])],
            Step::Boundary(Crossing::Merge(port)) => return vec![Step::Stage(port.node)],
            // The stages that these come from are in other pipelines.
            Step::Boundary(
                Crossing::Rejects(_) | Crossing::Splits(_) | Crossing::Instructions(_) | Crossing::Replies(_),
            ) => Vec::new(),
        };
        crossings.into_iter().map(Step::Boundary).collect()
    }
}
