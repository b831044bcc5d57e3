//! One measure of all groups in a table. It takes a column at a time, and the common measures have loops of their own.

use arrow::array::{Array, ArrayRef};
use longshore_expr::{Cells, Exact, Value};
use longshore_model::{DataType, Result, Typed};

use super::measure::{Function, Measure, State, add_with_carry, compensated_sum};

/// A row of a batch, and the id of its group.
pub type Member = (u32, u32);

/// It has an item for each group.
pub enum Accumulator {
    Counts(Vec<i64>),
    /// The sum, the minimum or the maximum of values that are held as whole numbers.
    Exact(Vec<ExactItem>),
    /// Each item is a compensated sum and the count of its values.
    Floats(Vec<([f64; 2], i64)>),
    General(Vec<State>),
}

#[derive(Clone, Copy, Default)]
pub struct ExactItem {
    value: i128,
    carries: i64,
    /// The count of the values that are not NULL.
    count: i64,
}

impl Accumulator {
    pub fn new(measure: &Measure) -> Self {
        use DataType::{BigInt, Date, Decimal, Double, Integer, SmallInt, Time, Timestamp, TimestampTz};
        use Function::{Count, Distinct, Max, Mean, Min, Missing, Sum};
        match (measure.function, measure.argument.data_type) {
            (Count | Distinct | Missing, _) => Self::Counts(Vec::new()),
            (Sum | Mean | Min | Max, SmallInt | Integer | BigInt | Decimal(..))
            | (Min | Max, Date | Time | Timestamp | TimestampTz) => Self::Exact(Vec::new()),
            (Sum | Mean, Double) => Self::Floats(Vec::new()),
            _ => Self::General(Vec::new()),
        }
    }

    /// What each group takes.
    pub fn item_bytes(&self) -> usize {
        match self {
            Self::Counts(_) => size_of::<i64>(),
            Self::Exact(_) | Self::Floats(_) => size_of::<ExactItem>(),
            Self::General(_) => size_of::<State>(),
        }
    }

    /// Adds the values of `members` to their groups, of which there are now `group_count`. Returns by how many bytes
    /// the values that it keeps have grown beyond [`Self::item_bytes`].
    pub fn add(
        &mut self,
        measure: &Measure,
        values: &ArrayRef,
        members: &[Member],
        group_count: usize,
    ) -> Result<isize> {
        let nulls = values.nulls().filter(|nulls| nulls.null_count() > 0);
        let all = members.iter().map(|(row, group)| (*row as usize, *group as usize));
        let is_null = |row: usize| nulls.is_some_and(|nulls| nulls.is_null(row));
        let present = all.clone().filter(|(row, _)| !is_null(*row));
        match (self, Typed::checked(values, measure.argument.data_type)?) {
            (Self::Counts(counts), _) => {
                counts.resize(group_count, 0);
                let counts_nulls = measure.function == Function::Missing;
                all.for_each(|(row, group)| counts[group] += i64::from(is_null(row) == counts_nulls));
            }
            (Self::Exact(items), values) => {
                items.resize(group_count, ExactItem::default());
                match values {
                    Typed::SmallInt(values) => add_exact(measure.function, values, present, items),
                    Typed::Integer(values) | Typed::Date(values) => add_exact(measure.function, values, present, items),
                    Typed::BigInt(values)
                    | Typed::Time(values)
                    | Typed::Timestamp(values)
                    | Typed::TimestampTz(values) => {
                        add_exact(measure.function, values, present, items);
                    }
                    Typed::Decimal(values, _) => add_exact(measure.function, values, present, items),
                    _ => return Err(unsuitable()),
                }
            }
            (Self::Floats(items), Typed::Double(values)) => {
                items.resize(group_count, ([0.0; 2], 0));
                for (row, group) in present {
                    let (sum, count) = &mut items[group];
                    *sum = compensated_sum(*sum, values[row]);
                    *count += 1;
                }
            }
            (Self::Floats(_), _) => return Err(unsuitable()),
            (Self::General(states), _) => {
                states.resize_with(group_count, State::default);
                let cells = Cells::new(values, measure.argument.data_type);
                let mut growth = 0;
                for (row, group) in all {
                    growth -= states[group].heap_bytes().cast_signed();
                    measure.add(&mut states[group], cells.get(row))?;
                    growth += states[group].heap_bytes().cast_signed();
                }
                return Ok(growth);
            }
        }
        Ok(0)
    }

    /// Adds to the counts of the groups of `members`, whose values have been added.
    pub fn add_to_counts(&mut self, members: &[Member], count_of_row: impl Fn(usize) -> i64) {
        for (row, group) in members {
            let count = match self {
                Self::Counts(counts) => &mut counts[*group as usize],
                Self::Exact(items) => &mut items[*group as usize].count,
                Self::Floats(items) => &mut items[*group as usize].1,
                Self::General(states) => &mut states[*group as usize].count,
            };
            *count += count_of_row(*row as usize);
        }
    }

    /// Puts the groups in this order of their ids. In a loop of its own, the waits for memory overlap.
    pub fn reorder(&mut self, order: &[u32]) {
        fn reordered<T: Default>(items: &mut Vec<T>, order: &[u32]) {
            items.resize_with(order.len(), T::default);
            *items = order.iter().map(|id| std::mem::take(&mut items[*id as usize])).collect();
        }
        match self {
            Self::Counts(items) => reordered(items, order),
            Self::Exact(items) => reordered(items, order),
            Self::Floats(items) => reordered(items, order),
            Self::General(items) => reordered(items, order),
        }
    }

    /// Takes out what a group has come to. One that has never had a row has the state of none.
    pub fn take_state(&mut self, measure: &Measure, group: usize) -> State {
        let state = match self {
            Self::Counts(counts) => counts.get(group).map(|count| State { count: *count, ..State::default() }),
            Self::Exact(items) => items.get(group).filter(|item| item.count > 0).map(|item| State {
                count: item.count,
                a: value_of(item.value, measure.argument.data_type),
                b: item.carries.into(),
            }),
            Self::Floats(items) => items.get(group).filter(|(_, count)| *count > 0).map(|(sum, count)| {
                let [a, b] = sum.map(Value::Double);
                State { count: *count, a, b }
            }),
            Self::General(states) => states.get_mut(group).map(std::mem::take),
        };
        state.unwrap_or_default()
    }
}

fn unsuitable() -> longshore_model::Error {
    longshore_model::Error::internal("an accumulator has got values of another type")
}

fn add_exact<T: Copy + Into<i128>>(
    function: Function,
    values: &[T],
    members: impl Iterator<Item = (usize, usize)>,
    items: &mut [ExactItem],
) {
    for (row, group) in members {
        let value = values[row].into();
        let item = &mut items[group];
        match function {
            Function::Min | Function::Max if item.count == 0 => item.value = value,
            Function::Min => item.value = value.min(item.value),
            Function::Max => item.value = value.max(item.value),
            _ => add_with_carry(&mut item.value, &mut item.carries, value),
        }
        item.count += 1;
    }
}

fn value_of(digits: i128, data_type: DataType) -> Value<'static> {
    match data_type {
        DataType::Decimal(_, scale) => Value::Exact(Exact { digits, scale }),
        DataType::Date => Value::Date(digits as i32),
        DataType::Time => Value::Time(digits as i64),
        DataType::Timestamp => Value::Timestamp(digits as i64),
        DataType::TimestampTz => Value::Instant(digits as i64),
        _ => Value::Exact(Exact::whole(digits)),
    }
}
