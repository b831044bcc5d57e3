//! Sorting a link within the memory budget, and going through rows that are sorted.

mod counting;
mod cursor;
mod input;
mod key_rows;
mod merge;
mod order;
mod picks;
mod ranges;
mod release;
mod run;
mod sorter;
mod top;

use arrow::array::RecordBatch;
pub use counting::rows_by_group;
pub use cursor::Cursor;
use futures::TryStreamExt;
pub use input::{SortedInput, SortedRows};
pub use key_rows::KeyRowsBuffer;
use longshore_model::connector::Fact;
use longshore_model::key::SortKey;
use longshore_model::{Result, SchemaRef, names};
pub use merge::merged;
pub use order::sorted_order;
pub use picks::{Held, Picks, mean_row_bytes, slice_bytes};
pub use release::released;
pub use run::SpillFile;
pub use sorter::Sorter;

use self::run::SortedBatch;
use self::top::Top;
use crate::flow::{Flow, Stream, channel};
use crate::keys::Keys;
use crate::stages::{Narrowing, Port, Projection, Shuffle};
use crate::task_group::{TaskGroup, wait};

/// The sort that a stage needs of one input.
pub struct Sorting {
    pub keys: Keys,
    pub schema: SchemaRef,
    /// Whether the rows come in that order anyway.
    pub is_needless: bool,
    pub wanted: Projection,
    /// If only so many rows are looked at, the others may be left out.
    pub limit: Option<usize>,
}

impl Sorting {
    pub fn new(input: &Port, keys: Keys) -> Self {
        let is_needless = input.is_sorted_by(&keys.sort_keys()) && keys.keep_their_order();
        Self {
            is_needless,
            schema: input.schema.clone(),
            wanted: vec![true; input.schema.columns().len()],
            limit: None,
            keys,
        }
    }

    /// `why` is a phrase such as "to find equal keys".
    pub fn explain(&self, why: &str) -> Fact {
        let keys = names::list(self.keys.sort_keys().iter().map(SortKey::to_string));
        ("sort", if self.is_needless { format!("none: the rows come by {keys}") } else { format!("by {keys}, {why}") })
    }

    /// Leaves out all but the keys and what one of `lists` has. A list may go on past the input's columns.
    pub fn want<'a>(&mut self, lists: impl IntoIterator<Item = &'a Projection>) -> Projection {
        self.wanted = crate::stages::union(self.wanted.len(), lists, self.keys.positions());
        self.wanted.clone()
    }

    /// The shuffle that brings the rows of each value of `keys` to one worker. They are the first of those that it sorts by.
    pub fn shuffle(&self, keys: &Keys) -> Result<Shuffle> {
        Shuffle::new(keys, &self.schema, &self.wanted)
    }

    /// [`Self::start`] for a reader that takes all rows in one stream.
    pub fn apply(&self, input: Flow, task_group: &TaskGroup) -> Result<Stream<RecordBatch>> {
        self.start(input, task_group)?.into_stream(task_group)
    }

    /// Puts the rows in key order, with ties in the link's order. It takes in rows without ever blocking their
    /// producer.
    pub fn start(&self, input: Flow, task_group: &TaskGroup) -> Result<SortedInput> {
        if self.is_needless {
            return Ok(SortedInput::AsItCame(input.drained(&self.schema, task_group)));
        }
        let narrowing = Narrowing::new(&self.schema, &self.wanted)?;
        let mut top = self.limit.map(Top::new);
        let sort_each = || {
            let keys = self.keys.clone();
            let narrowing = narrowing.clone();
            let cutoff = top.as_ref().map(|top| top.cutoff.clone()).unwrap_or_default();
            move |rows: RecordBatch| {
                let (rows, keys) = cutoff.candidates(narrowing.narrow(&rows)?, keys.encode(&rows)?)?;
                SortedBatch::new(&rows, keys)
            }
        };
        let mut batches = input
            .map(sort_each)
            .in_parallel(task_group)
            .collect_ahead(task_group.context.limits, |batch| slice_bytes(&batch.0));
        let mut sorter = Sorter::new(task_group);
        let (outlet, outcome) = channel(&task_group.context);
        task_group.spawn_thread(move || {
            while let Some(batch) = wait(batches.try_next())? {
                let rows = batch.0.num_rows();
                sorter.push_sorted(batch)?;
                if let Some(top) = &mut top {
                    top.trim(&mut sorter, rows)?;
                }
            }
            wait(outlet.send(sorter.take()?)).map(|()| outlet.finish())
        })?;
        Ok(SortedInput::Awaited(outcome, narrowing))
    }
}
