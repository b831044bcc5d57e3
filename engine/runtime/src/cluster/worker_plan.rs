//! A worker's stages of a run.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use longshore_model::context::{CancellationToken, Context};
use longshore_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::ledger::Reporter;
use super::{Assignment, Machine, Member, Report, Site, Tasks};
use crate::plan::Node;
use crate::planner::plan_on_worker;
use crate::registry::Registry;
use crate::starting::Links;
use crate::task_group::{supervise_with, wait};

/// The coordinator may be waiting to hear that a stage has ended.
const LOOK_EVERY: Duration = Duration::from_millis(5);
const REPORT_EVERY: Duration = Duration::from_millis(250);

pub struct WorkerPlan {
    context: Arc<Context>,
    member: Member,
    nodes: Vec<Node>,
    pub tasks: Arc<Tasks>,
    /// The plan cannot run unless there are none.
    pub declined: Vec<Declined>,
}

/// A source or target that a worker cannot reach, and that the coordinator can take back.
#[derive(Clone, Serialize, Deserialize)]
pub struct Declined {
    pub stage: String,
    pub cause: Error,
}

impl WorkerPlan {
    /// Checks that this machine sees what the coordinator does. `cancel` stops the planning and the run.
    pub fn new(
        assignment: Assignment,
        worker: usize,
        machine: &Machine,
        registry: Registry,
        cancel: CancellationToken,
    ) -> Result<Self> {
        let job = assignment.job.clone().into_job()?;
        let context = Arc::new(Context { cancel, ..assignment.context(&job, machine) });
        let tasks = Tasks::new(&context)?;
        let member = Member::new(Site::Worker(worker), assignment.workers, &assignment.boundaries);
        let member = Member { tasks: Some(tasks.clone()), ..member };
        let (nodes, declined) = plan_on_worker(&job, assignment.stages, &member, registry, &context)?;
        Ok(Self { context, member, nodes, tasks, declined })
    }

    pub fn job(&self) -> &str {
        &self.context.job
    }

    pub fn partitions(&self) -> usize {
        self.context.limits.partitions
    }

    /// Waits for the first task, and returns false if the run is stopped before that. Every worker gets one.
    pub fn wait_for_start(&self) -> bool {
        wait(self.tasks.first.opened(&self.context)).is_ok()
    }

    /// Runs each stage once its task has come. Gives the last report, which has the outcome.
    pub fn run(self, report: impl Fn(Report) + Send) -> Report {
        let Self { context, member, nodes, .. } = self;
        let reporter = &Reporter::new(&nodes, &member, &context);
        let (running, has_ended) = mpsc::channel::<()>();
        let keep_reporting = move || {
            let mut ended = 0;
            let mut last = Instant::now();
            while has_ended.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                if reporter.ended() > ended || last.elapsed() > REPORT_EVERY {
                    (ended, last) = (reporter.ended(), Instant::now());
                    report(reporter.report(None));
                }
            }
        };
        let links = Links::new(member, None);
        let outcome = std::thread::scope(|scope| {
            let _running = running;
            let reporting = std::thread::Builder::new().name("reports".to_owned()).spawn_scoped(scope, keep_reporting);
            reporting.map_err(|error| Error::new(error).context("cannot start a thread"))?;
            supervise_with(&context, Error::cancelled(), move |task_group| links.start(nodes, task_group).map(drop))
        });
        reporter.report(Some(outcome))
    }
}
