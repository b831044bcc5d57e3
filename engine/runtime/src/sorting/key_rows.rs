//! The rows of one key, to be gone through several times. Those of a very common key go to disk.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use longshore_model::Result;
use longshore_model::context::Context;

use super::run::SpillFile;
use super::{Cursor, Held};

pub struct KeyRowsBuffer {
    context: Arc<Context>,
    in_memory: Vec<(Arc<Held>, Range<usize>)>,
    on_disk: RefCell<Option<SpillFile>>,
}

impl KeyRowsBuffer {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), in_memory: Vec::new(), on_disk: RefCell::default() }
    }

    pub fn clear(&mut self) {
        self.in_memory.clear();
        *self.on_disk.get_mut() = None;
    }

    /// Takes the rows that have `key`.
    pub fn fill(&mut self, cursor: &mut Cursor, key: &[u8]) -> Result<()> {
        let file = self.on_disk.get_mut();
        let mut bytes = 0;
        while let Some((held, rows)) = cursor.take_rows(key)? {
            if bytes <= self.context.limits.buffer_bytes() {
                bytes += held.bytes;
                self.in_memory.push((held, rows));
            } else {
                SpillFile::add(file, &held.rows.slice(rows.start, rows.len()), &self.context)?;
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.in_memory.is_empty()
    }

    #[inline]
    pub fn each_row(&self, mut take: impl FnMut(&Arc<Held>, usize) -> Result<()>) -> Result<()> {
        self.in_memory.iter().try_for_each(|(held, rows)| rows.clone().try_for_each(|row| take(held, row)))?;
        for rows in self.on_disk.borrow_mut().as_mut().map(SpillFile::read).transpose()?.into_iter().flatten() {
            let held = Held::new(rows?);
            (0..held.rows.num_rows()).try_for_each(|row| take(&held, row))?;
        }
        Ok(())
    }
}
