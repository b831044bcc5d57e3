//! `remove_duplicates`.

mod pruning;

use longshore_model::Result;
use longshore_model::connector::Discards;
use longshore_model::key::SortKey;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Design, Distribution, Inputs, Operator, Outputs, Placement, Planning, Processor, Projection, Shuffle, StageRun,
    only,
};
use crate::flow::Flow;
use crate::keys::Keys;
use crate::sorting::{Cursor, Picks, SortedRows, Sorting};

/// Keeps one row of each key, in key order. The others go to the port `duplicates`. NULL equals NULL.
#[derive(Deserialize, JsonSchema)]
pub struct RemoveDuplicates {
    /// Each is `name [asc|desc] [nulls first|last] [caseless] [ebcdic]`.
    keys: Vec<SortKey>,
    /// Which row of a key is kept. The default is `first`.
    #[serde(default)]
    keep: Keep,
    /// The order of the rows of one key. The default is the input's.
    #[serde(default)]
    order_by: Vec<SortKey>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    #[default]
    First,
    Last,
}

impl Processor for RemoveDuplicates {
    const NAME: &'static str = "remove_duplicates";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        let input = &planning.inputs[0];
        let keys = planning.keys(&self.keys, "keys")?;
        let order = planning.keys(&[self.keys, self.order_by.clone()].concat(), "order_by")?;
        if self.order_by.is_empty() {
            planning.depends_on_order(input, "which row of a key is kept");
        }
        let ports = vec![input.sorted(&order), input.sorted(&order).named("duplicates")?];
        let sorting = planning.sorting(&order)?;
        let placement = Placement::Own(keys.names());
        let facts = vec![sorting.explain("to find equal keys")];
        Ok(Design {
            facts,
            placement,
            distribution: Distribution::ByKey,
            ..Design::new(ports, RemoveDuplicatesOperator { sorting, keys, keep: self.keep })
        })
    }
}

/// The rows that are not kept go to the second port, if there is one.
pub struct RemoveDuplicatesOperator {
    pub sorting: Sorting,
    pub keys: Keys,
    pub keep: Keep,
}

impl Operator for RemoveDuplicatesOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(vec![self.sorting.want(of_ports)])
    }

    fn shuffles(&self) -> Result<Vec<Shuffle>> {
        Ok(vec![self.sorting.shuffle(&self.keys)?])
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let mut input = only(inputs)?;
        let drops_the_others = run.is_read.get(1) != Some(&true);
        if drops_the_others && !self.sorting.is_needless {
            input = pruning::without_beaten_rows(&self, input, &run)?;
        }
        let sorted = self.sorting.start(input, &run.task_group)?;
        let is_read = run.is_read.clone();
        let limits = run.task_group.context.limits;
        let keys = self.keys.clone();
        let thin = move |range: Vec<SortedRows>, outputs: &mut Outputs| {
            let picks =
                |is_read: &bool| is_read.then(|| Picks::new(&self.sorting.schema, &self.sorting.wanted, limits));
            let mut ports: Vec<_> = is_read.iter().map(picks).collect();
            let mut cursor = Cursor::new(range.into_iter().flatten(), self.keys.clone())?;
            let mut key = Vec::new();
            let mut dropped = 0;
            while cursor.copy_key(&mut key) {
                cursor.each_row(&key, |held, row, ends| {
                    let port = usize::from(!ends[self.keep as usize]);
                    let Some(Some(picks)) = ports.get_mut(port) else {
                        dropped += 1;
                        return Ok(());
                    };
                    picks.push(held, row);
                    outputs.if_full(port, picks)
                })?;
            }
            outputs.filtered(dropped);
            for (port, picks) in ports.iter_mut().enumerate() {
                picks.as_mut().map_or(Ok(()), |picks| outputs.rows(port, picks.take()?))?;
            }
            Ok([])
        };
        run.each_key_range(vec![(sorted, keys)], thin, |[]| {})
    }
}
