//! From a job's pipelines to a distributed DataFusion plan.

use std::sync::Arc;

use datafusion::common::{Result as FusionResult, internal_datafusion_err};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion_distributed::{DistributedExec, NetworkBoundary, NetworkCoalesceExec, NetworkShuffleExec, Stage};
use longshore_runtime::cluster::{Pipeline, shuffle_partitioning};
use uuid::Uuid;

use crate::pipeline_exec::PipelineExec;

/// The first of `pipelines` is the root.
///
/// The boundaries are put in here, and not by the library's planner. That takes out a boundary between two single tasks,
/// which would move the stages of one worker to the coordinator.
pub fn distributed(pipelines: Vec<Pipeline>, workers: usize) -> FusionResult<Arc<dyn ExecutionPlan>> {
    let query = Uuid::new_v4();
    let mut plans: Vec<Option<Arc<dyn ExecutionPlan>>> = vec![None; pipelines.len()];
    for (number, Pipeline { task, place, inputs }) in pipelines.into_iter().enumerate().rev() {
        let inputs = inputs.into_iter().map(|input| plans.get_mut(input)?.take()).collect::<Option<_>>();
        let inputs = inputs.ok_or_else(|| internal_datafusion_err!("the pipelines are no tree"))?;
        let sites = place.sites(workers);
        let tasks = sites.len();
        let is_shuffled = task.is_shuffled();
        let pipeline = Arc::new(PipelineExec::new(task, sites, inputs));
        if number == 0 {
            return Ok(Arc::new(DistributedExec::new(pipeline)));
        }
        let boundary: Arc<dyn NetworkBoundary> = if is_shuffled {
            // Each reading task takes one partition, and the library multiplies that by their count.
            let repartition = RepartitionExec::try_new(pipeline, shuffle_partitioning(1))?;
            Arc::new(NetworkShuffleExec::try_new(Arc::new(repartition), tasks)?)
        } else {
            Arc::new(NetworkCoalesceExec::try_new(pipeline, tasks, 1)?)
        };
        let mut stage = boundary.input_stage().clone();
        if let Stage::Local(stage) = &mut stage {
            stage.query_id = query;
            stage.num = number;
        }
        plans[number] = Some(boundary.with_input_stage(stage)?);
    }
    Err(internal_datafusion_err!("there is no pipeline"))
}
