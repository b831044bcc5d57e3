//! What the coordinator tells the workers of a job. It holds no secret: a stage that has one is not theirs.

use std::path::PathBuf;

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use longshore_job::{Excerpt, Job, Mentions};
use longshore_model::context::{Context, Limits, NamedConnection};
use longshore_model::distributed::Payload;
use longshore_model::secret::{Secret, holds_password};
use longshore_model::{Column, Error, Result};
use serde::{Deserialize, Serialize};

use super::{Boundary, Crossing, Member, Place, Site};
use crate::plan::{Node, Plan, PlannedLink, PortId};
use crate::planner::distribute;
use crate::registry::Role;
use crate::stages::{OrderNeed, Port, Projection};

#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub(crate) job: Excerpt,
    /// All of the plan's, in its order.
    pub(crate) stages: Vec<AssignedStage>,
    pub(crate) boundaries: Vec<Boundary>,
    pub(crate) workers: usize,
    folder: PathBuf,
    started_at: DateTime<Utc>,
    /// Each with its URL, the variable that has its password, and its folder.
    connections: IndexMap<String, (String, Option<String>, PathBuf)>,
    limits: Limits,
    /// What the user has chosen for the run, in place of each worker's own.
    pub partitions: Option<usize>,
    pub memory: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AssignedStage {
    pub name: String,
    pub place: Place,
    /// Whether the coordinator takes it back if a worker cannot plan it: a target, or a source that is no file.
    pub is_optional: bool,
    pub inputs: Vec<(PortId, PlannedLink)>,
    /// As the operator makes them, and as other stages see them.
    pub ports: Vec<Port>,
    pub outputs: Vec<Port>,
    pub wanted_of_ports: Vec<Projection>,
    pub order_of_ports: Vec<OrderNeed>,
    pub can_wait: Vec<bool>,
    pub source_bytes: Option<u64>,
    pub expected: Vec<Column>,
    /// Only a source that workers read has these two.
    pub findings: Option<Payload>,
    pub fingerprint: Vec<String>,
}

/// What a worker has to give.
#[derive(Clone)]
pub struct Machine {
    pub partitions: usize,
    pub memory: usize,
    pub spill_folder: PathBuf,
}

impl Plan {
    /// Distributes the stages of `job`, whose plan this is, among workers of these names. Those that are `kept` stay on
    /// the coordinator. It may be called again, and the last call counts.
    pub fn assign(&mut self, job: &Job, workers: &[String], kept: &[String]) -> Result<Assignment> {
        self.boundaries = distribute(&mut self.nodes, job, workers, kept)?;
        let member = Member::new(Site::Coordinator, workers.len(), &self.boundaries);
        let is_away = |(position, node): &(usize, &Node)| {
            node.place != Place::COORDINATOR || member.has(Crossing::Unwritten(*position))
        };
        let away = self.nodes.iter().enumerate().filter(is_away);
        let away: Vec<_> = away.filter_map(|(_, node)| job.stage(&node.stage.name)).collect();
        let context = &self.context;
        let mentions = Mentions::of(job, &away);
        let absolute = |folder: &PathBuf| {
            std::path::absolute(folder.join("."))
                .map_err(|error| Error::new(error).context("cannot find the job's folder"))
        };
        let mut connections = IndexMap::new();
        for (name, NamedConnection { url, password_env, folder }) in &context.connections {
            if mentions.has_word(name) && !holds_password(url.expose()) {
                connections.insert(name.clone(), (url.expose().to_owned(), password_env.clone(), absolute(folder)?));
            }
        }
        Ok(Assignment {
            job: Excerpt::of(job, &away),
            stages: self.nodes.iter().map(AssignedStage::of).collect::<Result<_>>()?,
            boundaries: self.boundaries.clone(),
            workers: workers.len(),
            folder: absolute(&context.folder)?,
            started_at: context.started_at,
            connections,
            limits: context.limits,
            partitions: None,
            memory: None,
        })
    }
}

impl AssignedStage {
    fn of(node: &Node) -> Result<Self> {
        let away = (node.place != Place::COORDINATOR).then_some(&node.operator);
        Ok(Self {
            name: node.stage.name.clone(),
            place: node.place,
            is_optional: match node.role {
                Role::Source(_) => !node.reads_regular_files,
                Role::Target(_) => true,
                Role::Processor(_) => false,
            },
            inputs: node.inputs.iter().copied().zip(node.stage.inputs.clone()).collect(),
            ports: node.ports.clone(),
            outputs: (0..node.ports.len()).map(|port| node.output(port)).collect(),
            wanted_of_ports: node.wanted_of_ports.clone(),
            order_of_ports: node.order_of_ports.clone(),
            can_wait: node.can_wait.clone(),
            source_bytes: node.source_bytes,
            expected: node.expected.clone(),
            findings: away.map_or(Ok(None), |operator| operator.findings())?,
            fingerprint: away.map(|operator| operator.fingerprint()).unwrap_or_default(),
        })
    }
}

impl Assignment {
    /// The sizes of batches and rows are the coordinator's, so that all machines cut a file alike and refuse the same.
    pub(crate) fn context(&self, job: &Job, machine: &Machine) -> Context {
        let limits = Limits {
            partitions: self.partitions.unwrap_or(machine.partitions).max(1),
            memory: self.memory.map_or(machine.memory, |memory| memory.min(machine.memory)),
            ..self.limits
        };
        let connections = self.connections.clone().into_iter().map(|(name, (url, password_env, folder))| {
            (name, NamedConnection { url: Secret::new(url), password_env, folder })
        });
        Context {
            job: job.name.clone(),
            folder: self.folder.clone(),
            started_at: self.started_at,
            zone: job.zone,
            parameters: job.parameters.clone(),
            functions: job.functions.clone(),
            connections: connections.collect(),
            spill_folder: machine.spill_folder.clone(),
            ..Context::new(limits)
        }
    }
}
