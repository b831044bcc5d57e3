//! Sessions that read, and what the catalog says of copying a table whole.

use longshore_database::catalog::{ask, filled};
use longshore_database::driver::{ReadSession, Reading, Session, TemporaryTable, generated_names, quoted};
use longshore_database::{Select, Table, TableColumn, TableId};
use longshore_model::Result;
use longshore_model::connector::CommitFailure;

use super::OracleDatabase;
use crate::dialect::{OracleDialect, job_name};
use crate::session::OracleSession;
use crate::{catalog, types};

impl Reading for OracleDatabase {
    fn read_session(&self) -> Result<Box<dyn ReadSession>> {
        Ok(self.session(self.context.cancel.clone())?)
    }

    fn readers_share_a_moment(&self) -> bool {
        self.snapshot.has_scn()
    }

    fn server_name(&self) -> Option<String> {
        let [name, _session] = self.pool.with(|connection| ask(connection, sql!("session"))).ok()?.pop()?;
        Some(name)
    }

    fn check_described(&self, columns: &mut [TableColumn]) -> Result<()> {
        self.charset.mark_national(columns);
        self.check_readable(columns)
    }

    fn temporary_tables(&self, names: &[String]) -> Result<Vec<TemporaryTable>> {
        let mut tables = Vec::new();
        // That is the longest list that Oracle takes.
        for names in names.chunks(1000) {
            let list = names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
            let sql = format!(
                "SELECT table_name, duration FROM all_tables WHERE duration IS NOT NULL AND LOWER(table_name) IN ({list})"
            );
            for [name, duration] in self.pool.with(|connection| ask(connection, &sql))? {
                tables.push(TemporaryTable {
                    name: job_name(&name),
                    is_emptied_by_commit: duration == "SYS$TRANSACTION",
                });
            }
        }
        Ok(tables)
    }

    fn narrowed_tables(&self) -> Result<Vec<TableId>> {
        let rows = self.pool.with(|connection| ask(connection, &filled(sql!("narrowed"), &[])))?;
        Ok(rows.iter().map(|[owner, name]| catalog::id(owner, name)).collect())
    }

    fn computed_columns(&self, table: &Table) -> Result<Vec<String>> {
        let mut computed = generated_names(table);
        if self.is_12_or_later() {
            let identities = self.pool.with(|connection| catalog::identities(connection, &table.id))?;
            computed.retain(|name| identities.iter().all(|(identity, _)| identity != name));
        }
        Ok(computed)
    }
}

impl ReadSession for OracleSession {
    /// In the user's own schema a bare name may also be a public synonym, which a schema before it would rule out.
    fn schemas(&mut self) -> Result<Vec<String>> {
        let rows = ask(self, "SELECT SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'), USER FROM dual")?;
        Ok(rows.iter().filter(|[schema, user]| schema != user).map(|[schema, _]| job_name(schema)).collect())
    }

    fn describe(&mut self, select: &Select) -> Result<Vec<TableColumn>> {
        let described = self.connection.link.describe(&select.unordered(&OracleDialect, "*", Some("1 = 0")))?;
        select.table_columns().map_or_else(|| described.iter().map(types::column).collect(), Ok)
    }

    fn restart(&mut self) -> Result<()> {
        self.checkpoint().map_err(|(CommitFailure::NotCommitted(error) | CommitFailure::Unknown(error))| error)
    }

    fn take_snapshot(&mut self) -> Result<bool> {
        self.execute("SET TRANSACTION READ ONLY")?;
        Ok(true)
    }
}
