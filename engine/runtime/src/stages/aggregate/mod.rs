//! `aggregate`. The partitions compute the arguments, and then [each adds up](grouping) the groups of its own keys.

mod accumulator;
mod distinct;
mod grouping;
mod measure;
mod partial;
mod results;
mod table;

use std::sync::Arc;

use arrow::array::RecordBatch;
use grouping::Grouping;
use indexmap::IndexMap;
use longshore_expr::{Compiled, Scope};
use longshore_model::expression::Expression;
use longshore_model::key::SortKey;
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result, Schema, SchemaRef};
use measure::{Measure, NAMES, equal_values_can_look_different};
use partial::{Combiner, Steps};
use schemars::JsonSchema;
use serde::Deserialize;

use super::ordering::sorting_by_values;
use super::{
    ColumnLineage, Design, Distribution, IN_ORDER, Inputs, Operator, OrderNeed, Outputs, Placement, Planning, Port,
    Processor, Projection, Shuffle, StageRun, Worker, only, union,
};
use crate::flow::Flow;
use crate::keys::Keys;
use crate::sorting::Sorting;

/// Gives one row for each key, in key order. NULL is a key like any other.
#[derive(Deserialize, JsonSchema)]
pub struct Aggregate {
    /// Each is `name [asc|desc] [nulls first|last] [caseless] [ebcdic]`. With none there is always one row.
    #[serde(default)]
    keys: Vec<SortKey>,
    /// Each is `count()`, or one of `count`, `count_distinct`, `count_missing`, `sum`, `mean`, `min`, `max`, `range`,
    /// `first`, `last`, `variance`, `stddev` and `stderr` of an expression.
    #[serde(default)]
    columns: IndexMap<String, Expression>,
    /// How rows are grouped. The result is the same. The default is `auto`.
    #[serde(default)]
    method: Method,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Method {
    /// `hash`.
    #[default]
    Auto,
    /// In a table, as far as memory goes. The rows of further keys are sorted.
    Hash,
    /// All rows are sorted.
    Sort,
}

impl Processor for Aggregate {
    const NAME: &'static str = "aggregate";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        let input = &planning.inputs[0];
        let context = &planning.stage.context;
        let given_keys = (!self.keys.is_empty()).then(|| planning.keys(&self.keys, "keys")).transpose()?;
        let key_positions: Vec<_> = given_keys.iter().flat_map(Keys::positions).collect();
        let mut columns: Vec<_> = key_positions.iter().map(|at| input.schema.columns()[*at].clone()).collect();
        let scope = Scope::new(context, input.schema.columns());
        let mut prepared = columns.clone();
        let mut arguments = Vec::new();
        let mut measures = Vec::new();
        let mut traces = Vec::new();
        for (name, expression) in &self.columns {
            let call = scope.call(expression, &NAMES.map(|(name, _)| name))?;
            let measure = Measure::new(&call, prepared.len()).map_err(|error| error.at(name).at("columns"))?;
            if measure.picks_a_row() {
                planning.depends_on_order(input, "which row is first or last");
            }
            let argument =
                call.arguments.into_iter().next().map_or_else(|| scope.value(&Expression::new("true")), Ok)?;
            prepared.push(argument.column(name));
            columns.push(measure.column(name));
            traces.push(ColumnLineage::of(&argument).by(expression.text.trim()));
            arguments.push(argument);
            measures.push(measure);
        }
        if columns.is_empty() {
            return Err(Error::new("there is nothing to compute").help("set `keys` or `columns`"));
        }
        let schema = Schema::new(columns).map_err(|error| error.at("columns"))?;
        let prepared = Schema::new(prepared)?;
        let keys = given_keys.as_ref().map(|keys| Keys::new(&keys.sort_keys(), &prepared, context.zone)).transpose()?;
        let port = keys.iter().fold(Port::main(schema.clone(), true), |port, keys| port.sorted(keys));
        let path = match self.method {
            Method::Sort if keys.is_some() => "the rows are sorted by key",
            _ => "a table of groups; the rows of those that do not fit in memory are sorted",
        };
        // A group's keys are spelled as in its first row.
        let needs_order = measures.iter().any(Measure::depends_on_order) || self.keys.iter().any(|key| key.caseless);
        let sorting = sorting_by_values(&Port::main(prepared.clone(), input.is_ordered || !needs_order), context.zone)?;
        let mut facts = vec![("path", path.to_owned())];
        facts.extend(sorting.iter().map(|sorting| sorting.explain("since the rows have no order")));
        let key_count = key_positions.len();
        let placement = Placement::Own(keys.iter().flat_map(Keys::names).collect());
        let shows_order = needs_order
            || measures.iter().any(Measure::shows_order)
            || prepared.columns()[..key_count].iter().any(|key| equal_values_can_look_different(key.data_type));
        let sorts_all = self.method == Method::Sort;
        let grouping = Grouping { keys, measures, prepared: prepared.clone(), schema, sorts_all, shows_order };
        let aggregating = AggregateOperator {
            width: input.schema.columns().len(),
            preparation: Arc::new(Preparation { key_positions, arguments, prepared }),
            rejects: None,
            sorting,
            steps: Steps::of(&grouping)?,
            grouping: grouping.into(),
        };
        Ok(Design {
            facts,
            placement,
            distribution: if key_count > 0 { Distribution::ByKey } else { IN_ORDER },
            ..Design::new(vec![port, input.rejected()?], aggregating).tracing(0, key_count, traces)
        })
    }
}

struct AggregateOperator {
    width: usize,
    preparation: Arc<Preparation>,
    /// Set once the arguments are being computed.
    rejects: Option<Flow>,
    /// For prepared rows that have no order, and need one.
    sorting: Option<Sorting>,
    grouping: Arc<Grouping>,
    /// How a cluster does that grouping, if it can take two steps.
    steps: Option<Steps>,
}

impl Operator for AggregateOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        let Preparation { key_positions, arguments, .. } = &*self.preparation;
        let read = arguments.iter().flat_map(Compiled::columns_read).chain(key_positions.iter().copied());
        Some(vec![union(self.width, &of_ports[1..], read)])
    }

    fn need_order(&mut self, of_ports: &[OrderNeed]) -> Vec<OrderNeed> {
        vec![if self.grouping.shows_order { OrderNeed::All } else { OrderNeed::passed_on(&of_ports[1..]) }]
    }

    fn shuffles(&self) -> Result<Vec<Shuffle>> {
        let Grouping { keys, prepared, .. } = &**self.steps.as_ref().map_or(&self.grouping, |steps| &steps.merging);
        let all = vec![true; prepared.columns().len()];
        let shuffle = |keys| Ok(Shuffle { has_order: self.steps.is_none(), ..Shuffle::new(keys, prepared, &all)? });
        keys.iter().map(shuffle).collect()
    }

    /// The arguments are computed where the rows are, so that the rejects stay in the link's order.
    fn before_shuffle(&mut self, inputs: Vec<Flow>, is_shuffled: bool, run: &StageRun) -> Result<Vec<Flow>> {
        let steps = self.steps.as_ref().filter(|_| is_shuffled);
        let preparer = |_| Preparer {
            preparation: self.preparation.clone(),
            combiner: steps.map(|steps| Combiner::new(steps.partial.clone(), run)),
        };
        let mut flows = run.each_partition(only(inputs)?, preparer)?;
        self.rejects = flows.pop();
        if let Some(steps) = steps {
            self.grouping = steps.merging.clone();
            flows.iter_mut().for_each(|flow| flow.in_turns = false);
        }
        Ok(flows)
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let mut prepared = only(inputs)?;
        if let Some(sorting) = self.sorting {
            prepared = Flow::of(sorting.apply(prepared, &run.task_group)?);
        }
        let groups = self.grouping.start(prepared, run.partitions, &run.task_group)?;
        Ok([Flow::of(groups)].into_iter().chain(self.rejects).collect())
    }
}

/// How the input's rows become prepared ones.
struct Preparation {
    key_positions: Vec<usize>,
    arguments: Vec<Compiled>,
    /// The keys, and then the argument of each measure.
    prepared: SchemaRef,
}

/// Prepares the rows of one partition.
struct Preparer {
    preparation: Arc<Preparation>,
    combiner: Option<Combiner>,
}

impl Worker for Preparer {
    fn take(&mut self, rows: RecordBatch, outputs: &mut Outputs) -> Result<()> {
        let Preparation { key_positions, arguments, prepared } = &*self.preparation;
        let keys = key_positions.iter().map(|at| Ok(rows.column(*at).clone()));
        let mut faults = Faults::default();
        let arrays = keys.chain(arguments.iter().map(|argument| argument.evaluate(&rows, &mut faults)));
        let arrays = arrays.collect::<Result<_>>()?;
        let good = faults.good_rows(&prepared.batch(arrays)?)?;
        match &mut self.combiner {
            Some(combiner) => combiner.add(good, &mut |partial| outputs.rows(0, partial))?,
            None => outputs.rows(0, good)?,
        }
        outputs.reject(&rows, &faults)
    }

    fn finish(&mut self, outputs: &mut Outputs) -> Result<()> {
        self.combiner.as_mut().map_or(Ok(()), |combiner| combiner.finish(&mut |partial| outputs.rows(0, partial)))
    }
}
