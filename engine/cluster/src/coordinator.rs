//! The workers of one run, from its coordinator's side.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use futures::future::{BoxFuture, FutureExt, join_all, try_join_all};
use futures::stream::{self, StreamExt, TryStreamExt};
use longshore_model::{Error, Result};
use longshore_runtime::cluster::{Assignment, Batches, Lane, Ledger, Network, Site, Tickets, Workers};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use uuid::Uuid;

use crate::call::{Event, PartId, Request};
use crate::peer::Peer;
use crate::{Address, Security, network_threads};

/// How long a failed run waits for its workers' counts.
const LAST_WORDS: Duration = Duration::from_secs(2);
const MOST_DELIVERED_AT_ONCE: usize = 16;

/// Dropping it ends the run on every worker.
pub struct WorkerGroup {
    threads: &'static Runtime,
    peers: Vec<Peer>,
    partitions: Vec<usize>,
    /// Each worker's events, before the start.
    waiting: Mutex<Vec<Batches>>,
    /// Each gives back the events after the last report: other workers may not have fetched all of that one's rows yet.
    listeners: Mutex<Vec<JoinHandle<Batches>>>,
}

impl WorkerGroup {
    /// Has each worker plan its part. No row moves yet, so an error is a refusal.
    pub fn gather(workers: &[Address], security: &Security, assignment: &Assignment) -> Result<Self> {
        let threads = network_threads()?;
        let run = Uuid::new_v4();
        let enlist = async |(worker, address): (usize, &Address)| {
            let peer = Peer::connect(address.clone(), PartId { run, worker }, security).await?;
            let plan = Request::Plan { assignment: Box::new(assignment.clone()), workers: workers.to_vec() };
            let mut events = peer.call(plan, Event::schema(), Vec::new());
            let Event::Planned { partitions } = next(&peer, &mut events).await? else {
                return Err(Error::internal("a worker reported before it had planned"));
            };
            Ok((peer, partitions, events))
        };
        let enlisted = threads.block_on(try_join_all(workers.iter().enumerate().map(enlist)))?;
        let (peers, partitions, waiting): (_, _, Vec<_>) = enlisted.into_iter().collect();
        Ok(Self { threads, peers, partitions, waiting: Mutex::new(waiting), listeners: Mutex::default() })
    }

    fn peer(&self, site: Site) -> Result<Peer> {
        let peer = if let Site::Worker(worker) = site { self.peers.get(worker) } else { None };
        peer.cloned().ok_or_else(|| Error::internal("a lane leads to no worker"))
    }
}

async fn next(peer: &Peer, events: &mut Batches) -> Result<Event> {
    match Event::of(&events.try_next().await?.ok_or_else(|| peer.lost("it has left the run"))?)? {
        Event::Failed(error) => Err(error.context(format!("worker {}", peer.address))),
        event => Ok(event),
    }
}

async fn listen(worker: usize, peer: &Peer, events: &mut Batches, ledger: &Ledger) -> Result<()> {
    while let Event::Reported(report) = next(peer, events).await? {
        let is_last = report.outcome.is_some();
        ledger.enter(worker, report);
        if is_last {
            return Ok(());
        }
    }
    Err(Error::internal("a worker has planned twice"))
}

impl Network for WorkerGroup {
    fn send(&self, lane: Lane, batches: Batches) -> BoxFuture<'static, Result<()>> {
        let peer = self.peer(lane.to);
        let mut groups = batches.ready_chunks(MOST_DELIVERED_AT_ONCE);
        let deliver = async move {
            let peer = peer?;
            while let Some(group) = groups.next().await {
                peer.tell(Request::Deliver(lane.clone()), group.into_iter().collect::<Result<_>>()?).await?;
            }
            Ok(())
        };
        deliver.boxed()
    }

    fn receive(&self, lane: Lane, schema: SchemaRef) -> Batches {
        let batches = self.peer(lane.from).map(|peer| peer.call(Request::Fetch(lane), schema, Vec::new()));
        stream::iter([batches]).try_flatten().boxed()
    }
}

impl Workers for WorkerGroup {
    fn partitions(&self) -> Vec<usize> {
        self.partitions.clone()
    }

    fn start(&self, tickets: Tickets, ledger: Arc<Ledger>) {
        let waiting = std::mem::take(&mut *self.waiting.lock());
        let listeners = self.peers.iter().cloned().zip(waiting).enumerate().map(|(worker, (peer, mut events))| {
            let start = Request::Start(tickets.clone());
            let ledger = ledger.clone();
            self.threads.spawn(async move {
                let heard = tokio::try_join!(peer.tell(start, Vec::new()), listen(worker, &peer, &mut events, &ledger));
                heard.err().into_iter().for_each(|cause| ledger.fail(cause));
                events
            })
        });
        *self.listeners.lock() = listeners.collect();
    }

    fn stop(&self) {
        let mut listeners = std::mem::take(&mut *self.listeners.lock());
        let stop = async |(peer, listener): (&Peer, &mut JoinHandle<Batches>)| {
            if listener.is_finished() || peer.tell(Request::Stop, Vec::new()).await.is_ok() {
                return listener.await.ok();
            }
            None
        };
        let stopped = join_all(self.peers.iter().zip(&mut listeners).map(stop));
        drop(self.threads.block_on(async { tokio::time::timeout(LAST_WORDS, stopped).await }));
        listeners.iter().for_each(JoinHandle::abort);
        self.waiting.lock().clear();
    }
}
