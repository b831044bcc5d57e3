//! INSERT statements under a savepoint, and which of their failures are a row's fault.

use std::ops::Range;

use longshore_database::driver::{Attempt, Dialect, Inserter, Packed, Refusal, Run};
use longshore_database::{Table, TableColumn};
use longshore_model::Result;
use longshore_model::rejects::Fault;
use rusqlite::{Connection, Statement, ffi};

use super::wire;
use crate::dialect::SqliteDialect;
use crate::file::{File, message};

/// Larger statements gain nothing more.
const VALUES_TO_A_STATEMENT: usize = 512;
const MOST_ROWS_TO_A_STATEMENT: usize = 64;

pub struct Statements {
    /// For one row.
    first: String,
    row: String,
    /// How many go into one statement.
    pub rows: usize,
}

impl Statements {
    pub fn new(table: &Table, columns: &[TableColumn]) -> Self {
        // While a row of a statement lacks its parent, SQLite searches the whole table for children of each later row.
        let most = if table.parents.contains(&table.id) { 1 } else { MOST_ROWS_TO_A_STATEMENT };
        Self {
            first: SqliteDialect.insert(&table.id, columns, false),
            row: format!(", ({})", vec!["?"; columns.len()].join(", ")),
            rows: (VALUES_TO_A_STATEMENT / columns.len().max(1)).clamp(1, most),
        }
    }

    pub fn sql(&self, rows: usize) -> String {
        self.first.clone() + &self.row.repeat(rows - 1)
    }
}

pub struct SqliteInserter<'a> {
    file: &'a File,
    connection: &'a Connection,
    one: Statement<'a>,
    many: Statement<'a>,
    rows_in_many: usize,
    is_view: bool,
}

/// A failed statement, and its row if it had only one.
struct Failure(rusqlite::Error, Option<usize>);

impl<'a> SqliteInserter<'a> {
    pub fn new(file: &'a File, connection: &'a Connection, table: &Table, columns: &[TableColumn]) -> Result<Self> {
        let statements = Statements::new(table, columns);
        let prepare = |rows| connection.prepare(&statements.sql(rows)).map_err(|error| file.error(error));
        let one = prepare(1)?;
        let many = prepare(statements.rows)?;
        Ok(Self { file, connection, one, many, rows_in_many: statements.rows, is_view: table.is_view })
    }

    /// The count of rows stored.
    fn insert_run(&mut self, Run { batch, rows }: &Run) -> Result<usize, Failure> {
        let mut stored = 0;
        for start in rows.clone().step_by(self.rows_in_many) {
            let group = start..rows.end.min(start + self.rows_in_many);
            if group.len() == self.rows_in_many && group.len() > 1 {
                match execute(&mut self.many, batch, group.clone()) {
                    Ok(count) => {
                        stored += count;
                        continue;
                    }
                    // The statement is undone, so its rows can go again one by one to find the culprit.
                    Err(error) if undoes_its_statement(&error) && !self.connection.is_autocommit() => {}
                    Err(error) => return Err(Failure(error, None)),
                }
            }
            for row in group {
                stored += execute(&mut self.one, batch, row..row + 1).map_err(|error| Failure(error, Some(row)))?;
            }
        }
        // SQLite does not count what the trigger of a view stores.
        Ok(if self.is_view { rows.len() } else { stored })
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(|error| self.file.error(error))
    }
}

impl Inserter for SqliteInserter<'_> {
    fn insert(&mut self, runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<Attempt> {
        self.run("SAVEPOINT attempt")?;
        let mut sent = 0;
        let mut stored = 0;
        for run in runs {
            let run = run?;
            match self.insert_run(&run) {
                Ok(count) => (sent, stored) = (sent + run.rows.len(), stored + count),
                Err(Failure(error, row)) => {
                    let row = row.map(|row| sent + row - run.rows.start);
                    let refused = refusal(self.file, self.connection, error, row)?;
                    return self.run("ROLLBACK TO attempt; RELEASE attempt").map(|()| refused);
                }
            }
        }
        self.run("RELEASE attempt")?;
        Ok(Attempt::Inserted(stored as u64))
    }
}

/// An error, unless it is the fault of a row and the transaction lives on.
pub fn refusal(file: &File, connection: &Connection, error: rusqlite::Error, row: Option<usize>) -> Result<Attempt> {
    let Some(code) = error.sqlite_extended_error_code().and_then(code_of_refusal) else {
        return Err(file.error(error));
    };
    if connection.is_autocommit() {
        let ended = file.error(error).context("a trigger rolled back the whole transaction");
        return Err(ended.help("to reject only the row, use RAISE(ABORT) in the trigger"));
    }
    let is_orphan = error.sqlite_extended_error_code() == Some(ffi::SQLITE_CONSTRAINT_FOREIGNKEY);
    Ok(Attempt::Refused(Refusal { row, fault: Fault::new(code, message(&error)), is_orphan }))
}

fn execute(statement: &mut Statement<'_>, batch: &Packed, rows: Range<usize>) -> rusqlite::Result<usize> {
    const LARGE: usize = 1 << 16;
    let wire = &batch.wire[batch.row_starts[rows.start]..batch.row_starts[rows.end]];
    wire::bind(statement, wire)?;
    let stored = statement.raw_execute();
    if wire.len() > LARGE {
        statement.clear_bindings();
    }
    stored
}

/// A trigger's RAISE(FAIL), for one, keeps the rows before it.
fn undoes_its_statement(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_extended_error_code(),
        Some(
            ffi::SQLITE_CONSTRAINT_CHECK
                | ffi::SQLITE_CONSTRAINT_FOREIGNKEY
                | ffi::SQLITE_CONSTRAINT_NOTNULL
                | ffi::SQLITE_CONSTRAINT_PRIMARYKEY
                | ffi::SQLITE_CONSTRAINT_UNIQUE
        )
    )
}

/// The name of a result code that a row's values cause.
fn code_of_refusal(code: i32) -> Option<&'static str> {
    Some(match code {
        ffi::SQLITE_CONSTRAINT_CHECK => "SQLITE_CONSTRAINT_CHECK",
        ffi::SQLITE_CONSTRAINT_DATATYPE => "SQLITE_CONSTRAINT_DATATYPE",
        ffi::SQLITE_CONSTRAINT_FOREIGNKEY => "SQLITE_CONSTRAINT_FOREIGNKEY",
        ffi::SQLITE_CONSTRAINT_NOTNULL => "SQLITE_CONSTRAINT_NOTNULL",
        ffi::SQLITE_CONSTRAINT_PRIMARYKEY => "SQLITE_CONSTRAINT_PRIMARYKEY",
        ffi::SQLITE_CONSTRAINT_ROWID => "SQLITE_CONSTRAINT_ROWID",
        ffi::SQLITE_CONSTRAINT_TRIGGER => "SQLITE_CONSTRAINT_TRIGGER",
        ffi::SQLITE_CONSTRAINT_UNIQUE => "SQLITE_CONSTRAINT_UNIQUE",
        _ if code & 0xff == ffi::SQLITE_CONSTRAINT => "SQLITE_CONSTRAINT",
        ffi::SQLITE_MISMATCH => "SQLITE_MISMATCH",
        ffi::SQLITE_TOOBIG => "SQLITE_TOOBIG",
        // The statement has compiled, so this comes from a function that met the value, as "malformed JSON" does.
        ffi::SQLITE_ERROR => "SQLITE_ERROR",
        _ => return None,
    })
}
