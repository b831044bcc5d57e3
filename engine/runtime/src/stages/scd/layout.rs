//! The one form in which the stage holds stored rows and input rows: the parts, and then the four stamps.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use chrono_tz::Tz;
use longshore_model::key::SortKey;
use longshore_model::row_hash::{HashedColumn, RowHasher};
use longshore_model::tables::TextMap;
use longshore_model::{Column, DataType, Result, Schema, SchemaRef};

use super::history::IDENTITY;
use super::validity::{Flag, Validity};
use crate::keys::Keys;

/// The stamps, in their order.
pub const SURROGATE: usize = 0;
pub const FROM: usize = 1;
pub const TO: usize = 2;
pub const FLAG: usize = 3;

pub struct Layout {
    pub schema: SchemaRef,
    pub parts: Vec<Range<usize>>,
    /// Of the business key, which is the first columns.
    pub named_keys: Keys,
    /// What rows are sorted and matched by: the business key, with each column that has an identity replaced by that.
    pub keys: Keys,
    /// In the order of their columns, which follow those of the business key.
    identities: Vec<Identity>,
    /// For each part that has columns, keys whose bytes are equal where its values are.
    pub comparing: Vec<Option<Keys>>,
    /// For each column of the parts, whether trailing blanks make no difference.
    is_padded: Vec<bool>,
    pub validity: Validity,
    pub flag: Option<Flag>,
    pub zone: Tz,
}

/// For a key column that finds different texts equal. The layout has a further column in which those are the same.
pub struct Identity {
    pub key: usize,
    pub map: Arc<dyn TextMap>,
}

pub struct Slot {
    pub column: Column,
    pub part: usize,
    /// Whether trailing blanks make no difference.
    pub is_padded: bool,
}

/// A name that no table's column has.
pub fn private(name: impl std::fmt::Display) -> String {
    format!("\0{name}")
}

impl Layout {
    /// `slots` are in the order of their parts.
    pub fn new(
        slots: &[Slot],
        key_count: usize,
        identities: Vec<Identity>,
        part_count: usize,
        validity: Validity,
        flag: Option<Flag>,
        zone: Tz,
    ) -> Result<Self> {
        let stamps = [DataType::BigInt, DataType::BigInt, DataType::BigInt, DataType::Boolean];
        let stamps = stamps.into_iter().enumerate().map(|(stamp, data_type)| Column::new(private(stamp), data_type));
        let schema =
            Schema::new(slots.iter().map(|slot| slot.column.clone().with_nullable(true)).chain(stamps).collect())?;
        let compared = |Slot { column, is_padded, .. }: &Slot| match *is_padded && column.data_type.is_text() {
            true => Column::new(&column.name, DataType::Char(u32::MAX)),
            false => Column::new(&column.name, column.data_type),
        };
        let compared = Schema::new(slots.iter().map(compared).collect())?;
        let keys_of = |positions: Vec<usize>| {
            Keys::new(&Vec::from_iter(positions.iter().map(|at| SortKey::of(&slots[*at].column.name))), &compared, zone)
        };
        let mut matched = Vec::from_iter(0..key_count);
        for (identity, position) in identities.iter().zip(key_count..) {
            matched[identity.key] = position;
        }
        let start = |part| slots.partition_point(|slot| slot.part < part);
        let parts: Vec<_> = (0..part_count).map(|part| start(part)..start(part + 1)).collect();
        let comparing = parts.iter().enumerate().map(|(part, range)| {
            (!range.is_empty())
                .then(|| keys_of(if part == IDENTITY { matched.clone() } else { range.clone().collect() }))
                .transpose()
        });
        Ok(Self {
            comparing: comparing.collect::<Result<_>>()?,
            named_keys: keys_of((0..key_count).collect())?,
            keys: keys_of(matched)?,
            is_padded: slots.iter().map(|slot| slot.is_padded).collect(),
            identities,
            schema,
            parts,
            validity,
            flag,
            zone,
        })
    }

    pub fn key_count(&self) -> usize {
        self.keys.positions().count()
    }

    /// The positions of the business key and its identities.
    pub fn key_columns(&self) -> Range<usize> {
        0..self.key_count() + self.identities.len()
    }

    /// Whether [`Self::identify`] may wait for the database.
    pub fn has_identities(&self) -> bool {
        !self.identities.is_empty()
    }

    /// Fills in the identities among `arrays`, which are the layout's columns.
    pub fn identify(&self, arrays: &mut [ArrayRef]) -> Result<()> {
        for (Identity { key, map }, position) in self.identities.iter().zip(self.key_count()..) {
            arrays[position] = map.apply(&arrays[*key])?;
        }
        Ok(())
    }

    /// Hashes the columns of these parts together.
    pub fn hasher(&self, parts: impl IntoIterator<Item = usize>) -> RowHasher {
        let column = |position: usize| HashedColumn {
            position,
            data_type: self.schema.columns()[position].data_type,
            is_padded: self.is_padded[position],
        };
        RowHasher::new(parts.into_iter().flat_map(|part| self.parts[part].clone()).map(column))
    }

    /// The position of a stamp.
    pub fn stamp(&self, stamp: usize) -> usize {
        self.schema.columns().len() - 4 + stamp
    }

    /// The stamp at a position.
    pub fn stamp_at(&self, position: usize) -> Option<usize> {
        position.checked_sub(self.stamp(SURROGATE))
    }

    /// The column at a position, as it leaves the stage under `name`.
    pub fn outward(&self, position: usize, name: &str) -> Column {
        let column = match (self.stamp_at(position), &self.flag) {
            (Some(FROM | TO), _) => &self.validity.time,
            (Some(FLAG), Some(flag)) => &flag.column,
            _ => &self.schema.columns()[position],
        };
        Column { name: name.to_owned(), ..column.clone().with_nullable(true) }
    }
}
