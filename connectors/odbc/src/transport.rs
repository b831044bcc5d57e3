//! One database behind an ODBC driver.

use std::sync::Arc;

use longshore_database::array::ArrayLoader;
use longshore_database::driver::{ConnectFailure, Dialect, Loader, Timeouts};
use longshore_database::{Method, Table, TableColumn};
use longshore_dialects::{Client, Flavor, Kind, SqlDatabase, Transport};
use longshore_model::context::Context;
use longshore_model::{Error, Result};

use crate::calls;
use crate::connection::Connection;
use crate::failure::Failure;
use crate::login::Login;

struct OdbcTransport {
    login: Login,
    flavor: &'static Flavor,
    holds_whole_results: bool,
    timeouts: Arc<Timeouts>,
    context: Arc<Context>,
}

pub fn open(login: Login, timeouts: &Arc<Timeouts>, context: &Arc<Context>) -> Result<SqlDatabase> {
    // The first connection only tells which database this is, and so which settings the others need.
    let ask = || login.connect(timeouts, |first| (flavor_of(&first), calls::driver_version(first)));
    let (flavor, version) = timeouts.first_connection(context, ask)?;
    let flavor = flavor?;
    // MariaDB's driver streams from this version on, and all of MySQL's that can log in have a higher one.
    let version: Vec<u32> = version.split('.').filter_map(|number| number.parse().ok()).collect();
    let holds_whole_results = flavor.kind == Kind::Mariadb && version[..] < [3, 1, 17][..];
    let name = login.name();
    let login = login.with_defaults(flavor.settings).with_fixed(flavor.fixed_settings);
    let transport =
        OdbcTransport { login, flavor, holds_whole_results, timeouts: timeouts.clone(), context: context.clone() };
    SqlDatabase::open(name, flavor, Arc::new(transport), timeouts, context)
}

fn flavor_of(connection: &odbc_api::Connection<'_>) -> Result<&'static Flavor, Failure> {
    let system = connection.database_management_system_name()?;
    Ok(if calls::needs_utf16(connection)? { Flavor::of_utf16_driver(&system) } else { Flavor::of(&system) })
}

impl Transport for OdbcTransport {
    fn label(&self) -> &'static str {
        "ODBC"
    }

    /// odbc-api does not give a driver's version, so its file stands for it. Many have the version in that name.
    fn driver(&self) -> Result<Option<String>> {
        let library = self.login.library(odbc_api::environment().map_err(Error::new)?);
        Ok((!library.is_empty()).then(|| format!("ODBC, {library}")))
    }

    fn holds_whole_results(&self) -> bool {
        self.holds_whole_results
    }

    fn connect(&self) -> Result<Box<dyn Client>, ConnectFailure> {
        // SQLite's driver waits for locks by itself.
        let wait = self.timeouts.lock_timeout().filter(|_| self.flavor.kind == Kind::Sqlite);
        let wait = wait.map(|wait| wait.as_millis().to_string());
        let login = self.login.clone().with_defaults(wait.as_deref().map(|wait| ("Timeout", wait)).as_slice());
        Ok(Box::new(Connection::open(&login, self.flavor, &self.timeouts, &self.context)?))
    }

    fn loader(
        &self,
        database: Arc<SqlDatabase>,
        table: &Table,
        columns: &[TableColumn],
        _: Method,
    ) -> Result<Arc<dyn Loader>> {
        let statement = self.flavor.insert(&table.id, columns, false);
        Ok(ArrayLoader::checking(&(database as _), columns, "INSERT, with an array for each column", [statement]))
    }
}
