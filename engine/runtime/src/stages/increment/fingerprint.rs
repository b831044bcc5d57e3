//! The hashes by which a run knows the rows that an earlier one delivered. They are stored, so they must never change.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use chrono_tz::Tz;
use longshore_model::state::Fingerprints;
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{DataType, Error, Result, Schema};
use xxhash_rust::xxh3::xxh3_64;

/// More rows than this are only counted, which bounds the memory and the size of a record.
pub const MOST_LISTED: usize = 200_000;
const DIGITS: usize = 16;

/// Hashes the text of some columns, which stays the same within the [family](DataType::family) of a column's type.
#[derive(PartialEq)]
pub struct Fingerprinter {
    names: Vec<String>,
    columns: Vec<(usize, DataType)>,
}

impl Fingerprinter {
    pub fn new(names: &[String], schema: &Schema) -> Result<Self> {
        let with_type = |position: usize| (position, schema.columns()[position].data_type);
        Ok(Self { names: names.to_vec(), columns: schema.positions(names)?.into_iter().map(with_type).collect() })
    }

    /// The one that made stored fingerprints, unless the source has lost one of its columns or changed the family of one.
    /// A record without `families` is taken to have the present ones.
    pub fn stored(names: &[String], families: &[String], schema: &Schema) -> Option<Self> {
        let present = Self::new(names, schema).ok()?;
        present.columns().iter().zip(families).all(|((_, present), stored)| present == stored).then_some(present)
    }

    /// Each name with the family of its type.
    pub fn columns(&self) -> Vec<(String, String)> {
        self.names.iter().cloned().zip(self.columns.iter().map(|(_, data_type)| data_type.family())).collect()
    }

    /// One for each of `rows`, which are positions in `batch`.
    pub fn of(&self, batch: &RecordBatch, rows: &[usize]) -> Result<Vec<u64>> {
        let text_format = TextFormat::standard(Tz::UTC);
        let text = |(position, data_type): &(usize, DataType)| {
            ColumnText::new(batch.column(*position), *data_type, &text_format)
        };
        let texts = self.columns.iter().map(text).collect::<Result<Vec<_>>>()?;
        let mut bytes = Vec::new();
        let fingerprint = |row: &usize| {
            bytes.clear();
            for (text, (_, data_type)) in texts.iter().zip(&self.columns) {
                // No text holds either byte, since it is UTF-8.
                if text.is_null(*row) {
                    bytes.push(0xfe);
                } else {
                    write_without_padding(text, *row, *data_type, &mut bytes);
                }
                bytes.push(0xff);
            }
            xxh3_64(&bytes)
        };
        Ok(rows.iter().map(fingerprint).collect())
    }
}

/// Zeros stand in where rows are only counted.
pub fn of_or_zero(fingerprinter: Option<&Fingerprinter>, batch: &RecordBatch, rows: &[usize]) -> Result<Vec<u64>> {
    fingerprinter.map_or_else(|| Ok(vec![0; rows.len()]), |fingerprinter| fingerprinter.of(batch, rows))
}

/// Leaves out the zeros and spaces that depend only on the column's size.
fn write_without_padding(text: &ColumnText, row: usize, data_type: DataType, bytes: &mut Vec<u8>) {
    let start = bytes.len();
    text.write(row, bytes);
    let has_fraction =
        matches!(data_type, DataType::Decimal(..) | DataType::AnyDecimal) && bytes[start..].contains(&b'.');
    let padding = match data_type {
        DataType::Char(_) => b' ',
        _ if has_fraction => b'0',
        _ => return,
    };
    while bytes.len() > start && bytes.pop_if(|last| *last == padding).is_some() {}
    bytes.pop_if(|last| has_fraction && *last == b'.');
}

/// The fingerprints that a run collects for the next one.
#[derive(Default)]
pub struct Collected {
    count: u64,
    list: Vec<u64>,
}

impl Collected {
    pub fn is_too_long(&self) -> bool {
        self.count > MOST_LISTED as u64
    }

    /// Adds `count` rows. `fingerprints` has one for each, unless the list was too long already.
    pub fn add(&mut self, count: usize, fingerprints: &[u64]) {
        self.count += count as u64;
        if self.is_too_long() {
            self.list = Vec::new();
        } else {
            self.list.extend(fingerprints);
        }
    }

    pub fn stored(&mut self) -> Fingerprints {
        Fingerprints { count: self.count, list: (!self.is_too_long()).then(|| list(&mut self.list)) }
    }
}

/// As it is stored.
pub fn list(fingerprints: &mut [u64]) -> String {
    fingerprints.sort_unstable();
    fingerprints.iter().map(|fingerprint| format!("{fingerprint:0DIGITS$x}")).collect()
}

pub fn count(list: &str) -> usize {
    list.len() / DIGITS
}

/// How many rows have each fingerprint of a stored list.
pub fn parse(list: &str) -> Result<HashMap<u64, u32>> {
    let mut counts = HashMap::new();
    for digits in list.as_bytes().chunks(DIGITS) {
        let fingerprint = str::from_utf8(digits).ok().and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let damaged = || Error::new("its list of rows is damaged").help("give the value anew with longshore state set");
        *counts.entry(fingerprint.ok_or_else(damaged)?).or_default() += 1;
    }
    Ok(counts)
}

/// The fingerprints of a parsed list, sorted.
pub fn each(listed: &HashMap<u64, u32>) -> Vec<u64> {
    let mut rows: Vec<u64> =
        listed.iter().flat_map(|(row, count)| std::iter::repeat_n(*row, *count as usize)).collect();
    rows.sort_unstable();
    rows
}

/// Whether the fingerprint was still on the list.
pub fn cross_off(listed: &mut HashMap<u64, u32>, fingerprint: u64) -> bool {
    match listed.get_mut(&fingerprint) {
        None => return false,
        Some(1) => drop(listed.remove(&fingerprint)),
        Some(count) => *count -= 1,
    }
    true
}

#[cfg(test)]
mod tests {
    use longshore_model::Column;
    use longshore_model::text::parse_value;

    use super::*;

    fn fingerprint(values: &[(&str, &str)]) -> u64 {
        let column = |((data_type, _), number): (&(&str, &str), usize)| {
            Column::new(format!("c{number}"), data_type.parse().unwrap())
        };
        let schema = Schema::new(values.iter().zip(0..).map(column).collect()).unwrap();
        let arrays =
            schema.columns().iter().zip(values).map(|(column, (_, text))| parse_value(column, Tz::UTC, text).unwrap());
        let batch = schema.batch(arrays.collect()).unwrap();
        let names: Vec<String> = schema.names().map(str::to_owned).collect();
        Fingerprinter::new(&names, &schema).unwrap().of(&batch, &[0]).unwrap()[0]
    }

    #[test]
    fn a_fingerprint_outlasts_a_wider_type_and_keeps_columns_apart() {
        let narrow = fingerprint(&[("integer", "70"), ("decimal(5,1)", "20.0"), ("date", "2026-01-31")]);
        assert_eq!(narrow, fingerprint(&[("decimal(20,0)", "70"), ("decimal(9,3)", "20"), ("date", "2026-01-31")]));
        assert_eq!(narrow, xxh3_64(b"70\xff20\xff2026-01-31\xff"));
        assert_ne!(fingerprint(&[("text", "ab"), ("text", "c")]), fingerprint(&[("text", "a"), ("text", "bc")]));
    }
}
