//! The first half of `delete_insert`. Every key goes before any row comes, or a later batch would delete an earlier one.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use longshore_model::connector::{Discards, Encoded, TargetOutput};
use longshore_model::rejects::{Fault, Faults, reject_schema};
use longshore_model::{Column, DataType, Result, Schema};

use super::TableTarget;
use crate::driver::{Packed, Session};
use crate::keyed::KeyedWrite;
use crate::load::{Batches, Load};
use crate::replay::Replay;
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
        let numbered = Schema::new(vec![Column::new("row", DataType::BigInt)])?;
        let (mut replay, mut rows_before) = (Replay::new(context), 0);
        let mut keys = input.map(|batch| {
            let (batch, mut faults) = (batch?, Faults::default());
            let numbers = rows_before..rows_before + batch.rows.num_rows() as i64;
            rows_before = numbers.end;
            let rows =
                batch.faults.good_rows(&numbered.batch(vec![Arc::new(Int64Array::from_iter_values(numbers))])?)?;
            let piece = deletion.keys.encode(&batch.faults.good_rows(&batch.rows)?, &mut faults)?;
            replay.push(batch.rows)?;
            Ok(Encoded { rows, faults, piece })
        });

        let (rejects, mut refusals) = (reject_schema(numbered.columns())?, Refusals::default());
        let mut load = Load { reject_schema: &rejects, ..self.load() };
        deletion.adjust(&mut load);
        deletion.with_inserter(session, |inserter| self.run(&load, inserter, &mut keys, &mut refusals))?;
        output.count("deleted", refusals.deleted);
        if refusals.deleted > 0 {
            trail.note(format!("stage {:?} has deleted the rows of all its keys", self.writer.name()));
        }
        replay.batches(self.encoding.clone(), move |row| refusals.faults.remove(&row))
    }
}

#[derive(Default)]
struct Refusals {
    /// By the row's number.
    faults: BTreeMap<u64, Fault>,
    deleted: u64,
}

impl Discards for Refusals {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        let text = |column: usize, row| rows.column(column).as_string::<i32>().value(row).to_owned();
        for (row, number) in rows.column(0).as_primitive::<Int64Type>().values().iter().enumerate() {
            self.faults.insert(number.cast_unsigned(), Fault::new(text(1, row), text(2, row)));
        }
        Ok(())
    }

    fn filtered(&mut self, _: u64) {}

    fn count(&mut self, name: &'static str, count: u64) {
        self.deleted += if name == "deleted" { count } else { 0 };
    }
}

impl TargetOutput for Refusals {
    fn written(&mut self, _: u64) {}
}
