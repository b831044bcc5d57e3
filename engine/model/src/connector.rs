//! What a connector implements. Each trait's doc is its contract.
//!
//! Everything here blocks: the engine calls it on threads of its own. A call that can wait for long gives up with
//! [`Error::cancelled`] once [`Context::cancel`] fires.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::context::Context;
use crate::destination::Destination;
use crate::distributed::{
    Distribution, ONE_WRITER, Payload, SnapshotLease, SnapshotTicket, SplitMaker, TargetCoordinator, TargetWorkers,
};
use crate::key::SortKey;
use crate::pushdown::RowTest;
use crate::raw::{RawFormat, RawTaker};
use crate::reference::{Reference, ReferenceKey};
use crate::rejects::Faults;
use crate::state::Store;
use crate::tables::{Place, TableWrite, Tables};
use crate::watermark::Watermark;
use crate::{Column, Error, Result, SchemaRef};

/// A pair of stage types, one that reads and one that writes.
///
/// One value serves one job. The planner calls it for each stage, upstream first, and then calls [`Self::finish`].
/// Planning finds every mistake that it can and changes nothing: it makes no file, folder or table, and keeps no lock.
pub trait Connector: Send + 'static {
    type Read: DeserializeOwned + JsonSchema + Send + 'static;
    type Write: DeserializeOwned + JsonSchema + Send + 'static;
    type Target: Target;
    /// Whether [`Self::target`] judges a link of [`Blocks`](crate::Blocks) itself. Otherwise the planner refuses one.
    const TAKES_BLOCKS: bool = false;

    /// `expected` has the columns of the existing tables that the rows go straight to, and is otherwise empty.
    /// A source without types of its own takes theirs.
    fn source(&mut self, options: &Self::Read, stage: &Stage, expected: &[Column]) -> Result<Box<dyn Source>>;

    /// Whether the source has a watermark, and so has to be told its [`Stage::destinations`].
    fn is_incremental(&self, _options: &Self::Read) -> bool {
        false
    }

    /// Whether the target deletes what its input lacks, so that no stage upstream may leave out a row by accident.
    fn needs_whole_input(&self, _options: &Self::Write) -> bool {
        false
    }

    /// Whether the target adds the columns that it lacks, so that a source without types has to find theirs.
    fn adds_columns(&self, _options: &Self::Write) -> bool {
        false
    }

    /// Asked only of a target that is downstream of a watermark or counter, and maybe before [`Self::target`].
    fn destination(&mut self, options: &Self::Write, stage: &Stage) -> Result<Destination>;

    /// The same for a table that a stage of the engine keeps. Only the connector of databases has them.
    fn table_destination(&mut self, _place: &Place, _stage: &Stage) -> Option<Result<Destination>> {
        None
    }

    /// Opens the table that a job names for its state, before any stage is planned.
    fn state_table(
        &mut self,
        _db: &str,
        _table: Option<&str>,
        _context: &Arc<Context>,
    ) -> Option<Result<Arc<dyn Store>>> {
        None
    }

    /// The columns that the target has already and will keep.
    fn existing_columns(&mut self, options: &Self::Write, stage: &Stage) -> Result<Vec<Column>>;

    fn target(&mut self, options: &Self::Write, stage: &Stage, input: &SchemaRef) -> Result<Self::Target>;

    /// Only the connector of databases has them.
    fn as_tables(&mut self) -> Option<&mut dyn Tables> {
        None
    }

    /// Only the connector of files has lookup file sets.
    fn lookup_set(
        &mut self,
        _path: &str,
        _keys: &[ReferenceKey],
        _stage: &Stage,
    ) -> Option<Result<Box<dyn Reference>>> {
        None
    }

    /// A target for a table that [`Self::as_tables`] has found or designed.
    fn table_target(
        &mut self,
        _write: &TableWrite,
        _stage: &Stage,
        _input: &SchemaRef,
    ) -> Option<Result<Self::Target>> {
        None
    }

    /// Checks the stages against each other, and says how they take turns and commit.
    fn finish(&mut self) -> Result<Schedule>;
}

/// What a connector knows of the stage that it plans.
#[derive(Clone)]
pub struct Stage {
    pub name: String,
    /// Whether another stage reads this one's `rejects` port. If none does, a reject fails the job.
    pub rejects_are_read: bool,
    /// The targets that an incremental source's rows go to. Any other stage has none.
    pub destinations: Vec<Arc<Destination>>,
    /// For a target, the sum of [`Source::stored_bytes`] upstream, if every source there knows it.
    pub source_bytes: Option<u64>,
    /// Whether a worker of a cluster plans it. The connector then knows only some of the job's stages, and does not finish.
    pub is_on_worker: bool,
    /// For a source on a worker, the coordinator's [`Source::findings`].
    pub findings: Option<Payload>,
    /// For a source, whether a table that its rows go straight to [adds](Connector::adds_columns) the columns that it lacks.
    pub fills_new_columns: bool,
    /// For a target whose input is the main output of a source.
    pub direct_input: Option<DirectInput>,
    pub context: Arc<Context>,
}

impl Stage {
    /// One that no other stage has a bearing on.
    pub fn alone(name: &str, context: Arc<Context>) -> Self {
        Self {
            name: name.to_owned(),
            rejects_are_read: false,
            destinations: Vec::new(),
            source_bytes: None,
            is_on_worker: false,
            findings: None,
            fills_new_columns: false,
            direct_input: None,
            context,
        }
    }
}

/// A link on which no row is changed, added or left out. Columns may be dropped and renamed.
#[derive(Clone)]
pub struct DirectInput {
    /// The name of the stage.
    pub source: String,
    /// For each column that arrives, its position among those that the source reads.
    pub positions: Vec<usize>,
}

/// A line of `explain`: a topic such as "path" or "sql", and its text.
pub type Fact = (&'static str, String);

/// The topic under which `explain` names what a failure would not undo.
pub const NOT_ATOMIC: &str = "not atomic";

pub trait Source: Send {
    fn schema(&self) -> SchemaRef;

    /// Made by [`reject_schema`](crate::rejects::reject_schema).
    fn reject_schema(&self) -> SchemaRef;

    /// Whether the splits, taken in turn, give the rows in a defined order.
    fn is_ordered(&self) -> bool;

    /// The keys that this order is known to follow.
    fn sorted_by(&self) -> Vec<SortKey> {
        Vec::new()
    }

    /// Ports for rows of other kinds, which [`SourceOutput::rows_of`] numbers from 0.
    fn other_ports(&self) -> Vec<(String, SchemaRef)> {
        Vec::new()
    }

    /// The most splits that can be read at once, where there is such a limit.
    fn max_partitions(&self) -> Option<usize>;

    fn explain(&self) -> Vec<Fact>;

    /// The room that all it reads from takes where it is stored, if that is known without reading it.
    fn stored_bytes(&self) -> Option<u64> {
        None
    }

    /// Such a source can be kept waiting for any time, unlike a pipe with its writer or a query with its locks.
    fn reads_regular_files(&self) -> bool {
        false
    }

    /// An incremental source has one. It may give rows below it too: the engine leaves those out, and moves it.
    fn watermark(&self) -> Option<Arc<Watermark>> {
        None
    }

    /// Told for each column whether any stage uses its values, it may give NULLs for the others. It still checks each
    /// column that the job declares, and all if its rejects are read.
    fn want(&mut self, _columns: &[bool]) {}

    /// Called after [`Self::want`], if its rows go to one stage. Returns whether it may leave out rows by `test`.
    fn push_down(&mut self, _test: RowTest) -> bool {
        false
    }

    /// Called last in planning, if its rows go straight to one target. Returns whether it will give [raw](crate::raw) rows.
    fn offer_raw_rows(&mut self, _taker: &mut RawTaker<'_>) -> bool {
        false
    }

    /// Called once, before any target of the job has written: this is the moment that the source reads as of.
    fn open(self: Box<Self>, progress: Progress) -> Result<Splits>;

    /// Whether it puts each row into a partition of its own choice, which a later stage may show or store.
    fn chooses_partitions(&self) -> bool {
        false
    }

    /// Asked only for a cluster, whose workers plan the source again from its options. For
    /// [`Distribution::EveryWorker`], no split depends on the reading of another. Either the coordinator
    /// [describes](Self::describes_splits) the splits, or all workers draw the same ones.
    fn distribution(&self) -> Distribution {
        Distribution::Coordinator("it is read from one machine")
    }

    /// A line for each thing that it reads, which is the same on two machines only if they see the same thing.
    fn fingerprint(&self) -> Vec<String> {
        Vec::new()
    }

    /// What planning has learnt by reading the data, so that no worker has to read it all.
    fn findings(&self) -> Result<Option<Payload>> {
        Ok(None)
    }

    /// Whether drawing its splits means reading it. The coordinator then opens it, and [describes](Split::describe) each
    /// split to one worker.
    fn describes_splits(&self) -> bool {
        false
    }

    /// What a worker calls in place of [`Self::open`] if the coordinator describes the splits.
    fn open_described(self: Box<Self>) -> Result<SplitMaker> {
        Err(Error::internal("a source takes no described splits"))
    }

    /// What the coordinator calls in place of [`Self::open`] where workers draw the splits, in that many partitions in all.
    fn lend(self: Box<Self>, _partitions: usize, _progress: Progress) -> Result<SnapshotLease> {
        Ok(SnapshotLease::default())
    }

    /// What those workers call in place of [`Self::open`].
    fn open_lent(self: Box<Self>, _ticket: SnapshotTicket, progress: Progress) -> Result<Splits> {
        self.open(progress)
    }
}

/// The pieces of a source, in order. One thread draws them and deals them to the partitions, so drawing is kept cheap.
/// After an error no more is drawn. The source lets go of its locks when this and all its splits are dropped.
pub type Splits = Box<dyn Iterator<Item = Result<Box<dyn Split>>> + Send>;

/// A piece of a source that can be read beside any other.
///
/// An ordered consumer takes one split after another, and a partition runs only a few batches ahead. So the splits of
/// an ordered source work in parallel only if each is about one batch.
pub trait Split: Send {
    /// The bytes that this holds in memory. Unusually large splits are read one at a time.
    fn held_bytes(&self) -> usize {
        0
    }

    /// The partition that its rows were stored from. It goes there again if a later stage can see that.
    fn partition(&self) -> Option<usize> {
        None
    }

    fn read(self: Box<Self>, output: &mut dyn SourceOutput) -> Result<()>;

    /// Called in place of [`Self::read`] where another worker reads it.
    fn pass_over(self: Box<Self>) {}

    /// Called in place of [`Self::read`] on a coordinator whose source [describes](Source::describes_splits) its splits.
    fn describe(self: Box<Self>) -> Result<Vec<u8>> {
        Err(Error::internal("a split has no description"))
    }
}

/// Where a stage accounts for the rows that do not go on. An error from it ends the stage's work.
pub trait Discards {
    /// Rows with the columns of the stage's rejects port, in input order.
    fn rejected(&mut self, rows: RecordBatch) -> Result<()>;

    /// Rows left out on purpose.
    fn filtered(&mut self, count: u64);

    /// Adds to a further count of the stage's own, such as "updated". Adding 0 makes it show.
    fn count(&mut self, _name: &'static str, _count: u64) {}
}

pub trait SourceOutput: Discards {
    /// A batch within the job's [`Limits`](crate::context::Limits). It may be empty.
    fn rows(&mut self, rows: RecordBatch) -> Result<()>;

    /// The same for one of [`Source::other_ports`].
    fn rows_of(&mut self, _port: usize, _rows: RecordBatch) -> Result<()> {
        Err(Error::internal("rows were sent to no port"))
    }
}

pub trait TargetOutput: Discards {
    fn written(&mut self, count: u64);

    /// Says that it judges no further rows, since a reject that nothing reads is bound to fail the job.
    fn gives_up(&mut self) {}

    /// Returns when every [`Wait`] of the stage that [`is_late`](Wait::is_late) is over. Nothing takes the stage's input
    /// meanwhile, so a stage that has such waits must have drawn all of it.
    fn wait_for_turn(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Partitions encode in parallel, and one writer takes their pieces in the link's order.
pub trait Target: Sized + Send + 'static {
    /// A batch in the form that the writer needs.
    type Piece: Send + 'static;

    fn explain(&self) -> Vec<Fact>;

    /// The columns that it writes, each with its position in the input. `None` for those of the input, as they are.
    fn columns(&self) -> Option<Vec<(usize, Column)>> {
        None
    }

    /// Told what its input is sorted by, it says whether it stores that and the partition of each row.
    fn keeps_arrangement(&mut self, _sorted_by: &[SortKey]) -> bool {
        false
    }

    /// Called before all else if its input has no order, so that no row may win over another by coming first or last.
    fn expect_unordered_rows(&mut self) {}

    /// Called last in planning. If it agrees, its input has [raw](crate::raw) rows, and it decodes its rejects.
    fn accept_raw_rows(&mut self, _format: Arc<dyn RawFormat>) -> bool {
        false
    }

    /// What any row takes in a piece, where that may be far more than its values do.
    fn least_row_bytes(&self) -> usize {
        0
    }

    /// One for each partition. Encoding does no I/O.
    fn encoder(&self, partition: usize) -> Encoder<Self::Piece>;

    /// Called once, also for no rows, when every [`Wait`] of this stage that is not late is over. Each row is reported to
    /// `output` exactly once; a rejected one has the [`reject_schema`](crate::rejects::reject_schema) of the input. Only
    /// the end of `input` means that all rows have come: an error in it is returned as it is. Nothing written shows
    /// before the [`Transaction`] commits.
    fn write(self, input: &mut TargetInput<'_, Self::Piece>, output: &mut dyn TargetOutput) -> Result<()>;

    /// Asked only for a cluster, when all stages are planned. With [`Distribution::EveryWorker`], each of those `workers`
    /// plans the target again from its options, and the two methods below take the place of [`Self::write`].
    fn distribution(&self, _workers: usize) -> Distribution {
        ONE_WRITER
    }

    /// The coordinator's part. It reports the rows that the workers have written, and its `input` has those that they
    /// send back.
    fn write_with_workers(
        self,
        workers: &mut dyn TargetWorkers,
        input: &mut TargetInput<'_, Self::Piece>,
        output: &mut dyn TargetOutput,
    ) -> Result<()> {
        workers.enlist(None)?;
        self.write(input, output)
    }

    /// A worker's part. It writes its share of the rows where nobody sees them until the coordinator commits.
    fn write_share(
        self,
        _instructions: &Payload,
        _input: &mut TargetInput<'_, Self::Piece>,
        _coordinator: &mut dyn TargetCoordinator,
    ) -> Result<()> {
        Err(Error::internal("no worker can write for this target"))
    }
}

pub type TargetInput<'a, Piece> = dyn Iterator<Item = Result<Encoded<Piece>>> + 'a;

/// Turns a batch, never an empty one, into a piece, and notes the rows that the target cannot hold.
pub type Encoder<Piece> = Box<dyn FnMut(&RecordBatch, &mut Faults) -> Result<Piece> + Send>;

pub struct Encoded<Piece> {
    /// The batch as it came, faulty rows included.
    pub rows: RecordBatch,
    pub faults: Faults,
    pub piece: Piece,
}

#[derive(Default)]
pub struct Schedule {
    /// By stage, the lines of `explain` that depend on the job's other stages.
    pub facts: Vec<(String, Vec<Fact>)>,
    pub waits: Vec<Wait>,
    pub transactions: Vec<Box<dyn Transaction>>,
}

/// A target that starts only when another stage has ended. The engine spools its input meanwhile.
#[derive(Debug, Clone)]
pub struct Wait {
    pub stage: String,
    pub until: String,
    pub reason: String,
    /// Whether the target may start all the same, and waits by [`TargetOutput::wait_for_turn`].
    pub is_late: bool,
}

/// Transactions commit in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommitPhase {
    Database,
    File,
    /// What must follow the data, such as marking a source's rows as read.
    Afterwards,
}

/// What one or more targets wrote, waiting to be published.
///
/// Once every stage has succeeded, the engine prepares all transactions and then commits each. On any failure it
/// rolls back those that have not committed, whether or not their targets ever started. A job that is only planned
/// drops them untouched.
pub trait Transaction: Send {
    /// What it publishes, as in "file out.csv". No password.
    fn describe(&self) -> String;

    fn phase(&self) -> CommitPhase;

    /// Called before any source is opened, and never for a preview.
    fn begin(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called on every transaction before any is prepared, since DDL in a database's preparation may commit it.
    fn before_prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Does all that can fail, short of publishing.
    fn prepare(&mut self) -> Result<()>;

    /// Never retried, and not interrupted by a cancellation.
    fn commit(&mut self) -> Result<(), CommitFailure>;

    /// Undoes everything, and returns a description of whatever had already got out.
    fn roll_back(&mut self) -> Option<String>;

    /// Follows the rollback if no transaction of the job has let anything out.
    fn after_clean_failure(&mut self) {}
}

#[derive(Debug)]
pub enum CommitFailure {
    NotCommitted(Error),
    /// It may have committed, and there is no way to find out.
    Unknown(Error),
}

/// How far a source has come, in a unit of its own such as bytes or rows.
#[derive(Debug, Clone, Default)]
pub struct Progress(Arc<(AtomicU64, AtomicU64)>);

impl Progress {
    /// An estimate will do. A source that cannot tell sets none.
    pub fn set_total(&self, total: u64) {
        self.0.1.store(total, Ordering::Relaxed);
    }

    pub fn advance(&self, amount: u64) {
        self.0.0.fetch_add(amount, Ordering::Relaxed);
    }

    /// Adds to what is done and to the total.
    pub fn add(&self, [done, total]: [u64; 2]) {
        self.advance(done);
        self.0.1.fetch_add(total, Ordering::Relaxed);
    }

    /// What is done, and the total.
    pub fn amounts(&self) -> [u64; 2] {
        [&self.0.0, &self.0.1].map(|amount| amount.load(Ordering::Relaxed))
    }

    pub fn fraction(&self) -> Option<f64> {
        let [done, total] = self.amounts();
        (total > 0).then(|| (done as f64 / total as f64).min(1.0))
    }
}
