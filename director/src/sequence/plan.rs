//! A sequence that has passed every check.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use longshore_expr::Scope;
use longshore_job::{Sequence, StepSpec, topological_order};
use longshore_model::context::Context;
use longshore_model::expression::Expression;
use longshore_model::parameters::Parameters;
use longshore_model::secret::MASK;
use longshore_model::{Error, Result, names};
use schemars::JsonSchema;
use serde::Deserialize;

use super::activities::{Checking, HANDLER, LOOP, StepType, step_types};
use super::outcome::Outcome;
use super::triggers::{Mode, Trigger, Wait};
use super::values::{Known, Time, context_for};
use crate::Host;
use crate::graph::{Edge, Graph, Node};
use crate::span::Span;

const MOST_STEPS: usize = 1_000;
/// The last two may have secrets that do not look like any.
const UNSHOWN: [&str; 3] = ["type", "env", "webhook"];
pub const COMMON_KEYS: [&str; 9] =
    ["type", "after", "mode", "when", "retries", "retry_delay", "timeout", "may_fail", "checkpoint"];

/// Options that any step takes.
#[derive(Deserialize, JsonSchema)]
pub struct Common {
    #[serde(rename = "type")]
    #[schemars(skip)]
    kind: String,
    /// What it waits for: `STEP`, or that with `.ok`, `.warnings`, `.failed`, `.always` or `.otherwise`.
    #[serde(default)]
    after: Vec<String>,
    /// How many of those must fire. The default is `all`.
    #[serde(default)]
    pub mode: Mode,
    /// A condition, tested once those have fired. Unless it is true, the step is skipped.
    pub when: Option<Expression>,
    /// How often it is tried again after a failure. Exit status 3 is never tried again.
    #[serde(default)]
    pub retries: u16,
    /// The pause before the first retry. It doubles each time, up to an hour. The default is `10s`.
    pub retry_delay: Option<Span>,
    /// How long one attempt may take. The default is no limit.
    pub timeout: Option<Span>,
    /// Whether the sequence can succeed although this fails.
    #[serde(default)]
    pub may_fail: bool,
    /// Whether `--resume` passes over it once it has finished. The default is true.
    pub checkpoint: Option<bool>,
}

pub struct Step<'a> {
    pub spec: &'a StepSpec,
    pub kind: StepType,
    pub common: Common,
    pub waits: Vec<Wait>,
    /// The steps that wait for it, other than by `always` and `otherwise`.
    pub branches: Vec<usize>,
    /// Whether a step waits for it to fail.
    pub is_handled: bool,
    pub inside: Block<'a>,
}

/// The steps of the sequence, or of one loop.
#[derive(Default)]
pub struct Block<'a> {
    pub steps: Vec<Step<'a>>,
    /// Each after all that decide whether it runs.
    pub order: Vec<usize>,
}

pub struct Plan<'a> {
    pub(super) sequence: &'a Sequence,
    pub(super) context: &'a Arc<Context>,
    pub(super) block: Block<'a>,
}

impl<'a> Plan<'a> {
    /// It reads the files of the jobs and checks their options, but opens none of their data, which may yet have to come.
    pub fn new(sequence: &'a Sequence, file: &Path, context: &'a Arc<Context>, host: &dyn Host) -> Result<Self> {
        Self::inside(&[], sequence, file, context, host)
    }

    /// `callers` are the files of the sequences that run this one.
    pub(super) fn inside(
        callers: &[PathBuf],
        sequence: &'a Sequence,
        file: &Path,
        context: &'a Arc<Context>,
        host: &dyn Host,
    ) -> Result<Self> {
        longshore_expr::check_functions(context)?;
        let callers = [callers, &[file.canonicalize().unwrap_or_default()]].concat();
        let mut planner = Planner { context, host, callers: &callers, names: HashSet::new() };
        Ok(Self { block: planner.block(&sequence.steps, &Known::new())?, sequence, context })
    }

    /// The steps inside a loop follow it.
    pub fn graph(&self) -> Graph {
        let mut graph = Graph::default();
        // A value that is too short to be found in a text afterwards is kept out of it from the start.
        let mut shown = self.context.parameters.clone();
        for parameter in shown.0.values_mut().filter(|parameter| parameter.is_secret) {
            MASK.clone_into(&mut parameter.text);
        }
        self.block.draw(None, &shown, &mut graph);
        graph
    }
}

/// A secret that is written out for a job is no parameter of the sequence, so nothing else covers it.
fn without_secrets(params: &str) -> String {
    const KEY: &str = "params: ";
    longshore_job::Document::new("", &format!("{KEY}{params}")).text_without_secrets().replacen(KEY, "", 1)
}

impl Block<'_> {
    fn draw(&self, outer: Option<&str>, shown: &Parameters, graph: &mut Graph) {
        for Step { spec, kind, waits, inside, .. } in self.order.iter().map(|at| &self.steps[*at]) {
            let resolved = |(option, text): (&str, String)| {
                let text = if option == "params" { without_secrets(&text) } else { text };
                (option.to_owned(), shown.substitute(&text).unwrap_or(text))
            };
            let facts = spec.written().filter(|(option, _)| !UNSHOWN.contains(option)).map(resolved);
            let facts = outer.map(|outer| ("inside".to_owned(), outer.to_owned())).into_iter().chain(facts);
            graph.nodes.push(Node { name: spec.name.clone(), kind: kind.name.to_owned(), facts: facts.collect() });
            let edge = |from: &str, port: Option<&str>, is_reference| Edge {
                from: from.to_owned(),
                port: port.map(str::to_owned),
                to: spec.name.clone(),
                is_reference,
            };
            graph
                .edges
                .extend(waits.iter().map(|wait| edge(&self.steps[wait.step].spec.name, wait.trigger.word(), false)));
            graph.edges.extend(outer.filter(|_| waits.is_empty()).map(|outer| edge(outer, Some("each"), true)));
            inside.draw(Some(&spec.name), shown, graph);
        }
    }

    /// Whether `earlier` has to be decided before `step` can start.
    fn leads_to(&self, earlier: &str, step: usize) -> bool {
        let mut rest = vec![step];
        let mut seen = HashSet::new();
        while let Some(step) = rest.pop() {
            rest.extend(self.steps[step].waits.iter().map(|wait| wait.step).filter(|own| seen.insert(*own)));
        }
        seen.iter().any(|own| self.steps[*own].spec.name == earlier)
    }
}

struct Planner<'a> {
    context: &'a Arc<Context>,
    host: &'a dyn Host,
    callers: &'a [PathBuf],
    names: HashSet<String>,
}

impl Planner<'_> {
    fn block<'a>(&mut self, specs: &'a [StepSpec], outer: &Known) -> Result<Block<'a>> {
        let steps = specs.iter().map(|spec| self.step(spec, specs).map_err(|error| spec.locate(error)));
        let mut block = Block { steps: steps.collect::<Result<_>>()?, order: Vec::new() };
        for at in 0..specs.len() {
            for Wait { step, trigger } in block.steps[at].waits.clone() {
                block.steps[step].is_handled |= trigger == Trigger::Failed;
                block.steps[step]
                    .branches
                    .extend((!matches!(trigger, Trigger::Always | Trigger::Otherwise)).then_some(at));
            }
        }
        let needs = |(at, step): (usize, &Step)| {
            let others = step.waits.iter().filter(|wait| wait.trigger == Trigger::Otherwise);
            let others = others.flat_map(|wait| &block.steps[wait.step].branches).copied().filter(|own| *own != at);
            step.waits.iter().map(|wait| wait.step).chain(others).collect()
        };
        block.order =
            topological_order(&Vec::from_iter(block.steps.iter().enumerate().map(needs))).map_err(|circle| {
                let error = Error::new(format!(
                    "these steps wait for each other: {}",
                    names::list(circle.iter().map(|at| &specs[*at].name))
                ));
                specs[circle[0]].locate(error.help("to repeat steps, use a `loop` or `retries`").at("after"))
            })?;
        let mut samples = outer.clone();
        for at in block.order.clone() {
            let spec = &specs[at];
            let (sample, for_inside) = self.check(&block, at, &samples, outer).map_err(|error| spec.locate(error))?;
            if !spec.steps.is_empty() {
                let mut known = samples.clone();
                known.retain(|name, _| outer.contains_key(name) || block.leads_to(name, at));
                known.insert(spec.name.clone(), Arc::new(for_inside));
                block.steps[at].inside = self.block(&spec.steps, &known)?;
            }
            samples.insert(spec.name.clone(), Arc::new(sample));
        }
        Ok(block)
    }

    fn step<'a>(&mut self, spec: &'a StepSpec, siblings: &[StepSpec]) -> Result<Step<'a>> {
        if !self.names.insert(spec.name.clone()) {
            return Err(Error::new("another step has this name").help("give each its own, also inside a loop"));
        } else if self.names.len() > MOST_STEPS {
            return Err(Error::new(format!("a sequence has at most {MOST_STEPS} steps")));
        }
        let common: Common = spec.read_only(&COMMON_KEYS, &self.context.parameters)?;
        let kind = step_types().into_iter().find(|step_type| step_type.name == common.kind).ok_or_else(|| {
            let help = names::suggest(&common.kind, step_types().map(|own| own.name));
            Error::new(format!("there is no step type {:?}", common.kind)).help(help).at("type")
        })?;
        if spec.steps.is_empty() == (kind.name == LOOP) {
            return Err(Error::new("a loop needs `steps`, and no other step has any"));
        } else if kind.name == LOOP && common.checkpoint == Some(false) {
            return Err(Error::new("a loop has the checkpoints of its steps")
                .help("set this on those")
                .at("checkpoint"));
        } else if kind.name == HANDLER && !common.after.is_empty() {
            return Err(Error::new("an exception handler waits for any failure").help("remove `after`").at("after"));
        }
        let waits = common.after.iter().map(|text| Wait::parse(text, siblings).map_err(|error| error.at("after")));
        let waits = waits.collect::<Result<_>>()?;
        Ok(Step { spec, kind, common, waits, branches: Vec::new(), is_handled: false, inside: Block::default() })
    }

    /// Gives a sample of its outcome, and one of what the steps inside it see.
    fn check(&self, block: &Block, at: usize, samples: &Known, outer: &Known) -> Result<(Outcome, Outcome)> {
        let (Step { spec, kind, common, .. }, references) = (&block.steps[at], block.steps[at].spec.references());
        for (option, reference) in &references {
            let name = reference.split('.').next().unwrap_or_default();
            if !outer.contains_key(name) && !block.leads_to(name, at) {
                let help = match self.names.contains(name) {
                    true => "add it to `after`".to_owned(),
                    false => names::suggest(name, block.steps.iter().map(|step| &step.spec.name)),
                };
                return Err(Error::new(format!("no step {name:?} comes before this one")).help(help).at(*option));
            }
        }
        let context = context_for(spec, None, samples, Time::Checking, self.context, Default::default())?;
        common.when.as_ref().map(|when| Scope::new(&context, &[]).condition(when)).transpose()?;
        let checking = Checking {
            context: &context,
            host: self.host,
            callers: self.callers,
            spec,
            for_inside: Default::default(),
        };
        let sample = (kind.check)(spec.options_but(&COMMON_KEYS, &context.parameters), &checking)?;
        Ok((sample, checking.for_inside.take()))
    }
}
