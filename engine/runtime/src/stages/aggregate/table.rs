//! One partition's groups: in a hash table for as long as they fit. The rows of later keys are sorted, and the two meet
//! in key order.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use longshore_expr::{Cells, Values};
use longshore_model::byte_arrays::{take_batch, take_rows};
use longshore_model::context::Limits;
use longshore_model::{Error, Result};

use super::accumulator::{Accumulator, Member};
use super::distinct::DistinctValues;
use super::grouping::{Grouping, KeyedBatch};
use super::measure::{Function, State};
use super::results::Results;
use crate::keys::{KeyIds, Probe};
use crate::memory::Reservation;
use crate::sorting::{Cursor, Sorter, sorted_order};
use crate::task_group::TaskGroup;

/// A key column becomes one array, whose offsets have 32 bits.
const MOST_KEY_BYTES: usize = 768 << 20;
/// What a group takes while the groups are sorted at the end.
const SORTING_BYTES: usize = 64;

pub struct Table {
    grouping: Arc<Grouping>,
    ids: KeyIds,
    /// For each key column, its value in the first row of each group.
    key_values: Vec<Values>,
    accumulators: Vec<Accumulator>,
    /// What the accumulators' values take beyond their own size.
    heap_bytes: usize,
    distinct: Vec<DistinctValues>,
    memory: Reservation,
    is_full: bool,
    /// `None` for a table that is given no more rows once it is full.
    overflow: Option<Sorter>,
    limits: Limits,
}

impl Table {
    /// So many tables, which share their memory.
    pub fn siblings(grouping: &Arc<Grouping>, count: usize, task_group: &TaskGroup) -> Result<Vec<Self>> {
        let memory = Reservation::fair(task_group);
        let table = |overflow| Self::new(grouping.clone(), memory.sibling(), Some(overflow), task_group.context.limits);
        let mut tables: Vec<_> = Sorter::siblings(count, task_group).map(table).collect();
        for measure in grouping.distinct_counts() {
            let keys = grouping.keys_with(measure, true, task_group)?;
            for (table, overflow) in tables.iter_mut().zip(Sorter::siblings(count, task_group)) {
                table.distinct.push(DistinctValues::new(measure.position, keys.clone(), overflow));
            }
        }
        Ok(tables)
    }

    /// One that is finished as soon as it is full. It has no fair share of the memory, so it makes that of no other smaller.
    pub fn without_overflow(grouping: Arc<Grouping>, task_group: &TaskGroup) -> Self {
        Self::new(grouping, Reservation::greedy(task_group), None, task_group.context.limits)
    }

    fn new(grouping: Arc<Grouping>, memory: Reservation, overflow: Option<Sorter>, limits: Limits) -> Self {
        let mut ids = KeyIds::default();
        if grouping.keys.is_none() {
            ids.add(&Probe::new(&[]), &[]);
        }
        let key_columns = &grouping.prepared.columns()[..grouping.key_count()];
        Self {
            ids,
            key_values: key_columns.iter().map(|column| Values::new(column.data_type)).collect(),
            accumulators: grouping.measures.iter().map(Accumulator::new).collect(),
            heap_bytes: 0,
            distinct: Vec::new(),
            memory,
            is_full: grouping.sorts_all,
            overflow,
            limits,
            grouping,
        }
    }

    /// Takes the rows of one of the batch's shares.
    pub fn add(&mut self, batch: &KeyedBatch, share: usize) -> Result<()> {
        let KeyedBatch { rows, keys, shares, distinct_values } = batch;
        let cells = self.grouping.cells(rows);
        let mut members: Vec<Member> = Vec::with_capacity(shares[share].len());
        let mut left_over = Vec::new();
        let own = &shares[share];
        let known = self.ids.find_all(own.len(), |at| &own[at].1, |at| keys.value(own[at].0 as usize));
        for ((row, probe), id) in own.iter().zip(known) {
            let key = || keys.value(*row as usize);
            match id.or_else(|| self.ids.find(probe, key)) {
                Some(id) => members.push((*row, id)),
                None if self.is_full => left_over.push(*row),
                None => {
                    members.push((*row, self.ids.add(probe, key())));
                    self.key_values
                        .iter_mut()
                        .zip(&cells)
                        .for_each(|(values, cells)| values.push(&cells.get(*row as usize)));
                }
            }
        }

        let mut distinct = self.distinct.iter_mut().zip(distinct_values);
        for (accumulator, measure) in self.accumulators.iter_mut().zip(&self.grouping.measures) {
            let new_values = match (measure.function == Function::Distinct).then(|| distinct.next()).flatten() {
                Some((seen, values)) => Some(seen.add(rows, values, &members, &left_over, self.is_full)?),
                None => None,
            };
            let members = new_values.as_ref().unwrap_or(&members);
            let growth = accumulator.add(measure, rows.column(measure.position), members, self.ids.len())?;
            self.heap_bytes = self.heap_bytes.saturating_add_signed(growth);
            if let Some(extra_count) = measure.extra_count(rows) {
                accumulator.add_to_counts(members, extra_count);
            }
        }
        if !left_over.is_empty() {
            let left_over = UInt32Array::from(left_over);
            let overflow = self.overflow.as_mut().ok_or_else(|| Error::internal("a full table has got rows"))?;
            overflow.push(&take_batch(rows, &left_over)?, take_rows(keys, &left_over)?.as_binary().clone())?;
        }
        self.is_full = self.is_full || !self.has_room();
        Ok(())
    }

    pub fn group_count(&self) -> usize {
        self.ids.len()
    }

    pub fn bytes(&self) -> usize {
        self.memory.bytes()
    }

    /// Whether it has no room for a further key.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    fn has_room(&mut self) -> bool {
        let key_bytes: usize = self.key_values.iter().map(Values::bytes).sum();
        let item_bytes: usize = self.accumulators.iter().map(Accumulator::item_bytes).sum();
        let distinct_bytes: usize =
            self.distinct.iter().map(|distinct| distinct.bytes_with(self.limits.batch_rows)).sum();
        let bytes = self.ids.bytes_with(self.limits.batch_rows)
            + self.ids.len() * (item_bytes + SORTING_BYTES)
            + key_bytes
            + distinct_bytes;
        let has_ids = self.ids.len() < KeyIds::MOST && self.distinct.iter().all(DistinctValues::has_ids);
        has_ids && key_bytes < MOST_KEY_BYTES && self.memory.try_resize(bytes + self.heap_bytes)
    }

    /// Sends the results in key order.
    pub fn finish(self, send: &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let Self { grouping, ids, mut key_values, mut accumulators, distinct, overflow, limits, memory: _held, .. } =
            self;
        let distinct = distinct.into_iter().map(DistinctValues::into_overflow).collect::<Result<_>>()?;
        let mut results = Results::new(&grouping, distinct, limits, send);

        let keys = ids.into_keys();
        let keys: Vec<_> = keys.iter().collect();
        let order = sorted_order(&keys).unwrap_or_else(|| (0..keys.len() as u32).collect());
        let keys: Vec<_> = order.iter().map(|id| keys[*id as usize]).collect();
        accumulators.iter_mut().for_each(|accumulator| accumulator.reorder(&order));
        let order = UInt32Array::from(order);
        let key_arrays = key_values.iter_mut().map(|values| take_rows(&values.finish()?, &order));
        let key_arrays = key_arrays.collect::<Result<Vec<_>>>()?;
        let key_cells = grouping.cells_of(&key_arrays);
        let mut held = (0..keys.len()).peekable();
        let mut push_held = |id: usize, results: &mut Results| {
            let states =
                accumulators.iter_mut().zip(&grouping.measures).map(|(all, measure)| all.take_state(measure, id));
            results.push(keys[id], key_cells.iter().map(|cells| cells.get(id)), states)
        };

        if let Some((overflow, keys_of_rows)) = overflow.zip(grouping.keys.clone()) {
            let mut sorted = Cursor::of_sorter(overflow, keys_of_rows)?;
            let mut key = Vec::new();
            while sorted.copy_key(&mut key) {
                while let Some(id) = held.next_if(|id| *keys[*id] < *key) {
                    push_held(id, &mut results)?;
                }
                push_sorted(&grouping, &mut sorted, &key, &mut results)?;
            }
        }
        held.try_for_each(|id| push_held(id, &mut results))?;
        results.flush()
    }
}

/// Works out the group whose rows come next.
fn push_sorted(grouping: &Grouping, sorted: &mut Cursor, key: &[u8], results: &mut Results) -> Result<()> {
    let mut key_values = Vec::new();
    let mut states: Vec<_> = grouping.measures.iter().map(|_| State::default()).collect();
    while let Some((batch, rows)) = sorted.take_rows(key)? {
        let cells = grouping.cells(&batch.rows);
        if key_values.is_empty() {
            key_values.extend(cells[..grouping.key_count()].iter().map(|cells| cells.get(rows.start).into_owned()));
        }
        let measures = grouping.measures.iter().zip(&mut states);
        for (measure, state) in measures.filter(|(measure, _)| measure.function != Function::Distinct) {
            rows.clone().try_for_each(|row| measure.add(state, cells[measure.position].get(row)))?;
            state.count += measure.extra_count(&batch.rows).map_or(0, |extra| rows.clone().map(extra).sum());
        }
    }
    results.push(key, key_values.into_iter(), states.into_iter())
}

impl Grouping {
    fn cells<'a>(&self, rows: &'a RecordBatch) -> Vec<Cells<'a>> {
        self.cells_of(rows.columns())
    }

    /// For the first of the prepared columns.
    fn cells_of<'a>(&self, arrays: &'a [Arc<dyn Array>]) -> Vec<Cells<'a>> {
        arrays.iter().zip(self.prepared.columns()).map(|(array, column)| Cells::new(array, column.data_type)).collect()
    }
}
