//! `sort`.

use longshore_model::Result;
use longshore_model::key::SortKey;
use schemars::JsonSchema;
use serde::Deserialize;

use super::duplicates::{Keep, Thinning};
use super::{Design, Inputs, Operator, Placement, Planning, Processor, Reach, StageRun, Wanted, only};
use crate::flow::Flow;
use crate::keys::Keys;
use crate::sorting::Sorting;

/// Sorts all rows. Those with equal keys stay in their order.
#[derive(Deserialize, JsonSchema)]
pub struct Sort {
    /// Each is `name [asc|desc] [nulls first|last] [caseless] [ebcdic]`.
    keys: Vec<SortKey>,
    /// Keeps only the first row of each key.
    #[serde(default)]
    unique: bool,
}

impl Processor for Sort {
    const NAME: &'static str = "sort";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        let (input, keys) = (&planning.inputs[0], planning.keys(&self.keys, "keys")?);
        let (sorting, ports) = (planning.sorting(&keys)?, vec![input.sorted(&keys)]);
        let (facts, placement) = (vec![sorting.explain("as asked")], Placement::Own(Vec::new()));
        if !self.unique {
            return Ok(Design {
                facts,
                placement,
                reach: Reach::ByKey,
                ..Design::new(ports, Ordering { sorting, keys })
            });
        }
        planning.depends_on_order(input, "which row of a key is kept");
        Ok(Design {
            facts,
            placement: Placement::Own(keys.names()),
            reach: Reach::ByKey,
            ..Design::new(ports, Thinning { sorting, keys, keep: Keep::First })
        })
    }
}

struct Ordering {
    sorting: Sorting,
    keys: Keys,
}

impl Operator for Ordering {
    fn wants(&mut self, of_ports: &[Wanted]) -> Option<Vec<Wanted>> {
        Some(vec![self.sorting.want(of_ports)])
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        Ok(vec![Flow::of(self.sorting.of_own_keys(0, only(inputs)?, &self.keys, &run)?)])
    }
}
