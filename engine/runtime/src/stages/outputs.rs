//! Where one partition of a stage sends its rows, and how the stage ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use longshore_model::connector::Discards;
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result};

use super::{Port, StageRun};
use crate::flow::{Flow, Gate, Item, Outlet};
use crate::sorting::{Picks, slice_bytes};
use crate::tally::{Counts, Tally};
use crate::task_group::wait;

/// Its calls block while a consumer is behind.
pub struct Outputs {
    outlets: Vec<Outlet<Item>>,
    stage: Arc<Shared>,
    /// The size of the batches that the stage has made, where that is measured.
    measured_bytes: Option<usize>,
}

struct Shared {
    rejects: Option<(usize, Port)>,
    is_read: Vec<bool>,
    batch_rows: usize,
    tally: Arc<Tally>,
    running: AtomicUsize,
    ended: Gate,
}

impl Outputs {
    /// One for each of `partitions`, and a flow for each port.
    pub fn of(run: &StageRun, partitions: usize, in_turns: bool) -> (Vec<Self>, Vec<Flow>) {
        let stage = Arc::new(Shared {
            rejects: run.ports.iter().cloned().enumerate().find(|(_, port)| port.is_rejects()),
            is_read: run.is_read.clone(),
            batch_rows: run.task_group.context.limits.batch_rows,
            tally: run.tally.clone(),
            running: AtomicUsize::new(partitions),
            ended: run.ended.clone(),
        });
        let mut all: Vec<_> =
            (0..partitions).map(|_| Self { outlets: Vec::new(), stage: stage.clone(), measured_bytes: None }).collect();
        let flow = |_| {
            let (outlets, flow) = Flow::channels(partitions, in_turns, &run.task_group);
            all.iter_mut().zip(outlets).for_each(|(outputs, outlet)| outputs.outlets.push(outlet));
            flow
        };
        let flows = run.ports.iter().map(flow).collect();
        (all, flows)
    }

    /// `port` is a position among the stage's ports. The batch may have any count of rows, but keeping it near the
    /// job's `batch_bytes` is up to the stage.
    pub fn rows(&mut self, port: usize, rows: RecordBatch) -> Result<()> {
        self.measure(&rows);
        self.send(port, rows)
    }

    fn send(&mut self, port: usize, rows: RecordBatch) -> Result<()> {
        let outlet = self.outlets.get(port).ok_or_else(|| Error::internal("rows were sent to no port"))?;
        let count = rows.num_rows();
        let most = self.stage.batch_rows;
        if (1..=most).contains(&count) {
            return wait(outlet.send(Item::Rows(rows)));
        }
        slices(rows, most).try_for_each(|slice| wait(outlet.send(Item::Rows(slice))))
    }

    /// Sends the rows that are set in `mask`.
    pub fn chosen(&mut self, port: usize, rows: &RecordBatch, mask: BooleanBuffer) -> Result<()> {
        self.measure(rows);
        if self.stage.is_read[port] {
            return self.send(port, filter_record_batch(rows, &BooleanArray::from(mask))?);
        }
        self.filtered(mask.count_set_bits() as u64);
        Ok(())
    }

    fn measure(&mut self, rows: &RecordBatch) {
        if let Some(bytes) = &mut self.measured_bytes {
            *bytes += slice_bytes(rows);
        }
    }

    pub(super) fn start_measuring(&mut self) {
        self.measured_bytes = Some(0);
    }

    /// Since [`Self::start_measuring`]. Rows that were computed and then not chosen count too.
    pub(super) fn measured_bytes(&self) -> usize {
        self.measured_bytes.unwrap_or(0)
    }

    /// Sends the rows picked, if there are enough for a batch.
    pub fn if_full(&mut self, port: usize, picks: &mut Picks) -> Result<()> {
        if picks.is_full() { self.rows(port, picks.take()?) } else { Ok(()) }
    }

    /// Rejects the rows of an input batch that have a fault.
    pub fn reject(&mut self, input: &RecordBatch, faults: &Faults) -> Result<()> {
        if faults.is_empty() {
            return Ok(());
        }
        let rejects = faults.bad_rows(input, &self.rejects_port()?.1.schema)?;
        self.rejected(rejects)
    }

    fn rejects_port(&self) -> Result<&(usize, Port)> {
        self.stage.rejects.as_ref().ok_or_else(|| Error::internal("the stage has no port for rejects"))
    }

    pub fn end_turn(&mut self) -> Result<()> {
        self.outlets.iter().try_for_each(|outlet| wait(outlet.send(Item::EndOfTurn)))
    }

    pub(super) fn is_read(&self, port: usize) -> bool {
        self.stage.is_read.get(port) == Some(&true)
    }

    pub(super) fn tally(&self) -> &Tally {
        &self.stage.tally
    }

    /// The last partition to end judges the stage. If it fails, its rows never end, so nothing takes them for whole.
    pub(super) fn close(mut self) -> Result<()> {
        if let Some((rejects, _)) = self.stage.rejects {
            self.outlets.remove(rejects).finish();
        }
        if self.stage.running.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.stage.tally.conclude()?;
            let Counts { rows_in, rows_out, filtered, rejected } = self.stage.tally.counts();
            tracing::debug!(rows_in, rows_out, filtered, rejected, "ended");
            self.stage.ended.open();
        }
        self.outlets.into_iter().for_each(Outlet::finish);
        Ok(())
    }
}

impl Discards for Outputs {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.stage.tally.add_rejects(&rows)?;
        self.rows(self.rejects_port()?.0, rows)
    }

    fn filtered(&mut self, count: u64) {
        self.stage.tally.add_filtered(count);
    }

    fn count(&mut self, name: &'static str, count: u64) {
        self.stage.tally.add_named(name, count);
    }
}

/// Cuts a batch into slices of at most `most` rows, without copying any.
pub fn slices(rows: RecordBatch, most: usize) -> impl Iterator<Item = RecordBatch> {
    let count = rows.num_rows();
    (0..count).step_by(most).map(move |start| rows.slice(start, most.min(count - start)))
}
