//! One run on several machines.
//!
//! The coordinator plans the whole job, and cuts it into [`Pipeline`]s at the boundaries where rows change machines.
//! The crate `longshore-cluster` makes a DataFusion plan of those, whose tasks run the stages and whose shuffles move
//! the rows. Nothing here knows the network.

mod assignment;
mod boundary;
mod ledger;
mod pipelines;
mod reorder;
mod stages;
mod tasks;
mod wire;
mod worker_plan;

use std::sync::Arc;

use arrow::array::RecordBatch;
pub(crate) use assignment::AssignedStage;
pub use assignment::{Assignment, Machine};
pub(crate) use boundary::{Boundary, Crossing, Member, Method};
use futures::stream::BoxStream;
pub use ledger::{Ledger, Report};
use longshore_model::Result;
pub(crate) use pipelines::cut;
pub use pipelines::{Pipeline, Task};
use serde::{Deserialize, Serialize};
pub use tasks::Tasks;
pub(crate) use wire::Wire;
pub use wire::shuffle_partitioning;
pub use worker_plan::{Declined, WorkerPlan};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Site {
    Coordinator,
    Worker(usize),
}

/// Where a stage runs, or where the rows of a port are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    At(Site),
    /// The turns of an ordered link go round the workers, and on each round its partitions.
    EveryWorker,
}

impl Place {
    pub const COORDINATOR: Self = Self::At(Site::Coordinator);

    /// In a run with so many workers.
    pub fn sites(self, workers: usize) -> Vec<Site> {
        match self {
            Self::At(site) => vec![site],
            Self::EveryWorker => (0..workers).map(Site::Worker).collect(),
        }
    }
}

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The workers of a run, as its coordinator sees them. Each has made its [`WorkerPlan`].
pub trait Workers: Send + Sync {
    /// Those of each worker.
    fn partitions(&self) -> Vec<usize>;

    /// Has the `pipelines` run. Those of the coordinator go to `tasks`, and all that the workers report to `ledger`.
    fn start(&self, pipelines: Vec<Pipeline>, tasks: Arc<Tasks>, ledger: Arc<Ledger>) -> Result<()>;

    /// Stops those that still run, and waits a short while for their last reports.
    fn stop(&self);
}
