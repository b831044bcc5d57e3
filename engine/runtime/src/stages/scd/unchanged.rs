//! Leaving out the keys that a run does not change, before anything is sorted.
//!
//! The rows of both sides wait in spools while their digests are grouped by key. A key is left out only in the plainest
//! cases, and all others go on to the sort and the merger, which alone decides what is written.

use std::sync::{Arc, OnceLock};
use std::task::Poll;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use futures::future::ready;
use futures::{StreamExt, TryStreamExt, stream};
use longshore_model::hash_log::{Bucket, Entry, HashLog};
use longshore_model::{Error, Result, SchemaRef};
use parking_lot::Mutex;

use super::digest::{Digest, Digester, Side, WORDS};
use super::history::{OPEN, Rules};
use super::integrity::IntegrityCheck;
use super::layout::{FROM, Layout, TO};
use super::rows::{Stamped, UnknownMembers};
use crate::flow::{Flow, Gate, spool};
use crate::stages::Narrowing;
use crate::task_group::{TaskGroup, wait};

pub struct Prefilter {
    layout: Arc<Layout>,
    digester: Arc<Digester>,
    log: Arc<Mutex<Log>>,
    /// Each opens when a side has been logged to its end.
    logged: Vec<Gate>,
    judged: Gate,
    /// By side, a bit for each row that goes on. It is set before `judged` opens.
    needed: Arc<OnceLock<[BooleanBuffer; 2]>>,
    task_group: TaskGroup,
}

struct Log {
    digests: HashLog<WORDS>,
    /// By side.
    rows: [usize; 2],
}

/// Counts of the keys that were left out.
#[derive(Default)]
pub struct LeftOut {
    /// Each had one row in the input.
    pub unchanged: u64,
    pub were_current: u64,
}

impl Log {
    fn new(task_group: &TaskGroup) -> Self {
        Self { digests: HashLog::new(&task_group.context), rows: [0; 2] }
    }

    fn add(&mut self, side: Side, digests: Vec<Entry<WORDS>>) -> Result<()> {
        for (key, words) in digests {
            self.digests.add(key, Digest::numbered(words, self.rows[side as usize]))?;
            self.rows[side as usize] += 1;
        }
        Ok(())
    }
}

impl Prefilter {
    pub fn new(layout: &Arc<Layout>, unknown_members: UnknownMembers, task_group: &TaskGroup) -> Self {
        Self {
            layout: layout.clone(),
            digester: Arc::new(Digester::new(layout, unknown_members)),
            log: Arc::new(Mutex::new(Log::new(task_group))),
            logged: Vec::new(),
            judged: Gate::default(),
            needed: Arc::default(),
            task_group: task_group.clone(),
        }
    }

    /// Takes in the rows of one side. After [`Self::judge`] it gives out those that the merger needs, in their order.
    pub fn apply(&mut self, side: Side, flow: Flow, schema: &SchemaRef, wanted: &[bool]) -> Result<Flow> {
        let mut narrowing = Narrowing::new(schema, wanted)?;
        let log_rows = {
            let digester = self.digester.clone();
            let log = self.log.clone();
            let narrowing = narrowing.clone();
            move |rows: RecordBatch| {
                let digests = digester.digests(&rows, side)?;
                log.lock().add(side, digests)?;
                narrowing.narrow(&rows)
            }
        };
        let logged = flow.collect().and_then(move |rows| ready(log_rows(rows)));
        let has_ended = Gate::default();
        self.logged.push(has_ended.clone());
        let end = stream::poll_fn(move |_| {
            has_ended.open();
            Poll::Ready(None)
        });
        let held = spool(logged.chain(end).boxed(), self.judged.clone(), narrowing.schema().arrow(), &self.task_group);

        let needed = self.needed.clone();
        let mut rows_before = 0;
        let mut choose = move |rows: RecordBatch| {
            let needed = needed.get().ok_or_else(|| Error::internal("rows were let go before they were judged"))?;
            let is_needed = BooleanArray::from(needed[side as usize].slice(rows_before, rows.num_rows()));
            rows_before += rows.num_rows();
            let chosen = filter_record_batch(&rows, &is_needed)?;
            (chosen.num_rows() > 0).then(|| narrowing.widen(&chosen)).transpose()
        };
        Ok(Flow::of(held.try_filter_map(move |rows| ready(choose(rows))).boxed()))
    }

    /// Waits for both sides to end.
    pub fn judge(self, rules: &Rules, integrity: &mut IntegrityCheck) -> Result<LeftOut> {
        self.logged.iter().try_for_each(|gate| wait(gate.opened(&self.task_group.context)))?;
        let log = std::mem::replace(&mut *self.log.lock(), Log::new(&self.task_group));
        let needed = log.rows.map(|rows| {
            let mut needed = BooleanBufferBuilder::new(rows);
            needed.append_n(rows, true);
            needed
        });
        let mut judge = KeyFilter { layout: &self.layout, rules, integrity, needed, left_out: LeftOut::default() };
        // One bucket is judged while the next is read and sorted.
        let mut sorted = SortedDigests::default();
        let mut next = SortedDigests::default();
        log.digests.each_bucket(&mut |bucket| {
            // The merger knows what to do about a key with a great many rows.
            if !bucket.fits_in_memory() {
                return Ok(());
            }
            let (read, judged) = rayon::join(|| next.read(bucket), || judge.judge_keys(&sorted));
            std::mem::swap(&mut sorted, &mut next);
            read.and(judged)
        })?;
        judge.judge_keys(&sorted)?;
        let KeyFilter { needed, left_out, .. } = judge;
        // The sorts that follow need blocks of other sizes, so their memory would come on top of what the reads have freed.
        drop((sorted, next));
        crate::release_freed_memory();
        self.needed.get_or_init(|| needed.map(|mut needed| needed.finish()));
        self.judged.open();
        Ok(left_out)
    }
}

/// Those of one bucket.
#[derive(Default)]
struct SortedDigests {
    digests: Vec<Digest>,
    /// The hash of each one's key, with its position. These are what is sorted, since they are smaller.
    by_key: Vec<(u128, usize)>,
}

impl SortedDigests {
    fn read(&mut self, bucket: Bucket<'_, WORDS>) -> Result<()> {
        self.digests.clear();
        self.by_key.clear();
        bucket.each_entry(|(key, words)| {
            self.by_key.push((key, self.digests.len()));
            self.digests.push(Digest::from_words(words));
            Ok(())
        })?;
        self.by_key.sort_unstable_by_key(|(key, _)| *key);
        Ok(())
    }
}

struct KeyFilter<'a> {
    layout: &'a Layout,
    rules: &'a Rules,
    integrity: &'a mut IntegrityCheck,
    needed: [BooleanBufferBuilder; 2],
    left_out: LeftOut,
}

impl KeyFilter<'_> {
    fn judge_keys(&mut self, SortedDigests { digests, by_key }: &SortedDigests) -> Result<()> {
        let mut group = Vec::new();
        by_key.chunk_by(|(first, _), (second, _)| first == second).try_for_each(|of_key| {
            group.clear();
            group.extend(of_key.iter().map(|(_, position)| digests[*position]));
            self.judge_key(&mut group)
        })
    }

    fn judge_key(&mut self, rows: &mut [Digest]) -> Result<()> {
        rows.sort_unstable_by_key(|row| (row.side() == Side::Input, row.stamp(FROM), row.stamp(TO)));
        let (stored, given) = rows.split_at(rows.partition_point(|row| row.side() == Side::Stored));
        let Some(latest) = stored.last() else { return Ok(()) };
        let is_current = latest.stamp(TO) == Some(OPEN);
        let stays = match given {
            [] => !is_current || self.rules.expire_at.is_none(),
            [row] => is_current && repeats(row, latest) && stored.iter().all(|version| version.type_1 == row.type_1),
            _ => false,
        };
        if !stays || stored.iter().any(Digest::is_unknown_member) || !self.integrity.passes(stored, self.layout)? {
            return Ok(());
        }
        self.left_out.unchanged += given.len() as u64;
        self.left_out.were_current += u64::from(is_current);
        for row in rows {
            self.needed[row.side() as usize].set_bit(row.number(), false);
        }
        Ok(())
    }
}

/// Whether an input row leaves the current version as it is, type 1 columns aside. At the version's very start a row
/// replaces it, so there the columns in no list count too.
fn repeats(row: &Digest, current: &Digest) -> bool {
    let time = row.stamp(FROM);
    let start = current.stamp(FROM);
    row.tracked == current.tracked && (time > start || (time == start && row.carried == current.carried))
}
