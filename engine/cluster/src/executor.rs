//! What runs the tasks of one run on one machine, and finds the machines that have the others.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result as FusionResult, exec_datafusion_err, exec_err};
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    ChannelResolver, DistributedExt, NetworkBoundaryExt, RouteTasksEvent, RouteTasksEventResponse, Worker,
    WorkerChannel, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use futures::future::{BoxFuture, Shared};
use longshore_model::{Error, Result};
use longshore_runtime::cluster::{Site, Tasks};
use url::Url;

use crate::loopback::Loopback;
use crate::peer::{Peer, STREAM_WINDOW};
use crate::pipeline_exec::{Codec, PipelineExec, into_fusion};

/// It may connect when it is first needed.
pub type LazyPeer = Shared<BoxFuture<'static, Result<Peer>>>;

pub struct Executor {
    pub library: Arc<Worker>,
    peers: Peers,
    tasks: Arc<Tasks>,
}

impl Executor {
    /// That of the machine at `own`. Its sessions have no functions or file formats.
    pub fn new(own: Site, tasks: Arc<Tasks>, others: impl Iterator<Item = (Site, LazyPeer)>) -> Result<Self> {
        let others = Arc::new(others.map(|(site, peer)| Ok((url_of(site)?, peer))).collect::<Result<_>>()?);
        let own = url_of(own)?;
        let nobody = Url::parse("longshore:nobody").map_err(Error::internal)?;
        let peers_of = |library| Peers { own: own.clone(), loopback: Loopback(library), others: Arc::clone(&others) };
        let library = Arc::new_cyclic(|library| {
            let tasks = tasks.clone();
            let peers = peers_of(library.clone());
            Worker::from_session_builder(move |mut query: WorkerQueryContext| {
                // The library keeps each session, and gives it a handle on itself. That cycle would keep the run's
                // connections open for good, so the handle is replaced, and `Loopback` does its work.
                let config = configured(query.builder.config().take().unwrap_or_default(), &tasks, &peers)
                    .with_distributed_local_worker_context(Worker::default().to_local_worker_context(nobody.clone()))
                    .with_distributed_worker_plan_rewrite_handler(only_pipelines);
                let state = SessionStateBuilder::new().with_config(config).with_runtime_env(tasks.runtime.clone());
                std::future::ready(Ok(state.build()))
            })
        });
        Ok(Self { peers: peers_of(Arc::downgrade(&library)), library, tasks })
    }

    /// That in which the coordinator runs the whole plan, for as long as it keeps this executor.
    pub fn root_context(&self) -> Result<Arc<TaskContext>> {
        let config = (configured(SessionConfig::new(), &self.tasks, &self.peers))
            .with_distributed_route_tasks_handler(route)
            .with_distributed_metrics_collection(false)
            // Compression would cost more than a local network gives back.
            .and_then(|config| config.with_distributed_compression(None))
            .and_then(|config| config.with_distributed_worker_connection_buffer_budget_bytes(STREAM_WINDOW as usize));
        let context = TaskContext::default().with_session_config(config.map_err(Error::internal)?);
        Ok(Arc::new(context.with_runtime(self.tasks.runtime.clone())))
    }
}

fn configured(config: SessionConfig, tasks: &Arc<Tasks>, peers: &Peers) -> SessionConfig {
    (config.with_extension(tasks.clone()).with_distributed_channel_resolver(peers.clone()))
        .with_distributed_user_codec(Codec)
}

/// The library knows a machine by this. It is no address: [`Peers`] has the connections.
fn url_of(site: Site) -> Result<Url> {
    let url = match site {
        Site::Coordinator => "longshore:coordinator".to_owned(),
        Site::Worker(worker) => format!("longshore:worker-{worker}"),
    };
    url.parse().map_err(Error::internal)
}

/// The library would start at a random worker for each of its stages. But tasks that give out rows of one stage of the
/// job have to be on one machine.
fn route(event: RouteTasksEvent) -> Option<FusionResult<RouteTasksEventResponse>> {
    let plan = event.plan.downcast_ref::<RepartitionExec>().map_or(event.plan, RepartitionExec::input);
    let urls = plan.downcast_ref::<PipelineExec>()?.sites.iter().map(|site| url_of(*site)).collect::<Result<_>>();
    Some(urls.map(RouteTasksEventResponse::new).map_err(into_fusion))
}

/// A worker runs no other plan, such as one that writes a file of the caller's choice.
fn only_pipelines(event: WorkerPlanRewriteEvent) -> FusionResult<WorkerPlanRewriteEventResponse> {
    let is_foreign = event.plan.exists(|node| {
        Ok(!(node.is::<PipelineExec>() || node.is::<RepartitionExec>() || node.is_network_boundary()))
    })?;
    if is_foreign { exec_err!("this is no plan of a job") } else { Ok(WorkerPlanRewriteEventResponse::new(event.plan)) }
}

#[derive(Clone)]
struct Peers {
    own: Url,
    loopback: Loopback,
    others: Arc<HashMap<Url, LazyPeer>>,
}

#[async_trait::async_trait]
impl ChannelResolver for Peers {
    async fn get_worker_client_for_url(&self, url: &Url) -> FusionResult<Box<dyn WorkerChannel>> {
        if *url == self.own {
            return Ok(Box::new(self.loopback.clone()));
        }
        let peer = self.others.get(url).ok_or_else(|| exec_datafusion_err!("{url} is no machine of the run"))?;
        Ok(Box::new(peer.clone().await.map_err(into_fusion)?))
    }
}
