//! A connection to one worker's part of a run.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result as FusionResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, DistributedExec, DistributedExt, GetWorkerInfoRequest, NetworkBoundary, NetworkCoalesceExec,
    RouteTasksEvent, RouteTasksEventResponse, Stage, WorkerChannel,
};
use futures::stream::{self, StreamExt, TryStreamExt};
use longshore_model::{Error, Result};
use longshore_runtime::cluster::Batches;
use tonic::codegen::http;
use tonic::transport::{Channel, Endpoint};
use tower::ServiceExt;
use url::Url;
use uuid::Uuid;

use crate::call::{Call, Codec, Event, PartId, Request};
use crate::{Address, Security, network_threads, root_cause};

/// A machine is asked this often whether it is there, and is lost if it does not answer in time. With the wait
/// for the others' last words, the two stay below the 20 seconds that the manual gives.
pub const PING_EVERY: Duration = Duration::from_secs(2);
pub const PATIENCE: Duration = Duration::from_secs(15);
/// The bytes that a lane may have on the wire, and again at its end. The connection itself has no such limit, so that
/// lanes whose readers wait never hold up the others.
pub const LANE_WINDOW: u32 = 1 << 20;
pub const CONNECTION_WINDOW: u32 = i32::MAX.cast_unsigned();

#[derive(Clone)]
pub struct Peer {
    pub address: Address,
    part: PartId,
    context: Arc<TaskContext>,
}

#[derive(Clone)]
struct Connection(BoxCloneSyncChannel);

#[async_trait::async_trait]
impl ChannelResolver for Connection {
    async fn get_worker_client_for_url(&self, _: &Url) -> FusionResult<Box<dyn WorkerChannel>> {
        Ok(create_worker_client(self.0.clone()))
    }
}

impl Peer {
    /// Checks that the worker is there, and takes this machine's credentials and version.
    pub async fn connect(address: Address, part: PartId, security: &Security) -> Result<Self> {
        let (url, endpoint) = endpoint(&address, security)?;
        let unreachable = |cause: &str| {
            Error::new(format!("cannot reach worker {address}: {cause}"))
                .help("check that it runs there, and that both sides have TLS or neither has")
        };
        let greeting = async {
            let channel = endpoint.connect().await.map_err(|error| unreachable(&root_cause(&error)))?;
            let connection = stamping(channel, security.clone());
            match create_worker_client(connection.0.clone()).get_worker_info(GetWorkerInfoRequest {}).await {
                Ok(_) => Ok(connection),
                Err(error) => Err(match refusal(&error) {
                    Some(why) => Error::new(format!("worker {address} refuses this run: {why}")),
                    None => unreachable(&cause(&error)),
                }),
            }
        };
        let connection =
            tokio::time::timeout(PATIENCE, greeting).await.map_err(|_| unreachable("it does not answer"))??;
        let context = context(url, connection).map_err(Error::internal)?;
        Ok(Self { address, part, context })
    }

    pub fn call(&self, request: Request, schema: SchemaRef, batches: Vec<RecordBatch>) -> Batches {
        let peer = self.clone();
        let call = Call::new(self.part, request, schema, batches);
        let answer = network_threads().and_then(|threads| {
            let _within = threads.enter();
            self.execute(call).map_err(Error::internal)
        });
        let answer = answer.map(|batches| batches.map_err(move |error| peer.lost(&cause(&error))));
        stream::iter([answer]).try_flatten().boxed()
    }

    /// A request whose only answer is that it is done.
    pub async fn tell(&self, request: Request, batches: Vec<RecordBatch>) -> Result<()> {
        let schema = batches.first().map_or_else(Event::schema, RecordBatch::schema);
        self.call(request, schema, batches).try_collect::<Vec<_>>().await.map(drop)
    }

    pub fn lost(&self, cause: &str) -> Error {
        Error::new(format!("lost worker {}: {cause}", self.address))
            .help("run the job again when it is back, or leave it out of --workers")
    }

    /// The library's planner would take out a boundary between two single tasks, so the stage gets its id here.
    fn execute(&self, call: Call) -> FusionResult<SendableRecordBatchStream> {
        let boundary = NetworkCoalesceExec::try_new(Arc::new(call), 1, 1)?;
        let mut stage = boundary.input_stage().clone();
        if let Stage::Local(stage) = &mut stage {
            stage.query_id = Uuid::new_v4();
        }
        DistributedExec::new(boundary.with_input_stage(stage)?).execute(0, self.context.clone())
    }
}

fn endpoint(address: &Address, security: &Security) -> Result<(Url, Endpoint)> {
    let tls = security.towards(address);
    let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
    let endpoint = (Endpoint::from_shared(url.clone()).map_err(Error::internal)?)
        .connect_timeout(PATIENCE)
        .http2_keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PATIENCE)
        .initial_stream_window_size(LANE_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW);
    let endpoint = tls.into_iter().try_fold(endpoint, Endpoint::tls_config);
    let endpoint = endpoint.map_err(|error| Error::new(root_cause(&error)).context("cannot use the TLS files"))?;
    Ok((url.parse().map_err(Error::internal)?, endpoint))
}

fn stamping(channel: Channel, security: Security) -> Connection {
    Connection(BoxCloneSyncChannel::new(channel.map_request(move |mut request: http::Request<_>| {
        security.stamp(request.headers_mut());
        request
    })))
}

/// One in which every task goes to this worker. Compression would cost more than a local network gives back.
fn context(url: Url, connection: Connection) -> FusionResult<Arc<TaskContext>> {
    let route = move |_: RouteTasksEvent| Some(Ok(RouteTasksEventResponse::new(vec![url.clone()])));
    let config = (SessionConfig::new().with_distributed_channel_resolver(connection))
        .with_distributed_route_tasks_handler(route)
        .with_distributed_user_codec(Codec)
        .with_distributed_metrics_collection(false)?
        .with_distributed_compression(None)?
        .with_distributed_worker_connection_buffer_budget_bytes(LANE_WINDOW as usize)?;
    Ok(Arc::new(TaskContext::default().with_session_config(config)))
}

fn status(error: &DataFusionError) -> Option<&tonic::Status> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
        .find_map(|own| own.downcast_ref())
}

fn refusal(error: &DataFusionError) -> Option<&str> {
    use tonic::Code::{FailedPrecondition, Unauthenticated};
    status(error)
        .filter(|status| matches!(status.code(), FailedPrecondition | Unauthenticated))
        .map(tonic::Status::message)
}

fn cause(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::Execution(text) => text.clone(),
        other => root_cause(other),
    }
}
