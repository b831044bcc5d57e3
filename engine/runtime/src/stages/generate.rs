//! `generate`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{nullif, take};
use indexmap::IndexMap;
use longshore_expr::{Cells, Compiled, Exact, Input, Scope, Supplied, Value, Values};
use longshore_model::expression::Expression;
use longshore_model::rejects::Faults;
use longshore_model::{Column, ColumnType, DataType, Error, Result, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use super::sample::chance;
use super::{ColumnLineage, Design, Distribution, Inputs, Operator, Outputs, Planning, Port, Processor, StageRun};
use crate::flow::Flow;

/// Makes rows, or adds columns to those of an `input`. The values are the same in every run.
#[derive(Deserialize, JsonSchema)]
pub struct Generate {
    /// How many rows to make, if there is no input.
    rows: Option<u64>,
    /// Each is an expression, in which `@INROWNUM` is the row's number, or has these options.
    columns: IndexMap<String, Generated>,
    /// Another number gives other random values.
    #[serde(default)]
    seed: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Generated {
    /// By default that of the expression, or text for `cycle`, or bigint for `random`.
    #[serde(rename = "type")]
    kind: Option<ColumnType>,
    /// An expression.
    value: Option<Expression>,
    /// Values that take turns.
    #[serde(default)]
    cycle: Vec<String>,
    /// The least and the greatest of random exact numbers, dates or times.
    #[serde(default)]
    random: Vec<String>,
    /// The percentage of rows that get NULL.
    #[serde(default)]
    nulls: f64,
}

enum Recipe {
    Value(Compiled),
    Cycle(ArrayRef),
    /// The least value, and the count of steps to the greatest.
    Random(Value<'static>, u128),
}

impl Recipe {
    fn trace(&self) -> ColumnLineage {
        match self {
            Self::Value(value) => ColumnLineage::of(value),
            Self::Cycle(_) => ColumnLineage::made("values that take turns"),
            Self::Random(..) => ColumnLineage::made("random values"),
        }
    }
}

/// The steps that a value has from 0.
fn steps(value: &Value<'_>) -> Option<i128> {
    match *value {
        Value::Exact(number) => Some(number.digits),
        Value::Date(days) => Some(days.into()),
        Value::Time(micros) | Value::Timestamp(micros) | Value::Instant(micros) => Some(micros.into()),
        _ => None,
    }
}

fn stepped(value: &Value<'static>, steps: i128) -> Value<'static> {
    match *value {
        Value::Exact(number) => Value::Exact(Exact { digits: number.digits.wrapping_add(steps), ..number }),
        Value::Date(days) => Value::Date(days + steps as i32),
        Value::Time(micros) | Value::Timestamp(micros) | Value::Instant(micros) => Value::Time(micros + steps as i64),
        _ => Value::Null,
    }
}

impl Generated {
    fn design(&self, name: &str, scope: &Scope, planning: &Planning) -> Result<(Column, Recipe)> {
        let declared = |otherwise| Column::new(name, self.kind.map_or(otherwise, |kind| kind.data_type));
        let (column, recipe) = match (&self.value, self.cycle.as_slice(), self.random.as_slice()) {
            (Some(value), [], []) => {
                let value = if self.kind.is_some() {
                    scope.assignment(value, &declared(DataType::Text))
                } else {
                    scope.value(value)
                }?;
                (value.column(name), Recipe::Value(value))
            }
            (None, [_, ..], []) => {
                (declared(DataType::Text), Recipe::Cycle(planning.constants(&declared(DataType::Text), &self.cycle)?))
            }
            (None, [], [_, _]) => {
                let column = declared(DataType::BigInt);
                let ends = planning.constants(&column, &self.random)?;
                let [low, high] = [0, 1].map(|end| Cells::new(&ends, column.data_type).get(end).into_owned());
                let range = steps(&low)
                    .zip(steps(&high))
                    .filter(|(low, high)| low <= high && column.data_type != DataType::AnyDecimal);
                let wrong = || {
                    Error::new("these are no range").help(
                        "give the least value first, and a `type` that is an integer, a decimal(p,s), a date or a time",
                    )
                };
                (column, Recipe::Random(low, range.map(|(low, high)| high.abs_diff(low)).ok_or_else(wrong)?))
            }
            _ => {
                return Err(Error::new("a column needs one recipe")
                    .help("set `value`, `cycle`, or `random` to [least, greatest]"));
            }
        };
        Ok((column.with_nullable(true), recipe))
    }
}

impl Processor for Generate {
    const NAME: &'static str = "generate";
    const INPUTS: Inputs = Inputs::Optional;

    fn design(self, planning: Planning) -> Result<Design> {
        let input = planning.inputs.first();
        if input.is_some() == self.rows.is_some() {
            return Err(
                Error::new("generate either makes rows or adds to those of an input").help("set `rows` or `input`")
            );
        }
        let mut columns = input.map_or(Vec::new(), |input| input.schema.columns().to_vec());
        let scope = Scope::new(&planning.stage.context, &columns).supplying(&[Supplied::InRowNum]);
        let mut recipes = Vec::new();
        for (name, generated) in &self.columns {
            let (column, recipe) =
                generated.design(name, &scope, &planning).map_err(|error| error.at(name).at("columns"))?;
            recipes.push((recipe, column.data_type, generated.nulls, xxh3_64_with_seed(name.as_bytes(), self.seed)));
            columns.push(column);
        }
        let traces: Vec<_> = recipes.iter().map(|(recipe, ..)| recipe.trace()).collect();
        let first = columns.len() - traces.len();
        let schema = Schema::new(columns).map_err(|error| error.at("columns"))?;
        input.iter().for_each(|input| planning.depends_on_order(input, "which row gets which value"));
        let port = Port::main(schema.clone(), input.is_none_or(|input| input.is_ordered));
        let design = Design::new(vec![port], GenerateOperator { schema, recipes, rows: self.rows.unwrap_or(0) });
        let design = design.tracing(0, first, traces);
        match input {
            Some(_) => design.counting(false).with_ordered_inputs(&planning),
            None => Ok(design.distributed(Distribution::EveryWorker)),
        }
    }
}

struct GenerateOperator {
    schema: SchemaRef,
    /// Each with its type, its percentage of NULLs and its seed.
    recipes: Vec<(Recipe, DataType, f64, u64)>,
    rows: u64,
}

struct Numbered<'a>(&'a [ArrayRef], Range<u64>);

impl longshore_expr::Inputs for Numbered<'_> {
    fn array(&mut self, input: Input) -> Result<ArrayRef> {
        Ok(match input {
            Input::Column(at) => self.0[at].clone(),
            _ => Arc::new(Int64Array::from_iter_values(self.1.clone().map(|number| number.cast_signed() + 1))),
        })
    }
}

impl GenerateOperator {
    /// `given` has the input's columns for the rows with these `numbers`, which count from 0.
    fn batch(&self, given: &[ArrayRef], numbers: Range<u64>) -> Result<RecordBatch> {
        let mut arrays = given.to_vec();
        let mut faults = Faults::default();
        let count = (numbers.end - numbers.start) as usize;
        for (recipe, data_type, nulls, seed) in &self.recipes {
            let array = match recipe {
                Recipe::Value(value) => value.evaluate_where(
                    &BooleanBuffer::new_set(count),
                    &mut Numbered(given, numbers.clone()),
                    &mut faults,
                )?,
                Recipe::Cycle(values) => take(
                    values,
                    &UInt64Array::from_iter_values(numbers.clone().map(|n| n % values.len() as u64)),
                    None,
                )?,
                Recipe::Random(low, range) => {
                    let (mut values, drawn) =
                        (Values::new(*data_type), |number: u64| xxh3_128_with_seed(&number.to_be_bytes(), *seed));
                    numbers
                        .clone()
                        .for_each(|number| values.push(&stepped(low, (drawn(number) % (range + 1)).cast_signed())));
                    values.finish()?
                }
            };
            let is_null = || {
                BooleanArray::from(BooleanBuffer::collect_bool(count, |row| {
                    chance(numbers.start + row as u64, *seed) * 100.0 < *nulls
                }))
            };
            arrays.push(if *nulls > 0.0 { nullif(&array, &is_null())? } else { array });
        }
        match faults.iter().next() {
            Some((row, fault)) => Err(Error::new(format!("row {}: {}", numbers.start + row as u64 + 1, fault.reason))),
            None => self.schema.batch(arrays),
        }
    }
}

impl Operator for GenerateOperator {
    fn start(self: Box<Self>, mut inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let own = Arc::new(*self);
        let limits = run.task_group.context.limits;
        if let Some(input) = inputs.pop() {
            return run.each_partition(input, |_| {
                let own = own.clone();
                let mut done = 0;
                move |rows: RecordBatch, outputs: &mut Outputs| {
                    done += rows.num_rows() as u64;
                    outputs.rows(0, own.batch(rows.columns(), done - rows.num_rows() as u64..done)?)
                }
            });
        }
        // The first row tells about how wide they are.
        let width = crate::sorting::slice_bytes(&own.batch(&[], 0..own.rows.min(1))?);
        let size = (limits.batch_bytes / width.max(1)).clamp(1, limits.batch_rows);
        let partitions = run.partitions;
        let (machine, machines) = run.share();
        let work = |partition: usize| {
            let own = own.clone();
            move |outputs: &mut Outputs| {
                (0..own.rows)
                    .step_by(size)
                    .skip(machine)
                    .step_by(machines)
                    .skip(partition)
                    .step_by(partitions)
                    .try_for_each(|first| {
                        outputs.rows(0, own.batch(&[], first..own.rows.min(first.saturating_add(size as u64)))?)?;
                        outputs.end_turn()
                    })
            }
        };
        run.spawn((0..partitions).map(work), true)
    }
}
