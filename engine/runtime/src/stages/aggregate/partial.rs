//! Adding up on a cluster's worker before the shuffle, so that only a row for each group travels.
//!
//! The worker of a key then adds up those partial rows. That gives the same result only where no order of the
//! rows shows in it, and no measure needs the values themselves.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Decimal128Type};
use longshore_model::{Column, DataType, MAX_COLUMNS, MAX_DECIMAL_DIGITS, Result, Schema};

use super::grouping::Grouping;
use super::measure::{Function, Measure};
use super::table::Table;
use crate::stages::StageRun;
use crate::task_group::TaskGroup;

/// A partial sum of up to 10^14 values below this has at most 38 digits.
const LARGEST_SUMMAND: u128 = 10_u128.pow(24);
/// From this many rows on, a table shows whether it is worth its time.
const TRIAL_ROWS: usize = 100_000;

/// The two steps of a grouping.
pub struct Steps {
    /// From prepared rows to partial ones.
    pub partial: Arc<Grouping>,
    /// From partial rows to the results.
    pub merging: Arc<Grouping>,
}

impl Steps {
    /// `None` if `whole` cannot be done in two steps.
    pub fn of(whole: &Grouping) -> Result<Option<Self>> {
        if whole.keys.is_none() || whole.sorts_all || whole.shows_order {
            return Ok(None);
        }
        let mut columns = whole.prepared.columns()[..whole.key_count()].to_vec();
        let mut partial = Vec::new();
        let mut merging = Vec::new();
        for measure in &whole.measures {
            let mut add_partial = |function, data_type| {
                partial.push(Measure { function, ..measure.clone() });
                columns.push(Column::new("", data_type));
                columns.len() - 1
            };
            let Some(data_type) = partial_type(measure) else { return Ok(None) };
            let (function, position, weight) = match measure.function {
                Function::Count | Function::Missing => {
                    let count = add_partial(measure.function, data_type);
                    (Function::Count, count, Some(count))
                }
                Function::Mean => {
                    let sum = add_partial(Function::Sum, data_type);
                    (Function::Mean, sum, Some(add_partial(Function::Count, DataType::BigInt)))
                }
                function => (function, add_partial(function, data_type), None),
            };
            merging.push(Measure { function, position, argument: Column::new("", data_type), weight });
        }
        if columns.len() > MAX_COLUMNS {
            return Ok(None);
        }
        // Nothing asks for these columns by name, and their positions cannot clash.
        let named = columns.into_iter().enumerate().map(|(at, column)| Column { name: at.to_string(), ..column });
        let schema = Schema::new(named.collect())?;
        Ok(Some(Self {
            partial: Arc::new(Grouping { measures: partial, schema: schema.clone(), ..whole.clone() }),
            merging: Arc::new(Grouping { measures: merging, prepared: schema, ..whole.clone() }),
        }))
    }
}

/// That of the value which stands for several rows. For a mean it is their sum.
fn partial_type(measure: &Measure) -> Option<DataType> {
    use DataType::{BigInt, Boolean, Decimal, Integer, SmallInt};
    match (measure.function, measure.argument.data_type) {
        (Function::Count | Function::Missing, _) => Some(BigInt),
        (Function::Min | Function::Max, own) => Some(own),
        (Function::Sum | Function::Mean, Boolean | SmallInt | Integer | BigInt) => Some(Decimal(MAX_DECIMAL_DIGITS, 0)),
        (Function::Sum | Function::Mean, Decimal(_, scale)) => Some(Decimal(MAX_DECIMAL_DIGITS, scale)),
        _ => None,
    }
}

/// The first step in one partition.
pub struct Combiner {
    grouping: Arc<Grouping>,
    /// `None` once a table has found nearly as many groups as rows. Each later row is a partial one by itself.
    table: Option<Table>,
    /// Those that the table has taken.
    rows: usize,
    most_bytes: usize,
    task_group: TaskGroup,
}

impl Combiner {
    pub fn new(grouping: Arc<Grouping>, run: &StageRun) -> Self {
        let task_group = run.task_group.clone();
        let table = Some(Table::without_overflow(grouping.clone(), &task_group));
        // Most of the memory is left to the second step, which cannot send its groups early.
        let most_bytes = task_group.context.limits.memory / 8 / run.partitions;
        Self { grouping, table, rows: 0, most_bytes, task_group }
    }

    pub fn add(&mut self, rows: RecordBatch, send: &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let Some(table) = self.table.as_mut().filter(|_| !has_large_summand(&self.grouping, &rows)) else {
            return send(one_by_one(&self.grouping, &rows)?);
        };
        self.rows += rows.num_rows();
        table.add(&self.grouping.keyed(rows, &[], 1)?, 0)?;
        let is_full = table.is_full() || table.bytes() > self.most_bytes;
        let gains_little = table.group_count() > self.rows / 5 * 4;
        if is_full || (gains_little && self.rows >= TRIAL_ROWS) {
            self.finish(send)?;
            self.table = (!gains_little).then(|| Table::without_overflow(self.grouping.clone(), &self.task_group));
        }
        Ok(())
    }

    /// Sends the groups that it holds.
    pub fn finish(&mut self, send: &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        self.rows = 0;
        self.table.take().map_or(Ok(()), |table| table.finish(send))
    }
}

/// Only the final sum has to fit in 38 digits, so a partial one must not come near that.
fn has_large_summand(partial: &Grouping, rows: &RecordBatch) -> bool {
    let summands = partial.measures.iter().filter(|measure| measure.function == Function::Sum);
    let mut decimals = summands.filter_map(|sum| rows.column(sum.position).as_primitive_opt::<Decimal128Type>());
    decimals.any(|values| values.values().iter().any(|value| value.unsigned_abs() >= LARGEST_SUMMAND))
}

/// A partial row for each prepared one.
fn one_by_one(partial: &Grouping, rows: &RecordBatch) -> Result<RecordBatch> {
    let mut arrays = rows.columns()[..partial.key_count()].to_vec();
    for (measure, column) in partial.measures.iter().zip(&partial.schema.columns()[partial.key_count()..]) {
        let values = rows.column(measure.position);
        let counts = |of_nulls: bool| -> ArrayRef {
            let counts = (0..values.len()).map(|row| i64::from(values.is_null(row) == of_nulls));
            Arc::new(Int64Array::from_iter_values(counts))
        };
        arrays.push(match (measure.function, measure.argument.data_type) {
            (Function::Count, _) => counts(false),
            (Function::Missing, _) => counts(true),
            (Function::Sum, DataType::Boolean) => cast(&cast(values, &Arrow::Int8)?, &column.data_type.arrow())?,
            _ => cast(values, &column.data_type.arrow())?,
        });
    }
    partial.schema.batch(arrays)
}
