//! Accounts for each row once, and holds back those whose parent may yet come.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use longshore_model::connector::TargetOutput;
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result};

use super::{Load, Outcome};
use crate::driver::{Attempt, Inserter, Packed, Refusal, Run, Tally};

pub struct Ledger<'a> {
    load: &'a Load<'a>,
    output: &'a mut dyn TargetOutput,
    outcome: Outcome,
    /// From the first orphan on, all refused rows wait here, so that they come out in input order.
    held: Vec<Held>,
    held_bytes: usize,
}

/// Refused rows, copied out of their batch.
struct Held {
    rows: RecordBatch,
    packed: Arc<Packed>,
    /// `None` for a row that has loaded after all.
    refusals: Vec<Option<Refusal>>,
}

impl<'a> Ledger<'a> {
    pub fn new(load: &'a Load<'a>, output: &'a mut dyn TargetOutput) -> Self {
        Self { load, output, outcome: Outcome::default(), held: Vec::new(), held_bytes: 0 }
    }

    /// Counts `sent` rows that the database has taken. Returns those of them that are rejects all the same.
    pub fn taken(&mut self, sent: usize, attempt: Attempt) -> Vec<(usize, Refusal)> {
        let mut rejects = Vec::new();
        let sent = sent as u64;
        let (written, filtered) = match attempt {
            // Rows that were sent and not stored were skipped by a trigger.
            Attempt::Inserted(stored) => (stored.min(sent), sent - stored.min(sent)),
            Attempt::Applied(Tally { inserted, updated, unchanged, skipped, deleted, affected, mut absent }) => {
                let written = sent.saturating_sub(unchanged + skipped + absent.len() as u64);
                if let Some(fault) = &self.load.absent {
                    let refusal = Refusal { row: None, fault: fault.clone(), is_orphan: false };
                    rejects.extend(absent.drain(..).map(|row| (row, refusal.clone())));
                }
                let absent = absent.len() as u64;
                let names = ["inserted", "updated", "unchanged", "skipped", "deleted", "affected", "absent"];
                let counts = names.into_iter().zip([inserted, updated, unchanged, skipped, deleted, affected, absent]);
                counts.filter(|(_, count)| *count > 0).for_each(|(name, count)| self.output.count(name, count));
                (written, unchanged + skipped + absent)
            }
            Attempt::Refused(_) | Attempt::Again => (0, 0),
        };
        self.outcome.written += written;
        self.output.written(written);
        self.output.filtered(filtered);
        rejects
    }

    pub fn refused(&mut self, rows: &RecordBatch, packed: &Packed, refusals: BTreeMap<usize, Refusal>) -> Result<()> {
        let has_orphans = self.load.refers_to_itself && refusals.values().any(|refusal| refusal.is_orphan);
        if refusals.is_empty() || (self.held.is_empty() && !has_orphans) {
            return self.reject(rows, refusals);
        }
        let positions = UInt64Array::from_iter_values(refusals.keys().map(|row| *row as u64));
        let rows = take_record_batch(rows, &positions)?;
        let packed = take_packed(packed, &positions)?;
        self.held_bytes += rows.get_array_memory_size()
            + packed.values.get_array_memory_size()
            + packed.wire.len()
            + refusals.values().map(|refusal| size_of::<Refusal>() + refusal.fault.reason.len()).sum::<usize>();
        if self.held_bytes > self.load.context.limits.memory / 4 {
            return Err(Error::new("too many rows are waiting for a parent row in the same table")
                .help("put parents before their children, make the foreign key deferred, or raise --memory"));
        }
        self.held.push(Held { rows, packed: Arc::new(packed), refusals: refusals.into_values().map(Some).collect() });
        Ok(())
    }

    fn reject(&mut self, rows: &RecordBatch, refusals: impl IntoIterator<Item = (usize, Refusal)>) -> Result<()> {
        let mut faults = Faults::default();
        for (row, Refusal { fault, .. }) in refusals {
            if self.load.filtered_code == Some(&fault.code) { self.output.filtered(1) } else { faults.add(row, fault) }
        }
        self.outcome.rejected += faults.len() as u64;
        if faults.is_empty() { Ok(()) } else { self.output.rejected(faults.bad_rows(rows, self.load.reject_schema)?) }
    }

    /// Gives the orphans their last chance.
    pub fn close(&mut self, inserter: &mut dyn Inserter) -> Result<Outcome> {
        let mut orphans = self.orphans();
        for round in 0.. {
            // Sent together, rows can be each other's parents.
            if orphans.len() > 1 && self.retry(inserter, &orphans)? {
                break;
            }
            // A chain loads in one round only if it is taken from the right end.
            if round % 2 == 1 {
                orphans.reverse();
            }
            for orphan in &orphans {
                self.retry(inserter, &[*orphan])?;
            }
            let before = std::mem::replace(&mut orphans, self.orphans());
            if orphans.len() == before.len() {
                break;
            }
        }
        for Held { rows, refusals, .. } in std::mem::take(&mut self.held) {
            self.reject(&rows, refusals.into_iter().enumerate().filter_map(|(row, refusal)| Some((row, refusal?))))?;
        }
        Ok(std::mem::take(&mut self.outcome))
    }

    /// The position of each in `held`, and its row there.
    fn orphans(&self) -> Vec<(usize, usize)> {
        let mut orphans = Vec::new();
        for (position, held) in self.held.iter().enumerate() {
            let is_orphan = |row: &usize| held.refusals[*row].as_ref().is_some_and(|refusal| refusal.is_orphan);
            orphans.extend((0..held.refusals.len()).filter(is_orphan).map(|row| (position, row)));
        }
        orphans
    }

    /// Whether `orphans` loaded.
    fn retry(&mut self, inserter: &mut dyn Inserter, orphans: &[(usize, usize)]) -> Result<bool> {
        self.load.context.check_cancelled()?;
        let run = |&(held, row): &(usize, usize)| Ok(Run { batch: self.held[held].packed.clone(), rows: row..row + 1 });
        let attempt = inserter.insert(&mut orphans.iter().map(run))?;
        match attempt {
            Attempt::Again => self.retry(inserter, orphans),
            Attempt::Refused(refusal) => {
                if let [(held, row)] = *orphans {
                    self.held[held].refusals[row] = Some(refusal);
                }
                Ok(false)
            }
            taken => {
                orphans.iter().for_each(|&(held, row)| self.held[held].refusals[row] = None);
                for (orphan, refusal) in self.taken(orphans.len(), taken) {
                    let (held, row) = orphans[orphan];
                    self.held[held].refusals[row] = Some(refusal);
                }
                Ok(true)
            }
        }
    }
}

fn take_packed(packed: &Packed, rows: &UInt64Array) -> Result<Packed> {
    let mut wire = Vec::new();
    let mut row_starts = Vec::new();
    if !packed.row_starts.is_empty() {
        row_starts.push(0);
        for row in rows.values().iter().map(|row| *row as usize) {
            wire.extend_from_slice(&packed.wire[packed.row_starts[row]..packed.row_starts[row + 1]]);
            row_starts.push(wire.len());
        }
    }
    Ok(Packed { values: take_record_batch(&packed.values, rows)?, wire: wire.into(), row_starts })
}
