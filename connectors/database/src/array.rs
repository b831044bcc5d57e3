//! Writing through array-bound statements, for any [`Session`] that has `savepoint` and `execute_rows`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use bytes::Bytes;
use longshore_model::connector::Fact;
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result};

use crate::counts::{RoutedRows, first_value};
use crate::driver::{Attempt, Bound, Database, Dialect, Inserter, Loader, Packed, Refusal, Run, Savepoint, Session};
use crate::{TableColumn, TableId};

/// A loader with no wire format.
pub struct ArrayLoader {
    facts: Vec<Fact>,
    database: Arc<dyn Database>,
    columns: Vec<TableColumn>,
}

impl ArrayLoader {
    /// One that does no more than [`Database::check_values`]. `path` and `statements` are for `explain`.
    pub fn checking(
        database: &Arc<dyn Database>,
        columns: &[TableColumn],
        path: &str,
        statements: impl IntoIterator<Item = String>,
    ) -> Arc<dyn Loader> {
        let facts = [("path", path.to_owned())].into_iter().chain(statements.into_iter().map(|sql| ("sql", sql)));
        Arc::new(Self { facts: facts.collect(), database: database.clone(), columns: columns.to_vec() })
    }
}

impl Loader for ArrayLoader {
    fn explain(&self) -> Vec<Fact> {
        self.facts.clone()
    }

    fn pack(&self, values: RecordBatch, faults: &mut Faults) -> Result<Packed> {
        self.database.check_values(&self.columns, &values, faults)?;
        Ok(Packed { values, wire: Bytes::new(), row_starts: Vec::new() })
    }
}

/// Runs one statement for each row, an array at a time, under a savepoint.
pub struct ArrayInserter<'a> {
    session: &'a mut dyn Session,
    statement: Bound,
    /// The column of the rows for each placeholder.
    positions: Vec<usize>,
    routed: RoutedRows,
}

impl<'a> ArrayInserter<'a> {
    /// For [`Dialect::insert`].
    pub fn new(session: &'a mut dyn Session, dialect: &dyn Dialect, table: &TableId, columns: &[TableColumn]) -> Self {
        let statement = Bound { sql: dialect.insert(table, columns, false), parameters: Arc::from(columns) };
        // A name that no constant can hold is no table's, as the first row will show.
        let routed = RoutedRows::new(table, dialect).unwrap_or_default();
        Self { routed, ..Self::of(session, statement, (0..columns.len()).collect()) }
    }

    pub fn of(session: &'a mut dyn Session, statement: Bound, positions: Vec<usize>) -> Self {
        Self { session, statement, positions, routed: RoutedRows::default() }
    }
}

impl Inserter for ArrayInserter<'_> {
    fn insert(&mut self, runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<Attempt> {
        under_savepoint(self.session, |session| {
            let mut sent = 0;
            let mut stored = 0;
            self.routed.start(&mut |sql| first_value(session, sql))?;
            while let Some(rows) = next_array(runs, ARRAY_ROWS)? {
                match session.execute_rows(&self.statement, &rows.project(&self.positions)?)? {
                    Attempt::Inserted(count) => stored += count,
                    Attempt::Refused(refusal) => {
                        return Ok(Attempt::Refused(Refusal { row: refusal.row.map(|row| sent + row), ..refusal }));
                    }
                    Attempt::Applied(_) | Attempt::Again => {
                        return Err(Error::internal("a bound statement has a tally"));
                    }
                }
                sent += rows.num_rows();
            }
            let routed =
                self.routed.among((sent as u64).saturating_sub(stored), &mut |sql| first_value(session, sql))?;
            Ok(Attempt::Inserted(stored + routed))
        })
    }
}

/// Undoes `work` if it ends in a refusal, or is to be done again.
pub fn under_savepoint<S: Session + ?Sized>(
    session: &mut S,
    work: impl FnOnce(&mut S) -> Result<Attempt>,
) -> Result<Attempt> {
    session.savepoint(Savepoint::Set)?;
    let attempt = work(session)?;
    match &attempt {
        Attempt::Refused(refusal) => {
            session.savepoint(Savepoint::Undo).map_err(|e| e.context(&refusal.fault.reason))?
        }
        Attempt::Again => session.savepoint(Savepoint::Undo)?,
        Attempt::Inserted(_) | Attempt::Applied(_) => session.savepoint(Savepoint::Keep)?,
    }
    Ok(attempt)
}

/// Short runs share an array, until it has this many rows.
pub(crate) const ARRAY_ROWS: usize = 2048;

/// The values of the next runs, until there are `enough` rows.
pub(crate) fn next_array(runs: &mut dyn Iterator<Item = Result<Run>>, enough: usize) -> Result<Option<RecordBatch>> {
    // The array is a copy, and the driver makes more of them.
    const ENOUGH_BYTES: usize = 2 << 20;
    let mut parts = Vec::new();
    let mut count = 0;
    let mut bytes = 0;
    while count < enough
        && bytes < ENOUGH_BYTES
        && let Some(run) = runs.next()
    {
        let Run { batch, rows } = run?;
        count += rows.len();
        bytes += batch.values.get_array_memory_size() * rows.len() / batch.values.num_rows().max(1);
        parts.push(batch.values.slice(rows.start, rows.len()));
    }
    Ok(match parts.as_slice() {
        [] | [_] => parts.pop(),
        [first, ..] => Some(concat_batches(first.schema_ref(), &parts)?),
    })
}
