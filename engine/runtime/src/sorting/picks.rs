//! Making batches from single rows of others.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use longshore_model::byte_arrays::gather;
use longshore_model::context::Limits;
use longshore_model::{Result, SchemaRef};

use crate::stages::NullColumns;

/// What the rows take, apart from any others whose buffers they share.
pub fn slice_bytes(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}

/// Rounded up, since it decides how many rows fit in a batch.
pub fn mean_row_bytes(rows: &RecordBatch) -> usize {
    slice_bytes(rows).div_ceil(rows.num_rows().max(1))
}

/// A batch that rows are picked from. It is never empty.
pub struct Held {
    pub rows: RecordBatch,
    pub bytes: usize,
}

impl Held {
    pub fn new(rows: RecordBatch) -> Arc<Self> {
        Arc::new(Self { bytes: slice_bytes(&rows), rows })
    }

    pub fn row_bytes(&self) -> usize {
        self.bytes.div_ceil(self.rows.num_rows().max(1))
    }
}

pub struct Picks {
    schema: SchemaRef,
    wanted: Vec<bool>,
    limits: Limits,
    held: Vec<Arc<Held>>,
    /// Batch 0 is one row of NULLs, and the others are those held.
    picks: Vec<(usize, usize)>,
    row_bytes: usize,
    picked_bytes: usize,
    held_bytes: usize,
    nulls: NullColumns,
}

impl Picks {
    /// A column that is not `wanted` comes out as NULLs.
    pub fn new(schema: &SchemaRef, wanted: &[bool], limits: Limits) -> Self {
        let (held, picks, row_bytes, picked_bytes, held_bytes, nulls) = Default::default();
        Self {
            schema: schema.clone(),
            wanted: wanted.to_vec(),
            limits,
            held,
            picks,
            row_bytes,
            picked_bytes,
            held_bytes,
            nulls,
        }
    }

    #[inline]
    pub fn push(&mut self, batch: &Arc<Held>, row: usize) {
        // Rows come from a few inputs in turn, and each of those moves on from batch to batch.
        const RECENT: usize = 8;
        let back = self.held.iter().rev().take(RECENT).position(|held| Arc::ptr_eq(held, batch)).unwrap_or_else(|| {
            (self.row_bytes, self.held_bytes) = (batch.row_bytes(), self.held_bytes + batch.bytes);
            self.held.push(batch.clone());
            0
        });
        self.picked_bytes += self.row_bytes;
        self.picks.push((self.held.len() - back, row));
    }

    pub fn push_nulls(&mut self) {
        self.picks.push((0, 0));
    }

    pub fn len(&self) -> usize {
        self.picks.len()
    }

    /// A few rows can hold on to many batches, so those count too.
    #[inline]
    pub fn is_full(&self) -> bool {
        let Limits { batch_rows, batch_bytes, .. } = self.limits;
        self.len() >= batch_rows
            || self.picked_bytes >= batch_bytes
            || (self.held.len() > 2 && self.held_bytes >= 4 * batch_bytes)
    }

    /// The rows so far. It then starts again with none.
    pub fn take(&mut self) -> Result<RecordBatch> {
        let held = std::mem::take(&mut self.held);
        let picks = std::mem::take(&mut self.picks);
        (self.picked_bytes, self.held_bytes) = (0, 0);
        // Without the row of NULLs, Arrow need not look at any row's validity.
        let has_nulls = held.is_empty() || picks.iter().any(|(batch, _)| *batch == 0);
        let is_one_stretch = !has_nulls && picks.array_windows().all(|[(batch, row), next]| (*batch, row + 1) == *next);
        let stretch = picks.first().filter(|_| is_one_stretch && 2 * picks.len() > held[0].rows.num_rows());
        let column = |(at, field): (usize, &arrow::datatypes::FieldRef)| -> Result<ArrayRef> {
            if !self.wanted[at] {
                return Ok(self.nulls.of(field.data_type(), picks.len()));
            }
            // Most of one batch in its own order needs no copy.
            if let Some((batch, start)) = stretch {
                return Ok(held[batch - 1].rows.column(at).slice(*start, picks.len()));
            }
            let first = if has_nulls { new_null_array(field.data_type(), 1) } else { held[0].rows.column(at).clone() };
            let arrays: Vec<&dyn Array> =
                [&first].into_iter().chain(held.iter().map(|held| held.rows.column(at))).map(AsRef::as_ref).collect();
            gather(&arrays, &picks)
        };
        self.schema.batch(self.schema.arrow().fields().iter().enumerate().map(column).collect::<Result<_>>()?)
    }
}
