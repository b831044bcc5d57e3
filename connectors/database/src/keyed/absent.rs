//! Finding the rows of a table whose keys the input lacks.
//!
//! The keys of both sides are hashed as the table compares them, and meet in a log of bounded memory. The stored keys wait in
//! a spool meanwhile, since the absent ones are needed as they are.

use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType;
use foldhash::{HashMap, HashMapExt};
use longshore_model::context::Context;
use longshore_model::hash_log::HashLog;
use longshore_model::rejects::Faults;
use longshore_model::replay::Replay;
use longshore_model::row_hash::Seed;
use longshore_model::{Error, Result};

use super::KeyedWrite;
use crate::driver::{Bound, Session};
use crate::{TableColumn, TableId, batch_of};

/// In the log, it stands for the number of a row of the input.
const GIVEN: u64 = u64::MAX;

pub struct InputKeys<'a> {
    write: &'a KeyedWrite,
    context: &'a Context,
    seed: Seed,
    /// The hash of each key of the input, and then that of each stored row with its number.
    log: HashLog<1>,
    pub rows: u64,
    /// Whether a key is NULL or does not fit the table.
    pub has_faulty_keys: bool,
}

/// What the table has beyond the input.
pub struct Absent<'a> {
    /// One for each absent row that has a key.
    pub keys: Replay<'a>,
    pub counts: KeyCounts,
}

#[derive(Clone, Copy, Default)]
pub struct KeyCounts {
    /// All rows that were compared with the input.
    pub stored: u64,
    /// Those of them whose key the input lacks.
    pub absent: u64,
    /// Those that have NULL in their key, and so can be no row of the input either.
    pub keyless: u64,
    /// The different keys of the input.
    pub given: u64,
    /// Those of them that no stored row has.
    pub new: u64,
}

impl KeyCounts {
    pub fn to_delete(self) -> u64 {
        self.absent + self.keyless
    }
}

impl<'a> InputKeys<'a> {
    pub fn new(write: &'a KeyedWrite, context: &'a Arc<Context>) -> Self {
        Self { write, context, seed: Seed::random(), log: HashLog::new(context), rows: 0, has_faulty_keys: false }
    }

    /// `rows` have the input's columns.
    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut faults = Faults::default();
        let keys = self.write.keys.fit.values(rows, &mut faults)?;
        self.write.database.check_values(self.write.keys.columns(), &keys, &mut faults)?;
        let refusals = self.log_keys(&faults.good_rows(&keys)?, |_| GIVEN)?;
        self.rows += rows.num_rows() as u64;
        self.has_faulty_keys |= !faults.is_empty() || refusals > 0;
        Ok(())
    }

    /// The same for `keys` that have only the key's columns, in its order.
    pub fn add_bare(&mut self, keys: &RecordBatch) -> Result<()> {
        let positions = self.write.keys.fit.sources();
        let width = positions.iter().max().map_or(0, |last| last + 1);
        let mut columns = vec![new_null_array(&DataType::Null, keys.num_rows()); width];
        positions.iter().zip(keys.columns()).for_each(|(position, key)| columns[*position] = key.clone());
        self.add(&batch_of(columns)?)
    }

    /// Returns the count of values that the database refuses.
    fn log_keys(&mut self, keys: &RecordBatch, number: impl Fn(usize) -> u64) -> Result<usize> {
        let (keys, refusals) = self.write.key_comparer.rows_and_refusals(keys.columns())?;
        for (row, key) in keys.iter().enumerate() {
            self.log.add(self.seed.hash(key.data()), [number(row)])?;
        }
        Ok(refusals)
    }

    /// Compares the input with the rows of `table` that meet the condition `scope`, as the job's `session` sees them.
    pub fn find_absent(
        mut self,
        session: &mut dyn Session,
        table: &TableId,
        scope: Option<&str>,
    ) -> Result<Absent<'a>> {
        let write = self.write;
        let dialect = write.database.dialect();
        let nullable =
            |key: &TableColumn| TableColumn { column: key.column.clone().with_nullable(true), ..key.clone() };
        let columns: Vec<_> = write.keys.columns().iter().map(nullable).collect();
        let list: Vec<_> = columns.iter().map(|key| dialect.selected(key)).collect();
        let condition = scope.map(|scope| format!(" WHERE {scope}")).unwrap_or_default();
        let query = Bound::plain(format!("SELECT {} FROM {}{condition}", list.join(", "), dialect.table(table)));

        let mut counts = KeyCounts::default();
        let mut stored = Replay::new(self.context);
        let mut keyed_rows = 0;
        session.query(&query, &[], &columns, &mut |rows, faults| {
            if let Some((_, fault)) = faults.iter().next() {
                return Err(Error::new(format!("a key of {table} cannot be read: {}", fault.reason))
                    .help("correct or delete that row"));
            }
            let keys = without_nulls(&rows)?;
            counts.stored += rows.num_rows() as u64;
            counts.keyless += (rows.num_rows() - keys.num_rows()) as u64;
            self.log_keys(&keys, |row| (keyed_rows + row) as u64)?;
            keyed_rows += keys.num_rows();
            stored.push(keys)
        })?;

        let is_absent = absent_rows(self.log, keyed_rows, &mut counts)?;
        counts.absent = is_absent.count_set_bits() as u64;
        // A job may have many tables whose absent keys all wait for its end.
        let mut keys = Replay::on_disk(self.context);
        let mut rows_before = 0;
        for rows in stored.rows()?.take_while(|_| counts.absent > 0) {
            let rows = rows?;
            let chosen = BooleanArray::new(is_absent.slice(rows_before, rows.num_rows()), None);
            rows_before += rows.num_rows();
            if chosen.true_count() > 0 {
                keys.push(filter_record_batch(&rows, &chosen)?)?;
            }
        }
        Ok(Absent { keys, counts })
    }
}

fn without_nulls(keys: &RecordBatch) -> Result<RecordBatch> {
    match keys.columns().iter().fold(None, |nulls, key| NullBuffer::union(nulls.as_ref(), key.nulls())) {
        Some(nulls) => Ok(filter_record_batch(keys, &BooleanArray::new(nulls.into_inner(), None))?),
        None => Ok(keys.clone()),
    }
}

/// A bit for each of the `stored` rows, which is set if the input lacks its key. It also counts the input's keys.
fn absent_rows(log: HashLog<1>, stored: usize, counts: &mut KeyCounts) -> Result<BooleanBuffer> {
    let mut is_absent = BooleanBufferBuilder::new(stored);
    is_absent.append_n(stored, false);
    log.each_bucket(&mut |bucket| {
        // All of the input's entries come before the table's.
        let mut is_stored = HashMap::with_capacity(bucket.most_hashes() / 2);
        bucket.each_entry(|(hash, [number])| {
            if number == GIVEN {
                is_stored.insert(hash, false);
            } else if let Some(is_stored) = is_stored.get_mut(&hash) {
                *is_stored = true;
            } else {
                is_absent.set_bit(number as usize, true);
            }
            Ok(())
        })?;
        counts.given += is_stored.len() as u64;
        counts.new += is_stored.values().filter(|is_stored| !**is_stored).count() as u64;
        Ok(())
    })?;
    Ok(is_absent.finish())
}
