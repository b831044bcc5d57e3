//! Columns into rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int32Array, RecordBatch, StringArray, UInt64Array};
use arrow::compute::{interleave, take};
use longshore_model::context::Context;
use longshore_model::convert::convert;
use longshore_model::rejects::Faults;
use longshore_model::{Column, DataType, Error, Result, Schema, SchemaRef};

use super::Pivot;
use crate::flow::Flow;
use crate::keys::common_column;
use crate::stages::{ColumnLineage, Design, Distribution, Operator, Planning, Port, StageRun};

enum Source {
    Repeated(usize),
    /// One value for each of the rows made from one.
    Fixed(ArrayRef),
    Turned(Vec<usize>),
}

pub fn design(options: &Pivot, planning: &Planning) -> Result<Design> {
    let input = &planning.inputs[0];
    let mut turned = Vec::<(Column, Vec<usize>)>::new();
    let given = input.schema.columns();
    for (name, list) in &options.to_rows {
        let here = |error: Error| error.at(name).at("to_rows");
        let positions = input.schema.positions(list).map_err(here)?;
        if positions.is_empty() || turned.first().is_some_and(|(_, first)| first.len() != positions.len()) {
            return Err(here(Error::new("each list needs as many columns as the first, and at least one")));
        }
        let unlike = |other: &Column| {
            here(
                Error::new(format!("{:?} is {}, unlike the columns before it", other.name, other.data_type))
                    .help("convert it in a modify stage"),
            )
        };
        let mut columns = positions.iter().map(|at| &given[*at]);
        let common = columns.try_fold(given[positions[0]].clone(), |common, next| {
            common_column(&common, next).ok_or_else(|| unlike(next))
        })?;
        turned.push((Column { name: name.clone(), ..common }, positions));
    }
    let (first, is_repeated) =
        (turned[0].1.clone(), |at: &usize| !turned.iter().any(|(_, positions)| positions.contains(at)));
    let mut columns: Vec<_> =
        (0..given.len()).filter(is_repeated).map(|at| (given[at].clone(), Source::Repeated(at))).collect();
    let fixed = |name: &String, data_type, values: ArrayRef| {
        (Column::new(name, data_type).with_nullable(false), Source::Fixed(values))
    };
    columns.extend(
        options
            .index
            .iter()
            .map(|name| fixed(name, DataType::Integer, Arc::new(Int32Array::from_iter_values(0..first.len() as i32)))),
    );
    let labels = StringArray::from_iter_values(first.iter().map(|at| &given[*at].name));
    columns.extend(options.label.iter().map(|name| fixed(name, DataType::Text, Arc::new(labels.clone()))));
    columns.extend(turned.into_iter().map(|(column, positions)| (column, Source::Turned(positions))));

    let (columns, sources): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    let trace = |source: &Source| match source {
        Source::Repeated(at) => ColumnLineage::passed([(0, *at)]),
        Source::Fixed(_) => ColumnLineage::made("which of the columns the row is made from"),
        Source::Turned(positions) => ColumnLineage::passed(positions.iter().map(|at| (0, *at))),
    };
    let traces: Vec<_> = sources.iter().map(trace).collect();
    let schema = Schema::new(columns).map_err(|error| error.at("to_rows"))?;
    let turning = PivotOperator { input: input.schema.clone(), schema: schema.clone(), sources, count: first.len() };
    Ok(Design::new(vec![Port::main(schema, input.is_ordered)], turning)
        .tracing(0, 0, traces)
        .distributed(Distribution::EveryWorker))
}

struct PivotOperator {
    input: SchemaRef,
    schema: SchemaRef,
    sources: Vec<Source>,
    /// Of the rows made from one.
    count: usize,
}

impl PivotOperator {
    fn turn(&self, rows: &RecordBatch, context: &Context) -> Result<RecordBatch> {
        let picks: Vec<_> =
            (0..rows.num_rows()).flat_map(|row| (0..self.count).map(move |place| (place, row))).collect();
        let (places, origins): (Vec<_>, Vec<_>) = picks.iter().map(|(place, row)| (*place as u64, *row as u64)).unzip();
        let places = UInt64Array::from(places);
        let origins = UInt64Array::from(origins);
        let array = |(source, column): (&Source, &Column)| match source {
            Source::Repeated(at) => Ok(take(rows.column(*at), &origins, None)?),
            Source::Fixed(values) => Ok(take(values, &places, None)?),
            Source::Turned(positions) => {
                // The common type holds every value.
                let widened = |at: &usize| {
                    convert(
                        rows.column(*at),
                        self.input.columns()[*at].data_type,
                        column,
                        context.zone,
                        &mut Faults::default(),
                    )
                };
                let arrays = positions.iter().map(widened).collect::<Result<Vec<_>>>()?;
                Ok(interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &picks)?)
            }
        };
        self.schema.batch(self.sources.iter().zip(self.schema.columns()).map(array).collect::<Result<_>>()?)
    }
}

impl Operator for PivotOperator {
    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let context = run.task_group.context.clone();
        run.each_batch(inputs, move |rows, outputs| {
            let count = rows.num_rows();
            let step = rows.num_rows().div_ceil(self.count);
            (0..count).step_by(step).try_for_each(|first| {
                outputs.rows(0, self.turn(&rows.slice(first, step.min(count - first)), &context)?)
            })
        })
    }
}
