//! Staging tables: ordinary, logged tables beside the one that is loaded.

mod exchange;
mod partition;
mod recipe;

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use exchange::{WAIT_BEFORE_WRITERS, briefly};
use longshore_database::catalog::{ask, filled};
use longshore_database::driver::{
    Attempt, Bound, Claims, Copying, Dialect, ROW_NUMBER, Reader, STAGING_PREFIX, Savepoint, Session, Staging, Swap,
    SwapRequest, quoted,
};
use longshore_database::{Table, TableColumn, TableId, column_list};
use longshore_model::{DataType, Result};
use tokio_postgres::types::Type;

use crate::connection::Server;
use crate::dialect::PostgresDialect;

/// The comment of every staging table. Runs of all releases must agree on it, since they drop no table without it.
const MARK: &str =
    "A staging table of Longshore, version 1. The next run or longshore clean drops it if it is abandoned.";
/// The backend of a killed run may go on with a statement for a moment.
const WAIT_TO_DROP: &str = "SET LOCAL lock_timeout = '10s'";

pub struct StagingTables {
    pub server: Arc<Server>,
    pub dialect: Arc<PostgresDialect>,
}

impl StagingTables {
    /// The statements that make `staging` with these definitions of columns and storage `options`, and mark and close it.
    fn create_with(
        &self,
        staging: &TableId,
        kind: &str,
        columns: &[String],
        options: &[String],
    ) -> Result<Vec<String>> {
        let name = self.dialect.table(staging);
        // Autovacuum would hold up the building of indexes.
        let options = [options, &["autovacuum_enabled = false".to_owned()]].concat().join(", ");
        let mut statements = vec![
            format!("CREATE {kind} {name} ({}) WITH ({options})", columns.join(", ")),
            format!("COMMENT ON TABLE {name} IS {}", quoted(MARK)),
        ];
        let parameters = [(&staging.schema as _, Type::TEXT)];
        for row in self.server.ask(|connection| Ok(connection.query(sql!("staging/default_grantees"), &parameters)?))? {
            statements.push(format!("REVOKE ALL ON {name} FROM {}", row.get::<&str>("grantee")?));
        }
        Ok(statements)
    }
}

impl Staging for StagingTables {
    fn free_connections(&self) -> Result<usize> {
        let row = self.server.ask(|connection| connection.query_one(sql!("staging/free_connections"), &[]))?;
        Ok(usize::try_from(row.get::<i64>("free")?).unwrap_or(0))
    }

    fn is_on_this_machine(&self) -> bool {
        self.server.is_on_this_machine()
    }

    fn obstacle(&self, schema: Option<&str>) -> Result<Option<String>> {
        let rows =
            self.server.ask(|connection| Ok(connection.query(sql!("staging/obstacle"), &[(&schema, Type::TEXT)])?))?;
        rows.first().map(|row| row.get("obstacle")).transpose()
    }

    fn runs_code(&self, table: &TableId) -> Result<bool> {
        let name = self.dialect.table(table);
        self.server
            .ask(|connection| connection.query_one(sql!("staging/runs_code"), &[(&name, Type::TEXT)]))?
            .get("runs_code")
    }

    fn alter(&self, session: &mut dyn Session, statement: &str) -> Result<()> {
        briefly(session, WAIT_BEFORE_WRITERS, |session| session.execute(statement))
    }

    fn create(&self, staging: &Table, _existing: Option<&TableId>) -> Result<Vec<String>> {
        let definition = |own: &TableColumn| format!("{} {}", self.dialect.quote(&own.column.name), own.sql_type);
        self.create_with(&staging.id, "TABLE", &Vec::from_iter(staging.columns.iter().map(definition)), &[])
    }

    fn swap(&self, request: &SwapRequest<'_>) -> Result<Result<Swap, Option<String>>> {
        Ok(recipe::plan(self, request)?.map_err(Some))
    }

    fn copy_obstacle(&self, _table: &Table) -> Result<Option<String>> {
        Ok(Some("to copy staged rows takes as long as to write them once".to_owned()))
    }

    fn insert_select(&self, table: &TableId, staging: &TableId, columns: &[TableColumn], how: Copying) -> String {
        let dialect = &*self.dialect;
        let table = dialect.table(table);
        let staging = dialect.table(staging);
        let list = column_list(dialect, columns);
        let order = if how.is_in_order { format!(" ORDER BY {}", dialect.quote(ROW_NUMBER)) } else { String::new() };
        format!("INSERT INTO {table} ({list}) OVERRIDING SYSTEM VALUE SELECT {list} FROM {staging}{order}")
    }

    fn copy(&self, session: &mut dyn Session, statement: &str, count: u64) -> Result<bool> {
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let once = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)?;
        session.savepoint(Savepoint::Set)?;
        let attempt = session.execute_rows(&Bound::plain(statement), &once)?;
        let is_whole = matches!(attempt, Attempt::Inserted(stored) if stored == count);
        session.savepoint(if is_whole { Savepoint::Keep } else { Savepoint::Undo }).map(|()| is_whole)
    }
}

impl Claims for StagingTables {
    fn claim(&self, run: u64, session: &mut dyn Session) -> Result<Box<dyn Send>> {
        session.execute(&format!("SELECT pg_advisory_lock_shared(({})::bigint)", run.cast_signed()))?;
        Ok(Box::new(()))
    }

    fn marked(&self, reader: &mut dyn Reader) -> Result<Vec<TableId>> {
        let pattern = self.dialect.literal(DataType::Text, &format!("{}%", STAGING_PREFIX.replace('_', "\\_")))?;
        let rows = ask(reader, &filled(sql!("staging/marked"), &[pattern, quoted(MARK)]))?;
        Ok(rows.into_iter().map(|[schema, name]| TableId { schema: Some(schema), name }).collect())
    }

    fn drop_unclaimed(&self, session: &mut dyn Session, staging: &TableId, run: u64) -> Result<bool> {
        let question = format!("SELECT pg_try_advisory_xact_lock(({})::bigint)::text", run.cast_signed());
        if ask(session, &question)? != [["true"]] {
            return Ok(false);
        }
        session.execute(WAIT_TO_DROP)?;
        session.execute(&self.dialect.drop_staging(staging)).map(|()| true)
    }
}
