//! Sessions that read, and what the catalog says of copying a table whole.

use std::sync::Arc;

use longshore_database::driver::postgres_catalog::{self, KEEP_SNAPSHOT, REFUSE_HIDDEN_ROWS};
use longshore_database::driver::{ReadSession, Reading, Relatives, RoundingColumn, Session, SharedSnapshot};
use longshore_database::{Query, Select, Table, TableColumn, TableId};
use longshore_model::Result;

use super::PostgresDatabase;
use crate::bound::UnpreparedReader;
use crate::extract;
use crate::session::PostgresSession;

const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

impl Reading for PostgresDatabase {
    fn read_session(&self) -> Result<Box<dyn ReadSession>> {
        Ok(Box::new(PostgresSession::new(self.server.begin(BEGIN)?, self.server.clone(), self.dialect.clone())))
    }

    fn shared_snapshot(self: Arc<Self>) -> Option<Arc<dyn SharedSnapshot>> {
        let snapshot = self.snapshot();
        snapshot.expect_adoption();
        Some(snapshot)
    }

    fn inheritance(&self) -> Result<Vec<[TableId; 2]>> {
        self.server
            .ask(|connection| postgres_catalog::inheritance(&mut UnpreparedReader(connection, &self.server.context)))
    }

    fn relatives(&self, table: &TableId) -> Result<Relatives> {
        self.server.ask(|connection| {
            postgres_catalog::relatives(&mut UnpreparedReader(connection, &self.server.context), table, &*self.dialect)
        })
    }

    fn rounding_columns(&self, table: &Table) -> Result<Vec<RoundingColumn>> {
        self.server.ask(|connection| {
            postgres_catalog::rounding_columns(
                &mut UnpreparedReader(connection, &self.server.context),
                table,
                &*self.dialect,
            )
        })
    }
}

impl ReadSession for PostgresSession {
    fn schemas(&mut self) -> Result<Vec<String>> {
        postgres_catalog::search_path(self)
    }

    fn describe(&mut self, select: &Select) -> Result<Vec<TableColumn>> {
        let described = extract::query_columns(&mut self.connection, select, &*self.dialect)?;
        Ok(select.table_columns().unwrap_or(described))
    }

    fn restart(&mut self) -> Result<()> {
        Ok(self
            .connection
            .script(&format!("SET client_encoding = 'UTF8'; SET extra_float_digits = 3; COMMIT; {BEGIN}"))?)
    }

    fn take_snapshot(&mut self) -> Result<bool> {
        self.connection.script(&format!("{KEEP_SNAPSHOT}; SELECT"))?;
        Ok(true)
    }

    fn refuse_hidden_rows(&mut self) -> Result<()> {
        self.execute(REFUSE_HIDDEN_ROWS)
    }

    fn check_columns(&mut self, query: &Query) -> Result<()> {
        extract::check_types(&mut self.connection, query)
    }
}
