//! Staging tables, which stand in the user's own schema. One INSERT SELECT publishes their rows.

use longshore_database::catalog::{ask, filled};
use longshore_database::driver::{
    Claims, Copying, Database, Dialect, ROW_NUMBER, Reader, STAGING_PREFIX, Savepoint, Session, Staging,
    first_obstacle, staging_name,
};
use longshore_database::{Table, TableColumn, TableId, column_list};
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};

use super::OracleDatabase;
use crate::catalog;
use crate::dialect::{OracleDialect, catalog_constant};
use crate::link::Failure;
use crate::session::OracleSession;

/// An ordinary user may not see the limit. A writer that gets no session leaves its share to the others.
const FREE_SESSIONS: usize = 16;
const NO_SUCH_TABLE: u32 = 942;

impl OracleDatabase {
    /// Whether the user can make a second table of any size in `schema`.
    pub(super) fn has_room_in(&self, schema: &str) -> Result<bool> {
        let query = filled(sql!("room"), &[catalog_constant(schema)]);
        Ok(!self.pool.with(|connection| ask::<1>(connection, &query))?.is_empty())
    }

    pub(super) fn has_triggers(&self, table: &TableId) -> Result<bool> {
        let query = "SELECT trigger_name FROM all_triggers WHERE table_owner = $1 AND table_name = $2";
        Ok(!self.pool.with(|connection| catalog::about::<1>(connection, query, table))?.is_empty())
    }

    fn claim_table(&self, run: u64) -> TableId {
        TableId { schema: Some(self.schema.clone()), name: staging_name(run, 0) }
    }
}

impl Staging for OracleDatabase {
    fn free_connections(&self) -> Result<usize> {
        Ok(FREE_SESSIONS)
    }

    fn schema_for(&self, _table: &TableId) -> Option<String> {
        Some(self.schema.clone())
    }

    /// SQL cannot copy a LONG, and the staging table has the table's NOT NULL without what would fill it in.
    fn can_stage(&self, table: &Table, own: &TableColumn) -> bool {
        let is_filled_in = table.has_before_trigger || table.default_on_null.contains(&own.column.name);
        !own.sql_type.starts_with("LONG") && (own.column.nullable || !is_filled_in)
    }

    fn row_number_type(&self) -> &'static str {
        "NUMBER(19)"
    }

    fn obstacle(&self, _schema: Option<&str>) -> Result<Option<String>> {
        let obstacle = "the user lacks CREATE TABLE or an unlimited quota, which a staging table needs";
        Ok((!self.has_room_in(&self.schema)?).then(|| obstacle.to_owned()))
    }

    fn runs_code(&self, table: &TableId) -> Result<bool> {
        self.has_triggers(table)
    }

    fn create(&self, staging: &Table, existing: Option<&TableId>) -> Result<Vec<String>> {
        let name = OracleDialect.table(&staging.id);
        let column = |own: &TableColumn| match (OracleDialect.quote(&own.column.name), existing) {
            (name, None) => format!("{name} {}", own.sql_type),
            (name, Some(_)) if own.column.name == ROW_NUMBER => format!("CAST(NULL AS {}) AS {name}", own.sql_type),
            (name, Some(_)) => name,
        };
        let columns = Vec::from_iter(staging.columns.iter().map(column)).join(", ");
        // The catalog's names of types have no lengths.
        Ok(vec![match existing.map(|table| OracleDialect.table(table)) {
            Some(table) => format!("CREATE TABLE {name} AS SELECT {columns} FROM {table} WHERE 1 = 0"),
            None => format!("CREATE TABLE {name} ({columns})"),
        }])
    }

    fn copy_obstacle(&self, table: &Table) -> Result<Option<String>> {
        let has_keys = !(table.parents.is_empty() && table.children.is_empty());
        let is_barred = has_keys || table.is_view || table.is_temporary || self.has_triggers(&table.id)?;
        let unlogged = self.pool.with(|connection| catalog::about::<1>(connection, sql!("unlogged"), &table.id))?;
        Ok(first_obstacle([
            (is_barred, "only an ordinary table without triggers and foreign keys has a direct path"),
            (!unlogged.is_empty(), "it is NOLOGGING, so a direct path would leave its rows out of backups"),
        ]))
    }

    fn opens_direct_path(&self, session: &mut dyn Session, table: &TableId) -> Result<bool> {
        session.execute_unless_busy(&format!("LOCK TABLE {} IN EXCLUSIVE MODE NOWAIT", OracleDialect.table(table)))
    }

    fn insert_select(&self, table: &TableId, staging: &TableId, columns: &[TableColumn], how: Copying) -> String {
        let [table, staging] = [table, staging].map(|table| OracleDialect.table(table));
        let list = column_list(&OracleDialect, columns);
        let hint = if how.is_direct { " /*+ APPEND */" } else { "" };
        let order =
            if how.is_in_order { format!(" ORDER BY {}", OracleDialect.quote(ROW_NUMBER)) } else { String::new() };
        format!("INSERT{hint} INTO {table} ({list}) SELECT {list} FROM {staging}{order}")
    }

    /// No trigger of Oracle's can skip a row, so a statement that succeeds has taken all.
    fn copy(&self, session: &mut dyn Session, statement: &str, _count: u64) -> Result<bool> {
        session.savepoint(Savepoint::Set)?;
        match session.execute(statement) {
            Ok(()) => session.savepoint(Savepoint::Keep).map(|()| true),
            Err(error) => session.savepoint(Savepoint::Undo).map(|()| false).map_err(|_| error),
        }
    }
}

/// An ordinary user has no lock that outlasts a commit. So a run makes an empty table, and a session that never
/// commits holds its lock.
struct Claim {
    session: Box<OracleSession>,
    table: TableId,
}

impl Drop for Claim {
    fn drop(&mut self) {
        // The next run drops it if it stays.
        let _ = self.session.execute(&OracleDialect.drop_staging(&self.table));
    }
}

impl Claims for OracleDatabase {
    /// Before 12.2 a name has 30 bytes.
    fn greatest_run(&self) -> u64 {
        u32::MAX.into()
    }

    fn claim(&self, run: u64, _session: &mut dyn Session) -> Result<Box<dyn Send>> {
        const TRIES: usize = 5;
        let mut claim = Claim { session: self.session(CancellationToken::new())?, table: self.claim_table(run) };
        let name = OracleDialect.table(&claim.table);
        for _ in 0..TRIES {
            self.context.check_cancelled()?;
            claim.session.execute(&format!("CREATE TABLE {name} (unused NUMBER)"))?;
            match claim.session.connection.link.execute(&format!("LOCK TABLE {name} IN ROW SHARE MODE")) {
                // Another run has taken it for abandoned before it was locked.
                Err(Failure::Server(NO_SUCH_TABLE, _)) => {}
                outcome => return Ok(outcome.map(|()| Box::new(claim))?),
            }
        }
        Err(Error::new(format!("another session keeps dropping {}", claim.table)))
    }

    /// The name is the only mark, since a comment would be a statement of its own. A run's claim comes last.
    fn marked(&self, reader: &mut dyn Reader) -> Result<Vec<TableId>> {
        let owner = catalog_constant(&self.schema);
        let prefix = STAGING_PREFIX.to_uppercase();
        let query = format!(
            "SELECT table_name FROM all_tables WHERE owner = {owner} AND table_name LIKE '{prefix}%' ORDER BY 1 DESC"
        );
        let table = |[name]: &[String; 1]| TableId { schema: Some(self.schema.clone()), name: name.to_lowercase() };
        Ok(ask(reader, &query)?.iter().map(table).collect())
    }

    fn drop_unclaimed(&self, session: &mut dyn Session, staging: &TableId, run: u64) -> Result<bool> {
        let claim = self.claim_table(run);
        match session
            .execute_unless_busy(&format!("LOCK TABLE {} IN EXCLUSIVE MODE NOWAIT", OracleDialect.table(&claim)))
        {
            Ok(false) => return Ok(false),
            Err(error) if self.find_table(&claim.into())?.is_some() => return Err(error),
            Ok(true) | Err(_) => {}
        }
        session.execute(&OracleDialect.drop_staging(staging)).map(|()| true)
    }
}
