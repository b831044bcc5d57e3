//! The hash join of two inputs. One, the build side, goes into a table, and all partitions probe that with the other.
//!
//! If the build side outgrows its share of the memory, the rows taken so far are put back in front of it, and both
//! inputs go to the merge join.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::concat_batches;
use futures::{StreamExt, TryStreamExt, stream};
use longshore_model::byte_arrays::take_batch;
use longshore_model::connector::Discards;
use longshore_model::{Error, Result};
use parking_lot::Mutex;

use super::JoinOperator;
use crate::flow::{Flow, Gate, Stream};
use crate::keys::{KeyIds, Probe};
use crate::memory::Reservation;
use crate::sorting::{mean_row_bytes, rows_by_group, slice_bytes};
use crate::stages::{Narrowing, NullColumns, Outputs, StageRun, Task};
use crate::task_group::wait;

/// The build side becomes one batch, whose offsets have 32 bits.
const MOST_BYTES: usize = 2 << 30;
/// For each row: its key's id, its place among the rows of that key, and where those start.
const ROW_BYTES: usize = 16;

pub fn start(joining: Arc<JoinOperator>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
    let build_side = joining.smaller_side;
    let probe_side = 1 - build_side;
    let Ok::<[Flow; 2], _>(mut inputs) = inputs.try_into() else {
        return Err(Error::internal("a hash join has not two inputs"));
    };
    inputs.rotate_left(build_side);
    let [build_input, probe_input] = inputs;

    let narrowing = joining.narrowing(probe_side)?;
    let narrowed = probe_input.map(|| {
        let narrowing = narrowing.clone();
        move |rows: RecordBatch| narrowing.narrow(&rows)
    });
    let is_built = Gate::default();
    let probe_input = run.held_until(probe_side, narrowed, is_built.clone(), narrowing.schema()).map(|| {
        let mut narrowing = narrowing.clone();
        move |rows: RecordBatch| narrowing.widen(&rows)
    });

    let table = Arc::new(OnceLock::<Arc<Table>>::new());
    let decide = {
        let table = table.clone();
        let run = run.clone();
        move || {
            let outcome = Table::build(&joining, build_input.collect(), &run);
            is_built.open();
            match outcome? {
                Built::Table(built) => Ok(table
                    .get_or_init(|| built)
                    .probe_tasks(probe_input.in_partitions(run.partitions, &run.task_group))),
                Built::TooLarge(rows) => {
                    let mut inputs = vec![Flow::of(rows), probe_input];
                    inputs.rotate_left(build_side);
                    joining.merge_tasks(inputs, &run)
                }
            }
        }
    };
    let tasks = Flow::decided_later(run.partitions, false, &run.task_group, decide)?;
    run.each_task(tasks, Box::new(move |outputs| table.get().map_or(Ok(()), |table| table.send_unmatched(outputs))))
}

impl JoinOperator {
    fn narrowing(&self, side: usize) -> Result<Narrowing> {
        let sorting = &self.sides.sortings[side];
        Narrowing::new(&sorting.schema, &sorting.wanted)
    }
}

enum Built {
    Table(Arc<Table>),
    /// All rows of the build side.
    TooLarge(Stream<RecordBatch>),
}

struct Table {
    joining: Arc<JoinOperator>,
    /// The wanted columns of the build side.
    rows: RecordBatch,
    row_bytes: usize,
    ids: KeyIds,
    /// The numbers of the rows, with those of one key together.
    by_key: Vec<u32>,
    /// For each id, where its rows start in `by_key`, and then where the last end.
    starts: Vec<u32>,
    /// For each id.
    is_matched: Vec<AtomicBool>,
    /// For each side. They are kept, since they make their columns of NULLs only once.
    narrowings: [Mutex<Narrowing>; 2],
    _memory: Reservation,
}

impl Table {
    fn build(joining: &Arc<JoinOperator>, mut input: Stream<RecordBatch>, run: &StageRun) -> Result<Built> {
        let mut narrowing = joining.narrowing(joining.smaller_side)?;
        let mut memory = Reservation::fair(&run.task_group);
        let mut ids = KeyIds::default();
        let mut batches = Vec::new();
        let mut id_of_row = Vec::new();
        let mut bytes = 0;
        while let Some(rows) = wait(input.try_next())? {
            let keys = joining.sides.keys(joining.smaller_side).encode(&rows)?;
            id_of_row.extend(ids.add_all(&keys, &Probe::all(&keys)));
            let rows = narrowing.narrow(&rows)?;
            // For a moment the rows are there twice, when the batches are joined.
            bytes += 2 * slice_bytes(&rows) + ROW_BYTES * rows.num_rows();
            batches.push(rows);
            if bytes > MOST_BYTES || !memory.try_resize(bytes + ids.bytes_with(joining.context.limits.batch_rows)) {
                let taken = stream::iter(batches).map(move |rows| narrowing.widen(&rows));
                return Ok(Built::TooLarge(taken.chain(input).boxed()));
            }
        }
        let rows = concat_batches(narrowing.schema().arrow(), &batches)?;
        let (by_key, starts) = rows_by_group(&id_of_row, ids.len());
        Ok(Built::Table(Arc::new(Self {
            joining: joining.clone(),
            rows,
            row_bytes: batches.iter().map(mean_row_bytes).max().unwrap_or(0),
            is_matched: (0..ids.len()).map(|_| AtomicBool::new(false)).collect(),
            ids,
            by_key,
            starts,
            narrowings: [joining.narrowing(0)?.into(), joining.narrowing(1)?.into()],
            _memory: memory,
        })))
    }

    fn probe_tasks(self: &Arc<Self>, input: Flow) -> Flow<Task> {
        input.map(|| {
            let table = self.clone();
            move |rows: RecordBatch| {
                let table = table.clone();
                Ok(Box::new(move |outputs: &mut Outputs| table.probe(&rows, outputs)) as Task)
            }
        })
    }

    /// Where the rows with this id are in `by_key`.
    fn places(&self, id: usize) -> Range<usize> {
        if self.has_unique_keys() { id..id + 1 } else { self.starts[id] as usize..self.starts[id + 1] as usize }
    }

    /// Then a row's number is its key's id, and no list has to be looked at.
    fn has_unique_keys(&self) -> bool {
        self.ids.len() == self.by_key.len()
    }

    /// How many rows make a batch, where each has `more_bytes` beside those of the build side.
    fn batch_rows(&self, more_bytes: usize) -> usize {
        let limits = self.joining.context.limits;
        (2 * limits.batch_bytes / (self.row_bytes + more_bytes).max(1)).clamp(1, limits.batch_rows)
    }

    fn probe(&self, rows: &RecordBatch, outputs: &mut Outputs) -> Result<()> {
        let side = 1 - self.joining.smaller_side;
        let keys = self.joining.sides.keys(side);
        let nulls = keys.nulls(rows).filter(|_| !self.joining.options.nulls_match);
        let keys = keys.encode(rows)?;
        let probes = Probe::all(&keys);
        let mut ids = self.ids.find_all(probes.len(), |row| &probes[row], |row| keys.value(row));
        for row in nulls.iter().flat_map(|nulls| (0..nulls.len()).filter(|row| nulls.is_null(*row))) {
            ids[row] = None;
        }
        for is_matched in ids.iter().flatten().map(|id| &self.is_matched[*id as usize]) {
            // Writing each time would make the partitions take the cache line from each other.
            if !is_matched.load(Relaxed) {
                is_matched.store(true, Relaxed);
            }
        }

        let rows = self.narrowings[side].lock().narrow(rows)?;
        let most = self.batch_rows(mean_row_bytes(&rows));
        if self.has_unique_keys() && rows.num_rows() <= most && ids.iter().all(Option::is_some) {
            let partners = UInt32Array::from_iter_values(ids.iter().map(|id| id.unwrap_or_default()));
            return self.send(self.widen(side, &rows)?, &partners, outputs);
        }
        // In a loop of its own, the waits for memory overlap.
        let matches: Vec<_> = ids.iter().map(|id| id.map_or(0..0, |id| self.places(id as usize))).collect();
        let send = |pairs: &mut Vec<(u32, Option<u32>)>, outputs: &mut Outputs| {
            let taken = match pairs.iter().map(|(row, _)| *row).eq(0..rows.num_rows() as u32) {
                true => rows.clone(),
                false => take_batch(&rows, &UInt32Array::from_iter_values(pairs.iter().map(|(row, _)| *row)))?,
            };
            self.send(self.widen(side, &taken)?, &pairs.drain(..).map(|(_, partner)| partner).collect(), outputs)
        };
        let keeps_unmatched = self.joining.keeps_unmatched(side);
        let mut pairs = Vec::with_capacity(most);
        for (row, places) in (0..).zip(matches) {
            let partners = places
                .clone()
                .map(|place| Some(if self.has_unique_keys() { place as u32 } else { self.by_key[place] }));
            for partner in partners.chain((keeps_unmatched && places.is_empty()).then_some(None)) {
                pairs.push((row, partner));
                if pairs.len() == most {
                    send(&mut pairs, outputs)?;
                }
            }
        }
        if !keeps_unmatched {
            outputs.filtered(ids.iter().filter(|id| id.is_none()).count() as u64);
        }
        send(&mut pairs, outputs)
    }

    fn widen(&self, side: usize, rows: &RecordBatch) -> Result<RecordBatch> {
        self.narrowings[side].lock().widen(rows)
    }

    /// Follows the last probe.
    fn send_unmatched(&self, outputs: &mut Outputs) -> Result<()> {
        let ids = (0..self.ids.len()).filter(|id| !self.is_matched[*id].load(Relaxed));
        let mut unmatched = ids.flat_map(|id| &self.by_key[self.places(id)]).copied().peekable();
        if !self.joining.keeps_unmatched(self.joining.smaller_side) {
            outputs.filtered(unmatched.count() as u64);
            return Ok(());
        }
        let probe_schema = &self.joining.sides.sortings[1 - self.joining.smaller_side].schema;
        let mut nulls = NullColumns::default();
        while unmatched.peek().is_some() {
            let numbers = UInt32Array::from_iter_values(Vec::from_iter(unmatched.by_ref().take(self.batch_rows(0))));
            self.send(nulls.batch(probe_schema, numbers.len())?, &numbers, outputs)?;
        }
        Ok(())
    }

    /// Sends rows of the probe side, each beside the row of the build side that `partners` has for it.
    fn send(&self, probe_rows: RecordBatch, partners: &UInt32Array, outputs: &mut Outputs) -> Result<()> {
        let build_side = self.joining.smaller_side;
        let build_rows = match self.rows.num_rows() {
            0 => NullColumns::default().batch(&self.joining.sides.sortings[build_side].schema, partners.len())?,
            _ => self.widen(build_side, &take_batch(&self.rows, partners)?)?,
        };
        let mut sides = [build_rows, probe_rows];
        sides.rotate_left(build_side);
        outputs.rows(0, self.joining.sides.side_by_side(&sides)?)
    }
}
