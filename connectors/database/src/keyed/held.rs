//! Holding the input of a keyed write until it ends, and then giving out the rows that have to be sent.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take_record_batch;
use longshore_model::Result;
use longshore_model::connector::{Encoded, TargetOutput};
use longshore_model::context::Context;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::replay::{self, Replay};

use super::KeyedWrite;
use super::duplicates::{Repeats, depends_on_order};
use super::unchanged::{Comparison, extremes};
use crate::encode::Encoding;
use crate::load::Batches;
use crate::options::Duplicates;
use crate::schedule::Writer;
use crate::transaction::Shared;

/// The rest goes to a file, which costs little beside what the database does with each row.
const MOST_BYTES_IN_MEMORY: usize = 16 << 20;

pub struct HeldInput<'a> {
    write: &'a KeyedWrite,
    writer: &'a Arc<Writer>,
    encoding: &'a Encoding,
    rows: Spool<'a>,
    /// Without a rule, no row gives way.
    rule: Option<Duplicates>,
    /// A bit for each row, which is set if another with its key wins.
    losers: BooleanBuffer,
    comparison: Option<Comparison<'a>>,
}

impl<'a> HeldInput<'a> {
    /// If the input `is_unordered`, rows that have one key must not differ.
    pub fn read(
        input: &mut Batches<'_>,
        rule: Option<Duplicates>,
        is_unordered: bool,
        write: &'a KeyedWrite,
        writer: &'a Arc<Writer>,
        encoding: &'a Encoding,
    ) -> Result<Self> {
        let context = &writer.user.stage.context;
        let mut rows = Spool::new(context);
        let mut repeats = Repeats::of_keys(write, context);
        let mut comparison = Comparison::plan(write, writer);
        for batch in input {
            let batch = batch?;
            repeats.add(&batch.rows)?;
            if let Some(comparison) = &mut comparison {
                comparison.add(&batch.piece.values, &batch.faults)?;
            }
            rows.push(batch.rows)?;
        }
        let losers = repeats.losers(rule == Some(Duplicates::Last))?;
        let mut held = Self { write, writer, encoding, rows, rule, losers, comparison };
        if is_unordered && held.duplicates() > 0 {
            held.check_duplicates_agree(context)?;
        }
        Ok(held)
    }

    /// The count of rows that repeat a key.
    pub fn duplicates(&self) -> u64 {
        self.losers.count_set_bits() as u64
    }

    /// The rows of each key are all the same just if as many rows repeat in whole as repeat their key.
    fn check_duplicates_agree(&mut self, context: &'a Arc<Context>) -> Result<()> {
        let mut repeats = Repeats::of_whole_rows(self.write, self.encoding.fit.sources(), context);
        for rows in std::mem::replace(&mut self.rows, Spool::new(context)).batches()? {
            let rows = rows?;
            repeats.add(&rows)?;
            self.rows.push(rows)?;
        }
        let whole_repeats = repeats.losers(true)?.count_set_bits() as u64;
        if whole_repeats == self.duplicates() { Ok(()) } else { Err(depends_on_order(self.write)) }
    }

    /// Gives `write_rows` the input again, with the fault [`code::DUPLICATE_KEY`] on each row that gives way. Rows that
    /// the table is known to have already are left out, and counted in `output`.
    pub fn send(
        mut self,
        transaction: &Shared,
        output: &mut dyn TargetOutput,
        write_rows: impl FnOnce(&mut Batches<'_>, &mut dyn TargetOutput) -> Result<()>,
    ) -> Result<()> {
        let unchanged = self.find_unchanged(transaction)?;
        let Self { write, writer, encoding, rows, rule, losers, .. } = self;
        let fault = Fault::new(code::DUPLICATE_KEY, format!("an earlier row has the same {}", write.key_names()));
        let mut rows_before = 0;
        let mut left_out = 0;
        let encode = |rows: Result<RecordBatch>| {
            let rows = rows?;
            let start = rows_before;
            rows_before += rows.num_rows();
            let is_unchanged = unchanged.slice(start, rows.num_rows());
            let mut sent: Vec<_> = (!&is_unchanged).set_indices().collect();
            sent.extend(extremes(&rows, &is_unchanged, &encoding.fit, &writer.user.stage.context)?);
            sent.sort_unstable();
            sent.dedup();
            left_out += (rows.num_rows() - sent.len()) as u64;

            // All arrays that come from the file share a buffer, and without a copy each would count as the whole of it.
            let rows = take_record_batch(&rows, &UInt64Array::from_iter_values(sent.iter().map(|row| *row as u64)))?;
            let mut faults = Faults::default();
            let piece = write.packer.pack(encoding.fit.values(&rows, &mut faults)?, &mut faults)?;
            for (position, row) in sent.into_iter().enumerate() {
                if rule.is_some() && losers.value(start + row) {
                    faults.add(position, fault.clone());
                }
            }
            Ok(Encoded { rows, faults, piece })
        };
        let is_empty = |batch: &Result<Encoded<_>>| batch.as_ref().is_ok_and(|batch| batch.rows.num_rows() == 0);
        let outcome = write_rows(&mut rows.batches()?.map(encode).filter(|batch| !is_empty(batch)), output);
        if left_out > 0 {
            output.count("unchanged", left_out);
            output.filtered(left_out);
        }
        outcome
    }

    /// A bit for each row, which is set if the row wins its key and is known to be in the table as it is.
    fn find_unchanged(&mut self, transaction: &Shared) -> Result<BooleanBuffer> {
        let mut stored = None;
        if let Some(comparison) = self.comparison.take().filter(Comparison::has_enough_rows) {
            // Only the job's own session sees what `before_sql` and earlier stages have written.
            transaction.with(|work| {
                work.write(self.writer, |session, _| {
                    stored = comparison.find_stored(session)?;
                    Ok(0)
                })
            })?;
        }
        Ok(stored.map_or_else(|| BooleanBuffer::new_unset(self.losers.len()), |stored| &stored & &!&self.losers))
    }
}

/// Batches in their order: the first in memory, and the rest in a file.
struct Spool<'a> {
    first: Vec<RecordBatch>,
    room: usize,
    rest: Replay<'a>,
}

impl<'a> Spool<'a> {
    fn new(context: &'a Context) -> Self {
        let room = replay::budget(context).min(MOST_BYTES_IN_MEMORY);
        Self { first: Vec::new(), room, rest: Replay::on_disk(context) }
    }

    fn push(&mut self, rows: RecordBatch) -> Result<()> {
        self.room = self.room.saturating_sub(rows.get_array_memory_size());
        if self.room == 0 {
            return self.rest.push(rows);
        }
        self.first.push(rows);
        Ok(())
    }

    fn batches(self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<'a>> {
        Ok(self.first.into_iter().map(Ok).chain(self.rest.rows()?))
    }
}
