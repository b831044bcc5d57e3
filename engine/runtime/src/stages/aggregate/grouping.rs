//! Dividing the groups among the partitions, and merging their results.
//!
//! A key belongs to one partition, by its hash. Every partition is shown every batch, with a list of its own rows, so
//! no row is copied and no two states of a group have to be combined. And since a group gets its rows in the link's
//! order, even a sum of floats is the same at any partition count. On a cluster the rows may be
//! [partial results](super::partial).

use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use futures::TryStreamExt;
use longshore_model::key::SortKey;
use longshore_model::{Result, SchemaRef};

use super::measure::{Function, Measure};
use super::table::Table;
use crate::flow::{Flow, Outlet, Stream, channel};
use crate::keys::{Keys, Probe};
use crate::sorting::{merged, slice_bytes};
use crate::task_group::{TaskGroup, wait};

/// Beyond this, a partition's share of a batch is too small to be worth waking it for.
const MOST_TABLES: usize = 16;
/// With less, a table would soon be full and its sort would write a great many short runs.
const LEAST_MEMORY_OF_A_TABLE: usize = 16 << 20;

#[derive(Clone)]
pub struct Grouping {
    /// They are the first of the `prepared` columns.
    pub keys: Option<Keys>,
    pub measures: Vec<Measure>,
    pub prepared: SchemaRef,
    pub schema: SchemaRef,
    pub sorts_all: bool,
    /// Whether the order of the rows can show in the results. Otherwise batches are taken as they come.
    pub shows_order: bool,
}

/// A prepared batch, with all that can be worked out before its rows meet their groups.
pub struct KeyedBatch {
    pub rows: RecordBatch,
    pub keys: BinaryArray,
    /// For each table, its rows with their keys.
    pub shares: Vec<Vec<(u32, Probe)>>,
    /// For each distinct count, the bytes of its argument.
    pub distinct_values: Vec<BinaryArray>,
}

impl KeyedBatch {
    fn bytes(&self) -> usize {
        slice_bytes(&self.rows) + self.keys.value_data().len() + self.rows.num_rows() * size_of::<(u32, Probe)>()
    }
}

impl Grouping {
    pub fn start(
        self: Arc<Self>,
        mut prepared: Flow,
        partitions: usize,
        task_group: &TaskGroup,
    ) -> Result<Stream<RecordBatch>> {
        let count = if self.keys.is_some() {
            partitions.min(MOST_TABLES).min(task_group.context.limits.memory.div_ceil(LEAST_MEMORY_OF_A_TABLE))
        } else {
            1
        };
        let arguments = self.distinct_counts().map(|measure| self.keys_with(measure, false, task_group));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let with_keys = || {
            let grouping = self.clone();
            let arguments = arguments.clone();
            move |rows: RecordBatch| grouping.keyed(rows, &arguments, count).map(Arc::new)
        };
        prepared.in_turns &= self.shows_order;
        let mut batches = prepared
            .map(with_keys)
            .in_parallel(task_group)
            .collect_ahead(task_group.context.limits, |batch| batch.bytes());

        let mut outlets = Vec::new();
        let mut results = Vec::new();
        for (share, mut table) in Table::siblings(&self, count, task_group)?.into_iter().enumerate() {
            let (outlet, mut input) = channel::<Arc<KeyedBatch>>(&task_group.context);
            let (to_merge, groups) = channel(&task_group.context);
            task_group.spawn_thread(move || {
                while let Some(batch) = wait(input.try_next())? {
                    table.add(&batch, share)?;
                }
                table.finish(&mut |rows| wait(to_merge.send(rows))).map(|()| to_merge.finish())
            })?;
            outlets.push(outlet);
            results.push(Flow::of(groups));
        }
        task_group.spawn_task(async move {
            while let Some(batch) = batches.try_next().await? {
                for (outlet, _) in outlets.iter().zip(&batch.shares).filter(|(_, rows)| !rows.is_empty()) {
                    outlet.send(batch.clone()).await?;
                }
            }
            outlets.into_iter().for_each(Outlet::finish);
            Ok(())
        });
        match &self.keys {
            Some(keys) if count > 1 => merged(results.into_iter(), keys, &self.schema, task_group),
            _ => Ok(results.swap_remove(0).collect()),
        }
    }

    pub fn key_count(&self) -> usize {
        self.keys.as_ref().map_or(0, |keys| keys.positions().count())
    }

    pub fn distinct_counts(&self) -> impl Iterator<Item = &Measure> {
        self.measures.iter().filter(|measure| measure.function == Function::Distinct)
    }

    /// The argument of `measure` as a key, which may follow the keys of the groups.
    pub fn keys_with(&self, measure: &Measure, follows_the_groups: bool, task_group: &TaskGroup) -> Result<Keys> {
        let groups = self.keys.iter().filter(|_| follows_the_groups).flat_map(Keys::sort_keys);
        let keys: Vec<_> = groups.chain([SortKey::of(&self.prepared.columns()[measure.position].name)]).collect();
        Keys::new(&keys, &self.prepared, task_group.context.zone)
    }

    pub fn keyed(&self, rows: RecordBatch, arguments: &[Keys], tables: usize) -> Result<KeyedBatch> {
        let keys = match &self.keys {
            Some(keys) => keys.encode(&rows)?,
            None => BinaryArray::from_iter_values(std::iter::repeat_n([], rows.num_rows())),
        };
        let room = (rows.num_rows() / tables * 9 / 8).min(rows.num_rows());
        let mut shares: Vec<_> = (0..tables).map(|_| Vec::with_capacity(room)).collect();
        for row in 0..rows.num_rows() {
            let probe = Probe::new(keys.value(row));
            shares[probe.share(tables)].push((row as u32, probe));
        }
        let distinct_values = arguments.iter().map(|argument| argument.encode(&rows)).collect::<Result<_>>()?;
        Ok(KeyedBatch { rows, keys, shares, distinct_values })
    }
}
