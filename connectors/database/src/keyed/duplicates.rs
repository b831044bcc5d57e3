//! Deciding which row of each key is written, over the whole input and within the memory budget.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::{HashMap, HashMapExt};
use longshore_model::connector::Encoded;
use longshore_model::context::Context;
use longshore_model::messages::Code;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::{Error, Result};
use tempfile::SpooledTempFile;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::KeyedWrite;
use crate::driver::Packed;
use crate::encode::Encoding;
use crate::load::Batches;
use crate::options::Duplicates;
use crate::replay::{Replay, budget};

/// The input again, with the fault [`code::DUPLICATE_KEY`] on each row that gives way, and the count of those.
/// Without a `rule` none gives way. If the input `is_unordered`, rows that have one key must not differ.
pub fn resolve_duplicates<'a>(
    input: &mut Batches<'_>,
    rule: Option<Duplicates>,
    is_unordered: bool,
    write: &KeyedWrite,
    encoding: &Arc<Encoding>,
    context: &'a Context,
) -> Result<(impl Iterator<Item = Result<Encoded<Packed>>> + use<'a>, u64)> {
    let comparer = &write.key_comparer;
    let (mut replay, mut log) = (Replay::new(context), KeyLog::new(budget(context) / 2, &context.spill_folder));
    // With a seed that no one knows, two keys share 128 bits only by a chance that is too small to count.
    let (seed, mut rows_before) = (RandomState::new().hash_one(()), 0);
    let keys_of =
        |rows: &RecordBatch, bad_keys: &mut Faults| comparer.rows(write.keys.fit.values(rows, bad_keys)?.columns());
    for batch in input {
        let (batch, mut bad_keys) = (batch?, Faults::default());
        let keys = keys_of(&batch.rows, &mut bad_keys)?;
        for (row, key) in keys.iter().enumerate().filter(|(row, _)| !bad_keys.contains(*row)) {
            let hash = xxh3_128_with_seed(key.data(), seed);
            log.add(hash, (rows_before + row) as u64).map_err(|error| context.spill_error(error))?;
        }
        rows_before += batch.rows.num_rows();
        replay.push(batch.rows)?;
    }

    let losers = log.losers(rows_before, rule == Some(Duplicates::Last), context)?;
    let count = losers.count_set_bits() as u64;
    if is_unordered && count > 0 {
        // The rows of each key are all the same just if as many rows repeat in whole as repeat their key.
        let mut log = KeyLog::new(budget(context) / 2, &context.spill_folder);
        let mut numbers = 0..;
        for rows in std::mem::replace(&mut replay, Replay::on_disk(context)).rows()? {
            let (rows, mut bad_keys) = (rows?, Faults::default());
            let (keys, values) = (keys_of(&rows, &mut bad_keys)?, other_values(&rows, write, encoding)?);
            for (row, number) in (0..rows.num_rows()).zip(&mut numbers).filter(|(row, _)| !bad_keys.contains(*row)) {
                let of_values = values.as_ref().map_or(0, |values| xxh3_128_with_seed(values.row(row).data(), !seed));
                let hash = xxh3_128_with_seed(keys.row(row).data(), seed) ^ of_values;
                log.add(hash, number).map_err(|error| context.spill_error(error))?;
            }
            replay.push(rows)?;
        }
        if log.losers(rows_before, true, context)?.count_set_bits() as u64 != count {
            return Err(depends_on_order(write));
        }
    }
    let fault = Fault::new(code::DUPLICATE_KEY, format!("an earlier row has the same {}", write.key_names()));
    Ok((
        replay.batches(encoding.clone(), move |row| {
            (rule.is_some() && losers.value(row as usize)).then(|| fault.clone())
        })?,
        count,
    ))
}

/// What each row has beside its keys, as bytes. `None` if there are only keys.
fn other_values(rows: &RecordBatch, write: &KeyedWrite, encoding: &Encoding) -> Result<Option<Rows>> {
    let others = encoding.fit.sources().iter().filter(|source| !write.keys.fit.sources().contains(source));
    let arrays: Vec<_> = others.map(|source| rows.column(*source).clone()).collect();
    if arrays.is_empty() {
        return Ok(None);
    }
    let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone()));
    Ok(Some(RowConverter::new(fields.collect())?.convert_columns(&arrays)?))
}

fn depends_on_order(write: &KeyedWrite) -> Error {
    let keys = write.key_names();
    Error::new(format!(
        "rows with the same {keys} differ, and which is kept depends on the order of rows that have none ({})",
        Code::UnorderedRows
    ))
    .help("give the read_db stage an `order_by` that tells them apart, or sort them before this stage")
}

/// The hash of each key, with the number of its row, in input order.
struct KeyLog {
    file: BufWriter<SpooledTempFile>,
    count: usize,
}

impl KeyLog {
    /// What a key takes in a hash table that is at its emptiest.
    const KEY_BYTES: usize = 80;
    const MOST_PARTS: usize = 64;

    fn new(in_memory: usize, folder: &Path) -> Self {
        Self { file: BufWriter::new(tempfile::spooled_tempfile_in(in_memory, folder)), count: 0 }
    }

    fn add(&mut self, hash: u128, row: u64) -> io::Result<()> {
        self.count += 1;
        self.file.write_all(&hash.to_ne_bytes())?;
        self.file.write_all(&row.to_ne_bytes())
    }

    fn each(self, mut take: impl FnMut(u128, u64) -> io::Result<()>) -> io::Result<()> {
        let mut file = BufReader::new(self.file.into_inner()?);
        file.rewind()?;
        let (mut hash, mut row) = ([0; 16], [0; 8]);
        (0..self.count).try_for_each(|_| {
            file.read_exact(&mut hash)?;
            file.read_exact(&mut row)?;
            take(u128::from_ne_bytes(hash), u64::from_ne_bytes(row))
        })
    }

    /// A bit for each of so many `rows`, which is set if another with its hash wins.
    fn losers(self, rows: usize, last_wins: bool, context: &Context) -> Result<BooleanBuffer> {
        let mut losers = BooleanBufferBuilder::new(rows);
        losers.append_n(rows, false);
        self.find_losers(last_wins, budget(context), &context.spill_folder, &mut losers)
            .map_err(|error| context.spill_error(error))?;
        Ok(losers.finish())
    }

    /// A log that is too long for `memory` is divided by hash, and each part judged by itself.
    fn find_losers(
        self,
        last_wins: bool,
        memory: usize,
        folder: &Path,
        losers: &mut BooleanBufferBuilder,
    ) -> io::Result<()> {
        let count = (self.count * Self::KEY_BYTES).div_ceil(memory.max(1)).min(Self::MOST_PARTS);
        if count <= 1 {
            return self.judge(last_wins, memory, losers);
        }
        let (whole, router) = (self.count, RandomState::new());
        let mut parts: Vec<_> = (0..count.max(8)).map(|_| Self::new(0, folder)).collect();
        self.each(|hash, row| {
            let part = router.hash_one(hash) as usize % parts.len();
            parts[part].add(hash, row)
        })?;
        // A part that has hardly shrunk is mostly one key, which takes no room.
        parts.into_iter().try_for_each(|part| match part.count > whole / 10 * 9 {
            true => part.judge(last_wins, memory, losers),
            false => part.find_losers(last_wins, memory, folder, losers),
        })
    }

    fn judge(self, last_wins: bool, memory: usize, losers: &mut BooleanBufferBuilder) -> io::Result<()> {
        let mut latest = HashMap::with_capacity(self.count.min(memory / Self::KEY_BYTES));
        self.each(|hash, row| {
            if let Some(earlier) = latest.insert(hash, row) {
                losers.set_bit(if last_wins { earlier } else { row } as usize, true);
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_rows_lose_however_little_memory_there_is() {
        // Half of the rows have one key, and the others come in pairs.
        let key = |row: u64| if row.is_multiple_of(2) { 0 } else { 1 + row % 5_000 };
        for (last_wins, memory) in [(true, 1 << 30), (true, 8_000), (false, 8_000)] {
            let (folder, mut losers) = (std::env::temp_dir(), BooleanBufferBuilder::new(0));
            let mut log = KeyLog::new(memory, &folder);
            (0..10_000).for_each(|row| log.add(key(row).into(), row).unwrap());
            losers.append_n(10_000, false);
            log.find_losers(last_wins, memory, &folder, &mut losers).unwrap();
            let wins = |row: usize| match row % 2 {
                0 => row == if last_wins { 9_998 } else { 0 },
                _ => (row >= 5_000) == last_wins,
            };
            assert!((0..10_000).all(|row| losers.get_bit(row) != wins(row)));
        }
    }
}
