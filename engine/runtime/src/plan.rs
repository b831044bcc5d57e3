//! A job that has passed every check and has changed nothing yet.

use std::sync::Arc;

use longshore_job::Link;
use longshore_model::Column;
use longshore_model::connector::{Fact, Transaction};
use longshore_model::context::Context;
use longshore_model::distributed::Distribution;
use longshore_model::state::Store;
use serde::{Deserialize, Serialize};

use crate::cluster::{Boundary, Place, Workers};
use crate::exchange::Exchange;
use crate::flow::Gate;
use crate::registry::Role;
use crate::stages::reshape::Reshape;
use crate::stages::{Design, Operator, OrderNeed, PersistentState, Placement, Port, PortRole, Projection, Traces};
use crate::tally::Tally;

pub struct Plan {
    pub(crate) context: Arc<Context>,
    /// Upstream first.
    pub(crate) nodes: Vec<Node>,
    /// In the order of their commit.
    pub(crate) transactions: Vec<Box<dyn Transaction>>,
    /// The table that keeps the job's state, for as long as the job needs it.
    pub(crate) state: Option<Arc<dyn Store>>,
    /// The link that a preview shows.
    pub(crate) shown: Option<PortId>,
    pub(crate) workers: Option<Arc<dyn Workers>>,
    /// Where rows change machines, if the plan has been assigned to workers.
    pub(crate) boundaries: Vec<Boundary>,
}

/// What the user is shown of a stage.
#[derive(Clone)]
pub struct PlannedStage {
    pub name: String,
    pub kind: &'static str,
    pub inputs: Vec<PlannedLink>,
    pub facts: Vec<Fact>,
    pub tally: Arc<Tally>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PlannedLink {
    pub link: Link,
    /// Its rows are only consulted, as a lookup does.
    pub is_reference: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct PortId {
    pub node: usize,
    pub port: usize,
}

pub(crate) struct Node {
    pub stage: PlannedStage,
    pub inputs: Vec<PortId>,
    /// As the operator makes them.
    pub ports: Vec<Port>,
    pub carries: Vec<PortRole>,
    pub traces: Traces,
    pub written: Vec<(usize, Column)>,
    pub lasting: PersistentState,
    pub role: Role,
    /// Whether it is a target that a processor has added.
    pub is_added: bool,
    pub partitions: usize,
    pub placement: Placement,
    /// What `partition` and `collect` do to each link under `input` or `inputs`; without those, to the main port.
    pub exchanges: Vec<Exchange>,
    /// It applies to the main port, or to the input of a stage that has none.
    pub reshape: Option<Reshape>,
    /// The nodes that must end before this one starts.
    pub waits_for: Vec<usize>,
    /// The nodes that must end before this target publishes the rows that it has staged.
    pub publishes_after: Vec<usize>,
    pub reads_regular_files: bool,
    /// For each input, whether it may be left standing. The list is empty if none may.
    pub can_wait: Vec<bool>,
    /// The size of the sources that its rows come from, if all of them know theirs.
    pub source_bytes: Option<u64>,
    /// What it uses of its first input. Empty for everything.
    pub wanted: Projection,
    /// What is used of each of `ports`.
    pub wanted_of_ports: Vec<Projection>,
    /// The columns of the tables that a source's rows go straight to.
    pub expected: Vec<Column>,
    /// How much is seen of the order of each of `ports`, and how much it therefore needs of each input's.
    pub order_of_ports: Vec<OrderNeed>,
    pub order_of_inputs: Vec<OrderNeed>,
    /// Whether it is a source that leaves out rows by a test of its reader's.
    pub is_tested: bool,
    /// How far it could be spread, unless its operator knows better.
    pub distribution: Distribution,
    pub chooses_partitions: bool,
    /// Whether its result, or a later one, shows which of its partitions a row was in.
    pub shows_partitions: bool,
    pub place: Place,
    /// Opens when it has ended well, on all of its machines.
    pub ended: Gate,
    pub operator: Box<dyn Operator>,
}

impl Node {
    /// The design's facts follow the stage's.
    pub fn new(mut stage: PlannedStage, inputs: Vec<PortId>, role: Role, partitions: usize, design: Design) -> Self {
        let Design { stored_bytes: source_bytes, reads_regular_files, chooses_partitions, .. } = design;
        let Design { ports, facts, placement, carries, traces, written, lasting, distribution, operator, .. } = design;
        let (is_added, exchanges, reshape, waits_for, wanted) = Default::default();
        let (wanted_of_ports, expected, shows_partitions, ended) = Default::default();
        stage.facts.extend(facts);
        Self {
            stage,
            inputs,
            ports,
            carries,
            traces,
            written,
            lasting,
            role,
            is_added,
            partitions,
            placement,
            exchanges,
            reshape,
            waits_for,
            publishes_after: Vec::new(),
            reads_regular_files,
            can_wait: Vec::new(),
            source_bytes,
            wanted,
            wanted_of_ports,
            expected,
            order_of_ports: Vec::new(),
            order_of_inputs: Vec::new(),
            is_tested: false,
            distribution,
            chooses_partitions,
            shows_partitions,
            place: Place::COORDINATOR,
            ended,
            operator,
        }
    }

    fn described(&self) -> PlannedStage {
        let mut stage = self.stage.clone();
        if let Some(instead) = self.operator.instead_of_sorting() {
            let place = stage.facts.iter().position(|(topic, _)| *topic == "sort").unwrap_or(stage.facts.len());
            stage.facts.retain(|(topic, _)| *topic != "sort");
            stage.facts.insert(place, ("sort", instead));
            for (_, order) in stage.facts.iter_mut().filter(|(topic, _)| *topic == "order") {
                order.push_str(", as far as a later stage can see");
            }
        }
        stage
    }

    pub fn main_port(&self) -> Option<usize> {
        self.ports.iter().position(|port| port.name.is_none())
    }

    pub fn carries(&self, port: usize) -> PortRole {
        self.carries.get(port).copied().unwrap_or(PortRole::Rows)
    }

    /// How far it could be spread over so many workers.
    pub fn distribution(&self, workers: usize) -> Distribution {
        match self.distribution {
            Distribution::Coordinator(_) => self.distribution,
            designed => self.operator.distribution(workers).unwrap_or(designed),
        }
    }

    /// Its inputs that are not references.
    pub fn row_inputs(&self) -> impl Iterator<Item = PortId> {
        self.inputs.iter().zip(&self.stage.inputs).filter(|(_, link)| !link.is_reference).map(|(input, _)| *input)
    }

    /// The port as other stages see it.
    pub fn output(&self, port: usize) -> Port {
        let mut output = self.ports[port].clone();
        if output.name.is_none() {
            self.exchanges.iter().filter(|_| self.inputs.is_empty()).for_each(|exchange| exchange.alter(&mut output));
            self.reshape.iter().for_each(|reshape| reshape.alter(&mut output));
        }
        output
    }
}

impl Plan {
    /// Upstream first.
    pub fn stages(&self) -> Vec<PlannedStage> {
        self.nodes.iter().map(Node::described).collect()
    }

    /// What a run publishes, in order.
    pub fn commits(&self) -> Vec<String> {
        self.transactions.iter().map(|transaction| transaction.describe()).collect()
    }
}
