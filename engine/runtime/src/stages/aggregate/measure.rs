//! What can be computed of a group. NULLs are left out, except by `first` and `last`.

use std::cmp::Ordering;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use longshore_expr::{Call, Exact, QUOTIENT_PLACES, Value};
use longshore_model::{Column, DataType, Error, MAX_DECIMAL_DIGITS, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Count,
    Distinct,
    Missing,
    Sum,
    Mean,
    Min,
    Max,
    Range,
    First,
    Last,
    Variance,
    Deviation,
    StandardError,
}

pub const NAMES: [(&str, Function); 19] = [
    ("count", Function::Count),
    ("count_distinct", Function::Distinct),
    ("count_missing", Function::Missing),
    ("sum", Function::Sum),
    ("mean", Function::Mean),
    ("min", Function::Min),
    ("max", Function::Max),
    ("range", Function::Range),
    ("first", Function::First),
    ("last", Function::Last),
    ("variance", Function::Variance),
    ("stddev", Function::Deviation),
    ("stderr", Function::StandardError),
    ("avg", Function::Mean),
    ("distinct_count", Function::Distinct),
    ("missing_count", Function::Missing),
    ("var", Function::Variance),
    ("std", Function::Deviation),
    ("ste", Function::StandardError),
];

#[derive(Clone)]
pub struct Measure {
    pub function: Function,
    /// Of its argument, among the prepared columns.
    pub position: usize,
    pub argument: Column,
    /// Where a value stands for several, as in a [partial row](super::partial): the position of their count.
    pub weight: Option<usize>,
}

/// One measure of one group. What the two values are is up to the function.
#[derive(Default)]
pub struct State {
    pub count: i64,
    pub a: Value<'static>,
    pub b: Value<'static>,
}

impl State {
    /// What its values take beyond its own size.
    pub fn heap_bytes(&self) -> usize {
        match &self.a {
            Value::Text(text) | Value::Digits(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }
}

fn too_large() -> Error {
    Error::new("a sum or one of its values is not a number of up to 38 digits")
        .help("sum the values as doubles, with AsDouble")
}

fn double(value: &Value<'_>) -> f64 {
    match value {
        Value::Exact(number) => number.to_double(),
        Value::Double(value) => *value,
        Value::Boolean(value) => f64::from(*value),
        Value::Digits(text) => text.parse().unwrap_or(f64::NAN),
        _ => 0.0,
    }
}

/// Neumaier's sum: beside the sum goes all that its additions have rounded off.
#[inline]
pub fn compensated_sum([sum, rounded_off]: [f64; 2], value: f64) -> [f64; 2] {
    let (large, small) = if sum.abs() >= value.abs() { (sum, value) } else { (value, sum) };
    [sum + value, rounded_off + (large - (sum + value) + small)]
}

/// Adds in 128 bits and counts the carries out of them. So only the final sum has to fit, and no order of the rows
/// fails where another would not. All values of a column have one scale, which therefore plays no part.
#[inline]
pub fn add_with_carry(sum: &mut i128, carries: &mut i64, value: i128) {
    let has_wrapped;
    (*sum, has_wrapped) = sum.overflowing_add(value);
    *carries += if has_wrapped { value.signum() as i64 } else { 0 };
}

fn carries_of(value: &Value<'_>) -> i64 {
    if let Value::Exact(carries) = value { carries.digits as i64 } else { 0 }
}

/// Whether two values of this type can be equal and yet be written differently, as 1.5 and 1.50 are, or 0 and -0.
pub fn equal_values_can_look_different(data_type: DataType) -> bool {
    matches!(data_type, DataType::AnyDecimal | DataType::Real | DataType::Double | DataType::Char(_))
}

impl Measure {
    pub fn new(call: &Call, position: usize) -> Result<Self> {
        let (name, function) = NAMES[call.function];
        let (function, argument) = match (function, call.distinct, call.arguments.as_slice()) {
            (Function::Count, false, []) => (function, Column::new("", DataType::Boolean)),
            (Function::Count, true, [argument]) => (Function::Distinct, argument.column("")),
            (_, false, [argument]) => (function, argument.column("")),
            (_, true, _) => return Err(Error::new("only count takes distinct").help("write count(distinct x)")),
            _ => return Err(Error::new(format!("{name} takes one argument"))),
        };
        use Function::{Count, Distinct, First, Last, Max, Min, Missing};
        let takes_any = matches!(function, Count | Distinct | Missing | Min | Max | First | Last);
        let is_number =
            argument.data_type.is_number() || (argument.data_type == DataType::Boolean && function != Function::Range);
        if !takes_any && !is_number && !argument.is_untyped {
            return Err(Error::new(format!("{name} needs a number, but this is {}", argument.data_type))
                .help("convert it, as with StringToDecimal"));
        }
        Ok(Self { function, position, argument, weight: None })
    }

    /// For each row, how many values it stands for beyond the one that adding it counts.
    pub fn extra_count<'a>(&self, rows: &'a RecordBatch) -> Option<impl Fn(usize) -> i64 + 'a> {
        let weights = rows.column(self.weight?).as_primitive_opt::<Int64Type>()?;
        let values = rows.column(self.position);
        Some(move |row| weights.value(row) - i64::from(values.is_valid(row)))
    }

    pub fn picks_a_row(&self) -> bool {
        matches!(self.function, Function::First | Function::Last)
    }

    /// Floats are rounded at each step, so their last digits depend on the order too.
    pub fn depends_on_order(&self) -> bool {
        match self.function {
            Function::Variance | Function::Deviation | Function::StandardError => true,
            Function::Sum | Function::Mean => matches!(self.argument.data_type, DataType::Real | DataType::Double),
            _ => self.picks_a_row(),
        }
    }

    /// Whether the order of the rows can show in its result in any way, if only in which of two equal values it gives.
    pub fn shows_order(&self) -> bool {
        let only_counts = matches!(self.function, Function::Count | Function::Distinct | Function::Missing);
        self.depends_on_order() || (!only_counts && equal_values_can_look_different(self.argument.data_type))
    }

    pub fn column(&self, name: &str) -> Column {
        let own = self.argument.data_type;
        let scale = if let DataType::Decimal(_, scale) = own { scale } else { 0 };
        let data_type = match (self.function, own) {
            (Function::Count | Function::Distinct | Function::Missing, _) => {
                return Column::new(name, DataType::BigInt).with_nullable(false);
            }
            (Function::Min | Function::Max | Function::First | Function::Last, _) => {
                return Column { name: name.to_owned(), nullable: true, ..self.argument.clone() };
            }
            (Function::Variance | Function::Deviation | Function::StandardError, _)
            | (_, DataType::Real | DataType::Double) => DataType::Double,
            (_, DataType::AnyDecimal | DataType::Text) => DataType::AnyDecimal,
            (Function::Mean, _) => DataType::Decimal(MAX_DECIMAL_DIGITS, scale.max(QUOTIENT_PLACES)),
            (_, DataType::Boolean | DataType::SmallInt | DataType::Integer) => DataType::BigInt,
            _ => DataType::Decimal(MAX_DECIMAL_DIGITS, scale),
        };
        Column::new(name, data_type)
    }

    #[inline]
    pub fn add(&self, state: &mut State, value: Value<'_>) -> Result<()> {
        let keep_if = |kept: &mut Value<'static>, wanted: Ordering| {
            if kept.is_null() || value.compare(kept)? == wanted {
                *kept = value.borrowed().into_owned();
            }
            Ok::<_, Error>(())
        };
        match (self.function, &value) {
            (Function::First, _) if state.count > 0 => {}
            (Function::First | Function::Last, _) => state.a = value.into_owned(),
            (Function::Missing, Value::Null) => {}
            (Function::Missing, _) | (_, Value::Null) => return Ok(()),
            (Function::Count | Function::Distinct, _) => {}
            (Function::Min, _) => keep_if(&mut state.a, Ordering::Less)?,
            (Function::Max, _) => keep_if(&mut state.a, Ordering::Greater)?,
            (Function::Range, _) => {
                keep_if(&mut state.a, Ordering::Less).and_then(|()| keep_if(&mut state.b, Ordering::Greater))?
            }
            (Function::Sum | Function::Mean, Value::Double(value)) => {
                [state.a, state.b] = compensated_sum([double(&state.a), double(&state.b)], *value).map(Value::Double);
            }
            (Function::Sum | Function::Mean, _) => {
                let number = match value {
                    Value::Exact(number) => number,
                    Value::Boolean(value) => Exact::whole(value),
                    _ => return Err(too_large()),
                };
                match &mut state.a {
                    Value::Exact(sum) if self.argument.data_type == DataType::AnyDecimal => {
                        *sum = sum.plus_in_38_digits(number).ok_or_else(too_large)?;
                    }
                    Value::Exact(sum) => {
                        let mut carries = carries_of(&state.b);
                        add_with_carry(&mut sum.digits, &mut carries, number.digits);
                        state.b = carries.into();
                    }
                    none => *none = Value::Exact(number),
                }
            }
            // Welford's method: `a` is the mean, and `b` the sum of the squares of the distances from it.
            (Function::Variance | Function::Deviation | Function::StandardError, _) => {
                let value = double(&value);
                let old = double(&state.a);
                let mean = old + (value - old) / (state.count + 1) as f64;
                (state.a, state.b) =
                    (Value::Double(mean), Value::Double(double(&state.b) + (value - old) * (value - mean)));
            }
        }
        state.count += 1;
        Ok(())
    }

    pub fn finish(&self, State { count, a, b }: State) -> Result<Value<'static>> {
        if let (Function::Sum | Function::Mean, Value::Exact(sum)) = (self.function, &a)
            && (carries_of(&b) != 0 || sum.plus(Exact::default()).is_none())
        {
            return Err(too_large());
        }
        let variance = double(&b) / (count - 1) as f64;
        let total = |sum: f64| if sum.is_finite() { sum + double(&b) } else { sum };
        Ok(match (self.function, a) {
            (Function::Count | Function::Distinct | Function::Missing, _) => count.into(),
            (Function::Sum, Value::Double(sum)) => Value::Double(total(sum)),
            (Function::Mean, Value::Double(sum)) => Value::Double(total(sum) / count as f64),
            (Function::Mean, Value::Exact(sum)) => {
                let mean = match self.argument.data_type {
                    DataType::AnyDecimal => sum.over_in_38_digits(Exact::whole(count)),
                    _ => sum.over(Exact::whole(count), sum.scale.max(QUOTIENT_PLACES)),
                };
                let too_long = || {
                    Error::new(format!("a mean has more than 38 digits, with its {QUOTIENT_PLACES} places or more"))
                        .help("take the mean of the values as doubles, with AsDouble")
                };
                Value::Exact(mean.ok_or_else(too_long)?)
            }
            (Function::Range, Value::Double(least)) => Value::Double(double(&b) - least),
            (Function::Range, least) => match (least, b) {
                (Value::Exact(least), Value::Exact(most)) => {
                    Value::Exact(most.plus(least.negated()).ok_or_else(too_large)?)
                }
                (Value::Null, _) => Value::Null,
                _ => return Err(too_large()),
            },
            (Function::Variance | Function::Deviation | Function::StandardError, _) if count < 2 => Value::Null,
            (Function::Variance, _) => Value::Double(variance),
            (Function::Deviation, _) => Value::Double(variance.sqrt()),
            (Function::StandardError, _) => Value::Double((variance / count as f64).sqrt()),
            (_, value) => value,
        })
    }
}
