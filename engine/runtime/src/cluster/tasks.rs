//! Where the tasks of a DataFusion plan meet the thread that starts a machine's stages.
//!
//! Such a plan is a tree, and a job is a graph: a stage has several ports, and a port several readers. So a stage is in
//! one task, and other tasks on the same machine give out the rest of its rows. Tasks arrive in any order. The stages
//! start upstream first, each when its task is there.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion_execution::runtime_env::RuntimeEnv;
use futures::channel::{mpsc, oneshot};
use futures::stream::{self, StreamExt};
use longshore_model::context::Context;
use longshore_model::distributed::SnapshotTicket;
use longshore_model::{Error, Result};
use parking_lot::Mutex;

use super::{Batches, Crossing, Task};
use crate::flow::{Gate, spill};
use crate::task_group::wait;

/// A batch, and the end of its turn.
const OUTPUT_CAPACITY: usize = 2;

/// Those of one run on one machine.
pub struct Tasks {
    /// The memory and the spill folder for the queues of shuffles.
    pub runtime: Arc<RuntimeEnv>,
    /// Opens when a task has come.
    pub(super) first: Gate,
    stages: Handover<usize, Option<SnapshotTicket>>,
    inputs: Handover<Crossing, Vec<Batches>>,
    outputs: Handover<Crossing, mpsc::Sender<RecordBatch>>,
}

impl Tasks {
    pub(crate) fn new(context: &Context) -> Result<Arc<Self>> {
        let runtime = spill::runtime_of_shuffles(context)?;
        Ok(Arc::new(Self {
            runtime,
            first: Gate::default(),
            stages: Handover::new(),
            inputs: Handover::new(),
            outputs: Handover::new(),
        }))
    }

    /// Starts the stages of `task`. `inputs` has the partitions of each of its pipeline's inputs. A task without an
    /// output gives only errors, and never ends: the run does when all machines have reported.
    pub fn execute(&self, task: &Task, inputs: Vec<Vec<Batches>>) -> Result<Batches> {
        self.first.open();
        let mut without_rows = Vec::new();
        for (crossing, partitions) in task.inputs.iter().zip(inputs) {
            match crossing {
                Some(crossing) => self.inputs.put(*crossing, partitions)?,
                None => without_rows.extend(partitions),
            }
        }
        task.stages.iter().try_for_each(|stage| self.stages.put(stage.position, stage.ticket.clone()))?;
        let Some(boundary) = &task.output else {
            return Ok(stream::select_all(without_rows).chain(stream::pending()).boxed());
        };
        let (sender, batches) = mpsc::channel(OUTPUT_CAPACITY);
        self.outputs.put(boundary.crossing, sender).map(|()| batches.map(Ok).boxed())
    }

    /// Waits for the task of the stage at `position`, and gives the ticket that it has for the stage.
    pub(crate) fn stage(&self, position: usize, context: &Context) -> Result<Option<SnapshotTicket>> {
        self.stages.take(position, context)
    }

    pub(crate) fn inputs(&self, crossing: Crossing, context: &Context) -> Result<Vec<Batches>> {
        self.inputs.take(crossing, context)
    }

    pub(crate) fn output(&self, crossing: Crossing, context: &Context) -> Result<mpsc::Sender<RecordBatch>> {
        self.outputs.take(crossing, context)
    }
}

type Ends<V> = (Option<oneshot::Sender<V>>, Option<oneshot::Receiver<V>>);

/// Values that are each put once and taken once, in either order.
struct Handover<K, V>(Mutex<HashMap<K, Ends<V>>>);

impl<K: Eq + Hash, V> Handover<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn end<T>(&self, key: K, take: impl FnOnce(&mut Ends<V>) -> Option<T>) -> Result<T> {
        let open = || {
            let (sender, receiver) = oneshot::channel();
            (Some(sender), Some(receiver))
        };
        take(self.0.lock().entry(key).or_insert_with(open)).ok_or_else(|| Error::internal("a task is run twice"))
    }

    fn put(&self, key: K, value: V) -> Result<()> {
        // Nobody takes it once the run has been stopped.
        self.end(key, |(sender, _)| sender.take()).map(|sender| _ = sender.send(value))
    }

    fn take(&self, key: K, context: &Context) -> Result<V> {
        let receiver = self.end(key, |(_, receiver)| receiver.take())?;
        wait(context.cancel.run_until_cancelled(receiver)).and_then(Result::ok).ok_or_else(Error::cancelled)
    }
}
