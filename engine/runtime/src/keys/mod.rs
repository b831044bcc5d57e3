//! What it means for keys to be equal or in order, written once: keys become bytes that compare as they do.

mod common_type;
mod ids;
mod normal_form;

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;
use arrow::row::{RowConverter, SortField};
use chrono_tz::Tz;
pub use common_type::{common_column, comparable_column};
pub use ids::{KeyIds, Probe};
use longshore_model::convert::convert;
use longshore_model::key::SortKey;
use longshore_model::rejects::Faults;
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{Column, DataType, Error, Result, Schema, names};

use self::normal_form::NormalForm;

/// The key columns of one link.
#[derive(Clone)]
pub struct Keys {
    parts: Arc<[KeyColumn]>,
    converter: Arc<RowConverter>,
    zone: Tz,
}

#[derive(Clone)]
struct KeyColumn {
    /// With the column's exact name.
    key: SortKey,
    position: usize,
    own_type: DataType,
    /// What the sides are compared as.
    shared: Column,
    form: NormalForm,
}

impl Keys {
    /// There is at least one key. The caller points an error at its option.
    pub fn new(keys: &[SortKey], schema: &Schema, zone: Tz) -> Result<Self> {
        Self::matching(&[(keys, schema)], zone)?.pop().ok_or_else(|| Error::internal("keys have no side"))
    }

    /// Keys for each side, whose bytes compare with those of the others. The first side's modifiers hold for all.
    pub fn matching(sides: &[(&[SortKey], &Schema)], zone: Tz) -> Result<Vec<Self>> {
        let first = sides.first().map_or(&[][..], |(keys, _)| keys);
        if first.is_empty() {
            return Err(Error::new("no key is given").help("name at least one column"));
        }
        let positions = sides.iter().map(|(keys, schema)| schema.positions(keys.iter().map(|key| &key.column)));
        let positions = positions.collect::<Result<Vec<_>>>()?;
        let (mut parts, mut fields): (Vec<Vec<KeyColumn>>, _) =
            (sides.iter().map(|_| Vec::new()).collect(), Vec::new());
        for (index, key) in first.iter().enumerate() {
            let columns = sides.iter().zip(&positions).map(|((_, schema), at)| &schema.columns()[at[index]]);
            let shared = comparable_column(columns.clone())?;
            let is_padded = columns.clone().any(|column| matches!(column.data_type, DataType::Char(_)));
            let form = NormalForm::of(shared.data_type, key, is_padded);
            let order = SortOptions { descending: key.descending, nulls_first: !key.nulls_last };
            fields.push(SortField::new_with_options(form.arrow(shared.data_type), order));
            for ((parts, column), at) in parts.iter_mut().zip(columns).zip(&positions) {
                let key = SortKey { column: column.name.clone(), ..key.clone() };
                parts.push(KeyColumn {
                    key,
                    position: at[index],
                    own_type: column.data_type,
                    shared: shared.clone(),
                    form,
                });
            }
        }
        let converter = Arc::new(RowConverter::new(fields)?);
        Ok(parts.into_iter().map(|parts| Self { parts: parts.into(), converter: converter.clone(), zone }).collect())
    }

    /// The same keys, for rows whose columns are in other positions.
    pub fn moved(&self, new_position: impl Fn(usize) -> usize) -> Self {
        let moved = |part: &KeyColumn| KeyColumn { position: new_position(part.position), ..part.clone() };
        Self { parts: self.parts.iter().map(moved).collect(), ..self.clone() }
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|part| part.position)
    }

    /// With the columns' exact names.
    pub fn sort_keys(&self) -> Vec<SortKey> {
        self.parts.iter().map(|part| part.key.clone()).collect()
    }

    /// Whether the order is that of the columns by themselves. Beside a char(n), other text loses its trailing blanks.
    pub fn keep_their_order(&self) -> bool {
        let is_changed = |part: &KeyColumn| {
            matches!(part.form, NormalForm::Text { unpadded: true, .. }) && !matches!(part.own_type, DataType::Char(_))
        };
        !self.parts.iter().any(is_changed)
    }

    pub fn names(&self) -> Vec<String> {
        self.parts.iter().map(|part| part.key.column.clone()).collect()
    }

    /// For each key, a column that holds the values of every side.
    pub fn shared_columns(&self) -> impl Iterator<Item = &Column> {
        self.parts.iter().map(|part| &part.shared)
    }

    /// The keys' values in the types of [`Self::shared_columns`].
    pub fn values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let mut faults = Faults::default();
        let value = |part: &KeyColumn| {
            convert(batch.column(part.position), part.own_type, &part.shared, self.zone, &mut faults)
        };
        let values = self.parts.iter().map(value).collect::<Result<_>>()?;
        let fault = faults.iter().next().map(|(_, fault)| Error::new(&fault.reason).context("cannot compare keys"));
        fault.map_or(Ok(values), Err)
    }

    /// Bytes for each row, which are equal where the keys are, NULLs too, and sort as the keys do. None is the start of
    /// another, so more may be put after them.
    pub fn encode(&self, batch: &RecordBatch) -> Result<BinaryArray> {
        let normal = self.parts.iter().zip(self.values(batch)?).map(|(part, values)| part.form.apply(values));
        Ok(self.converter.convert_columns(&normal.collect::<Vec<_>>())?.try_into_binary()?)
    }

    /// One row's keys for a message, as in `id=7, land="DE"`.
    pub fn describe(&self, batch: &RecordBatch, row: usize) -> Result<String> {
        let text_format = TextFormat::standard(self.zone);
        let part = |part: &KeyColumn| {
            let text = ColumnText::new(batch.column(part.position), part.own_type, &text_format)?;
            Ok(format!(
                "{}={}",
                part.key.column,
                match text.is_null(row) {
                    true => "NULL".to_owned(),
                    false if part.own_type.is_text() => names::quote_value(&text.to_text(row)),
                    false => text.to_text(row),
                }
            ))
        };
        Ok(self.parts.iter().map(part).collect::<Result<Vec<_>>>()?.join(", "))
    }

    /// NULL for each row in which a key is.
    pub fn nulls(&self, batch: &RecordBatch) -> Option<NullBuffer> {
        self.positions().fold(None, |nulls, position| NullBuffer::union(nulls.as_ref(), batch.column(position).nulls()))
    }
}

/// Eight bytes of a key from `start` on, with zeros after its end, as a number that compares as they do. Where the key
/// ends within them, its last eight bytes are shifted into place, which is faster than to copy a few.
#[inline(always)]
pub fn word_at(key: &[u8], start: usize) -> u64 {
    if let Some(bytes) = key.get(start..).and_then(<[u8]>::first_chunk) {
        return u64::from_be_bytes(*bytes);
    }
    let Some(missing @ 1..8) = (start + 8).checked_sub(key.len()) else { return 0 };
    let last = match key.last_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => key.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    last << (8 * missing)
}

#[cfg(test)]
mod tests {
    use longshore_model::text::parse_column;

    use super::*;

    /// The bytes of each value of each side. A side is a type and its values.
    fn encoded(key: &str, sides: &[(&str, &[&str])]) -> Vec<Vec<u8>> {
        let key = [key.parse::<SortKey>().unwrap()];
        let schema = |side: &(&str, _)| Schema::new(vec![Column::new("k", side.0.parse().unwrap())]).unwrap();
        let schemas: Vec<_> = sides.iter().map(schema).collect();
        let keys = Keys::matching(&schemas.iter().map(|schema| (&key[..], &**schema)).collect::<Vec<_>>(), Tz::UTC);
        let mut all = Vec::new();
        for ((keys, schema), (_, values)) in keys.unwrap().iter().zip(&schemas).zip(sides) {
            let values = values.iter().map(|value| Some(*value).filter(|value| *value != "NULL"));
            let array =
                parse_column(&schema.columns()[0], &TextFormat::standard(Tz::UTC), values, &mut Faults::default());
            all.extend(keys.encode(&schema.batch(vec![array]).unwrap()).unwrap().iter().flatten().map(Vec::from));
        }
        all
    }

    #[test]
    fn bytes_sort_as_the_values_do() {
        let numbers = [
            "NULL",
            "-Infinity",
            "-100",
            "-12.51",
            "-12.5",
            "-0.02",
            "0",
            "0.001",
            "0.1",
            "9",
            "10",
            "Infinity",
            "NaN",
        ];
        for (key, data_type, ascending) in [
            ("k", "decimal", &numbers[..]),
            ("k", "double", &numbers),
            ("k", "text", &["NULL", "", "1", "B", "a", "é"]),
            ("k caseless", "text", &["a", "B", "c", "É"]),
            ("k ebcdic", "text", &[" ", "a", "z", "A", "Z", "0", "9", "€"]),
            ("k desc nulls last", "integer", &["2", "-1", "NULL"]),
        ] {
            assert!(encoded(key, &[(data_type, ascending)]).is_sorted_by(|a, b| a < b), "{key} {data_type}");
        }
    }

    #[test]
    fn equal_values_of_unlike_types_have_equal_bytes() {
        for (key, (a_type, a), (b_type, b)) in [
            ("k", ("smallint", "7"), ("decimal(9,2)", "7.00")),
            ("k", ("decimal", "1.50"), ("double", "1.5")),
            ("k", ("double", "-0"), ("real", "0")),
            ("k", ("date", "2026-01-31"), ("timestamp", "2026-01-31 00:00:00")),
            ("k", ("char(4)", "ab"), ("text", "ab  ")),
            ("k caseless", ("text", "ÄB"), ("varchar(2)", "äb")),
        ] {
            let bytes = encoded(key, &[(a_type, &[a]), (b_type, &[b])]);
            assert_eq!(bytes[0], bytes[1], "{a} and {b}");
        }
    }
}
