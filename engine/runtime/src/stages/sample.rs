//! `sample`.

use std::num::NonZeroU64;

use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::filter::REST;
use super::selection::choosing;
use super::{Design, Inputs, Planning, Processor};

/// Passes on a share of the rows, the same in every run. The others go to the port `rest`.
#[derive(Deserialize, JsonSchema)]
pub struct Sample {
    /// The chance of each row, from 0 to 100.
    percent: Option<f64>,
    /// Another number gives another sample.
    #[serde(default)]
    seed: u64,
    /// In place of `percent`: every so many rows, from the first.
    period: Option<NonZeroU64>,
}

/// From 0 up to 1, by the number of a row.
pub fn chance(number: u64, seed: u64) -> f64 {
    (xxh3_64_with_seed(&number.to_le_bytes(), seed) >> 11) as f64 / (1_u64 << 53) as f64
}

impl Processor for Sample {
    const NAME: &'static str = "sample";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        let Self { percent, seed, period } = self;
        if percent.is_some() == period.is_some() || percent.is_some_and(|percent| !(0.0..=100.0).contains(&percent)) {
            return Err(
                Error::new("a sample needs one size").help("set `percent` to a number from 0 to 100, or set `period`")
            );
        }
        let is_chosen = move |number: u64| match period {
            Some(period) => number.is_multiple_of(period.get()),
            None => percent.is_some_and(|percent| chance(number, seed) * 100.0 < percent),
        };
        let ports = vec![planning.inputs[0].passed_on(), planning.inputs[0].passed_on().named(REST)?];
        planning.depends_on_order(&planning.inputs[0], "which rows are chosen");
        choosing(ports, is_chosen).counting(false).with_ordered_inputs(&planning)
    }
}
