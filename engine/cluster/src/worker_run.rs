//! One run on a worker: the thread that plans and runs its stages, and what serves its tasks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use futures::channel::mpsc::UnboundedSender;
use futures::channel::oneshot;
use futures::future::{FutureExt, TryFutureExt};
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};
use longshore_runtime::cluster::{Site, WorkerPlan};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::control::{Enlistment, Event, run_key};
use crate::executor::{Executor, LazyPeer};
use crate::peer::Peer;
use crate::{Address, Security, Worker, network_threads};

pub struct WorkerRun {
    pub cancel: CancellationToken,
    /// Set once the stages are planned. No task comes before.
    pub executor: OnceLock<Executor>,
    /// It takes the coordinator's tunnel, if that opens one.
    pub tunnel: Mutex<Option<oneshot::Sender<Peer>>>,
}

impl WorkerRun {
    /// Starts to plan, and sends `events` what comes of it.
    pub fn start(enlistment: Enlistment, worker: Arc<Worker>, events: UnboundedSender<Event>) -> Result<Arc<Self>> {
        let (tunnel, coordinator) = oneshot::channel();
        let coordinator = coordinator.map_err(|_| Error::cancelled()).boxed().shared();
        let run = Arc::new(Self {
            cancel: CancellationToken::new(),
            executor: OnceLock::new(),
            tunnel: Mutex::new(Some(tunnel)),
        });
        let running = run.clone();
        let thread = std::thread::Builder::new().name("run".to_owned()).spawn(move || {
            // No one listens once the coordinator has gone.
            let tell = |event| _ = events.unbounded_send(event);
            let outcome = catch_unwind(AssertUnwindSafe(|| running.work(enlistment, coordinator, &worker, &tell)));
            if let Err(error) = outcome.unwrap_or_else(|_| Err(Error::internal("a run panicked"))) {
                tell(Event::Failed(error));
            }
        });
        thread.map(|_detached| run).map_err(|error| Error::new(error).context("cannot start a thread"))
    }

    /// The log has no error's text, which may quote the user's data.
    fn work(
        &self,
        Enlistment { run, worker, workers, assignment }: Enlistment,
        coordinator: LazyPeer,
        Worker { machine, registry, log, security, .. }: &Worker,
        tell: &(impl Fn(Event) + Sync),
    ) -> Result<()> {
        let mut plan = WorkerPlan::new(assignment, worker, machine, registry(), self.cancel.clone())?;
        let others = workers
            .into_iter()
            .enumerate()
            .filter(|(other, _)| *other != worker)
            .map(|(other, address)| (Site::Worker(other), when_needed(address, run, other, security.clone())));
        let others = others.chain([(Site::Coordinator, coordinator)]);
        let executor = Executor::new(Site::Worker(worker), plan.tasks.clone(), others)?;
        self.executor.get_or_init(|| executor);
        tell(Event::Planned { partitions: plan.partitions(), declined: std::mem::take(&mut plan.declined) });
        // A job that is only checked goes no further.
        if !plan.wait_for_start() {
            return Ok(());
        }
        let run = format!("job {:?}, run {run}", plan.job());
        log(&format!("{run}: started"));
        let last = plan.run(|report| tell(Event::Reported(report)));
        let outcome = match &last.outcome {
            Some(Err(error)) if error.is_cancelled() => "stopped",
            Some(Err(_)) => "failed",
            _ => "finished",
        };
        log(&format!("{run}: {outcome}"));
        tell(Event::Reported(last));
        Ok(())
    }
}

/// The connection is made in a task of its own, so that it goes on if the first to ask for it gives up.
fn when_needed(address: Address, run: Uuid, worker: usize, security: Security) -> LazyPeer {
    let connect = async move { Peer::connect(&address, &run_key(run, worker), &security).await };
    let connect = connect.map_err(|error| error.context("another worker"));
    async move { network_threads()?.spawn(connect).await.map_err(Error::internal)? }.boxed().shared()
}
