//! `switch`.

use arrow::buffer::BooleanBuffer;
use foldhash::{HashMap, HashMapExt};
use indexmap::IndexMap;
use longshore_expr::{Compiled, Scope};
use longshore_model::expression::Expression;
use longshore_model::key::SortKey;
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;

use super::filter::{route, routing_ports};
use super::{Design, Distribution, Inputs, Operator, Planning, Processor, Projection, StageRun, union};
use crate::flow::Flow;
use crate::keys::Keys;

/// Gives each row to the port for its value. One with any other value, or NULL, goes to the port `rest`.
#[derive(Deserialize, JsonSchema)]
pub struct Switch {
    /// A column or an expression.
    selector: Expression,
    /// For each port its value, or a list of values. They are not expressions, and need no inner quotes.
    cases: IndexMap<String, Vec<String>>,
}

impl Processor for Switch {
    const NAME: &'static str = "switch";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        let input = &planning.inputs[0];
        let context = &planning.stage.context;
        let selector = Scope::new(context, input.schema.columns()).value(&self.selector)?;
        let schema = Schema::new(vec![selector.column("selector")])?;
        let keys = Keys::new(&[SortKey::of("selector")], &schema, context.zone)?;
        let mut cases = HashMap::new();
        for (port, (name, values)) in self.cases.iter().enumerate() {
            let here = |error: Error| error.at(name).at("cases");
            let array = planning.constants(&schema.columns()[0], values).map_err(here)?;
            for (key, value) in keys.encode(&schema.batch(vec![array])?)?.iter().flatten().zip(values) {
                if cases.insert(key.to_vec(), port).is_some() {
                    return Err(here(
                        Error::new(format!("the value {value:?} is given twice"))
                            .help("use a filter to give a row to several ports"),
                    ));
                }
            }
        }
        let ports = routing_ports(input, self.cases.keys().map(Some)).map_err(|error| error.at("cases"))?;
        Ok(Design::new(ports, SwitchOperator { selector, schema, keys, cases, count: self.cases.len() })
            .distributed(Distribution::EveryWorker))
    }
}

struct SwitchOperator {
    selector: Compiled,
    /// Of the selector alone.
    schema: SchemaRef,
    keys: Keys,
    /// The port for each key.
    cases: HashMap<Vec<u8>, usize>,
    count: usize,
}

impl Operator for SwitchOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(vec![union(of_ports[0].len(), of_ports, self.selector.columns_read())])
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        run.each_batch(inputs, move |rows, outputs| {
            let mut faults = Faults::default();
            let keys = self.keys.encode(&self.schema.batch(vec![self.selector.evaluate(&rows, &mut faults)?])?)?;
            let ports: Vec<_> = keys.iter().flatten().map(|key| self.cases.get(key)).collect();
            let mask = |port| BooleanBuffer::collect_bool(ports.len(), |row| ports[row] == Some(&port));
            route(&rows, (0..self.count).map(mask).collect(), &faults, outputs)
        })
    }
}
