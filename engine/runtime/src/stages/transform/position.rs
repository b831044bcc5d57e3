//! Where each row stands: its number, and whether it starts or ends a group.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use longshore_expr::Supplied;
use longshore_model::Result;
use longshore_model::key::SortKey;

use crate::keys::Keys;
use crate::stages::{Planning, Port};

pub struct Positions {
    /// Each that is used, with the keys that `LastRowInGroup` looks at.
    supplied: Vec<(Supplied, Option<Keys>)>,
    group: Option<Keys>,
}

/// The rows around a batch.
pub struct BatchPosition<'a> {
    pub partition: usize,
    pub partitions: usize,
    pub rows_before: u64,
    pub next: Option<&'a RecordBatch>,
}

impl Positions {
    pub fn new(used: &[Supplied], group: Option<Keys>, input: &Port, planning: &Planning) -> Result<Self> {
        let mut supplied = Vec::new();
        for own in used.iter().copied().collect::<std::collections::BTreeSet<_>>() {
            let keys = match own {
                Supplied::LastRowInGroup(at) => {
                    let name = &input.schema.columns()[at].name;
                    let keys = match input.sorted_by.iter().position(|key| key.column == *name) {
                        Some(place) => input.sorted_by[..=place].to_vec(),
                        None => group.iter().flat_map(Keys::sort_keys).chain([SortKey::of(name)]).collect(),
                    };
                    Some(planning.keys(&keys, "group_by")?)
                }
                Supplied::InRowNum | Supplied::LastRow | Supplied::PartitionNum | Supplied::NumPartitions => None,
                _ => continue,
            };
            supplied.push((own, keys));
        }
        Ok(Self { supplied, group })
    }

    pub fn columns_read(&self) -> impl Iterator<Item = usize> {
        self.supplied.iter().flat_map(|(_, keys)| keys).chain(&self.group).flat_map(Keys::positions)
    }

    /// Whether a batch can be judged only once the next has come.
    pub fn looks_ahead(&self) -> bool {
        self.group.is_some() || self.supplied.iter().any(|(own, keys)| *own == Supplied::LastRow || keys.is_some())
    }

    /// Whether it tells a row anything that depends on the rows of other groups.
    pub fn looks_beyond_the_group(&self) -> bool {
        let group = self.group.as_ref().map(Keys::sort_keys).unwrap_or_default();
        self.supplied.iter().any(|(_, keys)| keys.as_ref().is_none_or(|keys| !keys.sort_keys().starts_with(&group)))
    }

    pub fn arrays(&self, rows: &RecordBatch, around: &BatchPosition<'_>) -> Result<Vec<(Supplied, ArrayRef)>> {
        let count = rows.num_rows();
        let array = |(own, keys): &(Supplied, Option<Keys>)| {
            let values: Vec<i64> = match (own, keys) {
                (_, Some(keys)) => ends(keys, rows, around.next)?.into_iter().map(i64::from).collect(),
                (Supplied::InRowNum, _) => (around.rows_before.cast_signed() + 1..).take(count).collect(),
                (Supplied::LastRow, _) => {
                    (1..=count).map(|row| i64::from(row == count && around.next.is_none())).collect()
                }
                (Supplied::PartitionNum, _) => vec![around.partition as i64; count],
                _ => vec![around.partitions as i64; count],
            };
            Ok((*own, Arc::new(Int64Array::from(values)) as ArrayRef))
        };
        self.supplied.iter().map(array).collect()
    }

    /// For each row, whether the variables start afresh after it.
    pub fn group_ends(&self, rows: &RecordBatch, around: &BatchPosition<'_>) -> Result<Vec<bool>> {
        self.group.as_ref().map_or(Ok(vec![false; rows.num_rows()]), |keys| ends(keys, rows, around.next))
    }
}

fn ends(keys: &Keys, rows: &RecordBatch, next: Option<&RecordBatch>) -> Result<Vec<bool>> {
    let own = keys.encode(rows)?;
    let next = next.map(|next| keys.encode(&next.slice(0, 1))).transpose()?;
    let following = own.iter().skip(1).chain([next.as_ref().map(|next| next.value(0))]);
    Ok(own.iter().zip(following).map(|(own, following)| own != following).collect())
}
