//! Arrow arrays into the rows of COPY.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch};
use longshore_database::TableColumn;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{DataType, Result};

use crate::numeric::{self, MAX_PLACES, MAX_WHOLE_DIGITS};

pub struct Rows {
    pub bytes: Vec<u8>,
    /// Where each row starts, and then where the last one ends.
    pub starts: Vec<usize>,
}

impl Rows {
    pub fn with_room_for(batch: &RecordBatch) -> Self {
        // Enough for most: a field's length takes four bytes, and its value about as many as in Arrow.
        let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0) + 4 * array.len();
        let bytes = Vec::with_capacity(batch.columns().iter().map(size).sum::<usize>() + 2 * batch.num_rows());
        let mut starts = Vec::with_capacity(batch.num_rows() + 1);
        starts.push(0);
        Self { bytes, starts }
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.starts.push(self.bytes.len());
    }
}

/// Finds the values that fit our type and not PostgreSQL's.
pub fn check(columns: &[TableColumn], batch: &RecordBatch, faults: &mut Faults) {
    for (TableColumn { column, .. }, array) in columns.iter().zip(batch.columns()) {
        let Some(texts) = array.as_string_opt::<i32>() else { continue };
        let mut reject = |code, fits: fn(&str) -> bool, complaint: &dyn std::fmt::Display| {
            for (row, text) in texts.iter().enumerate().filter_map(|(row, text)| Some((row, text?))) {
                if !fits(text) {
                    faults.add(row, Fault::of_value(code, &column.name, text, complaint));
                }
            }
        };
        if column.data_type == DataType::AnyDecimal {
            let limits = format_args!("has more than PostgreSQL's {MAX_WHOLE_DIGITS} digits or {MAX_PLACES} places");
            reject(code::OUT_OF_RANGE, numeric::can_hold, &limits);
        } else if memchr::memchr(0, texts.value_data()).is_some() {
            let complaint = "has the character NUL, which PostgreSQL's text cannot hold; use binary";
            reject(code::INVALID_VALUE, |text| !text.contains('\0'), &complaint);
        }
    }
}

/// Binary `rows`, each with its number as one more field, so that it has `fields` in all.
pub fn numbered(rows: &BinaryArray, numbers: Range<u64>, fields: usize) -> Rows {
    let mut bytes = Vec::with_capacity(rows.value_data().len() + 12 * rows.len());
    let mut starts = Vec::with_capacity(rows.len() + 1);
    for (row, number) in rows.iter().flatten().zip(numbers) {
        starts.push(bytes.len());
        bytes.extend_from_slice(&(fields as u16).to_be_bytes());
        bytes.extend_from_slice(row.get(2..).unwrap_or_default());
        bytes.extend_from_slice(&8_u32.to_be_bytes());
        bytes.extend_from_slice(&number.to_be_bytes());
    }
    starts.push(bytes.len());
    Rows { bytes, starts }
}

/// Each row is one line, so the line that the server names in a refusal is the row.
pub fn text(columns: &[TableColumn], batch: &RecordBatch, text_format: &TextFormat) -> Result<Rows> {
    let fields: Vec<_> = (columns.iter().zip(batch.columns()))
        .map(|(column, array)| ColumnText::new(array, column.column.data_type, text_format))
        .collect::<Result<_>>()?;
    let mut value = Vec::new();
    let mut rows = Rows::with_room_for(batch);
    for row in 0..batch.num_rows() {
        let out = &mut rows.bytes;
        for field in &fields {
            if field.is_null(row) {
                out.extend_from_slice(b"\\N");
            } else {
                value.clear();
                field.write(row, &mut value);
                write_escaped(&value, out);
            }
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
        rows.end_row();
    }
    Ok(rows)
}

fn write_escaped(mut value: &[u8], out: &mut Vec<u8>) {
    let escape = |byte| match byte {
        b'\\' => Some(b'\\'),
        b'\t' => Some(b't'),
        b'\n' => Some(b'n'),
        b'\r' => Some(b'r'),
        _ => None,
    };
    while let Some((at, letter)) = value.iter().enumerate().find_map(|(at, byte)| Some((at, escape(*byte)?))) {
        out.extend_from_slice(&value[..at]);
        out.extend_from_slice(&[b'\\', letter]);
        value = &value[at + 1..];
    }
    out.extend_from_slice(value);
}
