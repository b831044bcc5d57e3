//! Batches from a driver that gives each value as text, or as bytes in a binary column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BinaryBuilder};
use longshore_model::byte_arrays::checked_text;
use longshore_model::context::{Context, Limits};
use longshore_model::convert::convert;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::{TextFormat, parse_column};
use longshore_model::{Column, DataType, Result};

use crate::driver::Found;
use crate::{TableColumn, batch_of};

pub struct TextRows<'a> {
    context: &'a Context,
    columns: &'a [TableColumn],
    cells: Vec<BinaryBuilder>,
    next_column: usize,
    rows: usize,
    bytes: usize,
    row_start: usize,
}

impl<'a> TextRows<'a> {
    pub fn new(columns: &'a [TableColumn], context: &'a Context) -> Self {
        let cells = columns.iter().map(|_| BinaryBuilder::with_capacity(0, 0)).collect();
        Self { context, columns, cells, next_column: 0, rows: 0, bytes: 0, row_start: 0 }
    }

    /// Takes the values row after row, and hands on each batch that fills. An instant that names no zone is in UTC.
    #[inline]
    pub fn push(&mut self, value: Option<&[u8]>, found: &mut Found<'_>) -> Result<()> {
        let limits: &Limits = &self.context.limits;
        self.bytes += 8 + value.map_or(0, <[u8]>::len);
        if self.bytes - self.row_start > limits.row_bytes {
            return Err(limits.row_too_large("a row"));
        }
        self.cells[self.next_column].append_option(value);
        self.next_column += 1;
        if self.next_column < self.cells.len() {
            return Ok(());
        }
        (self.next_column, self.rows, self.row_start) = (0, self.rows + 1, self.bytes);
        if self.rows >= limits.batch_rows || self.bytes >= limits.batch_bytes { self.flush(found) } else { Ok(()) }
    }

    /// Hands on the rows so far, even if there are none.
    pub fn flush(&mut self, found: &mut Found<'_>) -> Result<()> {
        let mut faults = Faults::default();
        let arrays = self
            .cells
            .iter_mut()
            .zip(self.columns)
            .map(|(cells, own)| column_from_text(cells.finish(), &own.column, &mut faults));
        let batch = batch_of(arrays.collect::<Result<_>>()?)?;
        (self.rows, self.bytes, self.row_start) = (0, 0, 0);
        found(batch, faults)
    }
}

/// The values of `column`, from their text or bytes. Each that does not fit is NULL, and has a fault.
pub fn column_from_text(cells: BinaryArray, column: &Column, faults: &mut Faults) -> Result<ArrayRef> {
    let utc = TextFormat::standard(Default::default());
    if column.data_type == DataType::Binary {
        return convert(&(Arc::new(cells) as ArrayRef), DataType::Binary, column, utc.zone, faults);
    }
    let texts = checked_text(cells.clone()).unwrap_or_else(|| {
        let text = |(row, bytes): (usize, Option<_>)| {
            let shown = || String::from_utf8_lossy(bytes.unwrap_or_default());
            let fault = || Fault::of_value(code::INVALID_VALUE, &column.name, &shown(), "is not Unicode text");
            str::from_utf8(bytes?).map_err(|_| faults.add(row, fault())).ok()
        };
        cells.iter().enumerate().map(text).collect()
    });
    if column.data_type.is_text() {
        return convert(&(Arc::new(texts) as ArrayRef), DataType::Text, column, utc.zone, faults);
    }
    let mut misfits = Faults::default();
    let values = parse_column(column, &utc, texts.iter(), &mut misfits);
    // Databases hold zero dates, infinity and times past 24 hours, for which the usual advice on formats is no help.
    let is_time = column.data_type.has_date() || column.data_type == DataType::Time;
    for (row, parse_failure) in misfits.iter() {
        let mut fault = parse_failure.clone();
        if is_time && texts.is_valid(row) {
            let complaint =
                format!("is not a value of {}; to keep it, cast the column to text in a query", column.data_type);
            fault.reason = Fault::of_value(code::INVALID_VALUE, &column.name, texts.value(row), complaint).reason;
        }
        faults.add(row, fault);
    }
    Ok(values)
}
