//! `generic`.

mod csv;
mod ipc;

use std::io::{Read, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use indexmap::IndexMap;
use longshore_model::connector::{NOT_ATOMIC, Stage};
use longshore_model::names::{self, NameIndex};
use longshore_model::{Column, ColumnType, Error, Result, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;

use super::program::Program;
use super::{ColumnLineage, Design, Inputs, Operator, Outputs, Placement, Planning, Port, Processor, StageRun};
use crate::flow::{Flow, Item, Stream};
use crate::task_group::wait;

/// Runs a program in each partition. The rows go to its standard input, and come from its standard output.
#[derive(Deserialize, JsonSchema)]
pub struct Generic {
    /// The program and its arguments. No shell is used.
    command: Vec<String>,
    /// How rows are written on both streams. The default is `csv`.
    #[serde(default)]
    format: Wire,
    /// The columns that it gives, with their types. The default is those of the input.
    columns: Option<IndexMap<String, ColumnType>>,
    /// Whether CSV starts with the names of the columns, on both streams. The default is true.
    header: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Wire {
    #[default]
    Csv,
    /// The Arrow IPC stream format.
    Arrow,
}

impl Processor for Generic {
    const NAME: &'static str = "generic";
    const INPUTS: Inputs = Inputs::Optional;

    fn design(self, planning: Planning) -> Result<Design> {
        let input = planning.inputs.first();
        let columns = match (&self.columns, input) {
            (Some(declared), _) => declared
                .iter()
                .map(|(name, own)| Column::new(name, own.data_type).with_nullable(own.nullable))
                .collect(),
            (None, Some(input)) => {
                input.schema.columns().iter().map(|column| Column { longest: None, ..column.clone() }).collect()
            }
            (None, None) => {
                return Err(Error::new("nothing says which columns the program gives").help("set `columns`"));
            }
        };
        if self.format == Wire::Arrow && self.header.is_some() {
            return Err(Error::new("only CSV has a header").help("remove `header`").at("header"));
        }
        let program = Program::find(self.command, planning.stage)?;
        let output = Schema::new(columns).map_err(|error| error.at("columns"))?;
        let is_ordered = input.is_none_or(|input| input.is_ordered && planning.is_sequential);
        let facts = vec![program.explain(), (NOT_ATOMIC, "whatever else the program does".to_owned())];
        let schema = input.map(|input| input.schema.clone());
        let has_header = self.header != Some(false);
        let given = 0..input.map_or(0, |input| input.schema.columns().len());
        let traces = vec![ColumnLineage::computed(given, format!("from {}", program.name())); output.columns().len()];
        let operator = ProgramOperator {
            program,
            format: self.format,
            has_header,
            input: schema,
            output: output.clone(),
            stage: planning.stage.clone(),
        };
        Ok(Design {
            facts,
            placement: Placement::Seen,
            has_effect: true,
            max_partitions: input.is_none().then_some(1),
            ..Design::new(vec![Port::main(output, is_ordered)], Arc::new(operator)).tracing(0, 0, traces)
        })
    }
}

struct ProgramOperator {
    program: Program,
    format: Wire,
    has_header: bool,
    input: Option<SchemaRef>,
    output: SchemaRef,
    stage: Stage,
}

type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

impl ProgramOperator {
    fn feed(&self, mut items: Stream<Item>, to: &mut dyn Write) -> Result<()> {
        let Some(schema) = &self.input else { return Ok(()) };
        let items = std::iter::from_fn(|| wait(items.try_next()).transpose());
        let rows = |item| if let Item::Rows(rows) = item { Some(rows) } else { None };
        let mut batches = items.filter_map(|item| item.map(rows).transpose());
        match self.format {
            Wire::Csv => csv::write(self, schema, &mut batches, to),
            Wire::Arrow => ipc::write(schema, &mut batches, to),
        }
    }

    fn take(&self, from: &mut dyn Read, outputs: &mut Outputs) -> Result<()> {
        let read = if self.format == Wire::Csv { csv::read } else { ipc::read };
        read(self, from, &mut |rows| outputs.rows(0, rows))
    }

    /// The position of each column among those that the program has named.
    fn positions(&self, given: &[String]) -> Result<Vec<usize>> {
        let index = NameIndex::new(given);
        let found: Option<Vec<_>> = self.output.names().map(|name| index.find(name)).collect();
        found.filter(|found| found.len() == given.len()).ok_or_else(|| {
            let given = names::list(given.iter().map(|name| names::quote_value(name)));
            let due = names::list(self.output.names());
            self.wrong(format!("it names the columns {given}, not {due}")).help("check `columns` and `header`")
        })
    }

    fn wrong(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(format!("cannot read the output of {}: {cause}", self.program.name()))
    }
}

impl Operator for Arc<ProgramOperator> {
    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let input = inputs.into_iter().next().unwrap_or_else(|| Flow::of(Box::pin(futures::stream::empty())));
        let count = run.partitions;
        let work =
            input.in_partitions(count, &run.task_group).partitions.into_iter().enumerate().map(|(partition, items)| {
                let operator = Arc::clone(&self);
                let feeder = Arc::clone(&self);
                let variables =
                    [("LONGSHORE_PARTITION", partition.to_string()), ("LONGSHORE_PARTITIONS", count.to_string())];
                move |outputs: &mut Outputs| {
                    operator.program.run(
                        &variables,
                        move |to| feeder.feed(items, to),
                        |from| operator.take(from, outputs),
                    )
                }
            });
        run.spawn(work, count == 1)
    }
}
