//! Dropping the rows that another row of their key is known to beat, before anything is sorted.
//!
//! A hash table has the best row of each key so far, with the first bytes of its order. A row that is worse is dropped at
//! once, and a better one takes its place. Where those bytes do not decide, both stay. What is left at the end goes on to the
//! sort, which alone chooses among rows. So this can give up at any time: it does when the memory is used up, or when
//! nearly every key is new.

use std::cmp::Ordering;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{Array, BinaryArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::filter_record_batch;
use datafusion_physical_plan::spill::get_record_batch_memory_size;
use futures::{StreamExt, TryStreamExt, stream};
use longshore_model::Result;

use super::{Keep, RemoveDuplicatesOperator};
use crate::flow::{Flow, Stream};
use crate::keys::{KeyIds, Keys, Probe, word_at};
use crate::memory::Reservation;
use crate::sorting::{released, slice_bytes};
use crate::stages::{Narrowing, StageRun};
use crate::task_group::wait;

/// After so many rows, it goes on only while at least one in twenty has repeated a key.
const ROWS_ON_TRIAL: usize = 1 << 18;
/// What an array takes beside its values, which counts where a batch has few rows left.
const ARRAY_BYTES: usize = 256;
const HEAD_WORDS: usize = 3;

/// The bytes of a row's order that follow those of its key, as far as they fit, filled up with zeros.
type Head = [u64; HEAD_WORDS];

/// A batch's keys, with what any partition can work out for them.
struct Ranked {
    keys: BinaryArray,
    probes: Vec<Probe>,
    heads: Vec<Head>,
    /// Whether the heads have all of each row's order.
    are_whole: bool,
}

impl Ranked {
    /// The first keys of `order` are `keys`.
    fn new(rows: &RecordBatch, keys: &Keys, order: &Keys) -> Result<Self> {
        let has_more = order.positions().count() > keys.positions().count();
        let keys = keys.encode(rows)?;
        let order = if has_more { order.encode(rows)? } else { keys.clone() };
        let rest = |row: usize| order.value(row).get(keys.value(row).len()..).unwrap_or_default();
        let heads = (0..keys.len()).map(|row| std::array::from_fn(|word| word_at(rest(row), 8 * word))).collect();
        let are_whole = (0..keys.len()).all(|row| rest(row).len() <= size_of::<Head>());
        Ok(Self { probes: Probe::all(&keys), heads, are_whole, keys })
    }
}

/// It counts the rows that it drops, and never blocks their producer.
pub fn without_beaten_rows(thinning: &RemoveDuplicatesOperator, input: Flow, run: &StageRun) -> Result<Flow> {
    let mut narrowing = Narrowing::new(&thinning.sorting.schema, &thinning.sorting.wanted)?;
    let has_given_up = Arc::new(AtomicBool::new(false));
    let rank = || {
        let keys = thinning.keys.clone();
        let order = thinning.sorting.keys.clone();
        let has_given_up = has_given_up.clone();
        move |rows: RecordBatch| {
            let ranked = (!has_given_up.load(Relaxed)).then(|| Ranked::new(&rows, &keys, &order)).transpose()?;
            Ok((rows, ranked))
        }
    };
    let limits = run.task_group.context.limits;
    let mut batches =
        input.map(rank).in_parallel(&run.task_group).collect_ahead(limits, |(rows, _)| 2 * slice_bytes(rows));
    let mut pruner = DuplicatePruner::new(thinning.keep, Reservation::fair(&run.task_group));
    let tally = run.tally.clone();
    Flow::decided_later(run.partitions, true, &run.task_group, move || {
        let mut has_ended = false;
        while !has_ended && pruner.is_worth_going_on(limits.batch_rows) {
            match wait(batches.try_next())? {
                Some((rows, Some(ranked))) => pruner.add(&narrowing.narrow(&rows)?, &ranked)?,
                _ => has_ended = true,
            }
        }
        has_given_up.store(true, Relaxed);
        let (dropped, left) = pruner.finish();
        tally.add_filtered(dropped as u64);
        let left = left.map(move |rows| narrowing.widen(&rows?));
        let rest: Stream<_> =
            if has_ended { stream::empty().boxed() } else { batches.map_ok(|(rows, _)| rows).boxed() };
        Ok(Flow::of(stream::iter(left).chain(rest).boxed()))
    })
}

struct DuplicatePruner {
    keep: Keep,
    ids: KeyIds,
    /// By a key's id: the head of its best row, and that row's place among those held.
    best: Vec<(Head, usize)>,
    /// The rows that were not beaten when they came.
    held: Vec<RecordBatch>,
    held_bytes: usize,
    /// For each of those, whether that is still so.
    is_unbeaten: BooleanBufferBuilder,
    rows: usize,
    memory: Reservation,
}

impl DuplicatePruner {
    fn new(keep: Keep, memory: Reservation) -> Self {
        Self {
            keep,
            ids: KeyIds::default(),
            best: Vec::new(),
            held: Vec::new(),
            held_bytes: 0,
            is_unbeaten: BooleanBufferBuilder::new(0),
            rows: 0,
            memory,
        }
    }

    /// Reserves the room for a batch of so many `more` rows.
    fn is_worth_going_on(&mut self, more: usize) -> bool {
        let has_repeats = self.rows < ROWS_ON_TRIAL || self.rows - self.ids.len() >= self.rows / 20;
        let bytes = self.held_bytes + self.ids.bytes_with(more) + self.best.capacity() * size_of::<(Head, usize)>();
        has_repeats && self.ids.len() < KeyIds::MOST && self.memory.try_resize(bytes)
    }

    fn add(&mut self, rows: &RecordBatch, ranked: &Ranked) -> Result<()> {
        let ids = self.ids.add_all(&ranked.keys, &ranked.probes);
        let mut stays = Vec::with_capacity(ids.len());
        let mut place = self.is_unbeaten.len();
        self.is_unbeaten.append_n(ids.len(), true);
        for (ids, heads) in ids.chunks(256).zip(ranked.heads.chunks(256)) {
            // In a loop of its own, the waits for memory overlap.
            black_box(ids.iter().fold(0, |read, id| read ^ self.best.get(*id as usize).map_or(0, |best| best.1)));
            for (id, head) in ids.iter().zip(heads) {
                let is_kept = self.judge(*id as usize, *head, ranked.are_whole, place);
                stays.push(is_kept);
                place += usize::from(is_kept);
            }
        }
        self.is_unbeaten.truncate(place);
        self.rows += rows.num_rows();
        let kept = filter_record_batch(rows, &BooleanArray::from(stays))?;
        if kept.num_rows() > 0 {
            self.held_bytes += get_record_batch_memory_size(&kept) + ARRAY_BYTES * kept.num_columns();
            self.held.push(kept);
        }
        Ok(())
    }

    /// Whether a row stays, and then has this `place`. Of rows in the same order, the link's order decides.
    #[inline(always)]
    fn judge(&mut self, id: usize, head: Head, is_whole: bool, place: usize) -> bool {
        let Some(best) = self.best.get_mut(id) else {
            self.best.push((head, place));
            return true;
        };
        let wins = match head.cmp(&best.0) {
            // No order is the start of another, so a whole head is equal only to that of the same order.
            Ordering::Equal if !is_whole => return true,
            Ordering::Less => self.keep == Keep::First,
            Ordering::Equal | Ordering::Greater => self.keep == Keep::Last,
        };
        if wins {
            self.is_unbeaten.set_bit(best.1, false);
            *best = (head, place);
        }
        wins
    }

    /// The count of the rows that are dropped, and the others in their order.
    fn finish(self) -> (usize, impl Iterator<Item = Result<RecordBatch>>) {
        let Self { held, mut is_unbeaten, rows, memory, .. } = self;
        let is_unbeaten = is_unbeaten.finish();
        let dropped = rows - is_unbeaten.count_set_bits();
        let mut end = 0;
        let mask_of = move |rows: &RecordBatch| {
            end += rows.num_rows();
            Some(is_unbeaten.slice(end - rows.num_rows(), rows.num_rows()))
        };
        (dropped, released(held, memory, mask_of))
    }
}
