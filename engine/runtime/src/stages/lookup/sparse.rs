//! A reference that stays in its database. What has been asked for is remembered, until that outgrows its room.

use arrow::array::{RecordBatch, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use foldhash::HashSet;
use longshore_model::convert::convert;
use longshore_model::reference::Finder;
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result};

use super::plan::Step;
use super::table::{Encoded, Table};
use crate::task_group::TaskGroup;

pub struct Sparse {
    finder: Box<dyn Finder>,
    pub table: Table,
    /// Also those that were not found.
    asked: HashSet<Box<[u8]>>,
    asked_bytes: usize,
}

impl Sparse {
    pub fn new(finder: Box<dyn Finder>, step: &Step, task_group: &TaskGroup) -> Self {
        Self { finder, table: Table::new(step, task_group), asked: HashSet::default(), asked_bytes: 0 }
    }

    /// Sees to it that the table has all matches of the rows that are set in `wanted`.
    pub fn fetch(&mut self, step: &Step, rows: &RecordBatch, keys: &Encoded, wanted: &BooleanBuffer) -> Result<()> {
        let context = &step.stage.context;
        let equal = step.equal.as_ref().ok_or_else(|| Error::internal("a sparse lookup has no keys"))?;
        if self.table.bytes() + self.asked_bytes > context.limits.memory / 16 {
            self.table.clear(step);
            (self.asked, self.asked_bytes) = Default::default();
        }
        // A key that the database's column cannot hold matches nothing in it.
        let mut misfits = Faults::default();
        let as_stored = |(given, stored): (usize, usize)| {
            let to = step.reference.columns()[stored].clone().with_nullable(true);
            convert(rows.column(given), step.input.columns()[given].data_type, &to, context.zone, &mut misfits)
        };
        let values =
            equal.input.positions().zip(equal.reference.positions()).map(as_stored).collect::<Result<Vec<_>>>()?;
        let is_new =
            |row: &usize| !keys.has_null(*row) && !misfits.contains(*row) && self.asked.insert(keys.key(*row).into());
        let new: Vec<_> = wanted.set_indices().filter(is_new).collect();
        self.asked_bytes += new.iter().map(|row| 3 * size_of::<Box<[u8]>>() + keys.key(*row).len()).sum::<usize>();

        for chunk in new.chunks(self.finder.most_keys()) {
            context.check_cancelled()?;
            let (own, positions): (HashSet<_>, Vec<_>) = chunk.iter().map(|row| (keys.key(*row), *row as u64)).unzip();
            let positions = UInt64Array::from(positions);
            let values = values.iter().map(|values| take(values, &positions, None)).collect::<Result<Vec<_>, _>>()?;
            self.finder.find(&values, &mut |found| self.table.add(step, &found, |key| own.contains(key)))?;
        }
        Ok(())
    }
}
