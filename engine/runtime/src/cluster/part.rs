//! A worker's part of a run.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use longshore_model::context::{CancellationToken, Context};
use longshore_model::{Error, Result};

use super::ledger::Reporter;
use super::{Assignment, Machine, Member, Network, Report, Site, Tickets};
use crate::plan::Node;
use crate::planner::plan_part;
use crate::registry::Registry;
use crate::starting::Links;
use crate::task_group::supervise_part;

/// The coordinator may be waiting to hear that a stage has ended.
const LOOK_EVERY: Duration = Duration::from_millis(5);
const REPORT_EVERY: Duration = Duration::from_millis(250);

pub struct Part {
    context: Arc<Context>,
    member: Member,
    nodes: Vec<Node>,
}

impl Part {
    /// Checks that this machine sees what the coordinator does. `cancel` stops the planning and the run.
    pub fn plan(
        assignment: Assignment,
        worker: usize,
        machine: &Machine,
        registry: Registry,
        cancel: CancellationToken,
    ) -> Result<Self> {
        let job = assignment.job.clone().into_job()?;
        let context = Arc::new(Context { cancel, ..assignment.context(&job, machine) });
        let member = Member { site: Site::Worker(worker), workers: assignment.workers, network: None };
        let nodes = plan_part(&job, assignment.stages, &member, registry, &context)?;
        Ok(Self { context, member, nodes })
    }

    pub fn job(&self) -> &str {
        &self.context.job
    }

    pub fn partitions(&self) -> usize {
        self.context.limits.partitions
    }

    /// Gives the last report, which has the outcome.
    pub fn run(self, network: Arc<dyn Network>, tickets: Tickets, report: impl Fn(Report) + Send) -> Report {
        let Self { context, member, nodes } = self;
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
        let links = Links::new(Member { network: Some(network), ..member }, None, tickets);
        let outcome = std::thread::scope(|scope| {
            let _running = running;
            let reporting = std::thread::Builder::new().name("reports".to_owned()).spawn_scoped(scope, keep_reporting);
            reporting.map_err(|error| Error::new(error).context("cannot start a thread"))?;
            supervise_part(&context, Error::cancelled(), move |task_group| links.start(nodes, 0, task_group).map(drop))
        });
        reporter.report(Some(outcome))
    }
}
