//! The node of a DataFusion plan that runs a pipeline of stages.

use std::fmt;
use std::sync::Arc;

use arrow::error::ArrowError;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result as FusionResult, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::common::spawn_buffered;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::{StreamExt, TryStreamExt};
use longshore_model::Error;
use longshore_runtime::cluster::{Batches, Site, Task, Tasks};

/// Its one partition has the rows of all the engine's partitions, with their turns.
#[derive(Debug, Clone)]
pub struct PipelineExec {
    task: Task,
    /// The machine of each of its tasks. Only the coordinator knows them.
    pub sites: Vec<Site>,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl PipelineExec {
    pub fn new(task: Task, sites: Vec<Site>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Self {
        // A repartition holds back the batches of a bounded input to join them, and a receiver may be waiting for one.
        let boundedness = Boundedness::Unbounded { requires_infinite_memory: false };
        let partitioning = Partitioning::UnknownPartitioning(1);
        let schema = EquivalenceProperties::new(task.schema());
        let properties = PlanProperties::new(schema, partitioning, EmissionType::Incremental, boundedness);
        Self { task, sites, inputs, properties: Arc::new(properties) }
    }
}

impl ExecutionPlan for PipelineExec {
    fn name(&self) -> &'static str {
        "PipelineExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> FusionResult<TreeNodeRecursion>,
    ) -> FusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> FusionResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { inputs, ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(&self, _partition: usize, context: Arc<TaskContext>) -> FusionResult<SendableRecordBatchStream> {
        let tasks = context.session_config().get_extension::<Tasks>();
        let tasks = tasks.ok_or_else(|| exec_datafusion_err!("this machine has no part in the run"))?;
        // The library runs a task when its rows are first asked for. The stages here start only after those upstream,
        // so they cannot be the first to ask.
        let start = |input: &Arc<dyn ExecutionPlan>, partition| -> FusionResult<Batches> {
            Ok(spawn_buffered(input.execute(partition, context.clone())?, 1).map_err(from_fusion).boxed())
        };
        let partitions = |input: &Arc<dyn ExecutionPlan>| {
            (0..input.output_partitioning().partition_count()).map(|partition| start(input, partition)).collect()
        };
        let inputs = self.inputs.iter().map(partitions).collect::<FusionResult<_>>()?;
        let output = tasks.execute(&self.task, inputs).map_err(into_fusion)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), output.map_err(into_fusion))))
    }
}

impl DisplayAs for PipelineExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.task)
    }
}

pub fn into_fusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// An error of ours comes back as it was.
pub fn from_fusion(error: DataFusionError) -> Error {
    crate::causes(&error).find_map(|cause| cause.downcast_ref()).cloned().unwrap_or_else(|| Error::internal(&error))
}

/// The only files that a plan's own nodes touch are those in which a shuffle keeps rows for a slower machine.
pub fn spill_failure(error: &DataFusionError) -> Option<Error> {
    let is_of_a_file = match error.find_root() {
        DataFusionError::ArrowError(error, _) => matches!(**error, ArrowError::IoError(..)),
        root => matches!(root, DataFusionError::IoError(_)),
    };
    is_of_a_file.then(|| {
        Error::new(format!("cannot keep rows for a slower machine in the spill folder: {}", crate::root_cause(error)))
            .help("give --spill-dir a folder on a disk with more room")
    })
}

/// A pipeline travels as the JSON of its task.
#[derive(Debug)]
pub struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _context: &TaskContext,
        _converter: &dyn PhysicalProtoConverterExtension,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        let task = serde_json::from_slice(bytes).map_err(|error| into_fusion(Error::internal(error)))?;
        Ok(Arc::new(PipelineExec::new(task, Vec::new(), inputs.to_vec())))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _converter: &dyn PhysicalProtoConverterExtension,
    ) -> FusionResult<()> {
        let pipeline = node.downcast_ref::<PipelineExec>();
        let pipeline = pipeline.ok_or_else(|| exec_datafusion_err!("{} is no pipeline", node.name()))?;
        serde_json::to_writer(bytes, &pipeline.task).map_err(|error| into_fusion(Error::internal(error)))
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn a_full_disk_is_told_from_a_broken_connection() {
        let shared = |error| DataFusionError::Shared(Arc::new(error));
        let full = || io::Error::from(io::ErrorKind::StorageFull);
        for error in [DataFusionError::from(full()), ArrowError::from(full()).into()] {
            assert!(spill_failure(&shared(error)).unwrap().message().contains("spill folder"));
        }
        let broken = tonic::Status::from_error(Box::new(io::Error::from(io::ErrorKind::BrokenPipe)));
        assert!(spill_failure(&shared(DataFusionError::External(Box::new(broken)))).is_none());
    }
}
