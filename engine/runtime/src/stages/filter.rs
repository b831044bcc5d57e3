//! `filter`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use indexmap::IndexMap;
use longshore_expr::{Compiled, Scope};
use longshore_model::expression::Expression;
use longshore_model::pushdown::{CountSkipped, Need, RowTest};
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Design, Distribution, Inputs, Operator, OrderNeed, Outputs, Planning, Port, Processor, Projection, StageRun, union,
};
use crate::flow::Flow;
use crate::tally::Tally;

pub const REST: &str = "rest";

/// Passes on the rows that meet a condition. The others go to the port `rest`.
#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    /// The condition of the main output.
    #[serde(rename = "where")]
    condition: Option<Expression>,
    /// In place of `where`: a condition for each port. A row goes to every port whose condition it meets.
    #[serde(default)]
    outputs: IndexMap<String, Expression>,
    /// Gives a row only to the first of those ports.
    #[serde(default)]
    first_match: bool,
}

/// A port for each of `names`, and then `rest` and the rejects.
pub fn routing_ports<'a>(input: &Port, names: impl Iterator<Item = Option<&'a String>>) -> Result<Vec<Port>> {
    let port = |name: Option<&String>| match name {
        Some(name) if name == REST => {
            Err(Error::new("the port rest has the rows that go to no other").help("choose another name").at(name))
        }
        Some(name) => input.passed_on().named(name),
        None => Ok(input.passed_on()),
    };
    names.map(port).chain([input.passed_on().named(REST), input.rejected()]).collect()
}

/// Sends the rows that are set in each of `masks` to its port, and those in none to the next. A faulty row goes to none.
pub fn route(rows: &RecordBatch, masks: Vec<BooleanBuffer>, faults: &Faults, outputs: &mut Outputs) -> Result<()> {
    let rest = masks.iter().fold(BooleanBuffer::new_set(rows.num_rows()), |rest, mask| &rest & &!mask);
    for (port, mask) in masks.into_iter().chain([rest]).enumerate() {
        outputs.chosen(port, rows, faults.without_faulty(mask))?;
    }
    outputs.reject(rows, faults)
}

impl Processor for Filter {
    const NAME: &'static str = "filter";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        let input = &planning.inputs[0];
        let scope = Scope::new(&planning.stage.context, input.schema.columns());
        if self.condition.is_some() != self.outputs.is_empty() {
            return Err(Error::new("a filter takes either one condition or several").help("set `where` or `outputs`"));
        }
        let conditions = self.condition.iter().chain(self.outputs.values()).map(|condition| scope.condition(condition));
        let names = self.condition.iter().map(|_| None).chain(self.outputs.keys().map(Some));
        let ports = routing_ports(input, names).map_err(|error| error.at("outputs"))?;
        Ok(Design::new(
            ports,
            FilterOperator { conditions: conditions.collect::<Result<_>>()?, first_match: self.first_match },
        )
        .distributed(Distribution::EveryWorker))
    }
}

#[derive(Clone)]
struct FilterOperator {
    conditions: Vec<Compiled>,
    first_match: bool,
}

impl Operator for FilterOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(vec![union(of_ports[0].len(), of_ports, self.conditions.iter().flat_map(Compiled::columns_read))])
    }

    fn need_order(&mut self, of_ports: &[OrderNeed]) -> Vec<OrderNeed> {
        vec![OrderNeed::passed_on(of_ports)]
    }

    fn row_test(&self, is_read: &[bool], count: CountSkipped, tally: Arc<Tally>) -> Option<RowTest> {
        let is_rest_read = is_read[self.conditions.len()];
        if is_rest_read || self.conditions.iter().any(Compiled::is_volatile) {
            return None;
        }
        let conditions = self.conditions.clone();
        Some(RowTest {
            columns: conditions.iter().flat_map(Compiled::columns_read).collect(),
            need: Need::Meeting(Box::new(move |rows| needed_rows(&conditions, rows))),
            count_skipped: Box::new(move |rows| {
                count(rows);
                tally.add_filtered(rows);
            }),
        })
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        run.each_batch(inputs, move |rows, outputs| {
            let mut open = BooleanBuffer::new_set(rows.num_rows());
            let mut masks = Vec::new();
            let mut faults = Faults::default();
            for condition in &self.conditions {
                let mask = condition.test(&open, &mut &rows, &mut faults)?;
                open = if self.first_match { &open & &!&mask } else { open };
                masks.push(mask);
            }
            route(&rows, masks, &faults, outputs)
        })
    }
}

/// The stage needs the rows that meet a condition, and those that it will reject.
fn needed_rows(conditions: &[Compiled], mut rows: &RecordBatch) -> Option<BooleanBuffer> {
    let all = BooleanBuffer::new_set(rows.num_rows());
    let mut faults = Faults::default();
    let mut needed = !&all;
    for condition in conditions {
        needed = &needed | &condition.test(&all, &mut rows, &mut faults).ok()?;
    }
    Some(&needed | &!&faults.without_faulty(all))
}
