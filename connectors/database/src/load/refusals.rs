//! The output of a load whose rows are only numbers, because the caller has kept the real ones.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use longshore_model::connector::{Discards, TargetOutput};
use longshore_model::rejects::{Fault, reject_schema};
use longshore_model::{Column, DataType, Result, Schema, SchemaRef};

/// The columns of such rows, and of their rejects.
pub struct Numbered {
    rows: SchemaRef,
    pub rejects: SchemaRef,
}

impl Numbered {
    pub fn new() -> Result<Self> {
        let rows = Schema::new(vec![Column::new("row", DataType::BigInt)])?;
        Ok(Self { rejects: reject_schema(rows.columns())?, rows })
    }

    pub fn rows(&self, numbers: Range<u64>) -> Result<RecordBatch> {
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers.map(u64::cast_signed)));
        self.rows.batch(vec![numbers])
    }
}

#[derive(Default)]
pub struct Refusals {
    /// By the number of the row.
    pub faults: BTreeMap<u64, Fault>,
    pub deleted: u64,
}

impl Discards for Refusals {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        let text = |column: usize, row| rows.column(column).as_string::<i32>().value(row).to_owned();
        for (row, number) in rows.column(0).as_primitive::<Int64Type>().values().iter().enumerate() {
            self.faults.insert(number.unsigned_abs(), Fault::new(text(1, row), text(2, row)));
        }
        Ok(())
    }

    fn filtered(&mut self, _count: u64) {}

    fn count(&mut self, name: &'static str, count: u64) {
        if name == "deleted" {
            self.deleted += count;
        }
    }
}

impl TargetOutput for Refusals {
    fn written(&mut self, _count: u64) {}
}
