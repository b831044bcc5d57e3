//! One statement for many rows, without a round trip for each.
//!
//! MariaDB takes an array of rows for most statements. On MySQL a plain INSERT is given many rows, and any other statement
//! is sent many times before the first answer is read.

use std::ops::Range;

use arrow::array::RecordBatch;
use longshore_database::driver::{Attempt, Bound};
use longshore_dialects::{Failure, Flavor};
use longshore_model::{Error, Result};
use mysql_common::constants::Command;

use super::{Parameters, Statements};
use crate::protocol::Exchange;

/// The most that a request for several rows has.
const REQUEST_BYTES: usize = 1 << 20;
/// The rows of an INSERT. More would only take the server longer to prepare.
const MOST_INSERT_ROWS: usize = 256;
const MOST_PLACEHOLDERS: usize = u16::MAX as usize;
/// Requests whose answers are unread must fit in the sockets' buffers, or both sides could wait for the other to read.
const PIPELINE_BYTES: usize = 32 << 10;

/// The server's errors for a statement that takes no array, and for one that has waited too long for a lock.
const TAKES_NO_ARRAY: i32 = 1295;
const LOCK_TIMEOUT: i32 = 1205;

struct Execution<'a, 'b> {
    exchange: &'a mut Exchange<'b>,
    statements: &'a mut Statements,
    flavor: &'a Flavor,
    sql: &'a str,
    parameters: Parameters<'a>,
    count: usize,
    request_bytes: usize,
}

pub fn execute_rows(
    exchange: &mut Exchange<'_>,
    statements: &mut Statements,
    flavor: &Flavor,
    statement: &Bound,
    rows: &RecordBatch,
    packet_bytes: usize,
) -> Result<Attempt> {
    let mut execution = Execution {
        exchange,
        statements,
        flavor,
        sql: &statement.sql,
        parameters: Parameters::new(&statement.parameters, rows.columns())?,
        count: rows.num_rows(),
        request_bytes: REQUEST_BYTES.min(packet_bytes / 2),
    };
    let sent = match row_of_insert(&statement.sql, rows.num_columns()) {
        _ if execution.exchange.takes_arrays() => execution.as_arrays(),
        Some(row) => execution.as_long_inserts(row, rows.num_columns()),
        None => Ok(None),
    };
    match sent {
        Ok(Some(changed)) => Ok(Attempt::Inserted(changed)),
        Ok(None) => execution.one_by_one(),
        Err(failure) => failure.into_refusal(flavor, None).map(Attempt::Refused),
    }
}

/// The `(?, ?)` at the end of an INSERT that has no other placeholder.
fn row_of_insert(sql: &str, width: usize) -> Option<&str> {
    let start = sql.strip_suffix(&format!(" VALUES ({})", vec!["?"; width].join(", ")))?;
    (start.starts_with("INSERT INTO ") && !start.contains('?')).then(|| &sql[start.len() + " VALUES ".len()..])
}

impl Execution<'_, '_> {
    /// The rows from `start` on that fit in `bytes`, and at least one.
    fn fitting(&self, start: usize, most_rows: usize, bytes: usize) -> Range<usize> {
        let mut size = 0;
        let fits = |row: &usize| {
            size += self.parameters.size(*row);
            size <= bytes
        };
        start..start + (start..self.count).take(most_rows).take_while(fits).count().max(1)
    }

    /// Gives the count of rows changed, or `None` if nothing has been run since the statement takes no array.
    fn as_arrays(&mut self) -> Result<Option<u64>, Failure> {
        let statement = self.statements.prepared(self.sql, self.exchange)?;
        if statement.has_result || self.statements.refuses_arrays() {
            return Ok(None);
        }
        let mut changed = 0;
        let mut start = 0;
        while start < self.count {
            let rows = self.fitting(start, usize::MAX, self.request_bytes);
            self.exchange
                .send(Command::COM_STMT_BULK_EXECUTE, &self.parameters.array_request(statement, rows.clone())?);
            changed += match self.exchange.outcome() {
                Err(Failure::Driver { native: TAKES_NO_ARRAY, .. }) if start == 0 => {
                    self.statements.note_that_it_refuses_arrays();
                    return Ok(None);
                }
                outcome => outcome?.changed_rows,
            };
            start = rows.end;
        }
        Ok(Some(changed))
    }

    fn as_long_inserts(&mut self, row: &str, width: usize) -> Result<Option<u64>, Failure> {
        let most_rows = MOST_INSERT_ROWS.min(MOST_PLACEHOLDERS / width.max(1));
        let mut changed = 0;
        let mut start = 0;
        while start < self.count {
            // With only the powers of two, a few statements serve for any count of rows.
            let count = 1 << self.fitting(start, most_rows, self.request_bytes).len().ilog2();
            let sql = self.sql.to_owned() + &format!(", {row}").repeat(count - 1);
            let statement = self.statements.prepared(&sql, self.exchange)?;
            self.exchange.send(Command::COM_STMT_EXECUTE, &self.parameters.request(statement, start..start + count)?);
            changed += self.exchange.outcome()?.changed_rows;
            start += count;
        }
        Ok(Some(changed))
    }

    fn one_by_one(&mut self) -> Result<Attempt> {
        let statement = self.statements.prepared(self.sql, self.exchange)?;
        let mut changed = 0;
        let mut start = 0;
        while start < self.count {
            let rows = self.fitting(start, usize::MAX, PIPELINE_BYTES);
            for row in rows.clone() {
                self.exchange.send(Command::COM_STMT_EXECUTE, &self.parameters.request(statement, row..row + 1)?);
            }
            // The server goes on after a failure, so every answer is read. An error counts for more than a refusal.
            let mut refusal = None;
            let mut error = None;
            for row in rows.clone() {
                match self.exchange.outcome() {
                    Ok(done) => changed += done.changed_rows,
                    Err(Failure::Other(error)) => return Err(error),
                    // Each of the others might wait as long.
                    Err(failure @ Failure::Driver { native: LOCK_TIMEOUT, .. }) if row + 1 < rows.end => {
                        return Err(self.exchange.give_up(Error::from(failure)));
                    }
                    Err(failure) => match failure.into_refusal(self.flavor, Some(row)) {
                        Ok(later) => refusal = refusal.or(Some(later)),
                        Err(later) => error = error.or(Some(later)),
                    },
                }
            }
            error.map_or(Ok(()), Err)?;
            if let Some(refusal) = refusal {
                return Ok(Attempt::Refused(refusal));
            }
            start = rows.end;
        }
        Ok(Attempt::Inserted(changed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_insert_is_given_more_rows() {
        assert_eq!(row_of_insert("INSERT INTO `t` (`a`, `b`) VALUES (?, ?)", 2), Some("(?, ?)"));
        for sql in [
            "INSERT INTO t VALUES (?, ?) ON DUPLICATE KEY UPDATE a = 1",
            "INSERT INTO t VALUES (?, ?) -- VALUES (?, ?)",
            "INSERT INTO t VALUES (?, ? + 1)",
            "REPLACE INTO t VALUES (?, ?)",
        ] {
            assert_eq!(row_of_insert(sql, 2), None, "{sql}");
        }
    }
}
