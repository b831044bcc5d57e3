//! LOAD DATA, checked.
//!
//! With LOCAL, the server turns errors into warnings even in strict mode: it cuts text, clamps numbers and skips duplicates.
//! So a statement counts only if it has no warning and has stored as many rows as it was sent. Any other is undone, and
//! its rows go by INSERT, which the server judges strictly.

use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_database::array::{ArrayInserter, ArrayLoader, under_savepoint};
use longshore_database::catalog::ask;
use longshore_database::driver::{
    Attempt, Bound, Database, Dialect, Inserter, Loader, Packed, Reader, Refusal, Run, Session, first_obstacle,
};
use longshore_database::{Method, Table, TableColumn, TableId};
use longshore_dialects::{Failure, Flavor, SqlDatabase, SqlSession};
use longshore_model::connector::Fact;
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result};

use super::file;

/// A statement gets runs until it has enough rows or bytes. The server waits for the first of a window, so that one is short.
const ENOUGH_FIRST_ROWS: usize = 2048;
const ENOUGH_ROWS: usize = 32_768;
const ENOUGH_BYTES: usize = 3 << 20;
/// After a refusal this many rows in a row must be taken before LOAD DATA is tried again. Where refusals are
/// frequent, it would only do the work twice.
const ROWS_TO_TRUST_AGAIN: usize = 20_000;

/// The server's errors for a wait for a lock that has timed out, and for a statement that was killed or took too long.
const INTERRUPTED: [i32; 3] = [1205, 1317, 1969];

const BY_INSERT: &str = "INSERT, with many rows to a statement";

pub fn loader(
    database: Arc<SqlDatabase>,
    table: &Table,
    columns: &[TableColumn],
    method: Method,
) -> Result<Arc<dyn Loader>> {
    let flavor = database.flavor();
    let insert = flavor.insert(&table.id, columns, false);
    let path = match method {
        Method::Insert => BY_INSERT.to_owned(),
        Method::Load => match database.with_connection(|connection| obstacle(connection, flavor, &table.id))? {
            Some(obstacle) => format!("{BY_INSERT}, since {obstacle}"),
            None => {
                let path = "LOAD DATA; rows that get a warning are undone, and judged by INSERT".to_owned();
                let facts = vec![("path", path), ("sql", file::statement(&table.id, columns, flavor)), ("sql", insert)];
                return Ok(Arc::new(FileLoader { database, columns: columns.to_vec(), facts }));
            }
        },
    };
    Ok(ArrayLoader::checking(&(database as _), columns, &path, [insert]))
}

/// The table is asked about again, since it may have been made or changed after the job was planned.
pub fn inserter<'a>(
    session: &'a mut SqlSession,
    table: &Table,
    columns: &[TableColumn],
    method: Method,
) -> Result<Box<dyn Inserter + 'a>> {
    let flavor = session.flavor();
    if method == Method::Insert || obstacle(session, flavor, &table.id)?.is_some() {
        return Ok(Box::new(ArrayInserter::new(session, flavor, &table.id, columns)));
    }
    let load = Load {
        load_data: file::statement(&table.id, columns, flavor),
        insert: Bound { sql: flavor.insert(&table.id, columns, false), parameters: columns.into() },
        rows_by_insert: 0,
    };
    Ok(Box::new(FileInserter { session, load }))
}

/// Why LOAD DATA cannot be used for `table`, which need not exist yet.
fn obstacle(reader: &mut dyn Reader, flavor: &Flavor, table: &TableId) -> Result<Option<String>> {
    let found = ask(reader, &flavor.about(sql!("mariadb/load_data"), table))?;
    let [is_allowed, kind, has_rollback, triggers] = found.into_iter().next().unwrap_or_default();
    Ok(first_obstacle([
        (is_allowed != "YES", "the server has local_infile off"),
        (kind == "VIEW", "it is a view"),
        // What a statement had cut or clamped would stay.
        (has_rollback != "YES", "the table has no rollback"),
        // A trigger may run less strictly under LOAD DATA, and what it writes may be beyond a rollback.
        (triggers != "0", "the table has a trigger"),
    ]))
}

struct FileLoader {
    database: Arc<SqlDatabase>,
    columns: Vec<TableColumn>,
    facts: Vec<Fact>,
}

impl Loader for FileLoader {
    fn explain(&self) -> Vec<Fact> {
        self.facts.clone()
    }

    fn pack(&self, values: RecordBatch, faults: &mut Faults) -> Result<Packed> {
        self.database.check_values(&self.columns, &values, faults)?;
        file::pack(&self.columns, values)
    }
}

struct FileInserter<'a> {
    session: &'a mut SqlSession,
    load: Load,
}

struct Load {
    load_data: String,
    insert: Bound,
    /// How many more rows go by INSERT from the start.
    rows_by_insert: usize,
}

impl Inserter for FileInserter<'_> {
    fn insert(&mut self, runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<Attempt> {
        under_savepoint(self.session, |session| {
            let mut sent = 0;
            let mut stored = 0;
            let mut next = None;
            loop {
                let chunk = next.take().unwrap_or_else(|| next_chunk(runs, ENOUGH_FIRST_ROWS))?;
                if chunk.is_empty() {
                    return Ok(Attempt::Inserted(stored));
                }
                // Drawing wakes the partitions, which would take the cores just when the next statement is to start.
                let draw_ahead = &mut || next = Some(next_chunk(runs, ENOUGH_ROWS));
                match self.load.send(session, &chunk, draw_ahead)? {
                    Attempt::Inserted(count) => stored += count,
                    Attempt::Refused(refusal) => {
                        // An error of the input comes only once.
                        next.transpose()?;
                        return Ok(Attempt::Refused(Refusal { row: refusal.row.map(|row| sent + row), ..refusal }));
                    }
                    other => return Ok(other),
                }
                sent += count_rows(&chunk);
            }
        })
    }
}

/// The runs of one statement. They are drawn before it starts, so that it never holds the table while the input is slow.
fn next_chunk(runs: &mut dyn Iterator<Item = Result<Run>>, enough_rows: usize) -> Result<Vec<Run>> {
    let mut chunk = Vec::new();
    let mut rows = 0;
    let mut bytes = 0;
    while rows < enough_rows
        && bytes < ENOUGH_BYTES
        && let Some(run) = runs.next().transpose()?
    {
        rows += run.rows.len();
        bytes += lines_of(&run).map_or(ENOUGH_BYTES, <[u8]>::len);
        chunk.push(run);
    }
    Ok(chunk)
}

fn count_rows(chunk: &[Run]) -> usize {
    chunk.iter().map(|run| run.rows.len()).sum()
}

/// `None` if the job was planned for INSERT.
fn lines_of(Run { batch, rows }: &Run) -> Option<&[u8]> {
    batch.wire.get(*batch.row_starts.get(rows.start)?..*batch.row_starts.get(rows.end)?)
}

impl Load {
    fn send(&mut self, session: &mut SqlSession, chunk: &[Run], meanwhile: &mut dyn FnMut()) -> Result<Attempt> {
        let count = count_rows(chunk);
        let lines: Option<Vec<_>> = chunk.iter().map(lines_of).collect();
        let lines = lines.filter(|_| self.rows_by_insert == 0);
        if let Some(lines) = &lines
            && self.try_load_data(session, lines, count, meanwhile)?
        {
            return Ok(Attempt::Inserted(count as u64));
        }
        let parts: Vec<_> = chunk.iter().map(|run| run.batch.values.slice(run.rows.start, run.rows.len())).collect();
        let first = parts.first().ok_or_else(|| Error::internal("a statement has no rows"))?;
        let attempt =
            session.execute_rows(&self.insert, &arrow::compute::concat_batches(first.schema_ref(), &parts)?)?;
        self.rows_by_insert = match attempt {
            Attempt::Refused(_) => ROWS_TO_TRUST_AGAIN,
            // The fault was not in the rows, as where a proxy refuses the statement, and is likely to come again.
            _ if lines.is_some() => 50 * ROWS_TO_TRUST_AGAIN,
            _ => self.rows_by_insert.saturating_sub(count),
        };
        Ok(attempt)
    }

    /// False if the statement has been undone.
    fn try_load_data(
        &self,
        session: &mut SqlSession,
        lines: &[&[u8]],
        count: usize,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<bool> {
        let connection = session.go_on()?;
        connection.execute("SAVEPOINT load_data")?;
        match connection.client.load(&self.load_data, lines, connection.packet_bytes, meanwhile) {
            Ok(loaded) if loaded.rows == count as u64 && !loaded.has_warnings => return Ok(true),
            Ok(_) => {}
            Err(Failure::Other(error)) => return Err(error),
            Err(failure) if failure.has_rolled_back() || failure.is_connection_lost() => return Err(failure.into()),
            Err(failure @ Failure::Driver { native, .. }) if INTERRUPTED.contains(&native) => {
                return Err(failure.into());
            }
            // INSERT meets the same error, unless that is peculiar to LOAD DATA.
            Err(Failure::Driver { .. }) => {}
        }
        connection.execute("ROLLBACK TO SAVEPOINT load_data")?;
        session.check_undone().map_err(|error| error.context("a row has got a warning")).map(|()| false)
    }
}
