//! Hashing whole rows, to tell that two are the same without holding both.

use std::hash::{BuildHasher, RandomState};

use arrow::array::{Array, RecordBatch};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::text::format::write_text;
use crate::{DataType, Result, Typed};

/// With a seed that no one knows, two values share 128 bits only by a chance that is too small to count.
#[derive(Clone, Copy)]
pub struct Seed(u64);

impl Seed {
    pub fn random() -> Self {
        Self(RandomState::new().hash_one(()))
    }

    #[inline]
    pub fn hash(self, bytes: &[u8]) -> u128 {
        xxh3_128_with_seed(bytes, self.0)
    }

    /// For a use in which values that share a hash cost only time.
    #[inline]
    pub fn short_hash(self, bytes: &[u8]) -> u64 {
        xxh3_64_with_seed(bytes, self.0)
    }
}

#[derive(Clone, Copy)]
pub struct HashedColumn {
    pub position: usize,
    pub data_type: DataType,
    /// Whether trailing spaces make no difference.
    pub is_padded: bool,
}

/// Rows with one hash are equal. Equal rows may still hash differently, as `1.5` and `1.50` or `0` and `-0` do.
#[derive(Clone)]
pub struct RowHasher {
    columns: Vec<HashedColumn>,
    seed: Seed,
}

impl RowHasher {
    pub fn new(columns: impl IntoIterator<Item = HashedColumn>) -> Self {
        Self { columns: columns.into_iter().collect(), seed: Seed::random() }
    }

    /// One that gives the same hashes for a link that has the columns at these positions.
    pub fn at_positions(&self, positions: impl Iterator<Item = usize>) -> Self {
        let columns = self.columns.iter().zip(positions).map(|(column, position)| HashedColumn { position, ..*column });
        Self { columns: columns.collect(), seed: self.seed }
    }

    pub fn hashes(&self, rows: &RecordBatch) -> Result<Vec<u128>> {
        if self.columns.is_empty() {
            return Ok(vec![0; rows.num_rows()]);
        }
        let mut fields = Vec::with_capacity(self.columns.len());
        for column in &self.columns {
            let array = rows.column(column.position);
            fields.push((Typed::checked(array, column.data_type)?, array.nulls(), column.is_padded));
        }
        let mut bytes = Vec::new();
        let hash_row = |row: usize| {
            bytes.clear();
            for (values, nulls, is_padded) in &fields {
                let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
                bytes.push(is_null.into());
                if !is_null {
                    write_value(*values, row, *is_padded, &mut bytes);
                }
            }
            self.seed.hash(&bytes)
        };
        Ok((0..rows.num_rows()).map(hash_row).collect())
    }
}

#[inline]
fn write_value(values: Typed<'_>, row: usize, is_padded: bool, bytes: &mut Vec<u8>) {
    match values {
        Typed::Boolean(values) => bytes.push(values.value(row).into()),
        Typed::SmallInt(values) => bytes.extend_from_slice(&values[row].to_ne_bytes()),
        Typed::Integer(values) | Typed::Date(values) => bytes.extend_from_slice(&values[row].to_ne_bytes()),
        Typed::BigInt(values) | Typed::Time(values) | Typed::Timestamp(values) | Typed::TimestampTz(values) => {
            bytes.extend_from_slice(&values[row].to_ne_bytes());
        }
        Typed::Decimal(values, _) => bytes.extend_from_slice(&values[row].to_ne_bytes()),
        Typed::Real(values) => bytes.extend_from_slice(&values[row].to_ne_bytes()),
        Typed::Double(values) => bytes.extend_from_slice(&values[row].to_ne_bytes()),
        Typed::Text(values) if is_padded => write_sized(values.value(row).trim_end_matches(' ').as_bytes(), bytes),
        Typed::Text(values) | Typed::AnyDecimal(values) => {
            bytes.extend_from_slice(&values.value_length(row).to_ne_bytes());
            write_text(values, row, bytes);
        }
        Typed::Binary(values) => write_sized(values.value(row), bytes),
    }
}

/// The length keeps the end of one value from passing for the start of the next.
#[inline]
fn write_sized(value: &[u8], bytes: &mut Vec<u8>) {
    bytes.extend_from_slice(&(value.len() as u32).to_ne_bytes());
    bytes.extend_from_slice(value);
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Arc;

    use arrow::array::{ArrayRef, StringArray};

    use super::*;

    fn distinct_hashes(rows: &[[Option<&str>; 2]], is_padded: bool) -> usize {
        let array =
            |position: usize| Arc::new(StringArray::from_iter(rows.iter().map(|row| row[position]))) as ArrayRef;
        let batch = RecordBatch::try_from_iter([("a", array(0)), ("b", array(1))]).unwrap();
        let column = |position| HashedColumn { position, data_type: DataType::Text, is_padded };
        HashSet::<u128>::from_iter(RowHasher::new([0, 1].map(column)).hashes(&batch).unwrap()).len()
    }

    #[test]
    fn nulls_and_the_ends_of_values_count() {
        let rows = [[Some("ab"), Some("")], [Some("a"), Some("b")], [Some("ab"), None], [None, Some("ab")]];
        assert_eq!(distinct_hashes(&[rows, rows].concat(), false), 4);
    }

    #[test]
    fn trailing_spaces_count_unless_the_column_is_padded() {
        let rows = [[Some("a"), None], [Some("a "), None], [Some(" a"), None]];
        assert_eq!(distinct_hashes(&rows, false), 3);
        assert_eq!(distinct_hashes(&rows, true), 2);
    }
}
