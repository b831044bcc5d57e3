//! Rows that a stage cannot take, and why.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, StringArray, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, take_record_batch};

use crate::{Column, DataType, Error, Result, Schema, SchemaRef};

pub const REJECT_CODE: &str = "reject_code";
pub const REJECT_REASON: &str = "reject_reason";

/// Longshore's own values of `reject_code`. A database's refusal has the database's code instead.
pub mod code {
    pub const AMBIGUOUS_VALUE: &str = "ambiguous_value";
    pub const CONDITION_NOT_MET: &str = "condition_not_met";
    pub const DIVISION_BY_ZERO: &str = "division_by_zero";
    pub const DUPLICATE_KEY: &str = "duplicate_key";
    pub const FIELD_COUNT: &str = "field_count";
    pub const INVALID_VALUE: &str = "invalid_value";
    pub const MALFORMED_RECORD: &str = "malformed_record";
    pub const MISSING_KEY: &str = "missing_key";
    pub const NULL_VALUE: &str = "null_value";
    pub const OUT_OF_RANGE: &str = "out_of_range";
    pub const PRECISION_LOSS: &str = "precision_loss";
    pub const TOO_LONG: &str = "too_long";
}

/// Why a row is rejected.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub code: Cow<'static, str>,
    pub reason: String,
}

impl Fault {
    pub fn new(code: impl Into<Cow<'static, str>>, reason: impl Into<String>) -> Self {
        Self { code: code.into(), reason: reason.into() }
    }

    /// A fault of one value. `complaint` goes on from the value, as in "is not a date".
    pub fn of_value(code: &'static str, column: &str, value: &str, complaint: impl std::fmt::Display) -> Self {
        Self::new(code, format!("column {column:?}: {} {complaint}", crate::names::quote_value(value)))
    }

    pub fn null(column: &str) -> Self {
        Self::new(code::NULL_VALUE, format!("column {column:?}: the value is NULL, but the column is not null"))
    }
}

/// The faulty rows of one batch, by position. A row keeps the first fault that it is given.
#[derive(Debug, Clone, Default)]
pub struct Faults(BTreeMap<usize, Fault>);

impl Faults {
    pub fn add(&mut self, row: usize, fault: Fault) {
        self.0.entry(row).or_insert(fault);
    }

    pub fn extend(&mut self, later: Self) {
        later.0.into_iter().for_each(|(row, fault)| self.add(row, fault));
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn contains(&self, row: usize) -> bool {
        self.0.contains_key(&row)
    }

    pub fn get(&self, row: usize) -> Option<&Fault> {
        self.0.get(&row)
    }

    /// The first fault as an error, for values that cannot be rejected.
    pub fn into_result(self) -> Result<()> {
        self.0.into_values().next().map_or(Ok(()), |fault| Err(Error::new(fault.reason)))
    }

    /// In row order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Fault)> {
        self.0.iter().map(|(row, fault)| (*row, fault))
    }

    /// `rows`, with the bit of each faulty one cleared.
    pub fn without_faulty(&self, rows: BooleanBuffer) -> BooleanBuffer {
        if self.is_empty() {
            return rows;
        }
        let mut good = BooleanBufferBuilder::new(rows.len());
        good.append_buffer(&rows);
        self.0.keys().for_each(|row| good.set_bit(*row, false));
        good.finish()
    }

    /// The rows of `batch` that have no fault.
    pub fn good_rows(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        if self.is_empty() {
            return Ok(batch.clone());
        }
        let good = self.without_faulty(BooleanBuffer::new_set(batch.num_rows()));
        Ok(filter_record_batch(batch, &BooleanArray::from(good))?)
    }

    /// The rows of `batch` that have a fault.
    pub fn faulty_rows(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let rows = UInt64Array::from_iter_values(self.0.keys().map(|row| *row as u64));
        Ok(take_record_batch(batch, &rows)?)
    }

    /// The faulty rows of `batch`, for a port whose `schema` is the [`reject_schema`] of the batch's columns.
    pub fn bad_rows(&self, batch: &RecordBatch, schema: &Schema) -> Result<RecordBatch> {
        self.describe(self.faulty_rows(batch)?.columns().to_vec(), schema)
    }

    /// A batch for a rejects port, from `arrays` that have one row for each fault.
    pub fn describe(&self, mut arrays: Vec<ArrayRef>, schema: &Schema) -> Result<RecordBatch> {
        arrays.push(Arc::new(StringArray::from_iter_values(self.0.values().map(|fault| &fault.code))));
        arrays.push(Arc::new(StringArray::from_iter_values(self.0.values().map(|fault| &fault.reason))));
        schema.batch(arrays)
    }
}

/// The columns of a rejects port: `columns`, then the code and the reason.
pub fn reject_schema(columns: &[Column]) -> Result<SchemaRef> {
    let mut all: Vec<_> = columns.iter().map(|column| column.clone().with_nullable(true)).collect();
    for own in [REJECT_CODE, REJECT_REASON] {
        // Rows that were rejected once before keep that first verdict under another name.
        if let Some(earlier) = all.iter().position(|column| column.name == own) {
            let mut name = own.to_owned();
            while all.iter().any(|column| column.name == name) {
                name.insert_str(0, "earlier_");
            }
            all[earlier].name = name;
        }
        all.push(Column::new(own, DataType::Text));
    }
    Schema::new(all)
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, Int32Array};

    use super::*;

    #[test]
    fn each_row_is_either_good_or_bad_with_its_first_fault() {
        let schema = Schema::new(vec![Column::new("n", DataType::Integer)]).unwrap();
        let batch = schema.batch(vec![Arc::new(Int32Array::from(vec![10, 11, 12]))]).unwrap();
        let mut faults = Faults::default();
        faults.add(2, Fault::new("first", ""));
        faults.add(0, Fault::new("other", ""));
        faults.add(2, Fault::new("second", ""));
        assert_eq!(faults.good_rows(&batch).unwrap().column(0).as_ref(), &Int32Array::from(vec![11]));
        let bad = faults.bad_rows(&batch, &reject_schema(schema.columns()).unwrap()).unwrap();
        assert_eq!(bad.column(0).as_ref(), &Int32Array::from(vec![10, 12]));
        assert_eq!(bad.column(1).as_string::<i32>(), &StringArray::from(vec!["other", "first"]));
    }

    #[test]
    fn rejects_of_rejects_keep_both_verdicts() {
        let once = reject_schema(&[Column::new("n", DataType::Integer)]).unwrap();
        let twice = reject_schema(once.columns()).unwrap();
        let names = ["n", "earlier_reject_code", "earlier_reject_reason", "reject_code", "reject_reason"];
        assert_eq!(twice.names().collect::<Vec<_>>(), names);
    }
}
