//! One PostgreSQL database, for the length of one job.

mod reading;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use longshore_database::catalog::ask;
use longshore_database::driver::{
    Bound, Change, Claims, Database, Dialect, Keyed, Loader, Reader, Session, Staging, Switch, Switching, Versions,
};
use longshore_database::{Listed, Method, Relation, Select, Table, TableColumn, TableId, TableName};
use longshore_model::connector::Source;
use longshore_model::context::CancellationToken;
use longshore_model::reference::{Reference, ReferenceKey};
use longshore_model::rejects::Faults;
use longshore_model::{Column, Error, Result};
use parking_lot::Mutex;

use crate::bound::UnpreparedReader;
use crate::catalog::{self, Access};
use crate::connection::Server;
use crate::dialect::PostgresDialect;
use crate::extract::{self, Snapshot, TableSource};
use crate::load::{self, Load};
use crate::session::PostgresSession;
use crate::staging::StagingTables;
use crate::{design, switches};
use tokio_postgres::types::Type;

pub struct PostgresDatabase {
    server: Arc<Server>,
    dialect: Arc<PostgresDialect>,
    staging: StagingTables,
    /// Of the tables found so far.
    access: Mutex<HashMap<TableId, Access>>,
    /// The sources own it, so that its locks end with the last of them.
    snapshot: Mutex<Weak<Snapshot>>,
}

impl PostgresDatabase {
    pub fn new(server: Server) -> Self {
        let dialect = Arc::new(PostgresDialect::new(&server.profile.encoding));
        let server = Arc::new(server);
        let staging = StagingTables { server: server.clone(), dialect: dialect.clone() };
        Self { server, dialect, staging, access: Mutex::default(), snapshot: Mutex::default() }
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        let mut shared = self.snapshot.lock();
        let snapshot = shared.upgrade().unwrap_or_else(|| Arc::new(Snapshot::new(self.server.clone())));
        *shared = Arc::downgrade(&snapshot);
        snapshot
    }

    /// `None` for a table that is yet to be made.
    fn access(&self, table: &TableId) -> Option<Access> {
        self.access.lock().get(table).copied()
    }

    /// Whether row security may have a say in what `select` reads.
    fn may_hide_rows(&self, select: &Select) -> bool {
        let Relation::Table(table) = &select.from else { return true };
        table.is_view || select.filter.is_some() || self.access(&table.id).is_none_or(|access| access.has_row_security)
    }

    fn check_rights(&self, table: &TableId, needed: &[Right]) -> Result<()> {
        if self.server.profile.is_read_only {
            return Err(Error::new(format!("{} is read-only", self.name()))
                .help("connect to the primary server, as a user whose transactions may write"));
        }
        match self.access(table).and_then(|access| needed.iter().find(|(_, has)| !has(&access))) {
            Some((right, _)) => Err(Error::new(format!("the user has no permission for {right} on {table}"))
                .help(format!("grant {right} on it"))),
            None => Ok(()),
        }
    }

    fn check_path(&self, table: &Table, method: Method) -> Result<()> {
        let obstacle = match method {
            Method::Load if self.access(&table.id).is_some_and(|access| access.has_row_security) => "has row security",
            Method::Load if self.access(&table.id).is_some_and(|access| access.has_insert_rules) => "has rules",
            Method::Load if table.is_view && !table.has_before_trigger => "is a view",
            _ => return Ok(()),
        };
        Err(Error::new(format!("COPY cannot load {}, which {obstacle}", table.id)).help("set `method` to insert"))
    }
}

type Right = (&'static str, fn(&Access) -> bool);

const SELECT: Right = ("SELECT", |access| access.may_select);
const INSERT: Right = ("INSERT", |access| access.may_insert);
const UPDATE: Right = ("UPDATE", |access| access.may_update);
const DELETE: Right = ("DELETE", |access| access.may_delete);

impl Database for PostgresDatabase {
    fn name(&self) -> String {
        self.server.name()
    }

    fn identity(&self) -> String {
        format!("postgres:{}", self.server.profile.identity)
    }

    fn lasting_identity(&self) -> String {
        self.server.place()
    }

    fn dialect(&self) -> &dyn Dialect {
        &*self.dialect
    }

    fn versions(&self) -> Result<Versions> {
        let mut rows = Vec::new();
        self.inspect(&mut |reader| ask(reader, "SELECT version()").map(|found| rows = found))?;
        Ok(Versions { server: rows.pop().map(|[server]| server), driver: Some("tokio-postgres, built in".to_owned()) })
    }

    fn inspect(&self, look: &mut dyn FnMut(&mut dyn Reader) -> Result<()>) -> Result<()> {
        self.server.ask(|connection| look(&mut UnpreparedReader(connection, &self.server.context)))
    }

    fn find_table(&self, name: &TableName) -> Result<Option<Table>> {
        let found =
            self.server.ask(|connection| catalog::find(connection, self.dialect(), name, &self.server.context))?;
        Ok(found.map(|(table, access)| {
            self.access.lock().insert(table.id.clone(), access);
            table
        }))
    }

    fn tables_beside(&self, name: &TableName) -> Result<Vec<String>> {
        let tables = self.server.ask(|connection| catalog::tables_beside(connection, name))?;
        Ok(tables.into_iter().map(|table| table.name).collect())
    }

    fn design_table(&self, name: &TableName, columns: &[Column]) -> Result<Table> {
        self.server.ask(|connection| design::table(connection, name, columns))
    }

    fn design_in(&self, table: &TableId, columns: &[Column]) -> Result<Table> {
        self.server.ask(|connection| design::table_in(connection, table.clone(), columns))
    }

    fn after_replace(&self, old: &Table, new: &Table) -> Result<Vec<String>> {
        self.server.ask(|connection| design::after_replace(connection, self.dialect(), old, new))
    }

    fn tables(&self, schema: Option<&str>) -> Result<Vec<Listed>> {
        self.server.ask(|connection| catalog::listing(connection, schema))
    }

    fn source(self: Arc<Self>, select: Select) -> Result<Box<dyn Source>> {
        let snapshot = self.snapshot();
        let dialect = self.dialect.clone();
        let may_hide_rows = self.may_hide_rows(&select);
        Ok(Box::new(TableSource::new(extract::plan(self, select, &snapshot, may_hide_rows)?, dialect, snapshot)?))
    }

    fn reference(self: Arc<Self>, select: Select, keys: &[ReferenceKey]) -> Result<Box<dyn Reference>> {
        let snapshot = self.snapshot();
        let may_hide_rows = self.may_hide_rows(&select);
        extract::plan(self, select, &snapshot, may_hide_rows)?.reference(keys, snapshot)
    }

    fn loader(self: Arc<Self>, table: &Table, columns: &[TableColumn], method: Method) -> Result<Arc<dyn Loader>> {
        self.check_rights(&table.id, &[INSERT])?;
        self.check_path(table, method)?;
        Ok(Arc::new(Load::new(self.dialect(), &table.id, columns, method, self.server.context.clone())))
    }

    fn staging(&self) -> Option<&dyn Staging> {
        Some(&self.staging)
    }

    fn claims(&self) -> Option<&dyn Claims> {
        Some(&self.staging)
    }

    fn stored_bytes(&self, table: &Table) -> Result<Option<u64>> {
        let name = self.dialect.table(&table.id);
        let size = self.server.ask(|connection| connection.query_one(sql!("size"), &[(&name, Type::TEXT)]))?;
        // A foreign table takes no room here.
        Ok(size.get::<bool>("has_ranges")?.then_some(size.get::<i64>("bytes")?.unsigned_abs()))
    }

    fn staged_loader(&self, keyed: &Keyed) -> Result<Option<Arc<dyn Loader>>> {
        let needed: &[Right] = match keyed.change {
            Change::InsertNew => &[SELECT, INSERT],
            Change::Update => &[SELECT, UPDATE],
            Change::Upsert => &[SELECT, INSERT, UPDATE],
            Change::Delete => &[SELECT, DELETE],
        };
        self.check_rights(&keyed.table.id, needed)?;
        // Rules, also those of a view, cannot stand in a WITH.
        let may_stage = !keyed.table.is_view
            && self.access(&keyed.table.id).is_none_or(|access| access.may_stage && !access.has_rules);
        // All but an upsert stage each row's position too.
        let may_stage = may_stage && (keyed.change == Change::Upsert || keyed.columns.len() < design::MAX_COLUMNS);
        Ok(may_stage.then(|| Arc::new(Load::staged(self.dialect(), keyed, self.server.context.clone())) as _))
    }

    fn check_values(&self, columns: &[TableColumn], values: &RecordBatch, faults: &mut Faults) -> Result<()> {
        load::check(columns, values, faults);
        Ok(())
    }

    fn check_statement(&self, statement: &Bound) -> Result<()> {
        self.server.ask(|connection| Ok(connection.run(async |client| client.prepare(&statement.sql).await.map(drop))?))
    }

    fn switches(&self, table: &Table, wanted: Switching) -> Result<Vec<Switch>> {
        if self.access(&table.id).is_some_and(|access| !access.is_owner) {
            return Err(Error::new(format!("only the owner of {} may drop its indexes and constraints", table.id))
                .help("connect as the owner, or load with them in place"));
        }
        self.server.ask(|connection| switches::of(connection, self.dialect(), table, wanted))
    }

    fn begin(&self) -> Result<Box<dyn Session>> {
        // At a stricter level it would not see what the run that it has waited for wrote.
        Ok(Box::new(PostgresSession::new(
            self.server.begin(&format!("BEGIN ISOLATION LEVEL READ COMMITTED;\n{}", sql!("bulk_settings")))?,
            self.server.clone(),
            self.dialect.clone(),
        )))
    }

    fn begin_unstoppable(&self) -> Result<Box<dyn Session>> {
        let mut connection = self.server.connect_until(CancellationToken::new())?;
        connection.script("BEGIN")?;
        Ok(Box::new(PostgresSession::new(connection, self.server.clone(), self.dialect.clone())))
    }
}
