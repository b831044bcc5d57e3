//! Sessions that read, and what the catalog says of copying a table whole.

use std::sync::Arc;

use longshore_database::catalog::{ask, filled};
use longshore_database::driver::postgres_catalog::{self, KEEP_SNAPSHOT, REFUSE_HIDDEN_ROWS};
use longshore_database::driver::{
    HIDDEN_ROWS, ReadSession, Reading, Relatives, RoundingColumn, Session, SharedSnapshot, generated_names,
};
use longshore_database::{Select, Table, TableColumn, TableId, Words};
use longshore_model::connector::CommitFailure;
use longshore_model::{Error, Result};

use super::{SqlDatabase, policies};
use crate::connection::Connection;
use crate::flavor::Kind;
use crate::mariadb;
use crate::session::SqlSession;

impl SqlDatabase {
    fn is_postgres(&self) -> bool {
        self.flavor.kind == Kind::Postgres
    }

    /// `probe` is known to work, so only row security can make it fail here.
    pub(super) fn check_for_hidden_rows(&self, probe: &str) -> Result<()> {
        if !self.is_postgres() {
            return Ok(());
        }
        self.pool.with(|connection| {
            connection.execute("BEGIN")?;
            refuse_hidden_rows(connection)?;
            connection.describe(probe).map_err(|failure| Error::from(failure).help(HIDDEN_ROWS))?;
            Ok(connection.execute("ROLLBACK")?)
        })
    }
}

pub fn refuse_hidden_rows(connection: &mut Connection) -> Result<()> {
    ask::<1>(connection, &filled(REFUSE_HIDDEN_ROWS, &[])).map(drop)
}

impl Reading for SqlDatabase {
    fn read_session(&self) -> Result<Box<dyn ReadSession>> {
        let connection = self.take_for_reading(self.flavor.set_up_writer)?;
        Ok(Box::new(self.session(connection, self.context.cancel.clone())))
    }

    fn shared_snapshot(self: Arc<Self>) -> Option<Arc<dyn SharedSnapshot>> {
        self.is_postgres().then(|| self.exported_snapshot() as _)
    }

    fn sessions_at_one_moment(&self, tables: &[&TableId], count: usize) -> Result<Option<Vec<Box<dyn ReadSession>>>> {
        if !self.flavor.is_native || !self.pool.with(mariadb::lock_stops_all_writers)? {
            return Ok(None);
        }
        // The logins come first, so that the lock is brief. The server may have room for only one.
        let sessions: Result<Vec<_>> = (0..count).map(|_| self.read_session()).collect();
        let (Ok(mut sessions), Ok(holder)) = (sessions, self.take(&[])) else { return Ok(None) };
        Ok(mariadb::take_snapshots_together(holder, tables, &mut sessions)?.then_some(sessions))
    }

    fn readers_share_a_moment(&self) -> bool {
        self.is_postgres()
    }

    fn server_name(&self) -> Option<String> {
        let sql = match self.flavor.kind {
            Kind::Postgres => {
                "SELECT current_database() || ', started ' || extract(epoch FROM pg_postmaster_start_time())"
            }
            Kind::Mariadb => "SELECT CONCAT_WS('/', @@hostname, @@port, DATABASE())",
            Kind::SqlServer => "SELECT CONCAT(@@SERVERNAME, '/', DB_NAME())",
            _ => return None,
        };
        let [name] = self.pool.with(|connection| ask(connection, sql)).ok()?.pop()?;
        Some(name)
    }

    fn locking_reads(&self) -> Option<[&'static str; 2]> {
        match self.flavor.kind {
            Kind::SqlServer => {
                Some(["SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"])
            }
            _ => None,
        }
    }

    fn inheritance(&self) -> Result<Vec<[TableId; 2]>> {
        if !self.is_postgres() {
            return Ok(Vec::new());
        }
        self.pool.with(|connection| postgres_catalog::inheritance(connection))
    }

    fn relatives(&self, table: &TableId) -> Result<Relatives> {
        if !self.is_postgres() {
            return Ok(Relatives::default());
        }
        self.pool.with(|connection| postgres_catalog::relatives(connection, table, self.flavor))
    }

    fn check_policies(&self, statements: &[Words<'_>]) -> Result<()> {
        if self.flavor.kind != Kind::SqlServer {
            return Ok(());
        }
        self.pool.with(|connection| policies::check(connection, statements))
    }

    fn computed_columns(&self, table: &Table) -> Result<Vec<String>> {
        match self.flavor.kind {
            Kind::Postgres => {
                let sql = filled(sql!("postgres/computed"), &self.flavor.constants(&table.id));
                Ok(self.pool.with(|connection| ask(connection, &sql))?.into_iter().map(|[name]| name).collect())
            }
            Kind::Mariadb | Kind::Sqlite => Ok(generated_names(table)),
            // There an identity counts as generated too, and a copy must not number the rows anew.
            _ => Ok(Vec::new()),
        }
    }

    fn rounding_columns(&self, table: &Table) -> Result<Vec<RoundingColumn>> {
        if !self.is_postgres() {
            return Ok(Vec::new());
        }
        self.pool.with(|connection| postgres_catalog::rounding_columns(connection, table, self.flavor))
    }
}

impl SqlSession {
    fn commit_and_go_on(&mut self) -> Result<()> {
        self.checkpoint().map_err(|(CommitFailure::NotCommitted(error) | CommitFailure::Unknown(error))| error)
    }
}

impl ReadSession for SqlSession {
    fn schemas(&mut self) -> Result<Vec<String>> {
        let flavor = self.connection.flavor;
        if flavor.kind == Kind::Postgres {
            return postgres_catalog::search_path(self);
        }
        let current = flavor.current_schema.map(|sql| ask(self, sql)).transpose()?.unwrap_or_default();
        Ok(current.iter().map(|[name]| flavor.job_name(name)).filter(|name| !name.is_empty()).collect())
    }

    fn describe(&mut self, select: &Select) -> Result<Vec<TableColumn>> {
        let described = self.connection.describe(&select.unordered(self.connection.flavor, "*", Some("1 = 0")))?;
        Ok(select.table_columns().unwrap_or(described))
    }

    fn restart(&mut self) -> Result<()> {
        self.connection.flavor.set_up.iter().try_for_each(|sql| self.execute(sql))?;
        self.commit_and_go_on()
    }

    fn take_snapshot(&mut self) -> Result<bool> {
        const HAS_SNAPSHOTS: &str =
            "SELECT 1 FROM sys.databases WHERE database_id = DB_ID() AND snapshot_isolation_state = 1";
        let kind = self.connection.flavor.kind;
        let statements: &[&str] = match kind {
            Kind::Mariadb => &[KEEP_SNAPSHOT, "START TRANSACTION WITH CONSISTENT SNAPSHOT"],
            Kind::Postgres => &[KEEP_SNAPSHOT, "SELECT 1"],
            Kind::Sqlite => &["SELECT count(*) FROM sqlite_schema"],
            Kind::SqlServer if !ask::<1>(self, HAS_SNAPSHOTS)?.is_empty() => {
                // A transaction that has read cannot change to a snapshot.
                self.commit_and_go_on()?;
                &["SET TRANSACTION ISOLATION LEVEL SNAPSHOT"]
            }
            _ => return Ok(false),
        };
        statements.iter().try_for_each(|sql| self.execute(sql))?;
        Ok(true)
    }

    fn refuse_hidden_rows(&mut self) -> Result<()> {
        if self.connection.flavor.kind == Kind::Postgres { refuse_hidden_rows(&mut self.connection) } else { Ok(()) }
    }
}
