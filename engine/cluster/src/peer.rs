//! A connection to another machine of a run. Its errors name that machine.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result as FusionResult};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest, GetWorkerInfoResponse, SetPlanRequest,
    WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::{BoxStream, Stream, StreamExt, TryStreamExt};
use longshore_model::{Error, Result};
use tonic::codegen::Bytes;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::codegen::http::{self, HeaderMap, HeaderValue};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status, Streaming};
use tower::ServiceExt;

use crate::control::{BytesCodec, RUN_HEADER};
use crate::pipeline_exec::{into_fusion, spill_failure};
use crate::{Address, Security, causes, root_cause};

/// A machine is asked this often whether it is there, and is lost if it does not answer in time. Together the two
/// stay below the 20 seconds after which, by the manual, it is given up.
pub const PING_EVERY: Duration = Duration::from_secs(2);
pub const TIMEOUT: Duration = Duration::from_secs(15);
/// The bytes that a stream of rows may have on the wire, and again at its end. The connection itself has no such limit,
/// so that streams whose readers wait never hold up the others.
pub const STREAM_WINDOW: u32 = 1 << 20;
pub const CONNECTION_WINDOW: u32 = i32::MAX.cast_unsigned();
/// Each frame is a system call on both machines, and by default has only 16 KiB.
pub const FRAME_BYTES: u32 = STREAM_WINDOW / 4;
pub const SILENT: &str = "it does not answer";

#[derive(Clone)]
pub struct Peer {
    /// The coordinator has none.
    address: Option<Address>,
    channel: BoxCloneSyncChannel,
}

impl Peer {
    /// `run_key` is the value of [`RUN_HEADER`]. The worker checks the credentials and the version with each call.
    pub async fn connect(address: &Address, run_key: &str, security: &Security) -> Result<Self> {
        let endpoint = endpoint(address, security)?;
        let channel =
            tokio::time::timeout(TIMEOUT, endpoint.connect()).await.map_err(|_| unreachable(address, SILENT))?;
        let channel = channel.map_err(|error| unreachable(address, &root_cause(&error)))?;
        let run_key = HeaderValue::from_str(run_key).map_err(Error::internal)?;
        let security = security.clone();
        let channel = BoxCloneSyncChannel::new(channel.map_request(move |mut request: http::Request<_>| {
            security.stamp(request.headers_mut());
            request.headers_mut().insert(RUN_HEADER, run_key.clone());
            request
        }));
        Ok(Self { address: Some(address.clone()), channel })
    }

    pub fn coordinator(channel: Channel) -> Self {
        Self { address: None, channel: BoxCloneSyncChannel::new(channel) }
    }

    /// Makes one of the [calls](crate::control) that are not the library's.
    pub async fn call(
        &self,
        path: &'static str,
        messages: impl Stream<Item = Bytes> + Send + 'static,
    ) -> Result<Streaming<Bytes>, Status> {
        let mut client = tonic::client::Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        client.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let answer = client.streaming(Request::new(messages), PathAndQuery::from_static(path), BytesCodec::new()).await;
        Ok(answer?.into_inner())
    }

    /// The error for a call to it that has failed.
    pub fn failure(&self, error: &(dyn StdError + 'static)) -> Error {
        match (&self.address, refusal(error)) {
            (Some(address), Some(why)) => Error::new(format!("worker {address} refuses this run: {why}")),
            _ => self.lost(&cause(error)),
        }
    }

    pub fn lost(&self, cause: &str) -> Error {
        // A worker that loses the coordinator has nobody to tell.
        let Some(address) = &self.address else { return Error::cancelled() };
        Error::new(format!("lost worker {address}: {cause}"))
            .help("run the job again when it is back, or leave it out of --workers")
    }

    fn naming(&self) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let peer = self.clone();
        move |error| {
            let machine = peer.address.as_ref().map_or("the coordinator".to_owned(), |at| format!("worker {at}"));
            into_fusion(spill_failure(&error).map_or_else(|| peer.failure(&error), |cause| cause.context(machine)))
        }
    }

    fn client(&self) -> Box<dyn WorkerChannel> {
        create_worker_client(self.channel.clone())
    }
}

/// The library mixes the rows of all senders of a shuffle, after which an error could no longer be traced to one.
#[async_trait::async_trait]
impl WorkerChannel for Peer {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        plan: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> FusionResult<BoxStream<'static, FusionResult<WorkerToCoordinatorMsg>>> {
        self.client().coordinator_channel(headers, plan, messages, metrics, context).await.map_err(self.naming())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> FusionResult<Vec<BoxStream<'static, FusionResult<RecordBatch>>>> {
        let partitions = self.client().execute_task(headers, request, metrics, context).await.map_err(self.naming())?;
        Ok(partitions.into_iter().map(|batches| batches.map_err(self.naming()).boxed()).collect())
    }

    async fn get_worker_info(&mut self, request: GetWorkerInfoRequest) -> FusionResult<GetWorkerInfoResponse> {
        self.client().get_worker_info(request).await.map_err(self.naming())
    }
}

pub fn unreachable(address: &Address, cause: &str) -> Error {
    Error::new(format!("cannot reach worker {address}: {cause}"))
        .help("check that it runs there, and that both sides have TLS or neither has")
}

pub fn with_windows(endpoint: Endpoint) -> Endpoint {
    endpoint
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
}

fn endpoint(address: &Address, security: &Security) -> Result<Endpoint> {
    let tls = security.towards(address);
    let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
    let endpoint = with_windows(Endpoint::from_shared(url).map_err(Error::internal)?)
        .connect_timeout(TIMEOUT)
        .http2_keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(TIMEOUT);
    let endpoint = tls.into_iter().try_fold(endpoint, Endpoint::tls_config);
    endpoint.map_err(|error| Error::new(root_cause(&error)).context("cannot use the TLS files"))
}

/// Why a worker does not take this machine's credentials or version.
pub fn refusal<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a str> {
    let status = causes(error).find_map(|cause| cause.downcast_ref::<Status>());
    status
        .filter(|status| matches!(status.code(), Code::FailedPrecondition | Code::Unauthenticated))
        .map(Status::message)
}

pub fn cause(error: &(dyn StdError + 'static)) -> String {
    let root = causes(error).last().unwrap_or(error);
    root.downcast_ref::<Status>().map_or_else(|| root.to_string(), |status| status.message().to_owned())
}
