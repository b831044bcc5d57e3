//! `modify`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use chrono_tz::Tz;
use indexmap::IndexMap;
use longshore_model::convert::{convert, is_convertible};
use longshore_model::rejects::Faults;
use longshore_model::{Column, ColumnType, DataType, Error, Result, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    BatchSizer, ColumnLineage, Design, Distribution, Inputs, Operator, OrderNeed, Outputs, Planning, Port, Processor,
    Projection, StageRun, only, union,
};
use crate::flow::Flow;

/// Chooses columns and changes their types; `drop` and `rename` apply after that. A value that would not stay exactly
/// as it is rejects its row.
#[derive(Deserialize, JsonSchema)]
pub struct Modify {
    /// The columns to pass on, in this order. The default is all.
    #[serde(default)]
    keep: Vec<String>,
    /// The new type of each of these columns.
    #[serde(default)]
    convert: IndexMap<String, ColumnType>,
}

impl Processor for Modify {
    const NAME: &'static str = "modify";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        let input = &planning.inputs[0];
        let mut columns = input.schema.columns().to_vec();
        let mut converted = Vec::new();
        for (name, to) in &self.convert {
            let at = input.schema.positions([name]).map_err(|error| error.at(name).at("convert"))?[0];
            let from = columns[at].data_type;
            if !is_convertible(from, to.data_type) {
                let error = Error::new(format!("{from} cannot become {}", to.data_type))
                    .help("use a conversion function in a transform");
                return Err(error.at(name).at("convert"));
            }
            columns[at] = Column::new(&columns[at].name, to.data_type).with_nullable(to.nullable);
            converted.push((at, from, columns[at].clone()));
        }
        let kept = planning.columns(&self.keep, "keep")?;
        let schema =
            Schema::new(kept.iter().map(|at| columns[*at].clone()).collect()).map_err(|error| error.at("keep"))?;
        let ports = vec![Port::main(schema.clone(), input.is_ordered), input.rejected()?];
        let trace = |at: &usize| match converted.iter().find(|(own, ..)| own == at) {
            Some((.., to)) => ColumnLineage::computed([*at], format!("converted to {}", to.declaration())),
            None => ColumnLineage::passed([(0, *at)]),
        };
        let traces: Vec<_> = kept.iter().map(trace).collect();
        Ok(Design::new(ports, ModifyOperator { width: columns.len(), converted, kept, schema })
            .tracing(0, 0, traces)
            .distributed(Distribution::EveryWorker))
    }
}

struct ModifyOperator {
    width: usize,
    converted: Vec<(usize, DataType, Column)>,
    kept: Vec<usize>,
    schema: SchemaRef,
}

impl Operator for ModifyOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        let passed = self.kept.iter().zip(&of_ports[0]).filter(|(_, is_wanted)| **is_wanted).map(|(at, _)| *at);
        Some(vec![union(self.width, &of_ports[1..], passed.chain(self.converted.iter().map(|(at, ..)| *at)))])
    }

    fn need_order(&mut self, of_ports: &[OrderNeed]) -> Vec<OrderNeed> {
        vec![OrderNeed::passed_on(of_ports)]
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let context = &run.task_group.context;
        let modifying = Arc::new(*self);
        run.each_partition(only(inputs)?, |_| {
            let modifying = modifying.clone();
            let zone = context.zone;
            let mut batch_sizer = BatchSizer::new(context.limits);
            move |rows: RecordBatch, outputs: &mut Outputs| {
                batch_sizer.each_slice(rows.num_rows(), outputs, |slice, outputs| {
                    modifying.modify(&rows.slice(slice.start, slice.len()), zone, outputs)
                })
            }
        })
    }
}

impl ModifyOperator {
    fn modify(&self, rows: &RecordBatch, zone: Tz, outputs: &mut Outputs) -> Result<()> {
        let mut arrays = rows.columns().to_vec();
        let mut faults = Faults::default();
        for (at, from, to) in &self.converted {
            arrays[*at] = convert(&arrays[*at], *from, to, zone, &mut faults)?;
        }
        outputs.rows(
            0,
            faults.good_rows(&self.schema.batch(self.kept.iter().map(|at| arrays[*at].clone()).collect())?)?,
        )?;
        outputs.reject(rows, &faults)
    }
}
