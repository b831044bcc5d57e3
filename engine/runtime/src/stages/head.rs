//! `head`.

use std::num::NonZeroU64;

use longshore_model::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::selection::{Selection, first_rows};
use super::{Design, Inputs, Planning, Processor};

/// Passes on the first rows. The whole input is read all the same, so that each row is accounted for.
#[derive(Deserialize, JsonSchema)]
pub struct Head {
    /// How many. The default is 10.
    count: Option<u64>,
    /// How many to leave out first.
    #[serde(default)]
    skip: u64,
    /// Takes only every so many rows.
    period: Option<NonZeroU64>,
    /// Counts in each partition by itself.
    #[serde(default)]
    per_partition: bool,
}

impl Processor for Head {
    const NAME: &'static str = "head";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        let selection = Selection { skip: self.skip, period: self.period, count: self.count.unwrap_or(10) };
        let design = first_rows(planning.inputs[0].passed_on(), selection).counting(self.per_partition);
        if self.per_partition {
            return Ok(design);
        }
        planning.depends_on_order(&planning.inputs[0], "which rows are first");
        design.with_ordered_inputs(&planning)
    }
}
