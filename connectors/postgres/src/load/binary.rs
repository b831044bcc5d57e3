//! Arrow arrays into the rows of a binary COPY.
//!
//! Each row is a count of fields, and each field a length, which is -1 for NULL, and a value. A few rows at a time are
//! filled column by column, so that each type has a loop of its own.

use std::ops::Range;

use arrow::array::{Array, GenericByteArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::ByteArrayType;
use longshore_database::TableColumn;
use longshore_model::{Result, Typed};

use super::encode::Rows;
use crate::numeric;
use crate::types::{EPOCH_DAYS, EPOCH_MICROS};

/// This much stays in the processor's cache.
const BLOCK_BYTES: usize = 64 << 10;
/// No field takes more than this beyond its text. Text up to this size is copied with what follows it, which needs no
/// call and no branch on its length.
const FIELD_BYTES: usize = 48;

pub fn rows(columns: &[TableColumn], batch: &RecordBatch) -> Result<Rows> {
    let mut fields = Vec::with_capacity(columns.len());
    for (column, array) in columns.iter().zip(batch.columns()) {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        fields.push((Typed::checked(array, column.column.data_type)?, nulls));
    }
    let stride = 2 + fields.iter().map(|(values, _)| longest(*values) + 4 + FIELD_BYTES).sum::<usize>();
    let height = (BLOCK_BYTES / stride).clamp(1, batch.num_rows().max(1));
    let mut block = Block { bytes: vec![0; stride * height], ends: Vec::new(), rows: 0..0 };
    for row in block.bytes.chunks_mut(stride) {
        row[..2].copy_from_slice(&(fields.len() as u16).to_be_bytes());
    }
    let mut rows = Rows::with_room_for(batch);
    for first in (0..batch.num_rows()).step_by(height) {
        block.rows = first..batch.num_rows().min(first + height);
        block.ends.clear();
        block.ends.extend((0..block.rows.len()).map(|row| row * stride + 2));
        fields.iter().for_each(|(values, nulls)| block.add_column(*values, *nulls));
        for (row, end) in block.ends.iter().enumerate() {
            rows.bytes.extend_from_slice(&block.bytes[row * stride..*end]);
            rows.end_row();
        }
    }
    Ok(rows)
}

/// In bytes, of a type whose size varies.
fn longest(values: Typed<'_>) -> usize {
    let offsets = match values {
        Typed::Text(values) | Typed::AnyDecimal(values) => values.offsets(),
        Typed::Binary(values) => values.offsets(),
        _ => return 0,
    };
    // As 32 bits, several lengths are compared at once.
    offsets.iter().zip(&offsets[1..]).fold(0, |longest, (start, end)| longest.max(end - start)) as usize
}

/// Consecutive rows, each with room for the longest that there could be.
struct Block {
    bytes: Vec<u8>,
    /// Where each has come to.
    ends: Vec<usize>,
    rows: Range<usize>,
}

impl Block {
    fn add_column(&mut self, values: Typed<'_>, nulls: Option<&NullBuffer>) {
        match values {
            Typed::Boolean(values) => self.add(nulls, |row, out| fixed([values.value(row).into()], out)),
            Typed::SmallInt(values) => self.add(nulls, |row, out| fixed(values[row].to_be_bytes(), out)),
            Typed::Integer(values) => self.add(nulls, |row, out| fixed(values[row].to_be_bytes(), out)),
            Typed::BigInt(values) | Typed::Time(values) => {
                self.add(nulls, |row, out| fixed(values[row].to_be_bytes(), out));
            }
            Typed::Decimal(values, scale) => self.add(nulls, |row, out| numeric::put_decimal(values[row], scale, out)),
            Typed::AnyDecimal(values) => {
                let mut field = Vec::new();
                self.add(nulls, |row, out| {
                    field.clear();
                    numeric::write_text(values.value(row), &mut field);
                    out[..field.len()].copy_from_slice(&field);
                    field.len()
                });
            }
            Typed::Real(values) => self.add(nulls, |row, out| fixed(values[row].to_be_bytes(), out)),
            Typed::Double(values) => self.add(nulls, |row, out| fixed(values[row].to_be_bytes(), out)),
            Typed::Text(values) => self.add(nulls, |row, out| varying(values, row, out)),
            Typed::Binary(values) => self.add(nulls, |row, out| varying(values, row, out)),
            Typed::Date(values) => self.add(nulls, |row, out| fixed((values[row] - EPOCH_DAYS).to_be_bytes(), out)),
            Typed::Timestamp(values) | Typed::TimestampTz(values) => {
                self.add(nulls, |row, out| fixed((values[row] - EPOCH_MICROS).to_be_bytes(), out));
            }
        }
    }

    /// `put` writes a row's field at the start of the bytes that it is given, and returns its size.
    #[inline(always)]
    fn add(&mut self, nulls: Option<&NullBuffer>, mut put: impl FnMut(usize, &mut [u8]) -> usize) {
        let bytes = &mut self.bytes[..];
        for (row, end) in self.rows.clone().zip(&mut self.ends) {
            let out = &mut bytes[*end..];
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                out[..4].copy_from_slice(&(-1_i32).to_be_bytes());
                *end += 4;
            } else {
                *end += put(row, out);
            }
        }
    }
}

#[inline(always)]
fn fixed<const N: usize>(value: [u8; N], out: &mut [u8]) -> usize {
    let (length, rest) = out[..4 + N].split_at_mut(4);
    length.copy_from_slice(&(N as u32).to_be_bytes());
    rest.copy_from_slice(&value);
    4 + N
}

#[inline(always)]
fn varying<T: ByteArrayType<Offset = i32>>(values: &GenericByteArray<T>, row: usize, out: &mut [u8]) -> usize {
    let [start, end] = [row, row + 1].map(|at| values.value_offsets()[at] as usize);
    let rest = &values.value_data()[start..];
    let length = end - start;
    out[..4].copy_from_slice(&(length as u32).to_be_bytes());
    match rest.first_chunk::<FIELD_BYTES>() {
        Some(block) if length <= FIELD_BYTES => out[4..4 + FIELD_BYTES].copy_from_slice(block),
        _ => out[4..4 + length].copy_from_slice(&rest[..length]),
    }
    4 + length
}
