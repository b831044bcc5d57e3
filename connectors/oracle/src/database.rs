//! One Oracle database, for the length of one job.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use longshore_database::array::ArrayLoader;
use longshore_database::catalog::ask;
use longshore_database::driver::{
    Claims, ConnectFailure, Database, Dialect, Keyed, Loader, OneSnapshot, Reader, Renaming, Session, Staging, Switch,
    Switching, Timeouts, Versions,
};
use longshore_database::pool::Pool;
use longshore_database::{Listed, Method, Query, Readers, Relation, Select, Table, TableColumn, TableId, TableName};
use longshore_model::connector::Source;
use longshore_model::context::{CancellationToken, Context};
use longshore_model::reference::{Reference, ReferenceKey};
use longshore_model::rejects::Faults;
use longshore_model::{Column, DataType, Error, Result, names};

use crate::charset::Charset;
use crate::connection::Connection;
use crate::dialect::{OracleDialect, job_name};
use crate::link::{Failure, Link};
use crate::read::{self, Snapshot};
use crate::session::OracleSession;
use crate::{catalog, switches, types, values};

pub mod keys;
mod reading;
mod renaming;
mod staging;

const MAX_COLUMNS: usize = 1000;
const PROFILE: &str = "SELECT SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'), \
                       MAX(CASE parameter WHEN 'NLS_CHARACTERSET' THEN value END), \
                       MAX(CASE parameter WHEN 'NLS_NCHAR_CHARACTERSET' THEN value END) FROM nls_database_parameters";

pub struct OracleDatabase {
    name: String,
    /// Where the URL says that its alias is defined.
    config_dir: Option<PathBuf>,
    pool: Arc<Pool<Connection>>,
    snapshot: Arc<Snapshot>,
    /// For a user who may not read at an SCN.
    one_snapshot: OneSnapshot,
    timeouts: Arc<Timeouts>,
    context: Arc<Context>,
    /// Where a bare name is looked for.
    schema: String,
    charset: Charset,
    /// The national character set, if the driver cannot read it.
    unreadable_charset: Option<String>,
    version: (u32, u32),
}

impl OracleDatabase {
    pub fn open(
        name: String,
        config_dir: Option<PathBuf>,
        timeouts: &Arc<Timeouts>,
        context: &Arc<Context>,
        connect: impl Fn() -> Result<Box<dyn Link>, ConnectFailure> + Send + Sync + 'static,
    ) -> Result<Arc<dyn Database>> {
        let job = context.clone();
        let shared_charset = Arc::new(OnceLock::new());
        let of_connections = shared_charset.clone();
        let connect = move || Connection::new(connect()?, &job, &of_connections).map_err(ConnectFailure::Refused);
        let pool = Arc::new(Pool::open(timeouts, context, connect)?);
        let (profile, version, quirks) = pool.with(|connection| {
            Ok((ask(connection, PROFILE)?.pop(), connection.link.version()?, connection.link.quirks()))
        })?;
        let [schema, charset, national] =
            profile.ok_or_else(|| Error::new("the server does not name its character set"))?;
        Ok(Arc::new(Self {
            name,
            config_dir,
            snapshot: Snapshot::new(&pool),
            one_snapshot: OneSnapshot::new(context),
            pool,
            timeouts: timeouts.clone(),
            context: context.clone(),
            schema: job_name(&schema),
            charset: shared_charset.get_or_init(|| Charset::new(&charset)).clone(),
            unreadable_charset: (quirks.reads_only_utf16 && national != "AL16UTF16").then_some(national),
            version,
        }))
    }

    fn schema(&self, named: Option<&str>) -> Result<String> {
        match named.filter(|named| *named != self.schema) {
            Some(named) => self.pool.with(|connection| Ok(catalog::find_schema(connection, named)))?,
            None => Ok(self.schema.clone()),
        }
    }

    fn is_12_or_later(&self) -> bool {
        self.version >= (12, 1)
    }

    /// From 12.2 on, that is up to the setting COMPATIBLE, which a user may not read.
    fn has_long_names(&self) -> Result<bool> {
        const NAME_TOO_LONG: u32 = 972;
        let probe = format!("SELECT 1 AS {} FROM dual WHERE 1 = 0", "a".repeat(31));
        Ok(self.version >= (12, 2)
            && self.pool.with(|connection| match connection.link.describe(&probe) {
                Err(Failure::Server(NAME_TOO_LONG, _)) => Ok(false),
                other => Ok(other.map(|_| true)?),
            })?)
    }

    /// A plain name in capitals is the same name to Oracle as one in small letters.
    fn new_name(&self, name: &str) -> Result<String> {
        let most = if name.len() > 30 && !self.has_long_names()? { 30 } else { 128 };
        if !(1..=most).contains(&name.len()) || name.contains(['"', '\0']) {
            return Err(Error::new(format!("Oracle does not allow the name {}", names::quote_value(name)))
                .help(format!("a name has up to {most} bytes and no double quote; use `rename`, or another `table`")));
        }
        Ok(if name.starts_with(char::is_uppercase) { job_name(name) } else { name.to_owned() })
    }

    fn query(self: &Arc<Self>, select: Select) -> Result<Query> {
        let option = select.last_option();
        let probe = select.unordered(&OracleDialect, "*", Some("1 = 0"));
        let described = self.pool.with(|connection| Ok(connection.link.describe(&probe)))?;
        let described = described.map_err(|failure| Error::from(failure).at(option))?;
        let columns = match &select.from {
            Relation::Table(table) => table.columns.clone(),
            Relation::Query(_) => {
                let columns = described.iter().map(types::column).collect::<Result<Vec<_>>>();
                let mut columns = columns.map_err(|e| e.at("query"))?;
                self.charset.mark_national(&mut columns);
                columns
            }
        };
        self.check_readable(&columns).map_err(|error| error.at(select.option()))?;
        Query::new(self.clone(), select, columns)
    }

    fn check_readable(&self, columns: &[TableColumn]) -> Result<()> {
        let national = columns.iter().find(|column| types::is_national(column));
        let Some((column, charset)) = national.zip(self.unreadable_charset.as_ref()) else { return Ok(()) };
        let name = &column.column.name;
        Err(Error::new(format!("the thin driver cannot read {name:?}, whose national character set is {charset}"))
            .help("add ?driver=oci to the URL, or use a query or a view that converts the column with TO_CHAR"))
    }

    fn readers(self: &Arc<Self>, query: &Query, is_one_statement: bool) -> Arc<dyn Readers> {
        self.one_snapshot.claim(self.clone(), self.snapshot.claim(is_one_statement), &query.select, is_one_statement)
    }

    fn session(&self, stop: CancellationToken) -> Result<Box<OracleSession>> {
        let mut connection = self.pool.take()?;
        connection.prepare_to_write(self.timeouts.lock_timeout())?;
        Ok(Box::new(OracleSession { connection, stop }))
    }
}

impl Database for OracleDatabase {
    fn name(&self) -> String {
        self.name.clone()
    }

    /// Nothing that every user may read tells two servers apart for sure, and mistaking them would misplace rows.
    fn identity(&self) -> String {
        match &self.config_dir {
            Some(folder) => format!("{}?config_dir={}", self.lasting_identity(), folder.display()),
            None => self.lasting_identity(),
        }
    }

    /// The folder of the aliases may move between runs.
    fn lasting_identity(&self) -> String {
        self.name.to_lowercase()
    }

    fn dialect(&self) -> &dyn Dialect {
        &OracleDialect
    }

    fn versions(&self) -> Result<Versions> {
        let (major, minor) = self.version;
        let driver = self.pool.with(|connection| Ok(connection.link.driver()?))?;
        Ok(Versions { server: Some(format!("Oracle {major}.{minor}")), driver: Some(driver) })
    }

    fn inspect(&self, look: &mut dyn FnMut(&mut dyn Reader) -> Result<()>) -> Result<()> {
        self.pool.with(|connection| Ok(look(connection)))?
    }

    fn find_table(&self, name: &TableName) -> Result<Option<Table>> {
        let schema = self.schema(name.schema.as_deref())?;
        self.pool.with(|connection| {
            let Some(found) = catalog::find(connection, &schema, &name.name, name.schema.is_none())? else {
                return Ok(None);
            };
            let mut table = catalog::describe(connection, found, self.is_12_or_later())?;
            self.charset.mark_national(&mut table.columns);
            Ok(Some(table))
        })
    }

    fn tables(&self, schema: Option<&str>) -> Result<Vec<Listed>> {
        let schema = self.schema(schema)?;
        let tables = self.pool.with(|connection| catalog::tables(connection, &schema))?;
        // A temporary table has no rows to copy.
        let lasting = tables.into_iter().filter(|table| !table.is_temporary);
        Ok(lasting.map(|table| Listed { id: table.id, is_view: table.is_view }).collect())
    }

    fn design_table(&self, name: &TableName, columns: &[Column]) -> Result<Table> {
        if columns.len() > MAX_COLUMNS {
            return Err(Error::new(format!("there are {} columns, and Oracle allows {MAX_COLUMNS}", columns.len()))
                .help("leave some out with `drop`"));
        }
        let design = |given: &Column| {
            // A value that is empty in the source is NULL here.
            let nullable = given.nullable || given.data_type.is_text() || given.data_type == DataType::Binary;
            let column = Column { name: self.new_name(&given.name)?, native: None, nullable, ..given.clone() };
            Ok(TableColumn::new(column, types::declaration(given, self.version >= (23, 0))))
        };
        let id = TableId { schema: Some(self.schema(name.schema.as_deref())?), name: self.new_name(&name.name)? };
        let table = Table::new(id, columns.iter().map(design).collect::<Result<_>>()?);
        let mut seen = HashSet::new();
        if let Some(name) = table.names().find(|name| !seen.insert(*name)) {
            return Err(
                Error::new(format!("two columns would both be {name:?} in Oracle")).help("`rename` one of them")
            );
        }
        Ok(table)
    }

    fn check_design(&self, table: &Table) -> Result<()> {
        keys::check(table, &self.charset, &|query| self.pool.with(|connection| keys::single_value(connection, query)))
    }

    fn after_replace(&self, old: &Table, new: &Table) -> Result<Vec<String>> {
        self.pool.with(|connection| catalog::after_replace(connection, old, new))
    }

    fn advance_keys(&self, table: &Table, loaded: &[&TableColumn]) -> Result<Vec<String>> {
        if !self.is_12_or_later() || !loaded.iter().any(|column| column.has_default) {
            return Ok(Vec::new());
        }
        let mut identities = self.pool.with(|connection| catalog::identities(connection, &table.id))?;
        identities.retain(|(name, _)| loaded.iter().any(|own| own.column.name == *name && !own.is_generated));
        let restart = |(name, words): &(String, String)| {
            let table = OracleDialect.table(&table.id);
            let column = OracleDialect.quote(name);
            format!("ALTER TABLE {table} MODIFY ({column} {words} (START WITH LIMIT VALUE))")
        };
        Ok(identities.iter().map(restart).collect())
    }

    fn source(self: Arc<Self>, select: Select) -> Result<Box<dyn Source>> {
        let query = self.query(select)?;
        let count = self.context.limits.partitions;
        let (division, words) = read::division(&query, count)?.unzip();
        let path =
            words.map_or("array fetch, in one stream".into(), |words| format!("array fetch at one SCN, {words}"));
        let readers = self.readers(&query, division.is_none());
        Ok(query.source(path, division, readers))
    }

    fn reference(self: Arc<Self>, select: Select, keys: &[ReferenceKey]) -> Result<Box<dyn Reference>> {
        let query = self.query(select)?;
        let readers = self.readers(&query, false);
        query.reference(keys, readers)
    }

    fn loader(self: Arc<Self>, table: &Table, columns: &[TableColumn], _: Method) -> Result<Arc<dyn Loader>> {
        let statement = OracleDialect.insert(&table.id, columns, false);
        Ok(ArrayLoader::checking(&(self as _), columns, "array INSERT", [statement]))
    }

    /// Keyed methods bind arrays, and read the stored values to compare them.
    fn staged_loader(&self, keyed: &Keyed) -> Result<Option<Arc<dyn Loader>>> {
        self.check_readable(&keyed.columns).map(|()| None)
    }

    fn check_values(&self, columns: &[TableColumn], values: &RecordBatch, faults: &mut Faults) -> Result<()> {
        values::check(columns, values, &self.charset, faults)
    }

    fn switches(&self, table: &Table, wanted: Switching) -> Result<Vec<Switch>> {
        self.pool.with(|connection| switches::of(connection, &table.id, wanted))
    }

    fn staging(&self) -> Option<&dyn Staging> {
        Some(self)
    }

    fn renaming(&self) -> Option<&dyn Renaming> {
        Some(self)
    }

    fn claims(&self) -> Option<&dyn Claims> {
        Some(self)
    }

    fn begin(&self) -> Result<Box<dyn Session>> {
        Ok(self.session(self.context.cancel.clone())?)
    }

    fn begin_unstoppable(&self) -> Result<Box<dyn Session>> {
        Ok(self.session(CancellationToken::new())?)
    }
}
