//! Arrow arrays into the rows of COPY.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch};
use longshore_database::TableColumn;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::format::write_text;
use longshore_model::text::{ColumnText, Spelling};
use longshore_model::{DataType, Result, Typed};

use crate::numeric::{self, MAX_PLACES, MAX_WHOLE_DIGITS};
use crate::types::{EPOCH_DAYS, EPOCH_MICROS};

pub struct Rows {
    pub bytes: Vec<u8>,
    /// Where each row starts, and then where the last one ends.
    pub starts: Vec<usize>,
}

impl Rows {
    #[inline]
    fn write(batch: &RecordBatch, mut write_row: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        // Enough for most: a field's length takes four bytes, and its value about as many as in Arrow.
        let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0) + 4 * array.len();
        let mut bytes = Vec::with_capacity(batch.columns().iter().map(size).sum::<usize>() + 2 * batch.num_rows());
        let mut starts = Vec::with_capacity(batch.num_rows() + 1);
        for row in 0..batch.num_rows() {
            starts.push(bytes.len());
            write_row(row, &mut bytes);
        }
        starts.push(bytes.len());
        Self { bytes, starts }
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
        } else if texts.value_data().contains(&0) {
            let complaint = "has the character NUL, which PostgreSQL's text cannot hold; use binary";
            reject(code::INVALID_VALUE, |text| !text.contains('\0'), &complaint);
        }
    }
}

#[inline(always)]
fn write_value(values: Typed<'_>, row: usize, out: &mut Vec<u8>) {
    match values {
        Typed::Boolean(values) => write_fixed([values.value(row).into()], out),
        Typed::SmallInt(values) => write_fixed(values[row].to_be_bytes(), out),
        Typed::Integer(values) => write_fixed(values[row].to_be_bytes(), out),
        Typed::BigInt(values) | Typed::Time(values) => write_fixed(values[row].to_be_bytes(), out),
        Typed::Decimal(values, scale) => numeric::write_decimal(values[row], scale, out),
        Typed::AnyDecimal(values) => numeric::write_text(values.value(row), out),
        Typed::Real(values) => write_fixed(values[row].to_be_bytes(), out),
        Typed::Double(values) => write_fixed(values[row].to_be_bytes(), out),
        Typed::Text(values) => {
            out.extend_from_slice(&values.value_length(row).to_be_bytes());
            write_text(values, row, out);
        }
        Typed::Binary(values) => write_field(values.value(row), out),
        Typed::Date(values) => write_fixed((values[row] - EPOCH_DAYS).to_be_bytes(), out),
        Typed::Timestamp(values) | Typed::TimestampTz(values) => {
            write_fixed((values[row] - EPOCH_MICROS).to_be_bytes(), out)
        }
    }
}

/// A value of up to eight bytes is appended together with its length, which checks for room once.
#[inline(always)]
fn write_fixed<const N: usize>(value: [u8; N], out: &mut Vec<u8>) {
    let mut field = [0; 12];
    field[..4].copy_from_slice(&(N as u32).to_be_bytes());
    field[4..4 + N].copy_from_slice(&value);
    out.extend_from_slice(&field[..4 + N]);
}

fn write_field(value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(value.len() as u32).to_be_bytes());
    out.extend_from_slice(value);
}

/// Each row is a count of fields, and each field a length, which is -1 for NULL, and a value.
pub fn binary(columns: &[TableColumn], batch: &RecordBatch) -> Result<Rows> {
    let fields: Vec<_> = (columns.iter().zip(batch.columns()))
        .map(|(column, array)| {
            Ok((Typed::checked(array, column.column.data_type)?, array.nulls().filter(|nulls| nulls.null_count() > 0)))
        })
        .collect::<Result<_>>()?;
    let count = (fields.len() as u16).to_be_bytes();
    Ok(Rows::write(batch, |row, out| {
        out.extend_from_slice(&count);
        for (values, nulls) in &fields {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                out.extend_from_slice(&(-1i32).to_be_bytes());
            } else {
                write_value(*values, row, out);
            }
        }
    }))
}

/// Binary `rows`, each with its number as one more field, so that it has `fields` in all.
pub fn numbered(rows: &BinaryArray, numbers: Range<u64>, fields: usize) -> Rows {
    let mut bytes = Vec::with_capacity(rows.value_data().len() + 12 * rows.len());
    let mut starts = Vec::with_capacity(rows.len() + 1);
    for (row, number) in rows.iter().flatten().zip(numbers) {
        starts.push(bytes.len());
        bytes.extend_from_slice(&(fields as u16).to_be_bytes());
        bytes.extend_from_slice(row.get(2..).unwrap_or_default());
        write_fixed(number.to_be_bytes(), &mut bytes);
    }
    starts.push(bytes.len());
    Rows { bytes, starts }
}

/// Each row is one line, so the line that the server names in a refusal is the row.
pub fn text(columns: &[TableColumn], batch: &RecordBatch, spelling: &Spelling) -> Result<Rows> {
    let fields: Vec<_> = (columns.iter().zip(batch.columns()))
        .map(|(column, array)| ColumnText::new(array, column.column.data_type, spelling))
        .collect::<Result<_>>()?;
    let mut value = Vec::new();
    Ok(Rows::write(batch, |row, out| {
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
    }))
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
