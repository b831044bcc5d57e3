//! A place in rows that are in key order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::buffer::NullBuffer;
use longshore_model::Result;

use super::{Held, Sorter};
use crate::keys::Keys;

pub struct Cursor {
    rest: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    keys: Keys,
    /// `None` after the last row.
    current: Option<(Arc<Held>, BinaryArray, Option<NullBuffer>)>,
    row: usize,
}

impl Cursor {
    /// It waits for the first rows. No batch is empty.
    pub fn new(rest: impl Iterator<Item = Result<RecordBatch>> + Send + 'static, keys: Keys) -> Result<Self> {
        let mut cursor = Self { rest: Box::new(rest), keys, current: None, row: 0 };
        cursor.next_batch().map(|()| cursor)
    }

    /// Over all rows that `sorter` has taken.
    pub fn of_sorter(mut sorter: Sorter, keys: Keys) -> Result<Self> {
        Self::new(sorter.take_pieces()?.map(|piece| piece?.rows()), keys)
    }

    fn next_batch(&mut self) -> Result<()> {
        let with_keys = |rows: RecordBatch| {
            self.keys.encode(&rows).map(|keys| (Held::new(rows.clone()), keys, self.keys.nulls(&rows)))
        };
        (self.current, self.row) = (self.rest.next().transpose()?.map(with_keys).transpose()?, 0);
        Ok(())
    }

    /// That of the current row, until there is none.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.current.as_ref().map(|(_, keys, _)| keys.value(self.row))
    }

    pub fn key_has_null(&self) -> bool {
        matches!(&self.current, Some((.., Some(nulls))) if nulls.is_null(self.row))
    }

    /// Copies the current key into `key`. False after the last row.
    pub fn copy_key(&self, key: &mut Vec<u8>) -> bool {
        key.clear();
        self.key().map(|own| key.extend_from_slice(own)).is_some()
    }

    /// The current row, until there is none.
    #[inline]
    pub fn row(&self) -> Option<(&Arc<Held>, usize)> {
        self.current.as_ref().map(|(held, ..)| (held, self.row))
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        self.row += 1;
        if self.current.as_ref().is_some_and(|(held, ..)| self.row == held.rows.num_rows()) {
            self.next_batch()
        } else {
            Ok(())
        }
    }

    /// Moves past the next rows that have `key`, as far as they lie in one batch, and gives them.
    #[inline]
    pub fn take_rows(&mut self, key: &[u8]) -> Result<Option<(Arc<Held>, Range<usize>)>> {
        let Some((held, keys, _)) = &self.current else { return Ok(None) };
        let start = self.row;
        let count = held.rows.num_rows();
        self.row = (start..count).find(|row| keys.value(*row) != key).unwrap_or(count);
        let rows = (start < self.row).then(|| (held.clone(), start..self.row));
        if self.row == count {
            self.next_batch()?;
        }
        Ok(rows)
    }

    /// Gives `take` each row that has `key`, and whether it is the first and whether the last of those.
    pub fn each_row(
        &mut self,
        key: &[u8],
        mut take: impl FnMut(&Arc<Held>, usize, [bool; 2]) -> Result<()>,
    ) -> Result<()> {
        let mut is_first = true;
        while let Some((held, rows)) = self.take_rows(key)? {
            let last = (self.key() != Some(key)).then_some(rows.end - 1);
            rows.into_iter()
                .try_for_each(|row| take(&held, row, [std::mem::take(&mut is_first), Some(row) == last]))?;
        }
        Ok(())
    }
}
