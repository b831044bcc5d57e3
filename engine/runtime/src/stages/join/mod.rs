//! `join`. Its rows are in key order, which takes a merge join. Where no later stage can see that order, two inputs
//! take a hash join instead.

mod hashed;
mod sorted;

use std::sync::Arc;

use longshore_model::context::Context;
use longshore_model::key::SortKey;
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::sides::Sides;
use super::{
    Design, Distribution, Inputs, Operator, OrderNeed, Planning, Processor, Projection, Shuffle, StageRun, Task,
    key_range_tasks,
};
use crate::flow::Flow;

/// Joins its `inputs` from left to right, in key order. Each key appears once, from whichever side has it.
#[derive(Deserialize, JsonSchema)]
pub struct Join {
    /// Columns that every input has, each `name [asc|desc] [nulls first|last] [caseless] [ebcdic]`.
    keys: Vec<SortKey>,
    /// Which rows are kept without a match. The default is `inner`.
    #[serde(default)]
    kind: JoinKind,
    /// Lets a NULL key match a NULL key.
    #[serde(default)]
    nulls_match: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum JoinKind {
    /// None.
    #[default]
    Inner,
    /// Those of the left side.
    Left,
    /// Those of the right side.
    Right,
    /// All.
    Full,
}

impl Processor for Join {
    const NAME: &'static str = "join";
    const INPUTS: Inputs = Inputs::Several;

    fn design(self, planning: Planning) -> Result<Design> {
        let last = planning.inputs.len() - 1;
        if last == 0 {
            return Err(Error::new("a join needs at least two inputs").at("inputs"));
        }
        let may_lack = |side| match self.kind {
            JoinKind::Inner => false,
            JoinKind::Left => side > 0,
            JoinKind::Right => side < last,
            JoinKind::Full => true,
        };
        let sides = Sides::new(&planning, &self.keys, may_lack)?;
        let facts = sides.explain();
        let placement = sides.placement();
        let ports = vec![sides.port()];
        let traces = sides.traces();
        let smaller_side = match [0, 1].map(|input| planning.source_bytes(input)) {
            [Some(first), Some(second)] if first < second => 0,
            _ => 1,
        };
        let context = planning.stage.context.clone();
        let joining = JoinOperator { sides, options: self, context, smaller_side, is_hashed: false };
        Ok(Design {
            facts,
            placement,
            distribution: Distribution::ByKey,
            ..Design::new(ports, joining).tracing(0, 0, traces)
        })
    }
}

struct JoinOperator {
    sides: Sides,
    options: Join,
    context: Arc<Context>,
    /// The input that a hash join holds in memory, going by the size of its sources.
    smaller_side: usize,
    is_hashed: bool,
}

impl Operator for JoinOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(self.sides.want(&of_ports[0], &[]))
    }

    fn need_order(&mut self, of_ports: &[OrderNeed]) -> Vec<OrderNeed> {
        let sortings = &self.sides.sortings;
        self.is_hashed = of_ports[0] == OrderNeed::AnyOrder && sortings.len() == 2;
        // A hash join may have to fall back on the merge, which does not sort an input that comes in key order.
        let is_needed = |comes_sorted: bool| if comes_sorted { OrderNeed::All } else { OrderNeed::passed_on(of_ports) };
        sortings.iter().map(|sorting| is_needed(sorting.is_needless)).collect()
    }

    fn instead_of_sorting(&self) -> Option<String> {
        let which = ["first", "second"][self.smaller_side];
        self.is_hashed.then(|| {
            format!("none while the {which} input fits in a hash table, since no later stage can see the order")
        })
    }

    fn shuffles(&self) -> Result<Vec<Shuffle>> {
        self.sides.shuffles()
    }

    fn start(mut self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        // A join chooses among no rows, so the columns that nothing uses need not be sorted.
        self.sides.break_ties(self.context.zone)?;
        let joining = Arc::new(*self);
        if joining.is_hashed {
            return hashed::start(joining, inputs, run);
        }
        let sorted = joining.sides.sort(inputs, &run)?;
        run.each_key_range(sorted, move |range, outputs| joining.merge_range(range, outputs).map(|()| []), |[]| {})
    }
}

impl JoinOperator {
    /// The merge join as tasks. It waits for the inputs to end.
    fn merge_tasks(self: Arc<Self>, inputs: Vec<Flow>, run: &StageRun) -> Result<Flow<Task>> {
        key_range_tasks(self.sides.sort(inputs, run)?, run, move |range, outputs| self.merge_range(range, outputs))
    }

    /// Of two inputs: whether the rows of this one are kept without a match.
    fn keeps_unmatched(&self, side: usize) -> bool {
        matches!((self.options.kind, side), (JoinKind::Full, _) | (JoinKind::Left, 0) | (JoinKind::Right, 1))
    }
}
