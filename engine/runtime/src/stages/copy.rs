//! `copy`.

use longshore_model::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Design, Distribution, Inputs, Operator, OrderNeed, Planning, Processor, Projection, StageRun};
use crate::flow::Flow;

/// Passes its rows on. It is a place for `drop`, `rename`, `partition` and `collect`: any link can be read many times.
#[derive(Deserialize, JsonSchema)]
pub struct Copy {}

impl Processor for Copy {
    const NAME: &'static str = "copy";
    const INPUTS: Inputs = Inputs::One;
    const TAKES_BLOCKS: bool = true;

    fn design(self, planning: Planning) -> Result<Design> {
        Ok(Design::new(vec![planning.inputs[0].passed_on()], self).distributed(Distribution::EveryWorker))
    }
}

impl Operator for Copy {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(of_ports.to_vec())
    }

    fn need_order(&mut self, of_ports: &[OrderNeed]) -> Vec<OrderNeed> {
        vec![OrderNeed::passed_on(of_ports)]
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        Ok(inputs.into_iter().map(|input| input.in_partitions(run.partitions, &run.task_group)).collect())
    }
}
