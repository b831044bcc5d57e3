//! One Oracle database, for the length of one job.

use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_database::array::ArrayLoader;
use longshore_database::catalog::ask;
use longshore_database::driver::{ConnectFailure, Database, Dialect, Loader, Session, Switch, Switching, Timeouts};
use longshore_database::pool::Pool;
use longshore_database::{Listed, Method, Query, Relation, Select, Table, TableColumn, TableId, TableName};
use longshore_model::connector::Source;
use longshore_model::context::{CancellationToken, Context};
use longshore_model::reference::{Reference, ReferenceKey};
use longshore_model::rejects::Faults;
use longshore_model::{Column, Error, Result, names};

use crate::charset::Charset;
use crate::connection::Connection;
use crate::dialect::{OracleDialect, job_name};
use crate::link::{Failure, Link};
use crate::read::{self, Snapshot};
use crate::session::OracleSession;
use crate::{catalog, switches, types, values};

const MAX_COLUMNS: usize = 1000;
const PROFILE: &str = "SELECT SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'), value FROM nls_database_parameters \
                       WHERE parameter = 'NLS_CHARACTERSET'";

pub struct OracleDatabase {
    name: String,
    pool: Arc<Pool<Connection>>,
    snapshot: Arc<Snapshot>,
    timeouts: Arc<Timeouts>,
    context: Arc<Context>,
    /// Where a bare name is looked for.
    schema: String,
    charset: Charset,
    version: (u32, u32),
}

impl OracleDatabase {
    pub fn open(
        name: String,
        timeouts: &Arc<Timeouts>,
        context: &Arc<Context>,
        connect: impl Fn() -> Result<Box<dyn Link>, ConnectFailure> + Send + Sync + 'static,
    ) -> Result<Arc<dyn Database>> {
        let job = context.clone();
        let connect = move || Connection::new(connect()?, &job).map_err(ConnectFailure::Refused);
        let pool = Arc::new(Pool::open(timeouts, context, connect)?);
        let (profile, version) =
            pool.with(|connection| Ok((ask(connection, PROFILE)?.pop(), connection.link.version()?)))?;
        let [schema, charset] = profile.ok_or_else(|| Error::new("the server does not name its character set"))?;
        let (schema, charset, snapshot) = (job_name(&schema), Charset::new(&charset), Snapshot::new(&pool, context));
        let (timeouts, context) = (timeouts.clone(), context.clone());
        Ok(Arc::new(Self { name, pool, snapshot, timeouts, context, schema, charset, version }))
    }

    fn schema(&self, named: Option<&str>) -> Result<String> {
        match named.filter(|named| *named != self.schema) {
            Some(named) => self.pool.with(|connection| Ok(catalog::find_schema(connection, named)))?,
            None => Ok(self.schema.clone()),
        }
    }

    fn has_identities(&self) -> bool {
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
                described.iter().map(types::column).collect::<Result<_>>().map_err(|e| e.at("query"))?
            }
        };
        Query::new(self.clone(), select, columns)
    }

    fn session(&self, stop: CancellationToken) -> Result<Box<dyn Session>> {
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
        self.name.to_lowercase()
    }

    fn dialect(&self) -> &dyn Dialect {
        &OracleDialect
    }

    fn find_table(&self, name: &TableName) -> Result<Option<Table>> {
        let schema = self.schema(name.schema.as_deref())?;
        self.pool.with(|connection| {
            let found = catalog::find(connection, &schema, &name.name)?;
            found.map(|found| catalog::describe(connection, found, self.has_identities())).transpose()
        })
    }

    fn tables(&self, schema: Option<&str>) -> Result<Vec<Listed>> {
        let schema = self.schema(schema)?;
        self.pool.with(|connection| catalog::tables(connection, &schema))
    }

    fn design_table(&self, name: &TableName, columns: &[Column]) -> Result<Table> {
        if columns.len() > MAX_COLUMNS {
            return Err(Error::new(format!("there are {} columns, and Oracle allows {MAX_COLUMNS}", columns.len()))
                .help("leave some out with `drop`"));
        }
        let design = |given: &Column| {
            let column = Column { name: self.new_name(&given.name)?, native: None, ..given.clone() };
            Ok(TableColumn::new(column, types::declaration(given, self.version >= (23, 0))))
        };
        let id = TableId { schema: Some(self.schema(name.schema.as_deref())?), name: self.new_name(&name.name)? };
        Ok(Table::new(id, columns.iter().map(design).collect::<Result<_>>()?))
    }

    fn after_replace(&self, old: &Table, new: &Table) -> Result<Vec<String>> {
        self.pool.with(|connection| catalog::after_replace(connection, old, new))
    }

    fn advance_keys(&self, table: &Table, loaded: &[&TableColumn]) -> Result<Vec<String>> {
        if !self.has_identities() || !loaded.iter().any(|column| column.has_default) {
            return Ok(Vec::new());
        }
        let mut identities = self.pool.with(|connection| catalog::identities(connection, &table.id))?;
        identities.retain(|(name, _)| loaded.iter().any(|own| own.column.name == *name && !own.is_generated));
        let restart = |(name, words): &(String, String)| {
            let (table, column) = (OracleDialect.table(&table.id), OracleDialect.quote(name));
            format!("ALTER TABLE {table} MODIFY ({column} {words} (START WITH LIMIT VALUE))")
        };
        Ok(identities.iter().map(restart).collect())
    }

    fn source(self: Arc<Self>, select: Select) -> Result<Box<dyn Source>> {
        let (query, count) = (self.query(select)?, self.context.limits.partitions);
        let (division, words) = read::division(&query, count)?.unzip();
        let path =
            words.map_or("array fetch, in one stream".into(), |words| format!("array fetch at one SCN, {words}"));
        let readers = self.snapshot.claim(division.is_none());
        Ok(query.source(path, division, readers))
    }

    fn reference(self: Arc<Self>, select: Select, keys: &[ReferenceKey]) -> Result<Box<dyn Reference>> {
        self.query(select)?.reference(keys, self.snapshot.claim(false))
    }

    fn loader(self: Arc<Self>, table: &Table, columns: &[TableColumn], _: Method) -> Result<Arc<dyn Loader>> {
        let statement = OracleDialect.insert(&table.id, columns, false);
        Ok(ArrayLoader::checking(&(self as _), columns, "array INSERT", [statement]))
    }

    fn check_values(&self, columns: &[TableColumn], values: &RecordBatch, faults: &mut Faults) -> Result<()> {
        values::check(columns, values, &self.charset, faults)
    }

    fn switches(&self, table: &Table, wanted: Switching) -> Result<Vec<Switch>> {
        self.pool.with(|connection| switches::of(connection, &table.id, wanted))
    }

    fn begin(&self) -> Result<Box<dyn Session>> {
        self.session(self.context.cancel.clone())
    }

    fn begin_unstoppable(&self) -> Result<Box<dyn Session>> {
        self.session(CancellationToken::new())
    }
}
