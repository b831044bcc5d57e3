//! A request to a worker, as the one node of a plan.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result as FusionResult, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::TryStreamExt;
use longshore_model::{Error, Result};
use longshore_runtime::cluster::{Assignment, Lane, Report, Tickets};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Address;
use crate::worker::Host;

/// One worker's part of one run.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PartId {
    pub run: Uuid,
    pub worker: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    /// Answered with [`Event`]s. The part lasts as long as the caller listens, so a lost coordinator ends it.
    Plan {
        assignment: Box<Assignment>,
        workers: Vec<Address>,
    },
    Start(Tickets),
    Stop,
    /// Answered with the batches of a lane that starts at the worker.
    Fetch(Lane),
    /// The next batches of a lane from the coordinator, which listens on no port. Answered once they are taken in.
    Deliver(Lane),
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Planned { partitions: usize },
    Failed(Error),
    Reported(Report),
}

impl Event {
    pub fn schema() -> SchemaRef {
        Arc::new(Schema::new([Arc::new(Field::new("event", DataType::Utf8, false))]))
    }

    pub fn batch(&self) -> Result<RecordBatch> {
        let text = serde_json::to_string(self).map_err(Error::internal)?;
        Ok(RecordBatch::try_new(Self::schema(), vec![Arc::new(StringArray::from(vec![text]))])?)
    }

    pub fn of(batch: &RecordBatch) -> Result<Self> {
        let text = batch.columns().first().and_then(|texts| texts.as_string_opt::<i32>()?.iter().next()?);
        serde_json::from_str(text.unwrap_or_default()).map_err(Error::internal)
    }
}

pub struct Call {
    pub part: PartId,
    pub request: Request,
    /// They have the schema of the answer.
    pub batches: Vec<RecordBatch>,
    properties: Arc<PlanProperties>,
}

impl Call {
    pub fn new(part: PartId, request: Request, schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        let schema = EquivalenceProperties::new(schema);
        let partitioning = Partitioning::UnknownPartitioning(1);
        let properties = PlanProperties::new(schema, partitioning, EmissionType::Incremental, Boundedness::Bounded);
        Self { part, request, batches, properties: Arc::new(properties) }
    }
}

impl ExecutionPlan for Call {
    fn name(&self) -> &'static str {
        "Call"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> FusionResult<TreeNodeRecursion>,
    ) -> FusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> FusionResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _partition: usize, context: Arc<TaskContext>) -> FusionResult<SendableRecordBatchStream> {
        let Some(host) = context.session_config().get_extension::<Host>() else {
            return exec_err!("this is no worker");
        };
        let answer = host.answer(self).map_err(as_text)?.map_err(as_text);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), answer)))
    }
}

fn as_text(error: impl fmt::Display) -> DataFusionError {
    DataFusionError::Execution(error.to_string())
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for Call {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A line of JSON, and then an Arrow stream.
#[derive(Debug)]
pub struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        _inputs: &[Arc<dyn ExecutionPlan>],
        _context: &TaskContext,
        _converter: &dyn PhysicalProtoConverterExtension,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
        let (part, request) = serde_json::from_slice(parts.next().unwrap_or_default()).map_err(as_text)?;
        let batches = StreamReader::try_new(parts.next().unwrap_or_default(), None)?;
        Ok(Arc::new(Call::new(part, request, batches.schema(), batches.collect::<Result<_, _>>()?)))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _converter: &dyn PhysicalProtoConverterExtension,
    ) -> FusionResult<()> {
        let Some(call) = node.downcast_ref::<Call>() else { return exec_err!("{} is no call", node.name()) };
        serde_json::to_writer(&mut *bytes, &(call.part, &call.request)).map_err(as_text)?;
        bytes.push(b'\n');
        let mut stream = StreamWriter::try_new(bytes, &call.schema())?;
        call.batches.iter().try_for_each(|batch| stream.write(batch))?;
        Ok(stream.finish()?)
    }
}
