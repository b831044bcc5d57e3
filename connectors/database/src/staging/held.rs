//! The input of a staged load, kept until it is known which of its rows have to be sent again.

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::filter_record_batch;
use longshore_model::context::Context;
use longshore_model::rejects::Faults;
use longshore_model::replay::Replay;
use longshore_model::{Error, Result};

pub type Rows<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

/// The input, wherever it is kept.
pub trait HeldRows<'a> {
    /// Notes that the row with this number has been taken out of the staging table.
    fn set_aside(&mut self, number: u64) -> Result<()>;

    fn staged_count(&self) -> u64;

    fn has_rows_set_aside(&self) -> bool;

    fn all_rows(self) -> Result<Rows<'a>>;

    /// The rows that are not in the staging table, in input order.
    fn rows_set_aside(self) -> Result<Rows<'a>>;
}

/// The input on this machine's disk.
pub struct Held<'a> {
    rows: Replay<'a>,
    /// A bit for each row, which is set if the row is not in the staging table.
    set_aside: BooleanBufferBuilder,
    set_aside_count: u64,
    /// How much more of the disk it may take.
    room: u64,
}

impl<'a> Held<'a> {
    pub fn new(context: &'a Context) -> Self {
        let room = free_bytes(context).map_or(u64::MAX, |free| free / 2);
        Self { rows: Replay::on_disk(context), set_aside: BooleanBufferBuilder::new(0), set_aside_count: 0, room }
    }

    /// The rows with `faults` have not been staged.
    pub fn push(&mut self, rows: RecordBatch, faults: &Faults) -> Result<()> {
        let first = self.set_aside.len() as u64;
        self.set_aside.append_n(rows.num_rows(), false);
        faults.iter().try_for_each(|(row, _)| self.set_aside(first + row as u64))?;
        self.room = self.room.saturating_sub(rows.get_array_memory_size() as u64);
        self.rows.push(rows)
    }

    pub fn has_room_for(&self, bytes: u64) -> bool {
        bytes <= self.room
    }

    pub fn is_full(&self) -> bool {
        self.room == 0
    }

    /// Each batch, with the number of its first row. It has all of its rows if `is_whole`, else those that are set aside.
    pub fn batches(mut self, is_whole: bool) -> Result<impl Iterator<Item = Result<(u64, RecordBatch)>> + use<'a>> {
        let chosen = BooleanArray::from(self.set_aside.finish());
        // The disk is not read at all unless there is something to find.
        let batches = (is_whole || self.set_aside_count > 0).then(|| self.rows.rows()).transpose()?;
        let mut rows_before = 0;
        let pick = move |rows: Result<RecordBatch>| {
            let rows = rows?;
            let first = rows_before;
            rows_before += rows.num_rows();
            let picked =
                if is_whole { rows } else { filter_record_batch(&rows, &chosen.slice(first, rows.num_rows()))? };
            Ok((first as u64, picked))
        };
        let picked = batches.into_iter().flatten().map(pick);
        Ok(picked
            .filter(|batch: &Result<(u64, RecordBatch)>| !batch.as_ref().is_ok_and(|(_, rows)| rows.num_rows() == 0)))
    }
}

impl<'a> HeldRows<'a> for Held<'a> {
    fn set_aside(&mut self, number: u64) -> Result<()> {
        let row = usize::try_from(number).ok().filter(|row| *row < self.set_aside.len());
        let row = row.ok_or_else(|| Error::internal("the staging table has a row that was not sent"))?;
        self.set_aside_count += u64::from(!self.set_aside.get_bit(row));
        self.set_aside.set_bit(row, true);
        Ok(())
    }

    fn staged_count(&self) -> u64 {
        self.set_aside.len() as u64 - self.set_aside_count
    }

    fn has_rows_set_aside(&self) -> bool {
        self.set_aside_count > 0
    }

    fn all_rows(self) -> Result<Rows<'a>> {
        Ok(Box::new(self.rows.rows()?))
    }

    fn rows_set_aside(self) -> Result<Rows<'a>> {
        Ok(Box::new(self.batches(false)?.map(|batch| Ok(batch?.1))))
    }
}

fn free_bytes(context: &Context) -> Option<u64> {
    let disk = rustix::fs::statvfs(&context.spill_folder).ok()?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}
