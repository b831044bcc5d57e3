//! The collectors that show which partition a row was in.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use futures::TryStreamExt;
use longshore_model::SchemaRef;

use crate::flow::{Flow, Stream, channel};
use crate::task_group::TaskGroup;

fn each_partition(flow: Flow) -> impl Iterator<Item = Flow> {
    flow.partitions.into_iter().map(|items| Flow { partitions: vec![items], in_turns: true })
}

pub fn ordered(flow: Flow, schema: &SchemaRef, task_group: &TaskGroup) -> Stream<RecordBatch> {
    Flow::one_after_another(each_partition(flow), schema, task_group)
}

pub fn round_robin(flow: Flow, schema: &SchemaRef, task_group: &TaskGroup) -> Stream<RecordBatch> {
    let nothing = RecordBatch::new_empty(schema.arrow().clone());
    // One partition may be far behind another, and must not hold it up.
    let mut partitions: VecDeque<_> =
        each_partition(flow).map(|flow| (flow.drained(schema, task_group), nothing.clone())).collect();
    let (outlet, rows) = channel(&task_group.context);
    let most = task_group.context.limits.batch_rows;
    task_group.spawn_task(async move {
        loop {
            for _ in 0..partitions.len() {
                let Some((mut rest, batch)) = partitions.pop_front() else { break };
                let batch = if batch.num_rows() > 0 { Some(batch) } else { rest.try_next().await? };
                partitions.extend(batch.map(|batch| (rest, batch)));
            }
            let batches: Vec<_> = partitions.iter().map(|(_, batch)| batch).collect();
            let Some(rounds) = batches.iter().map(|batch| batch.num_rows()).min() else { break };
            let order: Vec<_> = (0..rounds).flat_map(|row| (0..batches.len()).map(move |batch| (batch, row))).collect();
            let mixed = order.chunks(most.min(rounds)).map(|order| interleave_record_batch(&batches, order));
            for batch in mixed.collect::<Result<Vec<_>, _>>()? {
                outlet.send(batch).await?;
            }
            partitions.iter_mut().for_each(|(_, batch)| *batch = batch.slice(rounds, batch.num_rows() - rounds));
        }
        outlet.finish();
        Ok(())
    });
    rows
}
