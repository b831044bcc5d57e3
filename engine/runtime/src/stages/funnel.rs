//! `funnel`: several links become one.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray, new_null_array};
use futures::stream::{self, StreamExt};
use longshore_model::convert::convert;
use longshore_model::key::SortKey;
use longshore_model::names::{NameIndex, counted, fold};
use longshore_model::rejects::{Faults, REJECT_CODE, REJECT_REASON};
use longshore_model::{Column, DataType, Error, Result, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ColumnLineage, Design, Distribution, Inputs, Operator, Placement, Planning, Port, Processor, StageRun};
use crate::flow::Flow;
use crate::keys::{Keys, common_column};
use crate::sorting::Sorting;

/// Gives the rows of all its `inputs`, whose columns match by name. A number takes the type that holds all of them.
#[derive(Deserialize, JsonSchema)]
pub struct Funnel {
    /// The order of the rows. The default is `continuous`.
    #[serde(default)]
    mode: FunnelMode,
    /// For the mode `sort`: each is `name [asc|desc] [nulls first|last] [caseless] [ebcdic]`.
    #[serde(default)]
    keys: Vec<SortKey>,
    /// What to do where the inputs' columns differ. The default is `same`.
    #[serde(default)]
    columns: FunnelColumns,
    /// A first column, which has the label of each row's input. Its name gets a `_` at the end while an input has it too.
    label_column: Option<String>,
    /// The label of each input, in their order.
    #[serde(default)]
    labels: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum FunnelMode {
    /// As they come, in no order.
    #[default]
    Continuous,
    /// One input after another.
    Sequence,
    /// In the order of the `keys`, and with equal keys in that of the inputs.
    Sort,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum FunnelColumns {
    /// Refuses the job.
    #[default]
    Same,
    /// Keeps every column. One that an input lacks is NULL, and one of unlike types is text.
    All,
}

impl Processor for Funnel {
    const NAME: &'static str = "funnel";
    const INPUTS: Inputs = Inputs::Several;

    fn design(self, planning: Planning) -> Result<Design> {
        let options = self;
        let inputs = planning.inputs;
        let schema = union(inputs, options.columns).map_err(|error| error.at("inputs"))?;
        let schema = options.with_label_column(schema, inputs.len())?;
        let is_ordered = options.mode == FunnelMode::Sequence;
        let keys = match (options.mode, options.keys.as_slice()) {
            (FunnelMode::Sort, keys) => Keys::new(keys, &schema, planning.stage.context.zone).map(Some),
            (_, []) => Ok(None),
            _ => Err(Error::new("only the mode sort has keys").help("set `mode` to sort")),
        };
        let keys = keys.map_err(|error| error.at("keys"))?;
        let port = Port::main(schema.clone(), is_ordered);
        let (sorting, port) =
            keys.map_or((None, port.clone()), |keys| (Some(Sorting::new(&port, keys.clone())), port.sorted(&keys)));
        let spooling = ("path", "each input is spooled until those before it have ended".to_owned());
        let spooling = (options.mode != FunnelMode::Continuous).then_some(spooling);
        let facts = spooling.into_iter().chain(sorting.iter().map(|sorting| sorting.explain("as asked"))).collect();
        let found: Vec<_> = inputs.iter().map(|input| sources(schema.columns(), &input.schema)).collect();
        let trace = |at: usize| match at {
            0 if options.label_column.is_some() => ColumnLineage::made("the label of the row's input"),
            _ => ColumnLineage::passed(found.iter().enumerate().filter_map(|(input, own)| Some((input, own[at]?)))),
        };
        let traces = (0..schema.columns().len()).map(trace);
        let funnelling = FunnelOperator {
            mode: options.mode,
            sorting,
            inputs: inputs.iter().map(|input| input.schema.clone()).collect(),
            labels: options.labels.clone(),
            schema,
        };
        let design = Design {
            facts,
            placement: Placement::Own(Vec::new()),
            distribution: Distribution::OneWorker("it joins its inputs into one link"),
            ..Design::new(vec![port], funnelling).tracing(0, 0, traces)
        };
        if options.mode == FunnelMode::Continuous { Ok(design) } else { design.with_ordered_inputs(&planning) }
    }
}

impl Funnel {
    fn with_label_column(&self, schema: SchemaRef, inputs: usize) -> Result<SchemaRef> {
        let Some(mut name) = self.label_column.clone() else {
            let error = Error::new("the labels have no column").help("set `label_column`").at("labels");
            return if self.labels.is_empty() { Ok(schema) } else { Err(error) };
        };
        if self.labels.len() != inputs {
            let labels = counted(self.labels.len() as u64, "label");
            let error = Error::new(format!("{} have {labels}", counted(inputs as u64, "input")));
            return Err(error.help("give `labels` one for each input").at("label_column"));
        }
        while schema.names().any(|taken| fold(taken) == fold(&name)) {
            name.push('_');
        }
        Schema::new([&[Column::new(name, DataType::Text).with_nullable(false)], schema.columns()].concat())
    }
}

/// Where each of `wanted` is in `schema`. An exact name wins a column over a loose one.
fn sources(wanted: &[Column], schema: &Schema) -> Vec<Option<usize>> {
    let theirs = NameIndex::new(schema.names());
    let ours = NameIndex::new(wanted.iter().map(|column| &column.name));
    let source = |(position, column): (usize, &Column)| {
        theirs.find(&column.name).filter(|found| ours.find(&schema.columns()[*found].name) == Some(position))
    };
    wanted.iter().enumerate().map(source).collect()
}

fn union(inputs: &[Port], rule: FunnelColumns) -> Result<SchemaRef> {
    let differs = |message: String| match rule {
        FunnelColumns::Same => Err(Error::new(message).help("make the inputs alike, or set `columns` to all")),
        FunnelColumns::All => Ok(()),
    };
    let mut columns = inputs.first().map_or(Vec::new(), |first| first.schema.columns().to_vec());
    for (number, Port { schema, .. }) in (1..).zip(inputs).skip(1) {
        let mut unmatched: Vec<_> = schema.columns().iter().map(Some).collect();
        for (source, column) in sources(&columns, schema).into_iter().zip(&mut columns) {
            let Some(other) = source.and_then(|source| unmatched[source].take()) else {
                differs(format!("input {number} lacks the column {:?}", column.name))?;
                column.nullable = true;
                continue;
            };
            let name = &column.name;
            let ours = column.data_type;
            let theirs = other.data_type;
            *column = match common_column(column, other) {
                Some(common) => common,
                None => {
                    differs(format!("{name:?} is {ours}, but {theirs} in input {number}"))?;
                    Column::new(name, DataType::Text).with_nullable(column.nullable || other.nullable)
                }
            };
        }
        for extra in unmatched.into_iter().flatten() {
            differs(format!("only input {number} has the column {:?}", extra.name))?;
            columns.push(extra.clone().with_nullable(true));
        }
    }
    if rule == FunnelColumns::All {
        columns.sort_by_key(|column| [REJECT_CODE, REJECT_REASON].contains(&column.name.as_str()));
    }
    Schema::new(columns)
}

struct FunnelOperator {
    mode: FunnelMode,
    sorting: Option<Sorting>,
    inputs: Vec<SchemaRef>,
    /// One for each input, where the first column is for them.
    labels: Vec<String>,
    schema: SchemaRef,
}

impl FunnelOperator {
    /// Gives a flow the output's columns.
    fn aligned(&self, flow: Flow, input: usize, run: &StageRun) -> Flow {
        flow.map(|| {
            let from = self.inputs[input].clone();
            let label = self.labels.get(input).cloned();
            let to = self.schema.clone();
            let zone = run.task_group.context.zone;
            let sources = sources(to.columns(), &from);
            move |batch: RecordBatch| {
                let mut faults = Faults::default();
                let array = |(column, source): (&Column, &Option<usize>)| match *source {
                    Some(at) => convert(batch.column(at), from.columns()[at].data_type, column, zone, &mut faults),
                    None => Ok(new_null_array(&column.data_type.arrow(), batch.num_rows())),
                };
                let mut arrays: Vec<_> = to.columns().iter().zip(&sources).map(array).collect::<Result<_>>()?;
                if let Some(label) = &label {
                    arrays[0] = Arc::new(StringArray::new_repeated(label, batch.num_rows()));
                }
                faults.iter().next().map_or_else(|| to.batch(arrays), |(_, fault)| Err(Error::internal(&fault.reason)))
            }
        })
    }
}

impl Operator for FunnelOperator {
    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let inputs = inputs.into_iter().enumerate().map(|(input, flow)| self.aligned(flow, input, &run));
        let rows = match self.mode {
            FunnelMode::Continuous => stream::select_all(inputs.map(Flow::collect)).boxed(),
            FunnelMode::Sequence | FunnelMode::Sort => Flow::one_after_another(inputs, &self.schema, &run.task_group),
        };
        let rows =
            self.sorting.iter().try_fold(rows, |rows, sorting| sorting.apply(Flow::of(rows), &run.task_group))?;
        Ok(vec![Flow::deal(rows, run.partitions, &run.task_group)])
    }
}
