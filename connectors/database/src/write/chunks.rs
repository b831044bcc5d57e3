//! Cutting a stage's input where it commits.

use std::ops::Range;

use longshore_model::Result;
use longshore_model::connector::Encoded;
use longshore_model::rejects::Faults;

use crate::driver::Packed;
use crate::load::Batches;

pub struct Chunks<'a, 'b> {
    input: &'a mut Batches<'b>,
    /// A batch that a chunk ended in, and its first row that is left.
    rest: Option<(Encoded<Packed>, usize)>,
    have_ended: bool,
}

impl<'a, 'b> Chunks<'a, 'b> {
    pub fn new(input: &'a mut Batches<'b>) -> Self {
        Self { input, rest: None, have_ended: false }
    }

    /// Whether the last chunk was cut short by the end of the input.
    pub fn have_ended(&self) -> bool {
        self.have_ended
    }

    /// The batches of the next `rows` rows.
    pub fn next(&mut self, mut rows: usize) -> impl Iterator<Item = Result<Encoded<Packed>>> {
        std::iter::from_fn(move || {
            let batch = if rows == 0 { None } else { self.take(rows).transpose() }?;
            rows -= batch.as_ref().map_or(0, |batch| batch.rows.num_rows());
            Some(batch)
        })
    }

    fn take(&mut self, most: usize) -> Result<Option<Encoded<Packed>>> {
        let (batch, start) = match self.rest.take() {
            Some(rest) => rest,
            None => match self.input.next().transpose()? {
                Some(batch) if batch.rows.num_rows() <= most => return Ok(Some(batch)),
                Some(batch) => (batch, 0),
                None => {
                    self.have_ended = true;
                    return Ok(None);
                }
            },
        };
        let end = start + most.min(batch.rows.num_rows() - start);
        let part = slice(&batch, start..end);
        self.rest = (end < batch.rows.num_rows()).then_some((batch, end));
        Ok(Some(part))
    }
}

fn slice(Encoded { rows, faults: all, piece }: &Encoded<Packed>, range: Range<usize>) -> Encoded<Packed> {
    let mut faults = Faults::default();
    let within = all.iter().filter(|(row, _)| range.contains(row));
    within.for_each(|(row, fault)| faults.add(row - range.start, fault.clone()));
    let starts = piece.row_starts.get(range.start..=range.end).unwrap_or_default();
    let first = starts.first().copied().unwrap_or(0);
    let last = starts.last().copied().unwrap_or(0);
    let piece = Packed {
        values: piece.values.slice(range.start, range.len()),
        wire: piece.wire.slice(first..last),
        row_starts: starts.iter().map(|start| start - first).collect(),
    };
    Encoded { rows: rows.slice(range.start, range.len()), faults, piece }
}
