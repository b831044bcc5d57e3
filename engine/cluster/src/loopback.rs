//! A machine's way to its own tasks, whose rows need no network.

use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result as FusionResult};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::{
    CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest, GetWorkerInfoResponse, SetPlanRequest, Worker,
    WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use longshore_model::Error;
use tonic::codegen::http::HeaderMap;

use crate::pipeline_exec::{into_fusion, spill_failure};

/// It does not keep the library's worker alive, since that worker's sessions keep it.
#[derive(Clone)]
pub struct Loopback(pub Weak<Worker>);

impl Loopback {
    fn worker(&self) -> FusionResult<Arc<Worker>> {
        self.0.upgrade().ok_or_else(|| into_fusion(Error::cancelled()))
    }
}

#[async_trait::async_trait]
impl WorkerChannel for Loopback {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        plan: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        _metrics: ExecutionPlanMetricsSet,
        _context: &Arc<TaskContext>,
    ) -> FusionResult<BoxStream<'static, FusionResult<WorkerToCoordinatorMsg>>> {
        self.worker()?.coordinator_channel(headers, plan, messages.map(Ok).boxed()).await
    }

    async fn execute_task(
        &mut self,
        _headers: HeaderMap,
        request: ExecuteTaskRequest,
        _metrics: ExecutionPlanMetricsSet,
        _context: &Arc<TaskContext>,
    ) -> FusionResult<Vec<BoxStream<'static, FusionResult<RecordBatch>>>> {
        let (partitions, _) = self.worker()?.execute_task(request).await?;
        let explained = |error: DataFusionError| spill_failure(&error).map_or(error, into_fusion);
        Ok(partitions.into_iter().map(|batches| batches.map_err(explained).boxed()).collect())
    }

    async fn get_worker_info(&mut self, _request: GetWorkerInfoRequest) -> FusionResult<GetWorkerInfoResponse> {
        Ok(GetWorkerInfoResponse { version: self.worker()?.version().to_owned() })
    }
}
