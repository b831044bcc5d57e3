//! `surrogate_key`.

mod counter;
mod supply;

use std::sync::Arc;

use arrow::array::Int64Array;
use futures::TryStreamExt;
use longshore_model::messages::Code;
use longshore_model::tables::Place;
use longshore_model::{Column, DataType, Error, Result, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;
pub use supply::{PlannedSupply, Supply, claim_table};

pub use self::counter::{Counter, StoreCounter};
use super::{
    ColumnLineage, Design, Inputs, Operator, Outputs, PersistentState, Planning, Port, Processor, Projection, StageRun,
    only, union,
};
use crate::flow::Flow;
use crate::task_group::wait;

/// Adds a `bigint` that no other row has had, in this run or an earlier one. The keys count up in the order of the rows.
/// By default they come from a counter that belongs to the job's name and the stage.
#[derive(Deserialize, JsonSchema)]
pub struct SurrogateKey {
    /// The name of the new column.
    column: String,
    /// The least key. The default is 1.
    start: Option<i64>,
    /// The name of a counter that several jobs share.
    counter: Option<String>,
    /// The database of `table` or `sequence`: a URL, or a name from `connections.yaml`.
    db: Option<String>,
    /// The keys go on from the greatest in this table.
    table: Option<String>,
    /// The column of `table` that has the keys. The default is `column`.
    table_column: Option<String>,
    /// The keys are drawn from this sequence.
    sequence: Option<String>,
}

impl SurrogateKey {
    fn supply(&self, planning: &mut Planning) -> Result<(PlannedSupply, PersistentState)> {
        let stage = planning.stage;
        let start = self.start.unwrap_or(1);
        let supply = match (&self.counter, &self.db, &self.table, &self.table_column, &self.sequence) {
            (name, None, None, None, None) => {
                let counter = Arc::new(Counter::open(name.as_deref(), start, stage)?);
                return Ok((PlannedSupply::Counter(counter.clone()), PersistentState::Counter(counter)));
            }
            (None, Some(db), None, None, Some(name)) if self.start.is_none() => {
                PlannedSupply::sequence(db, name, planning)?
            }
            (None, Some(db), Some(name), column, None) => {
                let place = Place { db: db.clone(), table: name.clone() };
                let (option, column) = column.as_ref().map_or(("column", &self.column), |own| ("table_column", own));
                let Some(table) = planning.tables()?.find(&place, stage)? else {
                    planning
                        .warn(Code::NoKeyTable, format!("there is no table {name} yet, so the keys start at {start}"));
                    let layout = Schema::new(vec![Column::new(column, DataType::BigInt)])?;
                    claim_table(&*planning.tables()?.design(&place, &layout, &[], stage)?, stage)?;
                    return Ok((PlannedSupply::Greatest(Vec::new(), start), PersistentState::Nothing));
                };
                claim_table(&*table, stage)?;
                let position =
                    Schema::new(table.columns())?.positions([column]).map_err(|e| e.context(name).at(option))?;
                PlannedSupply::Greatest(vec![table.greatest(position[0])?], start)
            }
            _ => {
                return Err(Error::new("these options do not name one source of keys").help(
                    "set `db` and `table`, or `db` and `sequence` without `start`, or none of these for a counter",
                ));
            }
        };
        Ok((supply, PersistentState::Nothing))
    }
}

impl Processor for SurrogateKey {
    const NAME: &'static str = "surrogate_key";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, mut planning: Planning) -> Result<Design> {
        let input = &planning.inputs[0];
        let own = Column::new(&self.column, DataType::BigInt).with_nullable(false);
        let schema = Schema::new([input.schema.columns(), &[own]].concat()).map_err(|error| error.at("column"))?;
        let ports = vec![Port { schema: schema.clone(), ..input.passed_on() }];
        let (supply, lasting) = self.supply(&mut planning)?;
        let facts = vec![supply.explain()];
        let design = Design::new(ports, SurrogateKeyOperator { supply, schema });
        let design = design.tracing(0, input.schema.columns().len(), [ColumnLineage::made("a new surrogate key")]);
        Design { facts, max_partitions: Some(1), lasting, ..design }.with_ordered_inputs(&planning)
    }
}

struct SurrogateKeyOperator {
    supply: PlannedSupply,
    schema: SchemaRef,
}

impl Operator for SurrogateKeyOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(vec![union(of_ports[0].len() - 1, of_ports, [])])
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let (Self { supply, schema }, mut rows) = (*self, only(inputs)?.collect());
        let supply = supply.open()?;
        run.alone(move |outputs: &mut Outputs| {
            let mut supply = supply()?;
            while let Some(rows) = wait(rows.try_next())? {
                let keys = Arc::new(Int64Array::from(supply.draw(rows.num_rows())?));
                outputs.rows(0, schema.batch([rows.columns(), &[keys]].concat())?)?;
            }
            Ok(())
        })
    }
}
