//! The scratch tables: their names, the SQL that sets them up, and their removal.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use longshore_database::driver::Database;
use longshore_database::{Table, TableId, TableName, routine};
use longshore_model::context::CancellationToken;
use longshore_model::timeout::Timeout;
use longshore_model::{Column, DataType, Error, Result};
use tempfile::TempDir;

use super::verdict::{Checked, Problem};
use crate::connectors::drivers;
use crate::script::bare_context;

/// No other session has a reason to hold a scratch table, so the usual hour would only keep the user waiting.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(20);

/// The rows that [`Scratch::stored_table`] starts with.
pub const STORED: &[&str] = &["1|one", "2|two", "3|three"];

/// A table that may not exist yet.
pub struct ScratchTable {
    pub id: TableId,
    /// Its name as SQL needs it.
    pub sql: String,
}

impl ScratchTable {
    /// Its name as the option `table` takes it.
    pub fn name(&self) -> String {
        TableName::from(self.id.clone()).spelled()
    }
}

pub struct Scratch {
    /// The URL or the connection's name.
    pub db: String,
    /// It sets tables up. A stop does not interrupt it, so that no CREATE is still under way when they are removed.
    pub database: Arc<dyn Database>,
    /// It has the jobs' files, and is their home, so that no state or journal outlasts the test.
    pub folder: TempDir,
    pub stop: CancellationToken,
    /// What the check that is running has to tell even if it passes.
    pub notes: IndexSet<String>,
    /// The schema of all tables, and the start of their names.
    prefix: TableId,
    /// How many names have been given out.
    count: usize,
    /// The tables of the check that is running, parents first. No others are ever dropped.
    tables: Vec<TableId>,
    /// Those of earlier checks that could not be dropped. They are tried again at the end.
    kept: Vec<TableId>,
}

impl Scratch {
    pub fn open(db: &str, schema: Option<&str>, stop: CancellationToken) -> Result<Self> {
        let database = log_in(db)?;
        // With a table's number and an index's suffix, a name stays within the 30 bytes of an older Oracle.
        let name = format!("longshore_test_{:08x}_", RandomState::new().hash_one(std::process::id()) as u32);
        let wanted = TableName { schema: schema.map(str::to_owned), name };
        if database.tables_beside(&wanted)?.iter().any(|table| table.to_lowercase().starts_with(&wanted.name)) {
            return Err(Error::new(format!("there are tables whose names start with {wanted}")).help("try again"));
        }
        let designed = database.design_table(&wanted, &[Column::new("id", DataType::Integer)]);
        let prefix = designed.map_err(|error| lacks_rights(error, &*database))?.id;
        let folder = TempDir::with_prefix("longshore-connection-test-")
            .map_err(|error| Error::new(error).context("cannot make a temporary folder"))?;
        Ok(Self {
            db: db.to_owned(),
            database,
            folder,
            stop,
            notes: IndexSet::new(),
            prefix,
            count: 0,
            tables: Vec::new(),
            kept: Vec::new(),
        })
    }

    pub fn prefix(&self) -> &TableId {
        &self.prefix
    }

    /// Makes, fills and drops one table. A user who may create tables but not drop them is so left with only one.
    pub fn check_rights(&mut self) -> Result<()> {
        let tried = self.stored_table().and_then(|table| self.execute(&drop_statements(&*self.database, &table.id)));
        tried.map_err(|error| lacks_rights(error, &*self.database))?;
        self.tables.clear();
        Ok(())
    }

    /// Runs one check, and drops its tables, so that even a kill leaves few. What a check finds after a stop says
    /// nothing about the database.
    pub fn unless_stopped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.notes.clear();
        let outcome = (!self.stop.is_cancelled()).then(|| check(self));
        let leftovers = drop_all(&*self.database, &std::mem::take(&mut self.tables));
        self.kept.extend(leftovers.into_iter().rev().map(|(table, _)| table));
        outcome.filter(|_| !self.stop.is_cancelled())
    }

    pub fn notes(&self) -> String {
        self.notes.iter().map(String::as_str).collect::<Vec<_>>().join("; ")
    }

    /// A name that no table has yet.
    pub fn new_table(&mut self) -> ScratchTable {
        self.count += 1;
        let name = format!("{}{}", self.prefix.name, self.count);
        let id = TableId { name, ..self.prefix.clone() };
        self.tables.push(id.clone());
        ScratchTable { sql: self.database.dialect().table(&id), id }
    }

    /// A table as a user would make it, with the rows [`STORED`], a primary key, and a check that refuses the name `bad`.
    pub fn stored_table(&mut self) -> Result<ScratchTable> {
        self.table_with("CHECK (name <> 'bad')", STORED)
    }

    /// An empty table of the same columns, whose every `id` must be in `parent`.
    pub fn child_table(&mut self, parent: &ScratchTable) -> Result<ScratchTable> {
        self.table_with(&format!("FOREIGN KEY (id) REFERENCES {} (id)", parent.sql), &[])
    }

    fn table_with(&mut self, constraint: &str, rows: &[&str]) -> Result<ScratchTable> {
        let table = self.new_table();
        let name = &table.sql;
        let create =
            format!("CREATE TABLE {name} (id integer NOT NULL, name varchar(10), PRIMARY KEY (id), {constraint})");
        let inserts = rows.iter().filter_map(|row| row.split_once('|'));
        let inserts = inserts.map(|(id, text)| format!("INSERT INTO {name} (id, name) VALUES ({id}, '{text}')"));
        self.execute(&[create].into_iter().chain(inserts).collect::<Vec<_>>())?;
        Ok(table)
    }

    /// Runs and commits SQL that every database takes.
    pub fn execute(&self, statements: &[String]) -> Result<()> {
        execute(&*self.database, statements)
    }

    /// The table as the catalog has it.
    pub fn find(&self, table: &ScratchTable) -> Result<Option<Table>> {
        self.database.find_table(&table.id.clone().into())
    }

    pub fn described(&self, table: &ScratchTable) -> Checked<Table> {
        self.find(table)?.ok_or_else(|| Problem::failed(format!("the catalog does not have {}", table.id)))
    }

    /// Drops the tables that are left. Returns those that may still be there, each with the reason.
    pub fn remove(self) -> Vec<(TableId, Error)> {
        let tables = [self.kept, self.tables].concat();
        if tables.is_empty() {
            return Vec::new();
        }
        // A login that has seen its server fall silent makes no new connection.
        drop(self.database);
        match log_in(&self.db) {
            Ok(database) => drop_all(&*database, &tables),
            Err(error) => tables.into_iter().map(|table| (table, error.clone())).collect(),
        }
    }
}

fn log_in(db: &str) -> Result<Arc<dyn Database>> {
    routine::open(drivers(), db, Some(Timeout(LOCK_TIMEOUT)), &bare_context()?)
}

fn lacks_rights(error: Error, database: &dyn Database) -> Error {
    error.context(format!("cannot make scratch tables in {}", database.name())).help(
        "the thorough test needs the right to create, fill and drop tables: grant it, or give --schema one where the \
         user has it",
    )
}

fn execute(database: &dyn Database, statements: &[String]) -> Result<()> {
    routine::in_session(database, |session| {
        statements
            .iter()
            .try_for_each(|sql| session.execute(sql).map_err(|error| error.context(format!("cannot run {sql}"))))
    })
}

fn drop_statements(database: &dyn Database, table: &TableId) -> Vec<String> {
    // Only a database with staging tables is known to take that statement, which leaves nothing in a recycle bin.
    match database.claims() {
        Some(_) => vec![database.dialect().drop_staging(table)],
        None => database.dialect().drop_tables(&[table]),
    }
}

/// Drops `tables`, the last one first. Returns those that may still be there, in that order and each with the reason.
///
/// Each is dropped without a look at the catalog, since the queries of that are among what is being tested.
fn drop_all(database: &dyn Database, tables: &[TableId]) -> Vec<(TableId, Error)> {
    let leftover = |table: &TableId| {
        let error = execute(database, &drop_statements(database, table)).err()?;
        // A check may never have made its table.
        let is_absent = matches!(database.find_table(&table.clone().into()), Ok(None));
        (!is_absent).then(|| (table.clone(), error))
    };
    tables.iter().rev().filter_map(leftover).collect()
}
