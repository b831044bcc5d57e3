//! Deciding which row of each key is written, over the whole input and within the memory budget.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use foldhash::{HashMap, HashMapExt};
use longshore_model::Result;
use longshore_model::connector::Encoded;
use longshore_model::context::Context;
use longshore_model::rejects::{Fault, Faults, code};
use tempfile::SpooledTempFile;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::KeyedWrite;
use super::compare::Comparer;
use crate::driver::Packed;
use crate::encode::Encoding;
use crate::load::Batches;
use crate::options::Duplicates;
use crate::replay::{Replay, budget};

/// The input again, with the fault [`code::DUPLICATE_KEY`] on each row that gives way, and the count of those.
pub fn resolve_duplicates<'a>(
    input: &mut Batches<'_>,
    rule: Duplicates,
    write: &KeyedWrite,
    encoding: &Arc<Encoding>,
    context: &'a Context,
) -> Result<(impl Iterator<Item = Result<Encoded<Packed>>> + use<'a>, u64)> {
    let comparer = Comparer::new(write.keys.columns(), write.database.dialect())?;
    let (mut replay, mut log) = (Replay::new(context), KeyLog::new(budget(context) / 2, &context.spill_folder));
    // With a seed that no one knows, two keys share 128 bits only by a chance that is too small to count.
    let (seed, mut rows_before) = (RandomState::new().hash_one(()), 0);
    for batch in input {
        let (batch, mut bad_keys) = (batch?, Faults::default());
        let keys = comparer.rows(write.keys.fit.values(&batch.rows, &mut bad_keys)?.columns())?;
        for (row, key) in keys.iter().enumerate().filter(|(row, _)| !bad_keys.contains(*row)) {
            let hash = xxh3_128_with_seed(key.data(), seed);
            log.add(hash, (rows_before + row) as u64).map_err(|error| context.spill_error(error))?;
        }
        rows_before += batch.rows.num_rows();
        replay.push(batch.rows)?;
    }

    let mut losers = BooleanBufferBuilder::new(rows_before);
    losers.append_n(rows_before, false);
    log.find_losers(rule == Duplicates::Last, budget(context), &context.spill_folder, &mut losers)
        .map_err(|error| context.spill_error(error))?;
    let losers = losers.finish();
    let count = losers.count_set_bits() as u64;
    let fault = Fault::new(code::DUPLICATE_KEY, format!("an earlier row has the same {}", write.key_names()));
    Ok((replay.batches(encoding.clone(), move |row| losers.value(row as usize).then(|| fault.clone()))?, count))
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
