//! A sum of rows that does not depend on their order, by which two reads are compared.

use arrow::array::RecordBatch;
use arrow::row::{RowConverter, SortField};
use longshore_model::Result;
use xxhash_rust::xxh3::xxh3_128;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Fingerprint {
    rows: u64,
    sum: u128,
}

impl Fingerprint {
    /// Of the values in these `columns`.
    pub fn of(rows: &RecordBatch, columns: &[usize]) -> Result<Self> {
        let arrays: Vec<_> = columns.iter().map(|column| rows.column(*column).clone()).collect();
        let mut fingerprint = Self::of_count(rows.num_rows());
        if !arrays.is_empty() {
            let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone()));
            let encoded = RowConverter::new(fields.collect())?.convert_columns(&arrays)?;
            fingerprint.sum = encoded.iter().map(|row| xxh3_128(row.data())).fold(0, u128::wrapping_add);
        }
        Ok(fingerprint)
    }

    /// Of rows whose values cannot be read.
    pub fn of_count(rows: usize) -> Self {
        Self { rows: rows as u64, sum: 0 }
    }

    /// That of the rows of both.
    pub fn plus(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, sum: self.sum.wrapping_add(other.sum) }
    }
}
