//! One batch on its way through the references.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take_arrays;
use longshore_model::context::Limits;
use longshore_model::messages::Code;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{Error, Result, names};

use super::Store;
use super::options::Action;
use super::plan::Step;
use super::table::{Encoded, Table};
use crate::keys::Keys;
use crate::sorting::mean_row_bytes;
use crate::stages::Outputs;

/// Rows with the columns added so far, and the row of the input batch that each comes from.
pub struct Rows {
    batch: RecordBatch,
    origins: Vec<u32>,
}

impl Rows {
    pub fn all(batch: RecordBatch) -> Self {
        Self { origins: (0..batch.num_rows() as u32).collect(), batch }
    }
}

type Steps<'a> = &'a [(Arc<Step>, Store)];

pub struct Probing<'a> {
    limits: Limits,
    outputs: &'a mut Outputs,
    /// These two are by the rows of the input batch.
    faults: Faults,
    has_output: Vec<bool>,
    is_trial: bool,
}

impl<'a> Probing<'a> {
    pub fn new(rows: usize, limits: Limits, outputs: &'a mut Outputs) -> Self {
        Self { limits, outputs, faults: Faults::default(), has_output: vec![false; rows], is_trial: false }
    }

    /// The rows to reject, and the count of those dropped.
    pub fn finish(self) -> (Faults, u64) {
        let dropped =
            self.has_output.iter().enumerate().filter(|(row, has)| !**has && !self.faults.contains(*row)).count();
        (self.faults, dropped as u64)
    }

    /// Where one of a row's several matches may be rejected by a later reference, all of them must be held back.
    pub fn find_rejects(&mut self, steps: Steps<'_>, rows: &RecordBatch) -> Result<()> {
        let mut later = steps.iter().map(|(step, _)| step).skip_while(|step| !step.multiple).skip(1);
        self.is_trial = later.any(|step| step.on_missing == Action::Reject || step.when.is_some());
        if self.is_trial {
            self.run(steps, Rows::all(rows.clone()))?;
        }
        self.is_trial = false;
        Ok(())
    }

    pub fn run(&mut self, steps: Steps<'_>, rows: Rows) -> Result<()> {
        let Some(((step, store), later)) = steps.split_first() else {
            if self.is_trial {
                return Ok(());
            }
            rows.origins.iter().for_each(|origin| self.has_output[*origin as usize] = true);
            let is_sound = |row: usize| !self.faults.contains(rows.origins[row] as usize);
            return match self.faults.is_empty() {
                true => self.outputs.rows(0, rows.batch),
                false => self.outputs.chosen(0, &rows.batch, BooleanBuffer::collect_bool(rows.origins.len(), is_sound)),
            };
        };
        let all = BooleanBuffer::new_set(rows.origins.len());
        let mut faults = Faults::default();
        let wanted =
            step.when.as_ref().map_or(Ok(all.clone()), |when| when.test(&all, &mut &rows.batch, &mut faults))?;
        faults.iter().for_each(|(row, fault)| self.faults.add(rows.origins[row] as usize, fault.clone()));
        let search = Search { step, keys: Encoded::of_input(step, &rows.batch)?, rows: &rows, wanted, faults };
        let mut place = (0, 0);
        while place.0 < rows.origins.len() {
            // The lock is let go before rows are handed on: a consumer may be waiting for another partition.
            let matched = match store {
                Store::Whole(table) => self.next_matches(
                    &search,
                    table.get().ok_or_else(|| Error::internal("a reference is not loaded"))?,
                    &mut place,
                ),
                Store::Sparse(sparse) => {
                    let mut sparse = sparse.lock();
                    sparse.fetch(step, &rows.batch, &search.keys, &search.wanted)?;
                    self.next_matches(&search, &sparse.table, &mut place)
                }
            }?;
            if !matched.origins.is_empty() {
                self.run(later, matched)?;
            }
        }
        Ok(())
    }

    /// About a batch of output. `place` is the next row, and how many of its matches have been given.
    fn next_matches(&mut self, search: &Search<'_>, table: &Table, place: &mut (usize, usize)) -> Result<Rows> {
        let Search { step, rows, .. } = search;
        let count = rows.origins.len();
        let mut found = Vec::new();
        let width = mean_row_bytes(&rows.batch) + table.row_bytes();
        let most = (4 * self.limits.batch_bytes / width.max(1)).max(1);
        let mut taken = Vec::new();
        let mut numbers = Vec::new();
        let mut has_spare_matches = false;
        let mut ahead = 0..0;
        let mut chains = Vec::new();
        while place.0 < count && taken.len() < most {
            if !ahead.contains(&place.0) {
                ahead = place.0..count.min(place.0 + most);
                chains = table.chains(&search.keys, ahead.clone());
            }
            let (row, given) = std::mem::replace(place, (place.0 + 1, 0));
            let action = if search.wanted.value(row) {
                table.find(step, &search.keys, row, chains[row - ahead.start], &mut found);
                found.is_empty().then_some(step.on_missing)
            } else {
                Some(if search.faults.contains(row) { Action::Drop } else { step.on_unmet })
            };
            match action {
                None => {
                    has_spare_matches |= !step.multiple && found.len() > 1;
                    let rest = if step.multiple { found.get(given..).unwrap_or_default() } else { &found[..1] };
                    let room = most - taken.len();
                    numbers.extend(rest.iter().take(room).copied().map(Some));
                    *place = if rest.len() > room { (row, given + room) } else { *place };
                }
                Some(Action::Continue) => numbers.push(None),
                Some(Action::Drop) => {}
                Some(Action::Reject) => self.faults.add(rows.origins[row] as usize, search.fault(row)?),
                Some(Action::Fail) => {
                    let option = if search.wanted.value(row) { "on_missing" } else { "on_unmet" };
                    return Err(Error::new(search.fault(row)?.reason)
                        .help(format!("set `{option}` to continue, drop or reject")));
                }
            }
            taken.resize(numbers.len(), row as u32);
        }
        if has_spare_matches {
            let warning =
                format!("some rows match several of {}, and got the first; set `multiple` to get all", step.name);
            step.stage.context.warnings.add(&step.stage.name, Code::MultipleMatches, warning);
        }
        let origins = taken.iter().map(|row| rows.origins[*row as usize]).collect();
        let own = match taken.iter().copied().eq(0..count as u32) {
            true => rows.batch.columns().to_vec(),
            false => take_arrays(rows.batch.columns(), &UInt32Array::from(taken), None)?,
        };
        Ok(Rows { batch: step.schema.batch([own, table.take(&numbers)?].concat())?, origins })
    }
}

struct Search<'a> {
    step: &'a Step,
    rows: &'a Rows,
    keys: Encoded,
    /// The rows that meet `when`, and those for which it could not be computed.
    wanted: BooleanBuffer,
    faults: Faults,
}

impl Search<'_> {
    fn fault(&self, row: usize) -> Result<Fault> {
        let step = self.step;
        let text_format = TextFormat::standard(self.step.stage.context.zone);
        let value = |at: usize| {
            let column = &step.input.columns()[at];
            let text = ColumnText::new(self.rows.batch.column(at), column.data_type, &text_format)?;
            Ok(format!(
                "{} = {}",
                column.name,
                if text.is_null(row) { "NULL".to_owned() } else { names::quote_value(&text.to_text(row)) }
            ))
        };
        let positions: indexmap::IndexSet<_> = step.probes().flat_map(Keys::positions).collect();
        let values = names::list(positions.into_iter().map(value).collect::<Result<Vec<_>>>()?);
        Ok(match self.wanted.value(row) {
            true => Fault::new(code::MISSING_KEY, format!("{} has no match for {values}", step.name)),
            false => Fault::new(
                code::CONDITION_NOT_MET,
                format!("the row with {values} does not meet the condition for {}", step.name),
            ),
        })
    }
}
