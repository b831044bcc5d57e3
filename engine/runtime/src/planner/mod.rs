//! From a job to its plan, in passes: the graph, each stage's design (upstream first), state, waits, placement,
//! pruning, order and raw links. For a cluster, distribution follows.

mod blocks;
mod distribution;
mod graph;
mod neighbours;
mod on_worker;
mod order;
mod outline;
mod placement;
mod pruning;
mod state;
mod straight_links;
mod waits;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use longshore_job::{Job, Link, REJECTS, StageSpec};
use longshore_model::connector::{Fact, Stage};
use longshore_model::context::Context;
use longshore_model::distributed::Payload;
use longshore_model::key::SortKey;
use longshore_model::limit::RowLimit;
use longshore_model::messages::Code;
use longshore_model::metrics::Activity;
use longshore_model::{Column, Error, Result, names};

pub use self::distribution::distribute;
use self::graph::Vertex;
pub use self::on_worker::plan_on_worker;
pub use self::outline::links;
use crate::exchange::Exchange;
use crate::plan::{Node, Plan, PlannedLink, PlannedStage, PortId};
use crate::registry::{Registry, Role};
use crate::stages::reshape::Reshape;
use crate::stages::target::WholeInput;
use crate::stages::{Design, OwnTarget, Planning, Port, PortRole};
use crate::tally::Tally;

pub fn plan(job: &Job, registry: Registry, context: &Arc<Context>) -> Result<Plan> {
    plan_for(job, registry, context, None)
}

/// A plan of only the stages that lead to `link`, none of which writes.
pub fn plan_preview(job: &Job, registry: Registry, context: &Arc<Context>, link: &Link) -> Result<Plan> {
    plan_for(job, registry, context, Some(link))
}

/// Finds the slips that need no file scanned and no database opened.
pub fn check_options(job: &Job, registry: &Registry) -> Result<()> {
    graph::upstream_first(job, registry).map(drop)
}

fn plan_for(job: &Job, registry: Registry, context: &Arc<Context>, shown: Option<&Link>) -> Result<Plan> {
    let vertices = graph::upstream_first(job, &registry)?;
    longshore_expr::check_functions(context)?;
    let scope = shown.map_or_else(|| Ok(vertices.iter().collect()), |link| graph::leading_to(link, &vertices))?;
    let mut readers = HashMap::<_, Vec<_>>::new();
    for vertex in &vertices {
        vertex.links.iter().for_each(|named| readers.entry(&named.link).or_default().push(vertex));
    }
    let read = readers.keys().copied().cloned().collect();
    let expected = HashMap::new();
    let nodes = IndexMap::new();
    let planner = Planner {
        job,
        registry,
        context,
        vertices: &vertices,
        shown,
        is_on_worker: false,
        read,
        readers,
        expected,
        findings: HashMap::new(),
        nodes,
    };
    planner.plan(scope).map_err(|error| match error.stage().and_then(|name| job.stage(name)) {
        Some(spec) => spec.locate(error),
        None => error,
    })
}

struct Planner<'a> {
    job: &'a Job,
    registry: Registry,
    context: &'a Arc<Context>,
    /// All of the job's stages, upstream first. A worker has none.
    vertices: &'a [Vertex<'a>],
    shown: Option<&'a Link>,
    is_on_worker: bool,
    read: HashSet<Link>,
    /// A worker knows no readers, and is told what each source is to expect.
    readers: HashMap<&'a Link, Vec<&'a Vertex<'a>>>,
    expected: HashMap<String, Vec<Column>>,
    /// On a worker, what the coordinator has found in the data of each source.
    findings: HashMap<String, Payload>,
    nodes: IndexMap<String, Node>,
}

impl<'a> Planner<'a> {
    fn plan(mut self, scope: Vec<&'a Vertex<'a>>) -> Result<Plan> {
        let state = self.open_state()?;
        for vertex in scope {
            let (node, targets) = self.node(vertex).map_err(|error| error.in_stage(&vertex.spec.name))?;
            let (owner, _) = self.nodes.insert_full(vertex.spec.name.clone(), node);
            targets.into_iter().for_each(|target| self.add_own_target(target, owner));
        }
        self.bind_counters()?;
        let shown = self.shown.map(|link| self.port(link)).transpose()?;
        let mut waits = Vec::new();
        let mut transactions = Vec::new();
        for connector in &mut self.registry.connectors {
            let schedule = connector.finish()?;
            for (stage, facts) in schedule.facts {
                let node = self.nodes.get_mut(&stage).ok_or_else(|| Error::internal("a fact names no stage"))?;
                node.stage.facts.extend(facts);
            }
            waits.extend(schedule.waits);
            transactions.extend(schedule.transactions);
        }
        let mut nodes = Vec::from_iter(self.nodes.into_values());
        transactions.extend(state::transactions(&nodes, self.context.state.purpose(), shown.is_some())?);
        transactions.sort_by_key(|transaction| transaction.phase());
        waits::arrange(&mut nodes, waits)?;
        placement::place(&mut nodes, self.context);
        pruning::prune(&mut nodes, shown);
        order::relax(&mut nodes, shown, |_| false);
        straight_links::connect(&mut nodes, shown);
        Ok(Plan {
            context: self.context.clone(),
            nodes,
            transactions,
            state,
            shown,
            workers: None,
            boundaries: Vec::new(),
        })
    }

    /// A preview loses no row, so it goes on past rejects.
    fn is_read(&self, spec: &StageSpec, port: Option<&str>) -> bool {
        self.shown.is_some() || self.read.contains(&Link { stage: spec.name.clone(), port: port.map(str::to_owned) })
    }

    fn stage(&self, spec: &StageSpec) -> Stage {
        Stage {
            rejects_are_read: self.is_read(spec, Some(REJECTS)),
            is_on_worker: self.is_on_worker,
            findings: self.findings.get(&spec.name).cloned(),
            ..Stage::alone(&spec.name, self.context.clone())
        }
    }

    fn port(&self, link: &Link) -> Result<PortId> {
        let (node, _, upstream) =
            self.nodes.get_full(link.stage.as_str()).ok_or_else(|| Error::internal("a link leads downstream"))?;
        let ports =
            || upstream.ports.iter().enumerate().filter(|(port, _)| upstream.carries(*port) != PortRole::Changes);
        let (port, _) = ports().find(|(_, port)| port.name == link.port).ok_or_else(|| {
            let links = ports().map(|(_, port)| Link { port: port.name.clone(), ..link.clone() }.to_string());
            Error::new(format!("there is no output {link}")).help(names::suggest(&link.to_string(), links))
        })?;
        Ok(PortId { node, port })
    }

    /// `None` for a stage without inputs.
    fn source_bytes(&self, inputs: &[PortId]) -> Option<u64> {
        let sizes = inputs.iter().map(|input| self.nodes[input.node].source_bytes);
        sizes.reduce(|sum, size| Some(sum?.saturating_add(size?)))?
    }

    fn node(&mut self, vertex: &Vertex) -> Result<(Node, Vec<OwnTarget>)> {
        let Vertex { spec, kind, links } = vertex;
        let common = &spec.common;
        let zone = self.context.zone;
        let meter = self.context.meters.of(&spec.name);
        let _entered = meter.enter(Activity::Busy);
        let inputs = links.iter().map(|named| self.port(&named.link).map_err(|error| named.locate(error)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let source_bytes = self.source_bytes(&inputs);
        let stage = Stage { source_bytes, ..self.stage(spec) };
        let mut ports: Vec<_> = inputs.iter().map(|input| self.nodes[input.node].output(input.port)).collect();
        blocks::check_inputs(vertex, &ports)?;
        let mut exchanges = Vec::new();
        for port in ports.iter_mut().take(common.links().count()) {
            exchanges.extend(Exchange::of(common, port, zone)?.inspect(|exchange| exchange.alter(port)));
        }

        let (mut design, mut reshape) = self.design(vertex, &stage, &inputs, &mut ports)?;
        let targets = std::mem::take(&mut design.targets);
        if let Some(main) = design.ports.iter().find(|port| port.name.is_none()) {
            blocks::check_output(vertex, main)?;
            reshape = Reshape::of(main, common)?;
            if inputs.is_empty() {
                exchanges.extend(Exchange::of(common, main, zone)?);
            }
        } else if reshape.is_none() && !(common.drop.is_empty() && common.rename.is_empty()) {
            return Err(Error::new("the stage has only named outputs, and so none to drop or rename columns of")
                .help("do that in the stage before it or after it")
                .at(if common.drop.is_empty() { "rename" } else { "drop" }));
        }
        if !design.has_effect && !design.ports.iter().any(|port| self.is_read(spec, port.name.as_deref())) {
            self.context.warnings.add(&spec.name, Code::UnreadRows, "no stage reads its rows");
        }

        let most = if common.sequential { 1 } else { design.max_partitions.unwrap_or(usize::MAX) };
        let partitions = self.context.limits.partitions.min(most).max(1);
        let topic = |is_reference| if is_reference { "reference" } else { "input" };
        let mut facts: Vec<Fact> =
            links.iter().map(|named| (topic(named.is_reference), named.link.to_string())).collect();
        facts.push(("partitions", partitions.to_string()));
        let planned =
            links.iter().map(|named| PlannedLink { link: named.link.clone(), is_reference: named.is_reference });
        let tally = Arc::new(self.tally(vertex, &stage).metered_by(meter));
        let stage = PlannedStage { name: stage.name, kind: kind.name, inputs: planned.collect(), facts, tally };
        let expected = self.expected.remove(&spec.name).unwrap_or_default();
        let mut node = Node { exchanges, reshape, expected, ..Node::new(stage, inputs, kind.role, partitions, design) };
        node.source_bytes = node.source_bytes.or(source_bytes);
        let outputs = (0..node.ports.len()).filter(|port| node.carries(*port) != PortRole::Changes);
        let outputs = outputs.map(|port| node.output(port)).filter(|port| !port.is_rejects());
        let described: Vec<_> = outputs.flat_map(|port| describe(&port)).collect();
        node.stage.facts.extend(described);
        Ok((node, targets))
    }

    fn add_own_target(&mut self, OwnTarget { name, port, connector, design }: OwnTarget, owner: usize) {
        let role = Role::Target(connector);
        let owner_name = self.nodes[owner].stage.name.clone();
        let stage = PlannedStage {
            name: name.clone(),
            kind: self.registry.name_of_target(connector),
            facts: vec![("waits", format!("for {owner_name}: nothing is written until all of its rows are judged"))],
            inputs: vec![PlannedLink {
                link: Link { stage: owner_name, port: self.nodes[owner].ports[port].name.clone() },
                is_reference: false,
            }],
            tally: Arc::new(Tally::default().metered_by(self.context.meters.of(&name))),
        };
        let node = Node::new(stage, vec![PortId { node: owner, port }], role, self.context.limits.partitions, design);
        self.nodes.insert(name, Node { is_added: true, waits_for: vec![owner], ..node });
    }

    fn planning<'b>(&'b mut self, stage: &'b Stage, links: &'b [PortId], inputs: &'b [Port]) -> Planning<'b> {
        let is_preview = self.shown.is_some();
        let is_sequential = false;
        Planning {
            stage,
            inputs,
            is_preview,
            is_sequential,
            links,
            nodes: &self.nodes,
            connectors: &mut self.registry.connectors,
        }
    }

    /// With the reshaping of a target's input.
    fn design(
        &mut self,
        vertex: &Vertex,
        stage: &Stage,
        links: &[PortId],
        inputs: &mut [Port],
    ) -> Result<(Design, Option<Reshape>)> {
        let options = vertex.spec.options(&self.job.parameters);
        let mut reshape = None;
        let design = match vertex.kind.role {
            Role::Source(connector) => {
                let mut stage = stage.clone();
                if self.registry.connectors[connector].is_incremental(vertex.spec.options(&self.job.parameters))? {
                    stage.destinations = self.destinations(&stage.name)?;
                }
                stage.fills_new_columns = self.fills_new_columns(vertex.spec)?;
                let found = self.expected_columns(vertex.spec)?;
                let expected = self.expected.entry(stage.name.clone()).or_insert(found);
                self.registry.connectors[connector].source(options, &stage, expected)?
            }
            Role::Target(connector) => {
                reshape =
                    Reshape::of(&inputs[0], &vertex.spec.common)?.inspect(|reshape| reshape.alter(&mut inputs[0]));
                let stage = &Stage { direct_input: self.direct_input(links[0], reshape.as_ref()), ..stage.clone() };
                let own_options = vertex.spec.options(&self.job.parameters);
                let whole_input = match self.registry.connectors[connector].needs_whole_input(own_options)? {
                    true => WholeInput::plan(&self.planning(stage, links, inputs))?,
                    false => WholeInput::default(),
                };
                self.registry.connectors[connector].target(options, stage, &inputs[0], whole_input)?
            }
            Role::Processor(design) => design(
                options,
                Planning { is_sequential: vertex.spec.common.sequential, ..self.planning(stage, links, inputs) },
            )?,
        };
        Ok((design, reshape))
    }

    fn tally(&self, Vertex { spec, kind, links }: &Vertex, stage: &Stage) -> Tally {
        if spec.common.max_rejects.is_some() && !stage.rejects_are_read {
            self.context.warnings.add(
                &spec.name,
                Code::IgnoredOption,
                "max_rejects has no effect: with no reader, one reject fails the job",
            );
        }
        let output_is_unread = matches!(kind.role, Role::Source(_)) && !self.is_read(spec, None);
        // A share is one of all workers' rows, which only the coordinator knows.
        let applies =
            |limit: &RowLimit| self.shown.is_none() && !(self.is_on_worker && matches!(limit, RowLimit::Percent(_)));
        let tally = Tally::new(output_is_unread, stage.rejects_are_read, spec.common.max_rejects.filter(applies));
        if matches!(kind.role, Role::Processor(_)) && !links.is_empty() { tally.counting_input() } else { tally }
    }
}

fn describe(port: &Port) -> impl Iterator<Item = Fact> + use<> {
    let column = |column: &Column| format!("{} {}", column.name, column.declaration());
    let columns = port.schema.columns().iter().map(column).collect::<Vec<_>>().join("\n");
    let order = match port.sorted_by.as_slice() {
        [] => if port.is_ordered { "kept" } else { "none" }.to_owned(),
        keys => format!("by {}", names::list(keys.iter().map(SortKey::to_string))),
    };
    port.name.clone().map(|name| ("port", name)).into_iter().chain([("order", order), ("columns", columns)])
}
