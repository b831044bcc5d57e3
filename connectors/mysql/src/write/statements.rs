//! The statements that a connection keeps prepared.

use std::collections::VecDeque;

use longshore_dialects::Failure;
use mysql_common::constants::Command;

use crate::protocol::{Exchange, Prepared};

/// A server has room for about 16,000 of all its sessions together.
const MOST_KEPT: usize = 24;

#[derive(Default)]
pub struct Statements {
    /// The one that was used last is at the back.
    kept: VecDeque<Kept>,
}

struct Kept {
    sql: String,
    prepared: Prepared,
    /// Whether the server has said that it cannot run it for an array.
    refuses_arrays: bool,
}

impl Statements {
    pub fn prepared(&mut self, sql: &str, exchange: &mut Exchange<'_>) -> Result<Prepared, Failure> {
        let known = self.kept.iter().rposition(|kept| kept.sql == sql).and_then(|at| self.kept.remove(at));
        let kept = match known {
            Some(kept) => kept,
            None => {
                self.keep_only(MOST_KEPT - 1, exchange);
                Kept { sql: sql.to_owned(), prepared: exchange.prepare(sql)?, refuses_arrays: false }
            }
        };
        let prepared = kept.prepared;
        self.kept.push_back(kept);
        Ok(prepared)
    }

    /// Of the statement that was asked for last.
    pub fn refuses_arrays(&self) -> bool {
        self.kept.back().is_some_and(|kept| kept.refuses_arrays)
    }

    pub fn note_that_it_refuses_arrays(&mut self) {
        if let Some(kept) = self.kept.back_mut() {
            kept.refuses_arrays = true;
        }
    }

    /// Comes before `sql` is run. A statement keeps the database and the mode that it was prepared in, which that may change.
    pub fn before(&mut self, sql: &str, exchange: &mut Exchange<'_>) {
        if !["SAVEPOINT ", "RELEASE SAVEPOINT ", "ROLLBACK", "COMMIT"].iter().any(|start| sql.starts_with(start)) {
            self.keep_only(0, exchange);
        }
    }

    fn keep_only(&mut self, count: usize, exchange: &mut Exchange<'_>) {
        for kept in self.kept.drain(..self.kept.len().saturating_sub(count)) {
            // This command has no answer.
            exchange.send(Command::COM_STMT_CLOSE, &kept.prepared.id.to_le_bytes());
        }
    }
}
