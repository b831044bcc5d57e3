//! `sort`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, Fuse, StreamExt, TryStreamExt};
use longshore_model::Result;
use longshore_model::key::SortKey;
use longshore_model::pushdown::{CountSkipped, Need, RowTest};
use schemars::JsonSchema;
use serde::Deserialize;

use super::duplicates::{Keep, RemoveDuplicatesOperator};
use super::{
    Design, Distribution, Inputs, NullColumns, Operator, OrderNeed, Placement, Planning, Processor, Projection,
    Shuffle, StageRun, only,
};
use crate::flow::{Flow, Stream};
use crate::keys::Keys;
use crate::sorting::Sorting;
use crate::tally::Tally;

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
        let input = &planning.inputs[0];
        let keys = planning.keys(&self.keys, "keys")?;
        let sorting = planning.sorting(&keys)?;
        let ports = vec![input.sorted(&keys)];
        let facts = vec![sorting.explain("as asked")];
        let placement = Placement::Own(Vec::new());
        if !self.unique {
            return Ok(Design {
                facts,
                placement,
                distribution: Distribution::ByKey,
                ..Design::new(ports, SortOperator { sorting, keys, need: OrderNeed::All })
            });
        }
        planning.depends_on_order(input, "which row of a key is kept");
        Ok(Design {
            facts,
            placement: Placement::Own(keys.names()),
            distribution: Distribution::ByKey,
            ..Design::new(ports, RemoveDuplicatesOperator { sorting, keys, keep: Keep::First })
        })
    }
}

struct SortOperator {
    sorting: Sorting,
    keys: Keys,
    need: OrderNeed,
}

impl Operator for SortOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(vec![self.sorting.want(of_ports)])
    }

    fn need_order(&mut self, of_ports: &[OrderNeed]) -> Vec<OrderNeed> {
        self.need = if self.sorting.is_needless { OrderNeed::All } else { of_ports[0] };
        vec![OrderNeed::passed_on(&[self.need])]
    }

    fn row_test(&self, _is_read: &[bool], count_skipped: CountSkipped, _tally: Arc<Tally>) -> Option<RowTest> {
        let OrderNeed::First(count) = self.need else { return None };
        let keys = self.sorting.keys.clone();
        let columns = keys.positions().collect();
        let need = Need::First { count, keys: Box::new(move |rows| keys.encode(rows).ok()) };
        Some(RowTest { columns, need, count_skipped })
    }

    fn instead_of_sorting(&self) -> Option<String> {
        match self.need {
            OrderNeed::AnyOrder => Some("none: no later stage can see the order".to_owned()),
            OrderNeed::First(count) => Some(format!("only the first {count}, since no later stage looks at more")),
            OrderNeed::All => None,
        }
    }

    fn shuffles(&self) -> Result<Vec<Shuffle>> {
        (self.need != OrderNeed::AnyOrder).then(|| self.sorting.shuffle(&self.keys)).into_iter().collect()
    }

    fn start(mut self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let input = only(inputs)?;
        self.sorting.limit = match self.need {
            OrderNeed::AnyOrder => return Ok(vec![input]),
            OrderNeed::First(count) => Some(count),
            OrderNeed::All => None,
        };
        let rows = self.sorting.apply(input, &run.task_group)?;
        Ok(vec![Flow::of(if self.sorting.limit.is_some() { with_placeholders(rows, &run) } else { rows })])
    }
}

/// Follows `rows` with a row of NULLs for each that the sort has left out. These cost next to nothing, no stage looks
/// at them, and every count downstream is as if all rows had been sorted.
fn with_placeholders(rows: Stream<RecordBatch>, run: &StageRun) -> Stream<RecordBatch> {
    let schema = run.ports[0].schema.clone();
    let tally = run.tally.clone();
    let batch_rows = run.task_group.context.limits.batch_rows;
    let next = move |(mut rows, given, mut nulls): (Fuse<Stream<RecordBatch>>, u64, NullColumns)| {
        let schema = schema.clone();
        let tally = tally.clone();
        async move {
            let batch = match (rows.try_next().await?, tally.counts().rows_in.saturating_sub(given)) {
                (Some(batch), _) => batch,
                (None, 0) => return Ok(None),
                (None, left_out) => nulls.batch(&schema, batch_rows.min(left_out as usize))?,
            };
            let given = given + batch.num_rows() as u64;
            Ok(Some((batch, (rows, given, nulls))))
        }
    };
    stream::try_unfold((rows.fuse(), 0, NullColumns::default()), next).boxed()
}
