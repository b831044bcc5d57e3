//! Running a plan to its commit, or for a preview.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use longshore_model::context::Context;
use longshore_model::messages::Code;
use longshore_model::{Error, Result, SchemaRef, names};

use crate::cluster::{Boundary, Crossing, Ledger, Member, Place, Site, Tasks, Workers, cut};
use crate::commit::{self, Failure};
use crate::phases::Phases;
use crate::plan::{Node, Plan, PlannedStage};
use crate::stages::RemoteOperator;
use crate::starting::Links;
use crate::task_group::{TaskGroup, supervise, wait};

impl Plan {
    /// Moves the rows and commits them. The context's token stops it. `before_commit` is called when all else is
    /// ready, and its error undoes the run.
    pub fn run(self, phases: &mut Phases, before_commit: impl FnOnce() -> Result<()>) -> Result<(), Failure> {
        let stages = self.stages();
        let Self { context, nodes, mut transactions, workers, boundaries, state, .. } = self;
        let begun = phases.time("begin", || {
            state.iter().try_for_each(|table| table.get_ready())?;
            transactions.iter_mut().try_for_each(|transaction| transaction.begin())
        });
        let work = begun.and_then(|()| {
            let own = workers.clone();
            phases.time("move", || supervise(&context, move |task_group| start(nodes, own, &boundaries, task_group)))
        });
        // Their reads may hold locks that a rollback needs.
        workers.into_iter().for_each(|workers| workers.stop());
        let work = work.and_then(|()| judge(&stages, &context));
        let last_phase = if work.is_ok() { "commit" } else { "rollback" };
        phases.time(last_phase, || commit::conclude(work, before_commit, &mut transactions, &context))
    }

    /// Has the stages that [`Self::assign`] gave away run by these workers.
    pub fn share_with(&mut self, workers: Arc<dyn Workers>) {
        self.workers = Some(workers);
    }

    /// The columns of the link that this was planned for.
    pub fn shown_schema(&self) -> Result<SchemaRef> {
        let shown = self.shown.ok_or_else(|| Error::internal("the plan is not for a preview"))?;
        Ok(self.nodes[shown.node].output(shown.port).schema)
    }

    /// The first `count` rows of the link that this was planned for.
    pub fn preview(self, count: usize) -> Result<(SchemaRef, Vec<RecordBatch>)> {
        let schema = self.shown_schema()?;
        let (sender, first_rows) = mpsc::channel();
        let context = Arc::clone(&self.context);
        let outcome = supervise(&self.context, move |task_group| {
            let flow = Links::new(Member::alone(), self.shown).start(self.nodes, task_group)?;
            let flow = flow.ok_or_else(|| Error::internal("the link has no rows"))?;
            let mut rows = flow.collect();
            let mut batches = Vec::new();
            let mut wanted = count;
            while wanted > 0
                && let Some(batch) = wait(rows.try_next())?
            {
                let taken = batch.num_rows().min(wanted);
                batches.push(batch.slice(0, taken));
                wanted -= taken;
            }
            sender.send(batches).map_err(|_| Error::cancelled())?;
            context.cancel.cancel();
            Ok(())
        });
        first_rows
            .try_recv()
            .map(|batches| (schema, batches))
            .map_err(|_| outcome.err().unwrap_or_else(Error::cancelled))
    }
}

/// Whether the messages of stages that have all succeeded let the job commit.
fn judge(stages: &[PlannedStage], context: &Context) -> Result<()> {
    for PlannedStage { name, tally, .. } in stages {
        if let rejected @ 1.. = tally.counts().rejected {
            context.warnings.add(name, Code::RejectedRows, format!("rejected {}", names::counted(rejected, "row")));
        }
    }
    context.warnings.verdict()
}

fn start(
    mut nodes: Vec<Node>,
    workers: Option<Arc<dyn Workers>>,
    boundaries: &[Boundary],
    task_group: &TaskGroup,
) -> Result<()> {
    let member = match workers {
        Some(workers) => start_workers(&mut nodes, &*workers, boundaries, task_group)?,
        None => Member::alone(),
    };
    Links::new(member, None).start(nodes, task_group).map(drop)
}

/// Fixes the moment that the workers' sources read as of, and has the pipelines run.
fn start_workers(
    nodes: &mut [Node],
    workers: &dyn Workers,
    boundaries: &[Boundary],
    task_group: &TaskGroup,
) -> Result<Member> {
    let partitions = workers.partitions();
    let tasks = Tasks::new(&task_group.context)?;
    let member = Member { tasks: Some(tasks.clone()), ..Member::new(Site::Coordinator, partitions.len(), boundaries) };
    let mut tickets = HashMap::new();
    for (position, node) in nodes.iter_mut().enumerate() {
        if node.place == Place::COORDINATOR || member.has(Crossing::Splits(position)) {
            continue;
        }
        let task_group = task_group.for_stage(&node.stage.name);
        let _entered = task_group.enter();
        let operator = std::mem::replace(&mut node.operator, Box::new(RemoteOperator));
        let lease = operator.lend(partitions.iter().sum(), node.stage.tally.progress.clone());
        let Some((ticket, held)) = lease.map_err(|error| error.in_stage(&node.stage.name))? else { continue };
        tickets.insert(position, ticket);
        if let Some(held) = held {
            task_group.spawn_thread_after(Some(node.ended.clone()), move || {
                drop(held);
                Ok(())
            })?;
        }
    }
    let ledger = Ledger::open(nodes, &member, task_group);
    workers.start(cut(nodes, &member.boundaries, tickets), tasks, ledger).map(|()| member)
}
