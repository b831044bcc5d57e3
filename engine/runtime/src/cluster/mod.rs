//! One run on several machines: what each is told, how links cross between them, and what comes back.
//!
//! The coordinator plans the whole job and keeps every target. Each machine then starts the same plan, but only the
//! stages that are seated on it. Nothing here knows the network: that is behind [`Network`].

mod assignment;
mod crossing;
mod ledger;
mod part;
mod regrouping;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef as ArrowSchemaRef;
pub(crate) use assignment::AssignedStage;
pub use assignment::{Assignment, Machine};
pub(crate) use crossing::{Edge, Member};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
pub use ledger::{Ledger, Report};
use longshore_model::Result;
use longshore_model::connector::SnapshotTicket;
pub use part::Part;
pub(crate) use regrouping::Spread;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Site {
    Coordinator,
    Worker(usize),
}

/// Where a stage runs, or where the rows of a port are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Place {
    At(Site),
    /// The turns of an ordered link go round the workers, and on each round its partitions.
    EveryWorker,
}

impl Place {
    pub const COORDINATOR: Self = Self::At(Site::Coordinator);
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub place: Place,
    /// Where the workers' rows are merged into key order, if each has the rows of some keys.
    pub merged_at: Option<Site>,
}

impl Default for Seat {
    fn default() -> Self {
        Self { place: Place::COORDINATOR, merged_at: None }
    }
}

/// One stream of batches from one machine to another.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lane {
    pub label: String,
    pub from: Site,
    pub to: Site,
}

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// By the position of their sources in the plan.
pub type Tickets = HashMap<usize, SnapshotTicket>;

/// Both ends of a lane may be asked for in either order. A lane keeps its order, holds few batches, and never waits for
/// another. None is ever sent twice.
pub trait Network: Send + Sync {
    /// An error in `batches` ends the lane, and is returned as it is.
    fn send(&self, lane: Lane, batches: Batches) -> BoxFuture<'static, Result<()>>;

    /// It has an error, which names the machine, if the other end is lost.
    fn receive(&self, lane: Lane, schema: ArrowSchemaRef) -> Batches;
}

/// The workers of a run, as its coordinator sees them. Each has planned its [`Part`].
pub trait Workers: Network {
    /// Those of each worker.
    fn partitions(&self) -> Vec<usize>;

    /// Lets them run, and enters in `ledger` all that they report.
    fn start(&self, tickets: Tickets, ledger: Arc<Ledger>);

    /// Stops those that still run, and waits a short while for their last reports.
    fn stop(&self);
}
