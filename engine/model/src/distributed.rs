//! What a connector implements, and gets, so that the workers of a cluster can read and write for it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::connector::{Discards, Split};
use crate::{Error, Result};

/// Where on a cluster a stage can run. The text says why not further, for `explain`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Distribution {
    Coordinator(&'static str),
    OneWorker(&'static str),
    /// Each worker takes some of the splits or batches.
    EveryWorker,
    /// Each worker takes the rows of some keys. Only a processor whose output is in key order can.
    ByKey,
}

/// The distribution of a target that no worker can write for.
pub const ONE_WRITER: Distribution = Distribution::Coordinator("one writer takes all rows");

/// What workers need in order to read a source as of the coordinator's moment. It holds no secret.
pub type SnapshotTicket = Vec<String>;

/// A ticket, with whatever has to last until the workers have read the source.
pub type SnapshotLease = (SnapshotTicket, Option<Box<dyn Send>>);

/// A value that one connector sends to its like on another machine. It holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Payload(String);

impl Payload {
    pub fn of(value: &impl Serialize) -> Result<Self> {
        serde_json::to_string(value).map(Self).map_err(Error::internal)
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.0).map_err(Error::internal)
    }
}

/// Makes a split again from its [description](Split::describe). Any thread may call it, for splits in any order.
pub type SplitMaker = Arc<dyn Fn(&[u8]) -> Result<Box<dyn Split>> + Send + Sync>;

/// The workers that write for a target, as the coordinator sees them. All calls wait until they are done.
pub trait TargetWorkers {
    fn count(&self) -> usize;

    /// The first call. Each worker gets `instructions`, and the result is whether all of them have agreed to write.
    /// If not, or without instructions, the target's input has all rows, as it has on one machine.
    fn enlist(&mut self, instructions: Option<Payload>) -> Result<bool>;

    fn tell_all(&mut self, payload: Payload) -> Result<()>;

    /// The next payload of each worker, in no order.
    fn hear_all(&mut self) -> Result<Vec<Payload>>;
}

/// The coordinator, as a worker that writes for a target sees it. The worker reports only rejects that nothing reads,
/// which fail the job. All other rows are for the coordinator to report.
pub trait TargetCoordinator: Discards {
    /// The number of this worker, from 0.
    fn worker(&self) -> usize;

    /// The first call. It returns whether the other workers can write too. An error before it means that this one
    /// cannot. Either way, the rows that have not been drawn then go to the coordinator.
    fn agree(&mut self) -> Result<bool>;

    fn tell(&mut self, payload: Payload) -> Result<()>;

    /// `None` once the coordinator's target has ended. A worker waits here only when it has drawn all of its input,
    /// since it would otherwise hold up the other workers' rows.
    fn hear(&mut self) -> Result<Option<Payload>>;

    fn ordinals(&self) -> Arc<Ordinals>;

    /// Makes `rows` the input of the coordinator's target, which gets those of all workers in the link's order. They
    /// are of the batch that starts at `position` among the rows drawn here, and batches are given in their order.
    /// This never waits, and the coordinator gets nothing before this worker has ended.
    fn send_back(&mut self, rows: RecordBatch, position: u64) -> Result<()>;
}

/// The places in a link's order of the rows that one worker has drawn from it.
///
/// A row's position counts the rows that this worker has drawn before it. Its ordinal compares with those of all workers'
/// rows as the link's order does, and has gaps.
#[derive(Default)]
pub struct Ordinals(RwLock<Vec<DrawnBatch>>);

struct DrawnBatch {
    position: u64,
    ordinal: u64,
    rows: u64,
}

impl Ordinals {
    /// Notes the next batch, by the ordinal of its first row.
    pub fn push(&self, ordinal: u64, rows: u64) {
        let mut batches = self.0.write();
        let position = batches.last().map_or(0, |last| last.position + last.rows);
        batches.push(DrawnBatch { position, ordinal, rows });
    }

    /// The rows of one batch have consecutive ordinals.
    pub fn ordinal_at(&self, position: u64) -> Result<u64> {
        let batches = self.0.read();
        let batch = batches[..batches.partition_point(|batch| batch.position <= position)].last();
        let batch = batch.ok_or_else(|| Error::internal("a row has not been drawn"))?;
        Ok(batch.ordinal + (position - batch.position))
    }

    /// `None` for a row of another worker.
    pub fn position_of(&self, ordinal: u64) -> Option<u64> {
        let batches = self.0.read();
        let batch = batches[..batches.partition_point(|batch| batch.ordinal <= ordinal)].last()?;
        Some(ordinal - batch.ordinal).filter(|row| *row < batch.rows).map(|row| batch.position + row)
    }
}

#[cfg(test)]
mod tests {
    use super::Ordinals;

    #[test]
    fn only_the_rows_of_this_worker_have_positions() {
        let ordinals = Ordinals::default();
        ordinals.push(100, 2);
        ordinals.push(300, 3);
        assert_eq!([0, 1, 2, 4].map(|position| ordinals.ordinal_at(position).unwrap()), [100, 101, 300, 302]);
        let positions = [99, 100, 101, 102, 300, 302, 303].map(|ordinal| ordinals.position_of(ordinal));
        assert_eq!(positions, [None, Some(0), Some(1), None, Some(2), Some(4), None]);
    }
}
