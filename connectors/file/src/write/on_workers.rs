//! A data set on a cluster: each worker writes one part, and the coordinator the manifest.

use longshore_model::connector::{Encoded, Target, TargetInput, TargetOutput};
use longshore_model::distributed::{Payload, TargetCoordinator, TargetWorkers};
use longshore_model::{Error, Result};

use super::layout::AnyPiece;
use super::place::existing_folder;
use super::unnamed::open_hidden;
use super::{FileTarget, Output, cannot_write};
use crate::sets::{Batch, data};

/// What a worker replies: its batches, each with the ordinal of its first row.
type Written = Vec<(u64, Batch)>;

impl FileTarget {
    fn data_set(&self) -> Result<&data::Writer> {
        self.layout.as_data_set().ok_or_else(|| Error::internal("workers write only data sets"))
    }

    /// The coordinator makes the parts, so that it can publish or remove them whatever becomes of the workers.
    pub(super) fn publish_for_workers(
        self,
        workers: &mut dyn TargetWorkers,
        input: &mut TargetInput<'_, AnyPiece>,
        output: &mut dyn TargetOutput,
    ) -> Result<()> {
        let name = self.destination.name();
        let parts = self.data_set()?.part_names(workers.count());
        let mut sink = self.destination.sink();
        sink.open().map_err(|error| cannot_write(name, error))?;
        let hidden_names: Result<Vec<_>, _> = parts.iter().map(|part| sink.shared_companion(part)).collect();
        if !workers.enlist(Some(Payload::of(&hidden_names.map_err(|error| cannot_write(name, error))?)?))? {
            sink.roll_back();
            drop(sink);
            return self.write(input, output);
        }
        let mut batches = Written::new();
        for reply in workers.hear_all()? {
            batches.extend(reply.read::<Written>()?);
        }
        batches.sort_unstable_by_key(|(ordinal, _)| *ordinal);
        output.written(batches.iter().map(|(_, batch)| batch.rows).sum());
        let batches = batches.into_iter().map(|(_, batch)| Ok(batch));
        self.data_set()?.write_manifest(parts, batches, &mut Output { sink: &mut **sink, name })?;
        // The workers have sent back only the rows that have a fault.
        for piece in input {
            let Encoded { rows, faults, .. } = piece?;
            output.rejected(faults.bad_rows(&rows, &self.rejects)?)?;
        }
        Ok(())
    }

    /// A worker that does not share the coordinator's folder finds no part there, and so declines.
    pub(super) fn write_part(
        &self,
        instructions: &Payload,
        input: &mut TargetInput<'_, AnyPiece>,
        coordinator: &mut dyn TargetCoordinator,
    ) -> Result<()> {
        let failed = |error| cannot_write(self.destination.name(), error);
        let data_set = self.data_set()?;
        let hidden_names: Vec<String> = instructions.read()?;
        let name = hidden_names.get(coordinator.worker()).ok_or_else(|| Error::internal("a worker has no part"))?;
        let file = open_hidden(existing_folder(&data_set.path), name).map_err(failed)?;
        if !coordinator.agree()? {
            return Ok(());
        }
        let mut part = data_set.part(coordinator.worker(), file).map_err(failed)?;
        let ordinals = coordinator.ordinals();
        let mut written = Written::new();
        let mut position = 0;
        for piece in input {
            let Encoded { rows, faults, .. } = piece?;
            coordinator.send_back(faults.faulty_rows(&rows)?, position)?;
            written.push((ordinals.ordinal_at(position)?, part.write(&faults.good_rows(&rows)?).map_err(failed)?));
            position += rows.num_rows() as u64;
        }
        // On a network's file system, the coordinator's sync would not cover what this machine has written.
        part.finish().and_then(|file| file.sync_all()).map_err(failed)?;
        coordinator.tell(Payload::of(&written)?)
    }
}
