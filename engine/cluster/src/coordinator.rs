//! The workers of one run, from its coordinator's side.

use std::sync::Arc;
use std::time::Duration;

use datafusion_distributed::display_plan_ascii;
use futures::future::{FutureExt, join_all, ready, try_join_all};
use futures::stream::{self, StreamExt, TryStreamExt};
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};
use longshore_runtime::cluster::{Assignment, Declined, Ledger, Pipeline, Place, Site, Tasks, Workers};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::task::{JoinHandle, JoinSet};
use tonic::Streaming;
use tonic::codegen::Bytes;
use uuid::Uuid;

use crate::control::{Enlistment, Event, RUN, decode, encode, run_key};
use crate::executor::Executor;
use crate::peer::{Peer, SILENT, TIMEOUT, cause, refusal, unreachable};
use crate::pipeline_exec::from_fusion;
use crate::{Address, Security, network_threads, plan, tunnel};

/// How long a failed run waits for its workers' counts.
const LAST_REPORTS: Duration = Duration::from_secs(2);

pub enum Gathered {
    Ready(WorkerGroup),
    /// The job has to be assigned again without these stages. Each cause names its worker.
    Declined(Vec<Declined>),
}

/// Dropping it ends the run on every worker.
pub struct WorkerGroup {
    threads: &'static Runtime,
    partitions: Vec<usize>,
    stop: CancellationToken,
    /// Before the start.
    waiting: Mutex<Vec<Call>>,
    /// Each gives back its call after the last report: other workers may not have fetched all of that one's rows yet.
    listeners: Mutex<Vec<JoinHandle<Call>>>,
    /// The plan, and the tunnels to its tasks on this machine.
    running: Mutex<JoinSet<()>>,
}

/// The call that keeps a run on one worker.
struct Call {
    address: Address,
    peer: Peer,
    events: Streaming<Bytes>,
}

impl WorkerGroup {
    /// Has each worker plan its stages. No row moves yet, so an error is a refusal.
    pub fn gather(workers: &[Address], security: &Security, assignment: &Assignment) -> Result<Gathered> {
        let threads = network_threads()?;
        let run = Uuid::new_v4();
        let stop = CancellationToken::new();
        let enlist = async |worker: usize| {
            let enlistment = Enlistment { run, worker, workers: workers.to_vec(), assignment: assignment.clone() };
            let mut call = Call::open(&enlistment, security, stop.clone()).await?;
            let Event::Planned { partitions, declined } = call.next().await? else {
                return Err(Error::internal("a worker reported before it had planned"));
            };
            let named = |Declined { stage, cause }| Declined { stage, cause: call.in_its_name(cause) };
            let declined = Vec::from_iter(declined.into_iter().map(named));
            Ok((call, partitions, declined))
        };
        let enlisted = threads.block_on(try_join_all((0..workers.len()).map(enlist)))?;
        let (calls, partitions, declined): (Vec<_>, _, Vec<_>) = enlisted.into_iter().collect();
        let (listeners, running) = Default::default();
        let group = Self { threads, partitions, stop, waiting: Mutex::new(calls), listeners, running };
        let declined = declined.concat();
        Ok(if declined.is_empty() { Gathered::Ready(group) } else { Gathered::Declined(declined) })
    }

    /// Runs `work` until the group is stopped. Its error fails the run.
    fn spawn(&self, ledger: &Arc<Ledger>, work: impl Future<Output = Result<()>> + Send + 'static) {
        let ledger = ledger.clone();
        let work = work.map(move |outcome| outcome.unwrap_or_else(|cause| ledger.fail(cause)));
        self.running.lock().spawn_on(work, self.threads.handle());
    }
}

impl Call {
    async fn open(enlistment: &Enlistment, security: &Security, stop: CancellationToken) -> Result<Self> {
        let address = enlistment.workers[enlistment.worker].clone();
        let peer = Peer::connect(&address, &run_key(enlistment.run, enlistment.worker), security).await?;
        let until_stopped = stop.cancelled_owned().into_stream().flat_map(|()| stream::empty());
        let messages = stream::iter([encode(enlistment)?]).chain(until_stopped);
        let events = match tokio::time::timeout(TIMEOUT, peer.call(RUN, messages)).await {
            Ok(Ok(events)) => events,
            Ok(Err(status)) if refusal(&status).is_some() => return Err(peer.failure(&status)),
            Ok(Err(status)) => return Err(unreachable(&address, &cause(&status))),
            Err(_) => return Err(unreachable(&address, SILENT)),
        };
        Ok(Self { address, peer, events })
    }

    fn in_its_name(&self, error: Error) -> Error {
        error.context(format!("worker {}", self.address))
    }

    async fn next(&mut self) -> Result<Event> {
        let event = self.events.try_next().await.map_err(|status| self.peer.failure(&status))?;
        match decode(&event.ok_or_else(|| self.peer.lost("it has left the run"))?)? {
            Event::Failed(error) => Err(self.in_its_name(error)),
            event => Ok(event),
        }
    }

    async fn listen(&mut self, worker: usize, ledger: &Ledger) -> Result<()> {
        while let Event::Reported(report) = self.next().await? {
            let is_last = report.outcome.is_some();
            ledger.enter(worker, report);
            if is_last {
                return Ok(());
            }
        }
        Err(Error::internal("a worker has planned twice"))
    }
}

impl Workers for WorkerGroup {
    fn partitions(&self) -> Vec<usize> {
        self.partitions.clone()
    }

    fn start(&self, pipelines: Vec<Pipeline>, tasks: Arc<Tasks>, ledger: Arc<Ledger>) -> Result<()> {
        let calls = std::mem::take(&mut *self.waiting.lock());
        let peer =
            |(worker, call): (usize, &Call)| (Site::Worker(worker), ready(Ok(call.peer.clone())).boxed().shared());
        let executor = Executor::new(Site::Coordinator, tasks, calls.iter().enumerate().map(peer))?;
        if pipelines.iter().skip(1).any(|pipeline| pipeline.place == Place::COORDINATOR) {
            calls
                .iter()
                .for_each(|call| self.spawn(&ledger, tunnel::serve(call.peer.clone(), (*executor.library).clone())));
        }
        let context = executor.root_context()?;
        let workers = calls.len();
        self.spawn(&ledger, async move {
            let _executor = executor;
            let plan = plan::distributed(pipelines, workers).map_err(from_fusion)?;
            tracing::debug!("the physical plan is\n{}", display_plan_ascii(&*plan, false));
            let batches = plan.execute(0, context).map_err(from_fusion)?;
            batches.map_ok(drop).try_collect().await.map_err(from_fusion)
        });
        let listen = |(worker, mut call): (usize, Call)| {
            let ledger = ledger.clone();
            self.threads.spawn(async move {
                call.listen(worker, &ledger).await.unwrap_or_else(|cause| ledger.fail(cause));
                call
            })
        };
        *self.listeners.lock() = calls.into_iter().enumerate().map(listen).collect();
        Ok(())
    }

    fn stop(&self) {
        self.stop.cancel();
        let mut listeners = std::mem::take(&mut *self.listeners.lock());
        // The calls stay open until all have reported, so that no worker takes another for lost.
        let _calls =
            self.threads.block_on(async { tokio::time::timeout(LAST_REPORTS, join_all(&mut listeners)).await });
        listeners.iter().for_each(JoinHandle::abort);
        self.running.lock().abort_all();
        self.waiting.lock().clear();
    }
}

impl Drop for WorkerGroup {
    fn drop(&mut self) {
        self.stop.cancel();
        self.listeners.get_mut().iter().for_each(JoinHandle::abort);
    }
}
