//! What the server and the driver are.

use longshore_database::catalog::ask;
use longshore_database::driver::Versions;
use longshore_model::Result;

use super::SqlDatabase;
use crate::flavor::Kind;

impl SqlDatabase {
    pub(super) fn ask_versions(&self) -> Result<Versions> {
        let driver = self.transport.driver()?;
        let product = self.pool.with(|connection| connection.client.product())?;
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
