//! One run on a worker: its lanes, and the thread that plans and runs its part.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc as blocking};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::SinkExt;
use futures::channel::mpsc::{self, Receiver, Sender, UnboundedSender};
use futures::future::{BoxFuture, FutureExt, Shared};
use futures::stream::{self, StreamExt, TryStreamExt};
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};
use longshore_runtime::cluster::{Assignment, Batches, Lane, Network, Part, Site, Tickets};
use parking_lot::Mutex;

use crate::call::{Event, PartId, Request};
use crate::peer::Peer;
use crate::worker::Host;
use crate::{Address, Worker, network_threads};

/// A batch, and the end of its turn.
const LANE_CAPACITY: usize = 2;

type Ends = (Option<Sender<RecordBatch>>, Option<Receiver<RecordBatch>>);

pub struct WorkerRun {
    id: PartId,
    cancel: CancellationToken,
    start: Mutex<Option<blocking::Sender<Tickets>>>,
    lanes: Mutex<HashMap<Lane, Ends>>,
    /// Each connects when it is first needed.
    peers: Vec<Shared<BoxFuture<'static, Result<Peer>>>>,
}

impl WorkerRun {
    /// Starts to plan, and sends `events` what comes of it.
    pub fn admit(
        id: PartId,
        assignment: Assignment,
        workers: &[Address],
        host: &Arc<Host>,
        events: UnboundedSender<Event>,
    ) -> Result<Arc<Self>> {
        let peer = |(worker, address): (usize, &Address)| {
            let address = address.clone();
            let security = host.worker.security.clone();
            let connect = async move { Peer::connect(address, PartId { worker, ..id }, &security).await };
            async move { network_threads()?.spawn(connect).await.map_err(Error::internal)? }.boxed().shared()
        };
        let (start, started) = blocking::channel();
        let worker_run = Arc::new(Self {
            id,
            cancel: CancellationToken::new(),
            start: Mutex::new(Some(start)),
            lanes: Mutex::default(),
            peers: workers.iter().enumerate().map(peer).collect(),
        });
        let own = worker_run.clone();
        let host = host.clone();
        let thread = std::thread::Builder::new().name("part".to_owned()).spawn(move || {
            // No one listens once the coordinator has gone.
            let tell = |event| _ = events.unbounded_send(event);
            let outcome = catch_unwind(AssertUnwindSafe(|| own.work(assignment, &started, &host.worker, &tell)));
            if let Err(error) = outcome.unwrap_or_else(|_| Err(Error::internal("a part panicked"))) {
                tell(Event::Failed(error));
            }
        });
        thread.map(|_detached| worker_run).map_err(|error| Error::new(error).context("cannot start a thread"))
    }

    /// The log has no error's text, which may quote the user's data.
    fn work(
        self: Arc<Self>,
        assignment: Assignment,
        started: &blocking::Receiver<Tickets>,
        Worker { machine, registry, log, .. }: &Worker,
        tell: &(impl Fn(Event) + Sync),
    ) -> Result<()> {
        let part = Part::plan(assignment, self.id.worker, machine, registry(), self.cancel.clone())?;
        tell(Event::Planned { partitions: part.partitions() });
        let Ok(tickets) = started.recv() else { return Ok(()) };
        let run = format!("job {:?}, run {}", part.job(), self.id.run);
        log(&format!("{run}: started"));
        let last = part.run(self, tickets, |report| tell(Event::Reported(report)));
        let outcome = match &last.outcome {
            Some(Err(error)) if error.is_cancelled() => "stopped",
            Some(Err(_)) => "failed",
            _ => "finished",
        };
        log(&format!("{run}: {outcome}"));
        tell(Event::Reported(last));
        Ok(())
    }

    pub fn start(&self, tickets: Tickets) {
        self.start.lock().take().into_iter().for_each(|start| _ = start.send(tickets.clone()));
    }

    pub fn stop(&self) {
        self.start.lock().take();
        self.cancel.cancel();
    }

    fn with_ends<T>(&self, lane: Lane, take: impl FnOnce(&mut Ends) -> Option<T>) -> Result<T> {
        let open = || {
            let (sender, receiver) = mpsc::channel(LANE_CAPACITY);
            (Some(sender), Some(receiver))
        };
        take(self.lanes.lock().entry(lane).or_insert_with(open)).ok_or_else(|| Error::internal("a lane is used twice"))
    }

    /// The batches that are put into a lane on this machine.
    pub fn drain(&self, lane: Lane) -> Result<Batches> {
        Ok(self.with_ends(lane, |(_, receiver)| receiver.take())?.map(Ok).boxed())
    }

    /// A lane loses its reader only when the run fails, which is reported by itself.
    pub fn deliver(&self, lane: Lane, batches: Vec<RecordBatch>) -> Result<Batches> {
        let sender = self.with_ends(lane, |(sender, _)| sender.clone())?;
        Ok(stream::iter(batches).map(Ok).forward(sender).into_stream().flat_map(|_| stream::empty()).boxed())
    }
}

impl Network for WorkerRun {
    fn send(&self, lane: Lane, batches: Batches) -> BoxFuture<'static, Result<()>> {
        let sender = self.with_ends(lane, |(sender, _)| sender.take());
        async move { batches.forward(sender?.sink_map_err(|_| Error::cancelled())).await }.boxed()
    }

    fn receive(&self, lane: Lane, schema: SchemaRef) -> Batches {
        let Site::Worker(worker) = lane.from else { return stream::iter([self.drain(lane)]).try_flatten().boxed() };
        let peer = self.peers.get(worker).cloned();
        let fetch = async move {
            let peer = peer.ok_or_else(|| Error::internal("a lane comes from no worker"))?.await;
            Ok::<_, Error>(peer.map_err(|error| error.context("another worker"))?.call(
                Request::Fetch(lane),
                schema,
                Vec::new(),
            ))
        };
        stream::once(fetch).try_flatten().boxed()
    }
}
