//! The first half of `delete_insert`. Every key goes before any row comes, or a later batch would delete an earlier one.

use longshore_model::Result;
use longshore_model::connector::{Encoded, TargetOutput};
use longshore_model::rejects::Faults;
use longshore_model::replay::Replay;

use super::{TableTarget, guards};
use crate::driver::{Packed, Session};
use crate::keyed::KeyedWrite;
use crate::load::{Batches, Load, Numbered, Refusals};
use crate::transaction::Trail;

impl TableTarget {
    /// Gives the input back, with a fault for each row whose key could not be deleted. A row that has a fault already
    /// deletes nothing.
    pub(super) fn delete_keys(
        &self,
        deletion: &KeyedWrite,
        input: &mut Batches<'_>,
        session: &mut dyn Session,
        trail: &mut Trail,
        output: &mut dyn TargetOutput,
    ) -> Result<impl Iterator<Item = Result<Encoded<Packed>>> + use<'_>> {
        let context = &self.writer.user.stage.context;
        // In place of a row, the deletion carries its number.
        let numbered = Numbered::new()?;
        let mut replay = Replay::new(context);
        let mut rows_before = 0;
        let mut keys = input.map(|batch| {
            let batch = batch?;
            let mut faults = Faults::default();
            let numbers = rows_before..rows_before + batch.rows.num_rows() as u64;
            rows_before = numbers.end;
            let rows = batch.faults.good_rows(&numbered.rows(numbers)?)?;
            let piece = deletion.keys.encode(&batch.faults.good_rows(&batch.rows)?, &mut faults)?;
            replay.push(batch.rows)?;
            Ok(Encoded { rows, faults, piece })
        });

        let mut refusals = Refusals::default();
        let mut load = Load { reject_schema: &numbered.rejects, ..self.load() };
        deletion.adjust(&mut load);
        deletion.with_inserter(&self.writer, session, |inserter| {
            guards::guarded(&self.writer, inserter, |inserter| load.run(inserter, &mut keys, &mut refusals))
        })?;
        output.count("deleted", refusals.deleted);
        if refusals.deleted > 0 {
            trail.note(format!("stage {:?} has deleted the rows of all its keys", self.writer.name()));
        }
        // Only the rows were kept, which take half the room. They are encoded again while the database works.
        let encoding = self.encoding.clone();
        let mut numbers = 0..;
        Ok(replay.rows()?.map(move |rows| {
            let rows = rows?;
            let mut faults = Faults::default();
            let piece = encoding.encode(&rows, &mut faults)?;
            for (row, number) in (0..rows.num_rows()).zip(&mut numbers) {
                if let Some(fault) = refusals.faults.remove(&number) {
                    faults.add(row, fault);
                }
            }
            Ok(Encoded { rows, faults, piece })
        }))
    }
}
