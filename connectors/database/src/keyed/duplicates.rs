//! Deciding which row of each key is written, over the whole input and within the memory budget.

use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::{HashMap, HashMapExt};
use longshore_model::context::Context;
use longshore_model::hash_log::HashLog;
use longshore_model::messages::Code;
use longshore_model::rejects::Faults;
use longshore_model::row_hash::Seed;
use longshore_model::{Error, Result};

use super::KeyedWrite;

/// Finds the rows that repeat the key of another. A row whose key is faulty repeats none.
pub struct Repeats<'a> {
    write: &'a KeyedWrite,
    /// The positions of the input's columns that must be the same too.
    others: Vec<usize>,
    /// For the key, and for the other columns.
    seeds: [Seed; 2],
    /// The hash of each row, with its number.
    log: HashLog<1>,
    rows: usize,
}

impl<'a> Repeats<'a> {
    pub fn of_keys(write: &'a KeyedWrite, context: &Arc<Context>) -> Self {
        Self { write, others: Vec::new(), seeds: [Seed::random(), Seed::random()], log: HashLog::new(context), rows: 0 }
    }

    /// A row counts only if it repeats all columns at the positions `written`.
    pub fn of_whole_rows(write: &'a KeyedWrite, written: &[usize], context: &Arc<Context>) -> Self {
        let others = written.iter().copied().filter(|source| !write.keys.fit.sources().contains(source));
        Self { others: others.collect(), ..Self::of_keys(write, context) }
    }

    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut bad_keys = Faults::default();
        let keys = self.write.key_comparer.rows(self.write.keys.fit.values(rows, &mut bad_keys)?.columns())?;
        let others = self.other_values(rows)?;
        let [key_seed, value_seed] = self.seeds;
        for (row, key) in keys.iter().enumerate().filter(|(row, _)| !bad_keys.contains(*row)) {
            let of_others = others.as_ref().map_or(0, |others| value_seed.hash(others.row(row).data()));
            self.log.add(key_seed.hash(key.data()) ^ of_others, [(self.rows + row) as u64])?;
        }
        self.rows += rows.num_rows();
        Ok(())
    }

    fn other_values(&self, rows: &RecordBatch) -> Result<Option<Rows>> {
        if self.others.is_empty() {
            return Ok(None);
        }
        let arrays: Vec<_> = self.others.iter().map(|source| rows.column(*source).clone()).collect();
        let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone()));
        Ok(Some(RowConverter::new(fields.collect())?.convert_columns(&arrays)?))
    }

    /// A bit for each row, which is set if it gives way to another.
    pub fn losers(self, last_wins: bool) -> Result<BooleanBuffer> {
        let mut losers = BooleanBufferBuilder::new(self.rows);
        losers.append_n(self.rows, false);
        self.log.each_bucket(&mut |bucket| {
            let mut latest = HashMap::with_capacity(bucket.most_hashes());
            bucket.each_entry(|(hash, [row])| {
                if let Some(earlier) = latest.insert(hash, row) {
                    losers.set_bit(if last_wins { earlier } else { row } as usize, true);
                }
                Ok(())
            })
        })?;
        Ok(losers.finish())
    }
}

pub fn depends_on_order(write: &KeyedWrite) -> Error {
    let keys = write.key_names();
    Error::new(format!(
        "rows with the same {keys} differ, and which is kept depends on the order of rows that have none ({})",
        Code::UnorderedRows
    ))
    .help("give the read_db stage an `order_by` that tells them apart, or sort them before this stage")
}
