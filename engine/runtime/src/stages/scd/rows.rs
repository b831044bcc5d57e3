//! Sorted rows of the layout, made ready to be compared and picked.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryArray, BooleanArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use longshore_model::Result;

use super::history::IDENTITY;
use super::layout::{FLAG, FROM, Layout, SURROGATE, TO};
use crate::flow::{Flow, Stream};
use crate::sorting::Held;
use crate::task_group::{TaskGroup, wait};

pub struct Chunk {
    /// Each that has columns, with the bytes that it is compared by.
    pub parts: Vec<Option<(Arc<Held>, BinaryArray)>>,
    /// The columns of an input row as they came.
    pub given: Option<Arc<Held>>,
    numbers: [Int64Array; 3],
    flags: BooleanArray,
    key_count: usize,
    row_bytes: usize,
}

impl Chunk {
    fn new(rows: &RecordBatch, layout: &Layout) -> Result<Arc<Self>> {
        let held = |range: std::ops::Range<usize>| rows.project(&Vec::from_iter(range)).map(Held::new);
        let part = |(range, keys): (&std::ops::Range<usize>, &Option<crate::keys::Keys>)| {
            keys.as_ref().map(|keys| Ok((held(range.clone())?, keys.encode(rows)?))).transpose()
        };
        let parts = layout.parts.iter().zip(&layout.comparing).map(part).collect::<Result<Vec<_>>>()?;
        let width = layout.schema.columns().len();
        let given = (rows.num_columns() > width).then(|| held(width..rows.num_columns())).transpose()?;
        Ok(Arc::new(Self {
            row_bytes: parts.iter().flatten().map(|(held, _)| 2 * held.row_bytes()).sum(),
            numbers: [SURROGATE, FROM, TO]
                .map(|stamp| rows.column(layout.stamp(stamp)).as_primitive::<Int64Type>().clone()),
            flags: rows.column(layout.stamp(FLAG)).as_boolean().clone(),
            key_count: layout.key_count(),
            parts,
            given,
        }))
    }
}

/// A row's stamps, whether or not its values are at hand.
pub trait Stamped {
    /// The surrogate key, the start or the end.
    fn stamp(&self, stamp: usize) -> Option<i64>;

    fn flag(&self) -> Option<bool>;
}

/// The surrogate keys of the rows that are left alone. Without a list, those are the keys below 1.
#[derive(Clone)]
pub struct UnknownMembers(pub Option<Vec<i64>>);

impl UnknownMembers {
    pub fn contain(&self, surrogate: i64) -> bool {
        self.0.as_ref().map_or(surrogate < 1, |members| members.contains(&surrogate))
    }
}

#[derive(Clone)]
pub struct Row {
    pub chunk: Arc<Chunk>,
    pub at: usize,
}

impl Stamped for Row {
    #[inline]
    fn stamp(&self, stamp: usize) -> Option<i64> {
        let numbers = &self.chunk.numbers[stamp];
        numbers.is_valid(self.at).then(|| numbers.value(self.at))
    }

    fn flag(&self) -> Option<bool> {
        self.chunk.flags.is_valid(self.at).then(|| self.chunk.flags.value(self.at))
    }
}

impl Row {
    #[inline]
    pub fn bytes(&self, part: usize) -> &[u8] {
        self.chunk.parts[part].as_ref().map_or(&[], |(_, bytes)| bytes.value(self.at))
    }

    pub fn key_has_null(&self) -> bool {
        let mut keys =
            self.chunk.parts[IDENTITY].iter().flat_map(|(held, _)| &held.rows.columns()[..self.chunk.key_count]);
        keys.any(|key| key.is_null(self.at))
    }

    pub fn describe_key(&self, layout: &Layout) -> Result<String> {
        self.chunk.parts[IDENTITY].iter().map(|(held, _)| layout.named_keys.describe(&held.rows, self.at)).collect()
    }

    /// About what it takes to hold, with what is made of it.
    pub fn size(&self) -> usize {
        self.chunk.row_bytes + 128 + 16 * self.chunk.parts.len()
    }
}

/// A place in the rows of one side.
pub struct Rows {
    rest: Stream<Arc<Chunk>>,
    current: Option<Row>,
}

impl Rows {
    /// It has no row until [`Self::advance`] is called.
    pub fn new(sorted: Stream<RecordBatch>, layout: &Arc<Layout>, task_group: &TaskGroup) -> Self {
        let prepare = || {
            let layout = layout.clone();
            move |rows: RecordBatch| Chunk::new(&rows, &layout)
        };
        Self {
            rest: Flow::deal(sorted, task_group.context.limits.partitions, task_group)
                .map(prepare)
                .in_parallel(task_group)
                .collect(),
            current: None,
        }
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.current.as_ref().map(|row| row.bytes(IDENTITY))
    }

    /// Gives the row that was the current one.
    #[inline]
    pub fn advance(&mut self) -> Result<Option<Row>> {
        let next = match &self.current {
            Some(Row { chunk, at }) if at + 1 < chunk.flags.len() => Some(Row { chunk: chunk.clone(), at: at + 1 }),
            _ => wait(self.rest.try_next())?.map(|chunk| Row { chunk, at: 0 }),
        };
        Ok(std::mem::replace(&mut self.current, next))
    }
}
