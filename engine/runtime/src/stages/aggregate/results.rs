//! From the states of groups to batches of results.

use arrow::array::RecordBatch;
use longshore_expr::{Value, Values};
use longshore_model::Result;
use longshore_model::context::Limits;

use super::distinct::SortedValues;
use super::grouping::Grouping;
use super::measure::{Function, State};

pub struct Results<'a> {
    grouping: &'a Grouping,
    /// For each distinct count, the values that its state has not counted.
    distinct: Vec<SortedValues>,
    columns: Vec<Values>,
    rows: usize,
    limits: Limits,
    send: &'a mut dyn FnMut(RecordBatch) -> Result<()>,
}

impl<'a> Results<'a> {
    pub fn new(
        grouping: &'a Grouping,
        distinct: Vec<SortedValues>,
        limits: Limits,
        send: &'a mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Self {
        let columns = grouping.schema.columns().iter().map(|column| Values::new(column.data_type)).collect();
        Self { grouping, distinct, columns, rows: 0, limits, send }
    }

    /// Adds the group that comes next in key order.
    pub fn push<'v>(
        &mut self,
        key: &[u8],
        key_values: impl Iterator<Item = Value<'v>>,
        states: impl Iterator<Item = State>,
    ) -> Result<()> {
        let (key_columns, measure_columns) = self.columns.split_at_mut(self.grouping.key_count());
        key_values.zip(key_columns).for_each(|(value, column)| column.push(&value));
        let mut distinct = self.distinct.iter_mut();
        for ((measure, mut state), column) in self.grouping.measures.iter().zip(states).zip(measure_columns) {
            if measure.function == Function::Distinct
                && let Some(values) = distinct.next()
            {
                state.count += values.count(key)?;
            }
            column.push(&measure.finish(state)?);
        }
        self.rows += 1;
        let bytes: usize = self.columns.iter().map(Values::bytes).sum();
        if self.rows >= self.limits.batch_rows || bytes >= self.limits.batch_bytes { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        let batch = self.grouping.schema.batch(self.columns.iter_mut().map(Values::finish).collect::<Result<_>>()?)?;
        if std::mem::take(&mut self.rows) > 0 { (self.send)(batch) } else { Ok(()) }
    }
}
