//! Leaving out the rows that have not changed, before anything is sorted. In most comparisons those are nearly all.
//!
//! Both inputs are held in memory, with a hash of each row's key and one of its values. A key is left out if each input
//! has exactly one row with its hash, and the hashes of their values agree. All other rows go on to be sorted and
//! paired, and so do all rows if an input outgrows its share of the memory.

use std::sync::mpsc::channel;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use datafusion_physical_plan::spill::get_record_batch_memory_size;
use futures::{StreamExt, TryStreamExt, stream};
use longshore_model::row_hash::{HashedColumn, RowHasher, Seed};
use longshore_model::{Error, Result};
use rayon::prelude::*;

use super::Change;
use super::pairs::Pairing;
use crate::flow::{Flow, Stream};
use crate::keys::Keys;
use crate::memory::Reservation;
use crate::sorting::{released, rows_by_group};
use crate::stages::StageRun;
use crate::task_group::wait;

/// There are enough that the digests of one stay in the processor's cache, for inputs of millions of rows.
const BUCKETS: usize = 256;

/// Hashes of values are only compared between the rows of one key, so 64 bits of them are enough. Keys that share a
/// hash are merely not left out.
#[derive(Clone, Copy)]
struct Digest {
    key: u64,
    /// This hash covers the key's columns too.
    values: u64,
    /// The row's number in its batch.
    row: u32,
}

/// It goes by bits that a hash table does not use.
fn bucket_of(key: u64) -> u32 {
    (key >> 40) as u32 % BUCKETS as u32
}

/// The digests of one batch, grouped by bucket.
struct Digests {
    all: Vec<Digest>,
    /// Where each bucket starts in `all`, and then where the last ends.
    starts: Vec<u32>,
}

impl Digests {
    fn new(rows: &RecordBatch, keys: &Keys, hasher: &RowHasher, seed: Seed) -> Result<Self> {
        let keys: Vec<_> = keys.encode(rows)?.iter().flatten().map(|key| seed.short_hash(key)).collect();
        let values = hasher.hashes(rows)?;
        let buckets: Vec<_> = keys.iter().map(|key| bucket_of(*key)).collect();
        let (by_bucket, starts) = rows_by_group(&buckets, BUCKETS);
        let digest = |row: u32| Digest { key: keys[row as usize], values: values[row as usize] as u64, row };
        let all = by_bucket.into_iter().map(digest).collect();
        Ok(Self { all, starts })
    }

    fn bucket(&self, bucket: usize) -> &[Digest] {
        &self.all[self.starts[bucket] as usize..self.starts[bucket + 1] as usize]
    }
}

/// As much of an input as fits in memory.
struct Taken {
    batches: Vec<RecordBatch>,
    /// For each batch. `None` if the input has not ended.
    digests: Option<Vec<Digests>>,
    rest: Stream<(RecordBatch, Digests)>,
    memory: Reservation,
}

/// For each batch of an input, whether each row goes on.
type Masks = Vec<Vec<bool>>;

/// The inputs without the rows that are copies, which it counts. It takes in rows without ever blocking their producer.
pub fn without_copies(pairing: &Pairing, inputs: Vec<Flow>, run: &StageRun) -> Result<Vec<Flow>> {
    let Some(hashers) = hashers(pairing) else { return Ok(inputs) };
    let seed = Seed::random();
    let mut takers = inputs.into_iter().zip(hashers).zip(&pairing.keys).map(|((input, hasher), keys)| {
        let with_digests = || {
            let keys = keys.clone();
            let hasher = hasher.clone();
            move |rows: RecordBatch| Digests::new(&rows, &keys, &hasher, seed).map(|digests| (rows, digests))
        };
        let batches = input
            .map(with_digests)
            .in_parallel(&run.task_group)
            .collect_ahead(run.task_group.context.limits, |(rows, _)| get_record_batch_memory_size(rows));
        let memory = Reservation::fair(&run.task_group);
        move || Taken::of(batches, memory)
    });
    let (Some(take_first), Some(take_second)) = (takers.next(), takers.next()) else {
        return Err(Error::internal("a pair has not two sides"));
    };

    // The first side's thread judges for both. A side that gives up drops its ends of the channels, which tells the
    // other.
    let (send_digests, second_digests) = channel();
    let (send_masks, second_masks) = channel();
    let tally = run.tally.clone();
    let first = Flow::decided_later(1, true, &run.task_group, move || {
        let mut taken = take_first()?;
        let both = taken.digests.take().and_then(|first| Some([first, second_digests.recv().ok()?]));
        let masks = both.map(|digests| {
            let ([first, second], copies) = judge(&digests);
            tally.add_named(Change::Copy.count_name(), copies);
            tally.add_filtered(copies);
            // The other side has gone only if the job has failed.
            let _ = send_masks.send(second);
            first
        });
        Ok(taken.into_flow(masks))
    })?;
    let second = Flow::decided_later(1, true, &run.task_group, move || {
        let mut taken = take_second()?;
        let masks = taken
            .digests
            .take()
            .and_then(|digests| send_digests.send(digests).ok().and_then(|()| second_masks.recv().ok()));
        Ok(taken.into_flow(masks))
    })?;
    Ok(vec![first, second])
}

/// `None` unless the inputs have the keys and the compared columns in the same types.
fn hashers(pairing: &Pairing) -> Option<[RowHasher; 2]> {
    let keys = pairing.keys[0].positions().zip(pairing.keys[1].positions()).map(Into::into);
    let pairs: Vec<[usize; 2]> = keys.chain(pairing.values.iter().copied()).collect();
    let type_of = |side: usize, pair: &[usize; 2]| pairing.inputs[side].columns()[pair[side]].data_type;
    let column = |pair: &[usize; 2]| HashedColumn { position: pair[0], data_type: type_of(0, pair), is_padded: false };
    let first = RowHasher::new(pairs.iter().map(column));
    let second = first.at_positions(pairs.iter().map(|pair| pair[1]));
    pairs.iter().all(|pair| type_of(0, pair) == type_of(1, pair)).then_some([first, second])
}

impl Taken {
    fn of(mut rest: Stream<(RecordBatch, Digests)>, mut memory: Reservation) -> Result<Self> {
        let mut batches = Vec::new();
        let mut all = Vec::new();
        while let Some((rows, digests)) = wait(rest.try_next())? {
            // Judging takes about as much again as the digests.
            let digest_bytes = 2 * size_of_val(digests.all.as_slice()) + size_of_val(digests.starts.as_slice());
            let fits = memory.try_grow(get_record_batch_memory_size(&rows) + digest_bytes);
            batches.push(rows);
            all.push(digests);
            if !fits {
                return Ok(Self { batches, digests: None, rest, memory });
            }
        }
        Ok(Self { batches, digests: Some(all), rest: stream::empty().boxed(), memory })
    }

    fn into_flow(self, masks: Option<Masks>) -> Flow {
        let Self { batches, rest, memory, .. } = self;
        let mut masks = masks.into_iter().flatten();
        let held = released(batches, memory, move |_| masks.next().map(BooleanBuffer::from));
        Flow::of(stream::iter(held).chain(rest.map_ok(|(rows, _)| rows)).boxed())
    }
}

/// Gives the masks of both inputs, and the count of the keys that they leave out.
fn judge(sides: &[Vec<Digests>; 2]) -> ([Masks; 2], u64) {
    let mut masks =
        sides.each_ref().map(|batches| Masks::from_iter(batches.iter().map(|batch| vec![false; batch.all.len()])));
    let needed: Vec<_> = (0..BUCKETS).into_par_iter().map(|bucket| needed_rows(sides, bucket)).collect();
    let mut needed_of_first = 0;
    for (side, batch, row) in needed.into_iter().flatten() {
        masks[usize::from(side)][batch as usize][row as usize] = true;
        needed_of_first += usize::from(side == 0);
    }
    let rows_of_first: usize = masks[0].iter().map(Vec::len).sum();
    (masks, (rows_of_first - needed_of_first) as u64)
}

/// The side, batch and number of each row of a bucket that is not known to be a copy.
fn needed_rows(sides: &[Vec<Digests>; 2], bucket: usize) -> Vec<(u8, u32, u32)> {
    /// The rows of one key so far.
    struct Group {
        key: u64,
        values: u64,
        counts: [u8; 2],
        differs: bool,
    }
    let mut digests = Vec::new();
    for (side, batches) in (0..).zip(sides) {
        for (number, batch) in (0..).zip(batches) {
            digests.extend(batch.bucket(bucket).iter().map(|digest| (side, number, *digest)));
        }
    }
    let mut groups = hashbrown::HashTable::<Group>::with_capacity(digests.len() / 2);
    for (side, _, Digest { key, values, .. }) in digests.iter().copied() {
        let entry = groups.entry(key, |group| group.key == key, |group| group.key);
        let group = entry.or_insert(Group { key, values, counts: [0; 2], differs: false }).into_mut();
        group.counts[usize::from(side)] = group.counts[usize::from(side)].saturating_add(1);
        group.differs |= group.values != values;
    }
    let is_copy = |key: u64| {
        groups.find(key, |group| group.key == key).is_some_and(|group| group.counts == [1, 1] && !group.differs)
    };
    digests
        .into_iter()
        .filter(|(.., digest)| !is_copy(digest.key))
        .map(|(side, batch, digest)| (side, batch, digest.row))
        .collect()
}
