//! A few hundred rows from all over an input whose length is not known beforehand.

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::{concat_batches, take_record_batch};
use longshore_model::Result;
use xxhash_rust::xxh3::xxh3_64;

/// It has between half of this and all of it, so a share that it shows is right to within a tenth.
const MOST_ROWS: usize = 512;

/// Each row has a rank that follows from its number, and the sample is the rows of the lowest ranks. So it is the same in
/// every run, and is not misled by changes that come at regular steps.
pub struct Sample {
    highest_rank: u64,
    rows: Vec<Sampled>,
}

struct Sampled {
    rank: u64,
    hash: u128,
    key: RecordBatch,
}

impl Sample {
    /// It is only used if the input has `fewest_rows` or more.
    pub fn new(fewest_rows: usize) -> Self {
        Self { highest_rank: u64::MAX / (2 * fewest_rows / MOST_ROWS).max(1) as u64, rows: Vec::new() }
    }

    /// The row at `position` in `keys` has this `number` in the input, and this `hash`.
    #[inline]
    pub fn offer(&mut self, number: u64, hash: u128, keys: &RecordBatch, position: usize) -> Result<()> {
        let rank = xxh3_64(&number.to_le_bytes());
        if rank > self.highest_rank {
            return Ok(());
        }
        let key = take_record_batch(keys, &UInt64Array::from(vec![position as u64]))?;
        self.rows.push(Sampled { rank, hash, key });
        if self.rows.len() > MOST_ROWS {
            self.highest_rank /= 2;
            self.rows.retain(|row| row.rank <= self.highest_rank);
        }
        Ok(())
    }

    pub fn hashes(&self) -> impl ExactSizeIterator<Item = u128> {
        self.rows.iter().map(|row| row.hash)
    }

    /// `None` if it has no row.
    pub fn keys(&self) -> Result<Option<RecordBatch>> {
        let Some(first) = self.rows.first() else { return Ok(None) };
        Ok(Some(concat_batches(first.key.schema_ref(), self.rows.iter().map(|row| &row.key))?))
    }
}
