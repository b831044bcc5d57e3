//! What the server and the driver are.

use longshore_database::catalog::ask;
use longshore_database::driver::Versions;
use longshore_model::{Error, Result};

use super::OdbcDatabase;
use crate::failure::Failure;
use crate::flavor::Kind;

impl OdbcDatabase {
    /// odbc-api does not give a driver's version, so its file stands for it. Many have the version in that name.
    pub(super) fn ask_versions(&self) -> Result<Versions> {
        let library = self.login.library(odbc_api::environment().map_err(Error::new)?);
        let driver = (!library.is_empty()).then(|| format!("ODBC, {library}"));
        let product = self.pool.with(|connection| {
            Ok(connection.handle.call(|handle| handle.database_management_system_name().map_err(Failure::from))?)
        })?;
        let query = match self.flavor.kind {
            Kind::Postgres => Some("SELECT current_setting('server_version')"),
            Kind::Mariadb => Some("SELECT VERSION()"),
            Kind::Sqlite => Some("SELECT sqlite_version()"),
            Kind::SqlServer => Some("SELECT CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(128))"),
            Kind::Db2 => Some("SELECT service_level FROM sysibmadm.env_inst_info"),
            Kind::Standard => None,
        };
        // A user may lack the right to ask, and the product's name is still worth having.
        let version = query.and_then(|query| self.pool.with(|connection| ask(connection, query)).ok()?.pop());
        let server = match version {
            Some([version]) => format!("{product} {version}"),
            None => product,
        };
        Ok(Versions { server: Some(server), driver })
    }
}
