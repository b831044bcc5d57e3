//! Holding a link's rows for a stage that cannot take them yet: in memory, then on disk.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion_physical_plan::spill::get_record_batch_memory_size;
use futures::TryStreamExt;
use longshore_model::context::{CancellationToken, Context};
use longshore_model::{Error, Result};

use super::{Stream, channel, spill};
use crate::memory::Reservation;
use crate::sorting::slice_bytes;
use crate::task_group::TaskGroup;

/// Opens once, for good.
#[derive(Clone, Default)]
pub struct Gate(CancellationToken);

impl Gate {
    /// One that opens when all of `gates` have.
    pub fn all(gates: Vec<Self>, task_group: &TaskGroup) -> Self {
        let all = Self::default();
        let context = task_group.context.clone();
        let opener = all.clone();
        task_group.spawn_task(async move {
            for gate in gates {
                gate.opened(&context).await?;
            }
            opener.open();
            Ok(())
        });
        all
    }

    pub fn open(&self) {
        self.0.cancel();
    }

    pub fn is_open(&self) -> bool {
        self.0.is_cancelled()
    }

    pub async fn opened(&self, context: &Context) -> Result<()> {
        context.cancel.run_until_cancelled(self.0.cancelled()).await.ok_or_else(Error::cancelled)
    }
}

pub fn spool(
    mut input: Stream<RecordBatch>,
    gate: Gate,
    schema: &SchemaRef,
    task_group: &TaskGroup,
) -> Stream<RecordBatch> {
    let (outlet, output) = channel(&task_group.context);
    let context = task_group.context.clone();
    let mut reservation = Reservation::greedy(task_group);
    let spills = spill::manager(schema, task_group);
    task_group.spawn_task(async move {
        let spill_error = |error| context.spill_error(error);
        let mut in_memory = Vec::new();
        let mut on_disk = None;
        while let Some(Some(batch)) = gate.0.run_until_cancelled(input.try_next()).await.transpose()? {
            let size = get_record_batch_memory_size(&batch);
            let is_small = reservation.bytes() + size <= context.limits.buffer_bytes();
            let file = match &mut on_disk {
                Some(file) => file,
                None if is_small && reservation.try_grow(size) => {
                    in_memory.push((batch, size));
                    continue;
                }
                None => on_disk.insert(spills.create_in_progress_file("spool").map_err(spill_error)?),
            };
            file.append_batch(&batch).map_err(spill_error)?;
            longshore_model::metrics::spilled(slice_bytes(&batch));
        }
        gate.opened(&context).await?;

        for (batch, size) in in_memory {
            outlet.send(batch).await?;
            reservation.shrink(size);
        }
        if let Some(file) = on_disk.map_or(Ok(None), |mut file| file.finish()).map_err(spill_error)? {
            let mut spilled = spills.read_spill_as_stream_unbuffered(file, None).map_err(spill_error)?;
            while let Some(batch) = spilled.try_next().await.map_err(spill_error)? {
                outlet.send(batch).await?;
            }
        }
        outlet.forward(input).await
    });
    output
}
