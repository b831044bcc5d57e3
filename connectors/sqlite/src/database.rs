//! One SQLite file, for the length of one job.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_database::driver::{
    Bound, Database, Dialect, Loader, ReadSession, Reader, Reading, Session, Switch, Switching, Versions,
};
use longshore_database::{Listed, Method, Select, Table, TableColumn, TableName};
use longshore_model::connector::Source;
use longshore_model::context::CancellationToken;
use longshore_model::reference::{Reference, ReferenceKey};
use longshore_model::rejects::Faults;
use longshore_model::{Column, Error, Result};

use crate::dialect::SqliteDialect;
use crate::file::File;
use crate::read::{self, Snapshot, SqliteReader};
use crate::{PREFIX, catalog, check_values, switches, write};

pub struct SqliteDatabase {
    pub file: File,
    snapshot: Snapshot,
}

impl SqliteDatabase {
    pub fn new(file: File) -> Self {
        Self { file, snapshot: Snapshot::default() }
    }
}

impl Reading for SqliteDatabase {
    fn read_session(&self) -> Result<Box<dyn ReadSession>> {
        Ok(Box::new(write::SqliteSession::begin_reading(self.file.clone())?))
    }
}

impl Database for SqliteDatabase {
    fn name(&self) -> String {
        self.file.name.clone()
    }

    fn identity(&self) -> String {
        format!("{PREFIX}{}", self.file.path.display())
    }

    fn dialect(&self) -> &dyn Dialect {
        &SqliteDialect
    }

    fn versions(&self) -> Result<Versions> {
        let server = format!("SQLite {}", rusqlite::version());
        Ok(Versions { server: Some(server), driver: Some("rusqlite, built in".to_owned()) })
    }

    fn file(&self) -> Result<Option<PathBuf>> {
        Ok(Some(self.file.path.clone()))
    }

    fn inspect(&self, look: &mut dyn FnMut(&mut dyn Reader) -> Result<()>) -> Result<()> {
        self.file.with_reader(|connection| look(&mut SqliteReader(self.file.clone(), connection)))?
    }

    fn find_table(&self, name: &TableName) -> Result<Option<Table>> {
        if !self.file.path.exists() {
            return Ok(None);
        }
        self.file.inspect(|connection| catalog::find_table(connection, &name.to_string()))
    }

    fn tables_beside(&self, _name: &TableName) -> Result<Vec<String>> {
        Ok(self.tables(None)?.into_iter().map(|table| table.id.name).collect())
    }

    fn design_table(&self, name: &TableName, columns: &[Column]) -> Result<Table> {
        catalog::design_table(name.to_string(), columns)
    }

    fn after_replace(&self, old: &Table, new: &Table) -> Result<Vec<String>> {
        catalog::view_checks(&self.file, old, new)
    }

    fn source(self: Arc<Self>, select: Select) -> Result<Box<dyn Source>> {
        let query = read::plan(&self, select)?;
        let partitions = self.file.context.limits.partitions;
        let (division, count, path) = match query.division_by_column(partitions)? {
            Some((division, words)) => (Some(division), partitions, format!("up to {partitions} readers, {words},")),
            None => (None, 1, "one reader".to_owned()),
        };
        Ok(query.source(format!("{path} of {}", self.file.name), division, self.snapshot.reserve(&self.file, count)))
    }

    fn reference(self: Arc<Self>, select: Select, keys: &[ReferenceKey]) -> Result<Box<dyn Reference>> {
        read::plan(&self, select)?.reference(keys, self.snapshot.reserve(&self.file, 1))
    }

    fn tables(&self, schema: Option<&str>) -> Result<Vec<Listed>> {
        match schema.filter(|schema| !schema.eq_ignore_ascii_case("main")) {
            Some(schema) => Err(Error::new(format!("there is no schema {schema:?}")).help("SQLite has no schemas")),
            None => self.file.inspect(catalog::tables),
        }
    }

    // SQLite has no bulk path but INSERT, so both methods are the same.
    fn loader(self: Arc<Self>, table: &Table, columns: &[TableColumn], _method: Method) -> Result<Arc<dyn Loader>> {
        Ok(Arc::new(write::SqliteLoader::plan(&self.file, table, columns)?))
    }

    fn check_values(&self, columns: &[TableColumn], values: &RecordBatch, faults: &mut Faults) -> Result<()> {
        check_values(columns, values, faults)
    }

    fn check_statement(&self, statement: &Bound) -> Result<()> {
        self.file.inspect(|connection| connection.prepare(&statement.sql).map(drop))
    }

    fn switches(&self, table: &Table, wanted: Switching) -> Result<Vec<Switch>> {
        self.file.inspect(|connection| switches::of(connection, table, wanted))
    }

    fn begin(&self) -> Result<Box<dyn Session>> {
        Ok(Box::new(write::SqliteSession::begin(self.file.clone())?))
    }

    fn begin_unstoppable(&self) -> Result<Box<dyn Session>> {
        Ok(Box::new(write::SqliteSession::begin(File { stop: CancellationToken::new(), ..self.file.clone() })?))
    }
}
