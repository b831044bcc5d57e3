//! Bulk inserts that find each row that the database refuses, and cost nothing while it refuses none.
//!
//! Rows stream to the database in windows, each inserted whole or not at all, and are kept until it has answered.

mod backlog;
mod ledger;
mod refusals;
#[cfg(test)]
mod tests;
mod window_sizer;

use backlog::Backlog;
pub use ledger::Ledger;
use longshore_model::connector::{Encoded, TargetOutput};
use longshore_model::context::Context;
use longshore_model::rejects::Fault;
use longshore_model::{Result, Schema};
pub use refusals::{Numbered, Refusals};
use window_sizer::WindowSizer;

pub use self::backlog::sound_runs;
use crate::driver::{Attempt, Inserter, Packed, Refusal};

pub type Batches<'a> = dyn Iterator<Item = Result<Encoded<Packed>>> + 'a;

pub struct Load<'a> {
    pub context: &'a Context,
    pub reject_schema: &'a Schema,
    /// Whether a row's parent may be a later row of this load.
    pub refers_to_itself: bool,
    /// What a window may hold.
    pub most_bytes: usize,
    /// Why a row that finds no key is rejected. Without it, such a row is only counted.
    pub absent: Option<Fault>,
    /// The code of the faults that filter their rows.
    pub filtered_code: Option<&'static str>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub written: u64,
    pub rejected: u64,
}

/// What is known of the rows that come next.
enum Lookahead {
    Unknown,
    /// This many were refused together, and the database named none of them.
    Suspects(usize),
    /// The row after this many was refused. That stands only if these load: it may be the duplicate of one that does not.
    Named(usize, Refusal),
}

impl<'a> Load<'a> {
    pub fn new(context: &'a Context, reject_schema: &'a Schema) -> Self {
        let most_bytes = context.limits.buffer_bytes();
        Self { context, reject_schema, refers_to_itself: false, most_bytes, absent: None, filtered_code: None }
    }

    /// Accounts for every row of `input` in `output`.
    pub fn run(
        &self,
        inserter: &mut dyn Inserter,
        input: &mut Batches<'_>,
        output: &mut dyn TargetOutput,
    ) -> Result<Outcome> {
        let mut ledger = Ledger::new(self, output);
        self.feed(inserter, input, &mut ledger)?;
        ledger.close(inserter)
    }

    /// The same for a part of the input. The `ledger` is to be closed after the last.
    pub fn feed(&self, inserter: &mut dyn Inserter, input: &mut Batches<'_>, ledger: &mut Ledger<'_>) -> Result<()> {
        let mut backlog = Backlog::new(input, self.most_bytes);
        let mut window_sizer = WindowSizer::default();
        let mut ahead = Lookahead::Unknown;
        while backlog.report_and_refill(ledger)? {
            self.context.check_cancelled()?;
            let size = match ahead {
                Lookahead::Named(0, refusal) => {
                    backlog.refuse_next(refusal);
                    window_sizer.refused();
                    ahead = Lookahead::Unknown;
                    continue;
                }
                Lookahead::Named(before, _) => before,
                Lookahead::Suspects(count) => count.div_ceil(2),
                Lookahead::Unknown => window_sizer.window(),
            };
            let mut window = backlog.window(size);
            let attempt = inserter.insert(&mut window)?;
            let sent = window.drawn();
            ahead = match attempt {
                Attempt::Again => ahead,
                Attempt::Refused(refusal) if sent <= 1 => Lookahead::Named(0, refusal),
                Attempt::Refused(refusal) => match refusal.row {
                    Some(row) if row < sent => Lookahead::Named(row, refusal),
                    _ => Lookahead::Suspects(sent),
                },
                taken => {
                    let mut done = 0;
                    for (row, refusal) in ledger.taken(sent, taken) {
                        backlog.accept(row - done);
                        backlog.refuse_next(refusal);
                        done = row + 1;
                    }
                    backlog.accept(sent - done);
                    window_sizer.accepted(sent);
                    match ahead {
                        Lookahead::Named(before, refusal) => Lookahead::Named(before - sent, refusal),
                        Lookahead::Suspects(count) if count > sent => Lookahead::Suspects(count - sent),
                        _ => Lookahead::Unknown,
                    }
                }
            };
        }
        Ok(())
    }
}
