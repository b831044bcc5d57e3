//! Binary rows as they come, for a target that sends them on by COPY.
//!
//! They are only looked over, so that a value which decoding would reject, such as `infinity`, is rejected here too.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use longshore_model::context::Limits;
use longshore_model::raw::{self, RawFormat};
use longshore_model::rejects::Faults;
use longshore_model::text::calendar::{DATES, TIMES, TIMESTAMPS};
use longshore_model::{Column, DataType, Error, Result, SchemaRef};

use super::decode::{Decoder, malformed, with_fields};
use crate::connection::{Format, TakesRows};
use crate::numeric::Numeric;
use crate::types::{EPOCH_DAYS, EPOCH_MICROS};

pub const FORMAT: &str = "the binary COPY of PostgreSQL";

pub fn rows_of(batch: &RecordBatch) -> Result<&BinaryArray> {
    let rows = batch.columns().first().and_then(|rows| rows.as_binary_opt());
    rows.ok_or_else(|| Error::internal("a batch has no raw rows"))
}

pub struct CopyFormat {
    pub schema: SchemaRef,
    pub limits: Limits,
}

impl CopyFormat {
    pub fn decode_with_faults(&self, rows: &RecordBatch) -> Result<(RecordBatch, Faults)> {
        let mut decoder = Decoder::new(self.schema.columns().iter().cloned(), self.limits);
        rows_of(rows)?.iter().flatten().try_for_each(|row| decoder.take_row(row))?;
        let (batch, faults) = decoder.finish_batch()?;
        Ok((self.schema.batch(batch.columns().to_vec())?, faults))
    }
}

impl RawFormat for CopyFormat {
    fn name(&self) -> &'static str {
        FORMAT
    }

    fn decode(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (batch, faults) = self.decode_with_faults(rows)?;
        faults.into_result().map(|()| batch)
    }
}

pub struct RawRows<'a> {
    format: &'a CopyFormat,
    bytes: Vec<u8>,
    /// Where each row starts, and then where the last one ends.
    offsets: Vec<i32>,
    may_have_faults: bool,
}

impl<'a> RawRows<'a> {
    pub fn new(format: &'a CopyFormat) -> Self {
        // The row that fills a batch goes past its size.
        let bytes = Vec::with_capacity(format.limits.batch_bytes * 17 / 16);
        Self { format, bytes, offsets: vec![0], may_have_faults: false }
    }

    /// With whether it has to be decoded to find its rejects.
    pub fn finish_batch(&mut self) -> Result<(RecordBatch, bool)> {
        let Self { mut bytes, offsets, may_have_faults, .. } = std::mem::replace(self, Self::new(self.format));
        // Whoever holds a batch counts all of its room.
        bytes.shrink_to(bytes.len() * 9 / 8);
        let rows = BinaryArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), None)?;
        Ok((raw::schema()?.batch(vec![Arc::new(rows)])?, may_have_faults))
    }
}

impl TakesRows for RawRows<'_> {
    fn formats(&self) -> Vec<Format> {
        vec![Format::Binary; self.format.schema.columns().len()]
    }

    fn is_full(&self) -> bool {
        self.offsets.len() > self.format.limits.batch_rows || self.bytes.len() >= self.format.limits.batch_bytes
    }

    #[inline]
    fn take_row(&mut self, row: &[u8]) -> Result<()> {
        let columns = self.format.schema.columns();
        with_fields(row, columns.len(), |fields| {
            for column in columns {
                self.may_have_faults |= !is_plain(fields.next().flatten().ok_or_else(malformed)?, column);
            }
            Ok(())
        })?;
        self.bytes.extend_from_slice(row);
        self.offsets.push(self.bytes.len() as i32);
        Ok(())
    }
}

/// Whether decoding is sure to take it.
#[inline]
fn is_plain(value: Option<&[u8]>, column: &Column) -> bool {
    let Some(value) = value else { return column.nullable };
    let long = || value.try_into().map(i64::from_be_bytes);
    match column.data_type {
        DataType::Decimal(..) => Numeric::read(value).is_some_and(|number| number.is_finite()),
        DataType::Date => {
            value.try_into().is_ok_and(|days| DATES.contains(&i32::from_be_bytes(days).saturating_add(EPOCH_DAYS)))
        }
        DataType::Time => long().is_ok_and(|micros| TIMES.contains(&micros)),
        DataType::Timestamp | DataType::TimestampTz => {
            long().is_ok_and(|micros| TIMESTAMPS.contains(&micros.saturating_add(EPOCH_MICROS)))
        }
        _ => true,
    }
}
