//! One database behind a [`Transport`], for the length of one job.

mod policies;
mod reading;
mod renaming;
mod snapshot;
mod sources;
mod versions;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use arrow::array::RecordBatch;
use longshore_database::catalog::ask;
use longshore_database::driver::{
    Claims, ConnectFailure, Database, Dialect, Loader, OneSnapshot, Reader, Reading, Renaming, Session, Switch,
    Switching, Timeouts, Versions,
};
use longshore_database::pool::Pool;
use longshore_database::{Listed, Method, Select, Table, TableColumn, TableId, TableName};
use longshore_model::connector::Source;
use longshore_model::context::{CancellationToken, Context};
use longshore_model::names::NameIndex;
use longshore_model::reference::{Reference, ReferenceKey};
use longshore_model::rejects::Faults;
use longshore_model::{Column, Result};
use parking_lot::Mutex;
use snapshot::ExportedSnapshot;

use crate::connection::Connection;
use crate::flavor::{Flavor, Kind};
use crate::session::SqlSession;
use crate::{Transport, catalog, checks, mariadb, switches};

pub struct SqlDatabase {
    name: String,
    identity: String,
    flavor: &'static Flavor,
    transport: Arc<dyn Transport>,
    pool: Pool<Connection>,
    timeouts: Arc<Timeouts>,
    context: Arc<Context>,
    /// Where a bare name is looked for, if the database tells.
    schema: Option<String>,
    packet_bytes: usize,
    /// On PostgreSQL: the snapshot that all readers share.
    exported: Mutex<Weak<ExportedSnapshot>>,
    /// Elsewhere: the connection that they share.
    one_snapshot: OneSnapshot,
    /// On MariaDB, once they have been asked for.
    grants: OnceLock<mariadb::Grants>,
}

impl SqlDatabase {
    /// `name` is for messages. The caller has reached the database once, to learn its `flavor`, so no login is retried.
    pub fn open(
        name: String,
        flavor: &'static Flavor,
        transport: Arc<dyn Transport>,
        timeouts: &Arc<Timeouts>,
        context: &Arc<Context>,
    ) -> Result<Self> {
        let of_pool = transport.clone();
        let pool = Pool::open(&Timeouts::default(), context, move || {
            Connection::set_up(of_pool.connect()?, flavor).map_err(ConnectFailure::Refused)
        })?;
        if flavor.kind == Kind::Sqlite {
            // A data source may name the file, so only the database itself can tell.
            for [file] in
                pool.with(|connection| ask(connection, "SELECT file FROM pragma_database_list WHERE file <> ''"))?
            {
                longshore_sqlite::add_to_footprint(file.as_ref(), context)?;
            }
        }
        let schema = flavor.current_schema.map(|sql| pool.with(|connection| ask(connection, sql))).transpose()?;
        let schema = schema.into_iter().flatten().map(|[name]| flavor.job_name(&name)).find(|name| !name.is_empty());
        let mut database = Self {
            identity: name.clone(),
            name,
            flavor,
            transport,
            packet_bytes: pool.with(|connection| Ok(connection.packet_bytes))?,
            pool,
            timeouts: timeouts.clone(),
            context: context.clone(),
            schema,
            exported: Mutex::default(),
            one_snapshot: OneSnapshot::new(context),
            grants: OnceLock::new(),
        };
        if let Some(place) = database.transport.place() {
            // A proxy at one address may lead two users to different servers.
            database.identity = database.server_name().map_or(database.name(), |server| format!("{place} on {server}"));
        }
        Ok(database)
    }

    pub fn flavor(&self) -> &'static Flavor {
        self.flavor
    }

    /// Lends a connection that is in no transaction of the job, for short queries.
    pub fn with_connection<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        self.pool.with(work)
    }

    fn session(&self, connection: Connection, stop: CancellationToken) -> SqlSession {
        SqlSession::new(connection, self.transport.clone(), stop)
    }

    /// A connection of the caller's own, after `statements`.
    fn connect(&self, statements: &[&str]) -> Result<Connection> {
        let mut connection = self.pool.take()?;
        let limit = self.timeouts.lock_timeout().and_then(|limit| self.flavor.lock_timeout_statement(limit));
        statements.iter().copied().chain(limit.as_deref()).try_for_each(|sql| connection.execute(sql))?;
        Ok(connection)
    }

    /// The same, in a transaction.
    fn take(&self, statements: &[&str]) -> Result<Connection> {
        let mut connection = self.connect(statements)?;
        connection.client.begin()?;
        Ok(connection)
    }

    /// The same, where it is mainly to read.
    fn take_for_reading(&self, statements: &[&str]) -> Result<Connection> {
        let mut connection = self.connect(statements)?;
        connection.client.begin_reading()?;
        Ok(connection)
    }

    /// SQLite has no schemas, so a dot is part of a name.
    fn place(&self, name: &TableName) -> TableName {
        match self.flavor.kind {
            Kind::Sqlite => TableName { schema: None, name: name.to_string() },
            _ => TableName { schema: name.schema.clone().or(self.schema.clone()), name: name.name.clone() },
        }
    }

    fn new_name(&self, name: &str) -> Result<String> {
        self.flavor.check_name(name)?;
        Ok(if name.starts_with(char::is_uppercase) { self.flavor.job_name(name) } else { name.to_owned() })
    }
}

impl Database for SqlDatabase {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn identity(&self) -> String {
        self.identity.clone()
    }

    fn lasting_identity(&self) -> String {
        self.transport.place().unwrap_or_else(|| self.name.clone())
    }

    fn dialect(&self) -> &dyn Dialect {
        self.flavor
    }

    fn versions(&self) -> Result<Versions> {
        self.ask_versions()
    }

    fn file(&self) -> Result<Option<PathBuf>> {
        if self.flavor.kind != Kind::Sqlite {
            return Ok(None);
        }
        // Unlike a SELECT, this needs no lock on the file. A database in memory has none.
        let attached = self.pool.with(|connection| ask(connection, "PRAGMA database_list"))?;
        let main = attached.into_iter().find(|[_, name, path]| name == "main" && !path.is_empty());
        Ok(main.map(|[_, _, path]| path.into()))
    }

    fn inspect(&self, look: &mut dyn FnMut(&mut dyn Reader) -> Result<()>) -> Result<()> {
        self.pool.with(|connection| {
            let outcome = look(connection);
            // psqlODBC streams a result inside a transaction, which a refused query leaves aborted.
            if outcome.is_err() && self.flavor.kind == Kind::Postgres {
                connection.execute("ROLLBACK")?;
            }
            Ok(outcome)
        })?
    }

    fn find_table(&self, name: &TableName) -> Result<Option<Table>> {
        let name = self.place(name);
        self.pool.with(|connection| {
            let mut all = connection.client.tables_like(name.schema.as_deref(), &name.name)?;
            let position = NameIndex::new(all.iter().map(|table| &table.id.name)).find(&name.name);
            position.map(|position| catalog::describe(connection, all.swap_remove(position))).transpose()
        })
    }

    fn tables(&self, schema: Option<&str>) -> Result<Vec<Listed>> {
        self.pool.with(|connection| {
            let mut tables = connection.client.tables(schema.or(self.schema.as_deref()))?;
            if self.flavor.kind == Kind::Postgres {
                let parts = ask(connection, sql!("postgres/partitions"))?.into_iter();
                let parts: HashSet<_> = parts.map(|[schema, name]| (Some(schema), name)).collect();
                tables.retain(|Listed { id, .. }| !parts.contains(&(id.schema.clone(), id.name.clone())));
            }
            Ok(tables)
        })
    }

    fn under_view(&self, view: &TableId) -> Result<Vec<TableId>> {
        match self.flavor.kind {
            Kind::Mariadb => self.pool.with(|connection| mariadb::under_view(connection, view)),
            _ => longshore_database::views::listed_under(self, view),
        }
    }

    fn design_table(&self, name: &TableName, columns: &[Column]) -> Result<Table> {
        self.flavor.check_writable()?;
        let design = |given: &Column| {
            let (declared, data_type) = self.flavor.declaration(given, &self.context)?;
            Ok(TableColumn::new(
                Column::new(self.new_name(&given.name)?, data_type).with_nullable(given.nullable),
                declared,
            ))
        };
        let TableName { schema, name } = self.place(name);
        Ok(Table::new(
            TableId { schema, name: self.new_name(&name)? },
            columns.iter().map(design).collect::<Result<_>>()?,
        ))
    }

    fn check_design(&self, table: &Table) -> Result<()> {
        if self.flavor.kind != Kind::Mariadb {
            return Ok(());
        }
        self.pool.with(|connection| mariadb::check_design(connection, table))
    }

    fn after_replace(&self, old: &Table, _new: &Table) -> Result<Vec<String>> {
        self.pool.with(|connection| catalog::grants(connection, &old.id))
    }

    /// The other databases see to it themselves, or take no value for an identity.
    fn advance_keys(&self, table: &Table, loaded: &[&TableColumn]) -> Result<Vec<String>> {
        let may_be_numbered = |own: &TableColumn| own.has_default && own.column.data_type.is_number();
        if self.flavor.kind != Kind::Postgres || !loaded.iter().any(|own| may_be_numbered(own)) {
            return Ok(Vec::new());
        }
        self.pool.with(|connection| catalog::advance_sequences(connection, &table.id, loaded))
    }

    fn source(self: Arc<Self>, select: Select) -> Result<Box<dyn Source>> {
        self.plan_source(select)
    }

    fn reference(self: Arc<Self>, select: Select, keys: &[ReferenceKey]) -> Result<Box<dyn Reference>> {
        let query = self.query(select)?;
        let readers = self.readers(&query, false);
        query.reference(keys, readers)
    }

    fn loader(self: Arc<Self>, table: &Table, columns: &[TableColumn], method: Method) -> Result<Arc<dyn Loader>> {
        self.transport.loader(self.clone(), table, columns, method)
    }

    fn check_values(&self, columns: &[TableColumn], values: &RecordBatch, faults: &mut Faults) -> Result<()> {
        checks::check_values(columns, values, self.flavor, faults)?;
        checks::check_sizes(columns, values, self.packet_bytes, faults);
        Ok(())
    }

    fn is_transactional(&self, table: &Table) -> Result<bool> {
        self.flavor.check_writable()?;
        if self.flavor.kind != Kind::Mariadb {
            return Ok(true);
        }
        self.pool.with(|connection| mariadb::is_transactional(connection, &table.id))
    }

    fn switches(&self, table: &Table, wanted: Switching) -> Result<Vec<Switch>> {
        self.pool.with(|connection| switches::of(connection, table, wanted))
    }

    fn renaming(&self) -> Option<&dyn Renaming> {
        (self.flavor.kind == Kind::Mariadb).then_some(self)
    }

    fn claims(&self) -> Option<&dyn Claims> {
        (self.flavor.kind == Kind::Mariadb).then_some(self)
    }

    fn begin(&self) -> Result<Box<dyn Session>> {
        Ok(Box::new(self.session(self.take(self.flavor.set_up_writer)?, self.context.cancel.clone())))
    }

    fn begin_unstoppable(&self) -> Result<Box<dyn Session>> {
        let mut connection = self.take(self.flavor.set_up_writer)?;
        connection.client.make_unstoppable();
        Ok(Box::new(self.session(connection, CancellationToken::new())))
    }
}
