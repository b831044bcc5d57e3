//! One database on a server of MySQL or MariaDB.

use std::sync::Arc;

use longshore_database::driver::{ConnectFailure, Inserter, Loader, Timeouts};
use longshore_database::{Method, Table, TableColumn};
use longshore_dialects::{Client, SqlDatabase, SqlSession, Transport};
use longshore_model::Result;
use longshore_model::context::Context;
use parking_lot::Mutex;

use crate::connection::Connection;
use crate::settings::Settings;
use crate::write;

struct MysqlTransport {
    settings: Arc<Settings>,
    timeouts: Arc<Timeouts>,
    context: Arc<Context>,
    /// The connection that told which product the server is, until it is wanted.
    first: Mutex<Option<Connection>>,
}

pub fn open(settings: Settings, timeouts: &Arc<Timeouts>, context: &Arc<Context>) -> Result<SqlDatabase> {
    let settings = Arc::new(settings);
    let first = timeouts.first_connection(context, || Connection::open(&settings, timeouts, context))?;
    let flavor = first.flavor;
    let name = settings.name.clone();
    let first = Mutex::new(Some(first));
    let transport = MysqlTransport { settings, timeouts: timeouts.clone(), context: context.clone(), first };
    SqlDatabase::open(name, flavor, Arc::new(transport), timeouts, context)
}

impl Transport for MysqlTransport {
    fn label(&self) -> &'static str {
        "MySQL's protocol"
    }

    fn driver(&self) -> Result<Option<String>> {
        Ok(Some("Longshore's own".to_owned()))
    }

    fn place(&self) -> Option<String> {
        Some(self.settings.place())
    }

    fn connect(&self) -> Result<Box<dyn Client>, ConnectFailure> {
        let first = self.first.lock().take();
        Ok(Box::new(first.map_or_else(|| Connection::open(&self.settings, &self.timeouts, &self.context), Ok)?))
    }

    fn loader(
        &self,
        database: Arc<SqlDatabase>,
        table: &Table,
        columns: &[TableColumn],
        method: Method,
    ) -> Result<Arc<dyn Loader>> {
        write::loader(database, table, columns, method)
    }

    fn inserter<'a>(
        &self,
        session: &'a mut SqlSession,
        table: &Table,
        columns: &[TableColumn],
        method: Method,
    ) -> Result<Box<dyn Inserter + 'a>> {
        write::inserter(session, table, columns, method)
    }
}
