//! The table in which a job with `state` keeps its watermarks, counters and journals. Each is a row with a JSON record.
//!
//! A row names the run that wrote it last, and a run changes only a row that is still as it found it. So even if two
//! runs get past the lock, only one of them commits.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{AsArray, StringArray};
use longshore_model::context::Context;
use longshore_model::rejects::Faults;
use longshore_model::state::{Record, Store, id_of};
use longshore_model::{Column, DataType, Error, Result};
use parking_lot::Mutex;

use super::RecordLock;
use crate::catalog::ask;
use crate::driver::{Attempt, Bound, Database, Session};
use crate::restore::in_session;
use crate::{Table, TableColumn, TableName, batch_of};

pub const DEFAULT_NAME: &str = "longshore_state";
const ID: usize = 0;
/// Equal for the rows that are listed together: those of one job's name, or the journals.
const SCOPE: usize = 1;
const RUN: usize = 2;
/// It makes each write a change, since MariaDB does not count a row that keeps its values.
const REVISION: usize = 3;
const RECORD: usize = 4;

fn layout() -> [Column; 5] {
    let name = DataType::Varchar(64);
    let columns =
        [("id", name), ("scope", name), ("run", name), ("revision", DataType::Integer), ("record", DataType::Text)];
    columns.map(|(name, data_type)| Column::new(name, data_type).with_nullable(false))
}

/// A row as it is written.
pub struct Row {
    pub id: String,
    pub scope: String,
    pub record: String,
}

pub struct StateTable {
    pub(super) database: Arc<dyn Database>,
    table: Table,
    exists: AtomicBool,
    /// What this run calls itself in the rows that it writes.
    run: String,
    /// By id: the run that had written each row when this one read it, or `None` if there was no row.
    found: Mutex<HashMap<String, Option<String>>>,
    /// The rows that wait for the load's transaction. `None` if the job has none in this database.
    with_load: Mutex<Option<Vec<Row>>>,
    locks: Mutex<Vec<RecordLock>>,
}

impl StateTable {
    /// The table is made when it is first written to.
    pub fn plan(database: Arc<dyn Database>, name: &TableName) -> Result<Self> {
        let found = database.find_table(name)?;
        let exists = AtomicBool::new(found.is_some());
        let table = match found {
            Some(table) => check(table, &*database)?,
            None => database.design_table(name, &layout())?.with_keys(vec![ID], Vec::new(), database.dialect()),
        };
        let (found, with_load, locks) = Default::default();
        let run = uuid::Uuid::new_v4().to_string();
        Ok(Self { database, table, exists, run, found, with_load, locks })
    }

    /// The one that the job of `context` names.
    pub fn of(context: &Context) -> Option<Arc<Self>> {
        let table: Arc<dyn Any + Send + Sync> = context.state.table()?;
        table.downcast().ok()
    }

    pub fn exists(&self) -> bool {
        self.exists.load(Relaxed)
    }

    pub fn is_in(&self, database: &dyn Database) -> bool {
        self.database.identity() == database.identity()
    }

    /// Called when the job is planned, if it writes to this database.
    pub fn expect_load(&self) {
        *self.with_load.lock() = Some(Vec::new());
    }

    /// Writes the rows that wait for `session`, which is the load's.
    pub fn join_load(&self, session: &mut dyn Session) -> Result<()> {
        let rows = self.with_load.lock().as_mut().map(std::mem::take).unwrap_or_default();
        rows.iter().try_for_each(|row| self.put_in(session, row))
    }

    /// The row is committed when this returns.
    pub fn put(&self, row: &Row) -> Result<()> {
        self.create()?;
        if !self.found.lock().contains_key(&row.id) {
            self.get(&row.id)?;
        }
        in_session(&*self.database, |session| self.put_in(session, row))
    }

    pub fn get(&self, id: &str) -> Result<Option<String>> {
        let (run, record) = self.select(ID, id)?.pop().map(|[_, run, record]| (run, record)).unzip();
        self.found.lock().insert(id.to_owned(), run);
        Ok(record)
    }

    /// Each id and record of a scope, by id.
    pub fn list(&self, scope: &str) -> Result<Vec<(String, String)>> {
        let mut rows: Vec<_> = self.select(SCOPE, scope)?.into_iter().map(|[id, _, record]| (id, record)).collect();
        rows.sort();
        Ok(rows)
    }

    pub fn delete(&self, id: &str) -> Result<()> {
        if !self.exists() {
            return Ok(());
        }
        let statement = format!("DELETE FROM {} WHERE {}", self.quoted(), self.is_as_found(id)?);
        in_session(&*self.database, |session| session.execute(&statement)).map_err(|error| self.cannot_keep(error))
    }

    /// A query that selects the row, for a lock on it.
    pub(super) fn query_of(&self, id: &str) -> Result<String> {
        Ok(format!("SELECT {} FROM {} WHERE {}", self.column(ID), self.quoted(), self.equals(ID, id)?))
    }

    pub fn create(&self) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        let statement = self.table.create_statement(self.database.dialect());
        // Another job may be making it at the same moment.
        if let Err(error) = in_session(&*self.database, |session| session.execute(&statement))
            && self.database.find_table(&self.table.id.clone().into())?.is_none()
        {
            return Err(self.cannot_keep(error));
        }
        self.exists.store(true, Relaxed);
        Ok(())
    }

    /// The id, run and record of each row that has `value` in this column.
    fn select(&self, column: usize, value: &str) -> Result<Vec<[String; 3]>> {
        let mut rows = Vec::new();
        if !self.exists() {
            return Ok(rows);
        }
        let columns = [ID, RUN, RECORD].map(|position| self.table.columns[position].clone());
        let list = columns.each_ref().map(|column| self.database.dialect().selected(column)).join(", ");
        let query = Bound::plain(format!("SELECT {list} FROM {} WHERE {}", self.quoted(), self.equals(column, value)?));
        let read = self.database.read_session()?.query(&query, &[], &columns, &mut |found, faults| {
            let text = |row, column| found.column(column).as_string::<i32>().value(row).to_owned();
            rows.extend((0..found.num_rows()).map(|row| std::array::from_fn(|column| text(row, column))));
            faults.into_result()
        });
        read.map_err(|error| error.context(format!("cannot read the state in {}", self.name())))?;
        Ok(rows)
    }

    fn put_in(&self, session: &mut dyn Session, row: &Row) -> Result<()> {
        let dialect = self.database.dialect();
        let table = self.quoted();
        let value = dialect.placeholder(1, &self.table.columns[RECORD]);
        let [id, scope, run, revision, record] = [ID, SCOPE, RUN, REVISION, RECORD].map(|column| self.column(column));
        let own_run = self.text(&self.run)?;
        let update = format!(
            "UPDATE {table} SET {run} = {own_run}, {revision} = {revision} + 1, {record} = {value} WHERE {}",
            self.is_as_found(&row.id)?
        );
        let insert = format!(
            "INSERT INTO {table} ({id}, {scope}, {run}, {revision}, {record}) VALUES ({}, {}, {own_run}, 1, {value})",
            self.text(&row.id)?,
            self.text(&row.scope)?
        );
        let was_absent = matches!(self.found.lock().get(&row.id), Some(None));
        // Some drivers count a statement as a row, so an update is also read back.
        let is_written = (self.changes_a_row(session, update, &row.record)? && self.is_own(session, &row.id)?)
            || (was_absent && self.changes_a_row(session, insert, &row.record)?);
        if !is_written {
            return Err(Error::new(format!(
                "another run has changed the state in {} since this one read it",
                self.name()
            ))
            .help("run the job again, and it goes on from where that run ended"));
        }
        Ok(())
    }

    fn is_own(&self, session: &mut dyn Session, id: &str) -> Result<bool> {
        let is_own = format!("{} AND {}", self.equals(ID, id)?, self.equals(RUN, &self.run)?);
        Ok(!ask::<1>(session, &format!("SELECT '1' FROM {} WHERE {is_own}", self.quoted()))?.is_empty())
    }

    fn changes_a_row(&self, session: &mut dyn Session, sql: String, record: &str) -> Result<bool> {
        let parameters: Arc<[TableColumn]> = [self.table.columns[RECORD].clone()].into();
        let values = batch_of(vec![Arc::new(StringArray::from(vec![record]))])?;
        let mut faults = Faults::default();
        let checked = self.database.check_values(&parameters, &values, &mut faults).and_then(|()| faults.into_result());
        let attempt = checked.and_then(|()| session.execute_rows(&Bound { sql, parameters }, &values));
        Ok(matches!(attempt.map_err(|error| self.cannot_keep(error))?, Attempt::Inserted(1..)))
    }

    /// The condition for a row that no other run has written since this one read it.
    fn is_as_found(&self, id: &str) -> Result<String> {
        let has_id = self.equals(ID, id)?;
        let Some(found) = self.found.lock().get(id).cloned() else { return Ok(has_id) };
        let runs = found.iter().chain([&self.run]).map(|run| self.text(run)).collect::<Result<Vec<_>>>()?;
        Ok(format!("{has_id} AND {} IN ({})", self.column(RUN), runs.join(", ")))
    }

    fn equals(&self, column: usize, value: &str) -> Result<String> {
        Ok(format!("{} = {}", self.column(column), self.text(value)?))
    }

    fn text(&self, value: &str) -> Result<String> {
        self.database.dialect().literal(DataType::Text, value)
    }

    fn column(&self, position: usize) -> String {
        self.database.dialect().quote(&self.table.columns[position].column.name)
    }

    fn quoted(&self) -> String {
        self.database.dialect().table(&self.table.id)
    }

    fn cannot_keep(&self, error: Error) -> Error {
        error.context(format!("cannot keep state in {}", self.name()))
    }
}

/// A table that is there already must be one of ours.
fn check(table: Table, database: &dyn Database) -> Result<Table> {
    let layout = layout();
    let is_alike = |(found, own): (&TableColumn, &Column)| {
        found.column.name.eq_ignore_ascii_case(&own.name) && found.column.data_type.is_text() == own.data_type.is_text()
    };
    if table.columns.len() != layout.len() || !table.columns.iter().zip(&layout).all(is_alike) {
        return Err(Error::new(format!("the table {} is not one in which Longshore keeps state", table.id))
            .help("name another in `state_table`, which Longshore then makes"));
    }
    if !database.is_transactional(&table)? {
        return Err(Error::new(format!("the table {} has no rollback, so it cannot keep state", table.id))
            .help("give it a storage engine with transactions"));
    }
    Ok(table)
}

fn row_of(record: &Record) -> Result<Row> {
    Ok(Row { id: record.id.clone(), scope: scope_of(&record.job), record: record.to_json()? })
}

fn scope_of(job: &str) -> String {
    id_of(&["job", job])
}

impl Store for StateTable {
    fn name(&self) -> String {
        format!("the table {} of {}", self.table.id, self.database.name())
    }

    /// The table is made now, since DDL might commit the load's transaction.
    fn get_ready(&self) -> Result<()> {
        let is_needed = !self.found.lock().is_empty();
        if is_needed { self.create() } else { Ok(()) }
    }

    fn try_lock(&self, id: &str) -> Result<bool> {
        let lock = RecordLock::take(self, id)?;
        let is_taken = lock.is_some();
        self.locks.lock().extend(lock);
        Ok(is_taken)
    }

    fn read(&self, id: &str) -> Result<Option<Record>> {
        self.get(id)?.map(|text| Record::parse(text.as_bytes(), &self.name())).transpose()
    }

    fn of_job(&self, job: &str) -> Result<Vec<Record>> {
        let rows = self.list(&scope_of(job))?;
        Ok(rows.iter().filter_map(|(_, text)| Record::parse(text.as_bytes(), "").ok()).collect())
    }

    fn write(&self, record: &Record) -> Result<()> {
        self.put(&row_of(record)?)
    }

    fn remove(&self, id: &str) -> Result<()> {
        self.delete(id)
    }

    fn database(&self) -> Option<String> {
        Some(self.database.identity())
    }

    fn is_locked_by_load(&self) -> bool {
        self.with_load.lock().is_some() && self.database.dialect().writes_block_readers()
    }

    fn write_with_load(&self, record: &Record) -> Result<()> {
        if let Some(waiting) = self.with_load.lock().as_mut() {
            waiting.push(row_of(record)?);
            return Ok(());
        }
        self.write(record)
    }
}
