//! Making the batches of the ports that have versions: what is inserted, what is updated and what is shown.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use longshore_model::context::Limits;
use longshore_model::{Error, Result, Schema, SchemaRef};

use super::history::Cell;
use super::layout::{FROM, Layout, SURROGATE, TO};
use super::rows::{Row, Stamped};
use crate::sorting::Picks;

#[derive(Clone, Copy)]
pub enum Surrogate {
    None,
    Stored(i64),
    /// By its number among those that the next batches draw.
    Fresh(usize),
}

impl Surrogate {
    pub fn of(row: &Row) -> Self {
        row.stamp(SURROGATE).map_or(Self::None, Self::Stored)
    }

    pub fn values(keys: impl Iterator<Item = Self>, drawn: &[i64]) -> ArrayRef {
        let value = |key| match key {
            Self::None => None,
            Self::Stored(key) => Some(key),
            Self::Fresh(number) => drawn.get(number).copied(),
        };
        Arc::new(keys.map(value).collect::<Int64Array>())
    }
}

#[derive(Clone, Copy)]
pub struct Stamps {
    pub surrogate: Surrogate,
    pub from: Option<i64>,
    pub to: Option<i64>,
    pub is_current: Option<bool>,
}

/// The columns of one port.
pub struct Shape {
    pub port: usize,
    pub schema: SchemaRef,
    /// Where each is in the layout.
    pub positions: Vec<usize>,
    /// Otherwise it is written.
    pub is_shown: bool,
}

pub struct VersionBatches {
    pub shape: Shape,
    layout: Arc<Layout>,
    picks: Vec<Option<Picks>>,
    stamps: Vec<Stamps>,
}

impl VersionBatches {
    pub fn new(shape: Shape, layout: &Arc<Layout>, limits: Limits) -> Result<Self> {
        let wanted = crate::stages::union(layout.schema.columns().len(), [], shape.positions.iter().copied());
        let picks = layout.parts.iter().map(|range| {
            let picks = || {
                Ok(Picks::new(
                    &Schema::new(layout.schema.columns()[range.clone()].to_vec())?,
                    &wanted[range.clone()],
                    limits,
                ))
            };
            (!range.is_empty()).then(picks).transpose()
        });
        Ok(Self { picks: picks.collect::<Result<_>>()?, shape, layout: layout.clone(), stamps: Vec::new() })
    }

    pub fn push(&mut self, cells: &[Cell], stamps: Stamps, rows: &[Row]) {
        for (picks, Cell { row, part }) in self.picks.iter_mut().zip(cells) {
            if let (Some(picks), Some((held, _))) = (picks, &rows[*row].chunk.parts[*part]) {
                picks.push(held, rows[*row].at);
            }
        }
        self.stamps.push(stamps);
    }

    pub fn is_full(&self) -> bool {
        self.picks.iter().flatten().any(Picks::is_full)
    }

    /// The rows so far, if there are any.
    pub fn take(&mut self, drawn: &[i64]) -> Result<Option<RecordBatch>> {
        if self.stamps.is_empty() {
            return Ok(None);
        }
        let (Layout { validity, flag, .. }, stamps) = (&*self.layout, std::mem::take(&mut self.stamps));
        let parts = self.picks.iter_mut().flatten().map(Picks::take).collect::<Result<Vec<_>>>()?;
        let arrays: Vec<_> = parts.iter().flat_map(RecordBatch::columns).collect();
        let array = |position: &usize| match (self.layout.stamp_at(*position), flag) {
            (None, _) => Ok(arrays[*position].clone()),
            (Some(SURROGATE), _) => Ok(Surrogate::values(stamps.iter().map(|stamp| stamp.surrogate), drawn)),
            (Some(FROM), _) => validity.times(stamps.iter().map(|stamp| stamp.from).collect()),
            (Some(TO), _) => validity
                .times(stamps.iter().map(|stamp| validity.written_end(stamp.to?, self.shape.is_shown)).collect()),
            (Some(_), Some(flag)) => flag.write(stamps.iter().map(|stamp| stamp.is_current)),
            (Some(_), None) => Err(Error::internal("a port has a flag that the dimension lacks")),
        };
        self.shape.schema.batch(self.shape.positions.iter().map(array).collect::<Result<_>>()?).map(Some)
    }
}
