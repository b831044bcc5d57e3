//! Merging sorted runs. Of equal keys, that of the earlier run comes first.

use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use futures::StreamExt;
use longshore_model::{Result, SchemaRef};

use super::picks::mean_row_bytes;
use super::run::{Batches, Piece, SpillFile, keys_of, unnamed};
use crate::flow::{Flow, Stream, channel};
use crate::keys::Keys;
use crate::task_group::{TaskGroup, wait};

struct Head {
    rest: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    batch: RecordBatch,
    keys: BinaryArray,
    width: usize,
    row: usize,
    /// The place of its batch among those of the piece that is being made.
    slot: Option<usize>,
}

impl Head {
    fn of(mut rest: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>) -> Result<Option<Self>> {
        let Some(batch) = rest.next().transpose()? else { return Ok(None) };
        let keys = keys_of(&batch).clone();
        let width = mean_row_bytes(&batch);
        Ok(Some(Self { rest, batch, keys, width, row: 0, slot: None }))
    }
}

pub struct Merge {
    heads: Vec<Option<Head>>,
    /// The runs that have rows left, as a heap whose top has the least key.
    heap: Vec<usize>,
    bytes: usize,
    rows: usize,
}

impl Merge {
    /// Its pieces have up to `rows` rows, and about `bytes`.
    pub fn new<'a>(runs: impl Iterator<Item = &'a mut SpillFile>, bytes: usize, rows: usize) -> Result<Self> {
        let heads = runs.map(|run| Head::of(Box::new(run.read()?))).collect::<Result<Vec<_>>>()?;
        Ok(Self::of(heads, bytes, rows))
    }

    fn of(heads: Vec<Option<Head>>, bytes: usize, rows: usize) -> Self {
        let heap = (0..heads.len()).filter(|run| heads[*run].is_some()).collect();
        let mut merge = Self { heads, heap, bytes, rows };
        (0..merge.heap.len()).rev().for_each(|at| merge.sink(at));
        merge
    }

    fn sink(&mut self, mut at: usize) {
        let rank = |run: usize| (self.heads[run].as_ref().map(|head| head.keys.value(head.row)), run);
        while let Some(child) =
            (2 * at + 1..self.heap.len().min(2 * at + 3)).min_by_key(|child| rank(self.heap[*child]))
            && rank(self.heap[child]) < rank(self.heap[at])
        {
            self.heap.swap(at, child);
            at = child;
        }
    }

    fn piece(&mut self) -> Result<Option<Piece>> {
        let mut batches = Vec::new();
        let mut picks = Vec::new();
        let mut size = 0;
        self.heads.iter_mut().flatten().for_each(|head| head.slot = None);
        while size < self.bytes
            && picks.len() < self.rows
            && let Some(&run) = self.heap.first()
            && let Some(head) = &mut self.heads[run]
        {
            let slot = *head.slot.get_or_insert_with(|| {
                batches.push(head.batch.clone());
                batches.len() - 1
            });
            picks.push((slot, head.row));
            (size, head.row) = (size + head.width, head.row + 1);
            if head.row == head.batch.num_rows() {
                self.heads[run] = self.heads[run].take().map_or(Ok(None), |head| Head::of(head.rest))?;
            }
            if self.heads[run].is_none() {
                self.heap.swap_remove(0);
            }
            self.sink(0);
        }
        Ok((!picks.is_empty()).then(|| Piece { batches: Arc::new(Batches(batches, None)), picks }))
    }
}

impl Iterator for Merge {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        self.piece().transpose()
    }
}

/// The rows of flows that are each in the order of `keys`.
pub fn merged(
    runs: impl Iterator<Item = Flow>,
    keys: &Keys,
    schema: &SchemaRef,
    task_group: &TaskGroup,
) -> Result<Stream<RecordBatch>> {
    let with_keys = || {
        let keys = keys.clone();
        move |rows: RecordBatch| unnamed([rows.columns(), &[Arc::new(keys.encode(&rows)?)]].concat())
    };
    let runs: Vec<_> = runs.map(|run| run.map(with_keys).in_parallel(task_group).collect()).collect();
    let ((outlet, rows), limits, schema) = (channel(&task_group.context), task_group.context.limits, schema.clone());
    task_group.spawn_thread(move || {
        let head = |mut run: Stream<RecordBatch>| Head::of(Box::new(std::iter::from_fn(move || wait(run.next()))));
        for piece in
            Merge::of(runs.into_iter().map(head).collect::<Result<_>>()?, limits.batch_bytes, limits.batch_rows)
        {
            wait(outlet.send(schema.batch(piece?.rows()?.columns().to_vec())?))?;
        }
        outlet.finish();
        Ok(())
    })?;
    Ok(rows)
}
