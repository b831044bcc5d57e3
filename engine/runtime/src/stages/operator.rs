//! What the planner's passes tell a stage, and how it is started.

use std::sync::Arc;

use longshore_model::connector::Progress;
use longshore_model::distributed::{Distribution, Payload, SnapshotLease};
use longshore_model::pushdown::{CountSkipped, RowTest};
use longshore_model::raw::{RawFormat, RawTaker};
use longshore_model::{Error, Result, SchemaRef};

use super::{Narrowing, OrderNeed, Projection, StageRun};
use crate::flow::Flow;
use crate::keys::Keys;
use crate::tally::Tally;

pub trait Operator: Send {
    /// As for a connector's source.
    fn offer_raw_rows(&mut self, _taker: &mut RawTaker<'_>) -> bool {
        false
    }

    /// As for a connector's source.
    fn push_down(&mut self, _test: RowTest) -> bool {
        false
    }

    /// A test by which its only input's source may leave out rows, given which of its ports are read. `count` counts such
    /// rows up to this stage's input, and `tally` is its own.
    fn row_test(&self, _is_read: &[bool], _count: CountSkipped, _tally: Arc<Tally>) -> Option<RowTest> {
        None
    }

    /// As for a connector's target.
    fn accept_raw_rows(&mut self, _format: Arc<dyn RawFormat>) -> bool {
        false
    }

    /// Told what is wanted of each port, it says what it wants of each input; `None` is everything. A column that is
    /// not wanted keeps its place and type, and may be NULL.
    fn wants(&mut self, _of_ports: &[Projection]) -> Option<Vec<Projection>> {
        None
    }

    /// Told how much of each port's order is needed, it returns how much it needs of each input's. An input that is not
    /// in the list needs all. It may be called again, and the last call counts. A stage that relies on an input's
    /// `sorted_by` needs all of it.
    fn need_order(&mut self, _of_ports: &[OrderNeed]) -> Vec<OrderNeed> {
        Vec::new()
    }

    /// For `explain`: what it does in place of the sorts of its design, where less than the whole order can be seen.
    fn instead_of_sorting(&self) -> Option<String> {
        None
    }

    /// Called if a later stage shows which partition each of its rows is in.
    fn partitions_are_seen(&mut self) {}

    /// Starts the stage's workers, and gives a flow for each of its ports. No target writes until all stages have
    /// started. A stage that waits on one input must drain its others, or a fork upstream deadlocks.
    ///
    /// The engine counts a processor's rows in and out. The stage counts only those that it filters or rejects.
    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>>;

    /// For a stage that is distributed by key: how the rows of each input are divided among the workers, before
    /// [`Self::start`] gets them. It is asked when the stage knows what is wanted of it, and may then need none.
    fn shuffles(&self) -> Result<Vec<Shuffle>> {
        Ok(Vec::new())
    }

    /// Work that is done where the rows are. It is called on one machine too, where no shuffle follows.
    fn before_shuffle(&mut self, inputs: Vec<Flow>, _is_shuffled: bool, _run: &StageRun) -> Result<Vec<Flow>> {
        Ok(inputs)
    }

    /// For a source or target, whose connector is asked only if there is a cluster.
    fn distribution(&self, _workers: usize) -> Option<Distribution> {
        None
    }

    /// As for a connector's source.
    fn fingerprint(&self) -> Vec<String> {
        Vec::new()
    }

    /// As for a connector's source.
    fn findings(&self) -> Result<Option<Payload>> {
        Ok(None)
    }

    /// As for a connector's source.
    fn describes_splits(&self) -> bool {
        false
    }

    /// Called in place of [`Self::start`] on a coordinator that has given the stage away, unless it describes splits.
    fn lend(self: Box<Self>, _partitions: usize, _progress: Progress) -> Result<Option<SnapshotLease>> {
        Ok(None)
    }

    /// Starts the part of a source or target that runs on the other side of the cluster: the coordinator describes the
    /// splits of a source, and workers write for a target.
    fn start_counterpart(self: Box<Self>, _inputs: Vec<Flow>, _run: StageRun) -> Result<Vec<Flow>> {
        Err(Error::internal("a stage has no counterpart"))
    }
}

/// How the rows of one input are divided among the workers.
pub struct Shuffle {
    /// Only the columns that it keeps travel.
    pub narrowing: Narrowing,
    /// Of the narrow rows.
    pub keys: Keys,
    /// False for rows that stand for several of the input's, and so have no place in its order.
    pub has_order: bool,
}

impl Shuffle {
    /// `keys` are of `schema`, and among the `wanted` columns.
    pub fn new(keys: &Keys, schema: &SchemaRef, wanted: &[bool]) -> Result<Self> {
        let narrowing = Narrowing::new(schema, wanted)?;
        Ok(Self { keys: keys.moved(|position| narrowing.narrow_position(position)), narrowing, has_order: true })
    }
}

/// It stands for a stage that runs on other machines.
pub struct RemoteOperator;

impl Operator for RemoteOperator {
    fn start(self: Box<Self>, _: Vec<Flow>, _: StageRun) -> Result<Vec<Flow>> {
        Err(Error::internal("a machine lacks the plan of its own stage"))
    }
}
