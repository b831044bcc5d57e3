//! Putting a staging table in a table's place.

use std::sync::Arc;

use longshore_database::catalog::{ask, filled};
use longshore_database::driver::{Dialect, Exchange, Session};
use longshore_model::{DataType, Error, Result};

use super::partition::Partition;
use crate::dialect::PostgresDialect;

/// How long to wait for a lock that new readers then queue behind, and for one that holds up only writers.
const WAIT_BEFORE_READERS: &str = "200ms";
pub const WAIT_BEFORE_WRITERS: &str = "2s";
/// The check by which a partition is attached without a scan.
const BOUNDS: &str = "longshore_bounds";

/// The names are quoted.
pub struct TableExchange {
    pub dialect: Arc<PostgresDialect>,
    pub table: String,
    pub staging: String,
    /// Where `table` is one.
    pub partition: Option<Partition>,
    pub is_new: bool,
    pub is_emptied: bool,
    /// The defaults that are the same for all rows of a transaction, such as `now()`: the start of the statement that
    /// sets one, and its expression.
    pub fixed_defaults: Vec<(String, String)>,
    /// Each is an ADD CONSTRAINT.
    pub foreign_keys: Vec<String>,
}

impl TableExchange {
    fn about_tables(&self, template: &str) -> Result<String> {
        let constant = |name| self.dialect.literal(DataType::Text, name).map(|constant| format!("{constant}::text"));
        Ok(filled(template, &[constant(&self.table)?, constant(&self.staging)?, self.partition.is_some().to_string()]))
    }

    fn lock(&self, session: &mut dyn Session, mode: &str) -> Result<()> {
        session.execute(&format!("LOCK TABLE {} IN {mode} MODE", self.table))
    }

    fn check_empty(&self, session: &mut dyn Session) -> Result<()> {
        match ask(session, &self.about_tables("SELECT pg_relation_size(to_regclass($1))::text")?)? == [["0"]] {
            true => Ok(()),
            false => Err(Error::new(format!("another session has written to {}", self.table))),
        }
    }
}

/// Runs `work` with a short limit on each wait for a lock. After an error, the caller's rollback restores the limit.
pub fn briefly(
    session: &mut dyn Session,
    limit: &str,
    work: impl FnOnce(&mut dyn Session) -> Result<()>,
) -> Result<()> {
    let restore = ask(session, "SELECT format('SET LOCAL lock_timeout = %L', current_setting('lock_timeout'))")?;
    session.execute(&format!("SET LOCAL lock_timeout = '{limit}'"))?;
    work(session)?;
    restore.iter().try_for_each(|[sql]| session.execute(sql))
}

impl Exchange for TableExchange {
    fn begin(&self, session: &mut dyn Session) -> Result<Vec<String>> {
        // A row that came now would go with the old ones. Its writer waits instead, and then finds the new table.
        if self.is_emptied {
            self.lock(session, "SHARE ROW EXCLUSIVE")?;
        }
        // Each writer has a transaction of its own, so these are computed here, where the direct route computes them.
        let mut statements = Vec::new();
        for (alter, default) in &self.fixed_defaults {
            let query = format!(
                "SELECT format('%L::%s', value, format_type(pg_typeof(value), -1)) FROM (SELECT {default}) given (value)"
            );
            statements.extend(ask(session, &query)?.iter().map(|[constant]| format!("{alter} SET DEFAULT {constant}")));
        }
        Ok(statements)
    }

    /// A staging table has no statistics, so the planner expects half of its rows to be suspects. It would rather search in
    /// one process than pass so many between several.
    fn prepare_search(&self, session: &mut dyn Session) -> Result<()> {
        session.execute("SET LOCAL parallel_tuple_cost = 0")
    }

    fn delete(&self, addresses: &[String]) -> Result<String> {
        let array = self.dialect.literal(DataType::Text, &format!("{{\"{}\"}}", addresses.join("\",\"")))?;
        Ok(format!("DELETE FROM {} WHERE ctid = ANY ({array}::tid[])", self.staging))
    }

    fn reserve(&self, session: &mut dyn Session) -> Result<()> {
        if let Some(partition) = &self.partition {
            // The lock of a read would keep the other sessions from altering the staging table.
            session.execute("SAVEPOINT bounds")?;
            let misfits =
                format!("({}) UNION ALL ({})", partition.other_row(&*self.dialect), partition.stray(&self.staging));
            let fits = ask::<1>(session, &misfits)?.is_empty();
            session.execute("ROLLBACK TO SAVEPOINT bounds")?;
            return if fits { Ok(()) } else { Err(Error::new(format!("the scope is not exactly {}", self.table))) };
        }
        if self.is_new || self.is_emptied {
            return Ok(());
        }
        briefly(session, WAIT_BEFORE_WRITERS, |session| self.lock(session, "SHARE ROW EXCLUSIVE"))?;
        self.check_empty(session)
    }

    fn add_last_constraints(&self, session: &mut dyn Session, validates: bool) -> Result<()> {
        let suffix = if validates { "" } else { " NOT VALID" };
        briefly(session, WAIT_BEFORE_WRITERS, |session| {
            let bounds = self.partition.as_ref().map(|own| format!("ADD CONSTRAINT {BOUNDS} CHECK ({})", own.bounds));
            let add = |constraint| session.execute(&format!("ALTER TABLE {} {constraint}{suffix}", self.staging));
            bounds.iter().chain(&self.foreign_keys).try_for_each(add)
        })
    }

    fn snapshot_holders(&self, session: &mut dyn Session) -> Result<Vec<String>> {
        // Otherwise a transaction sees the other sessions as they were when it first looked.
        session.execute("SELECT pg_stat_clear_snapshot()")?;
        Ok(ask(session, sql!("staging/snapshot_holders"))?.into_iter().map(|[holder]| holder).collect())
    }

    fn has_waiting_reader(&self, session: &mut dyn Session) -> Result<bool> {
        Ok(!ask::<1>(session, &self.about_tables(sql!("staging/waiting_readers"))?)?.is_empty())
    }

    fn exchange(&self, session: &mut dyn Session) -> Result<()> {
        briefly(session, WAIT_BEFORE_READERS, |session| {
            // Readers lock a partition after its table, so the other order could deadlock.
            if let Some(partition) = &self.partition {
                session.execute(&format!("LOCK TABLE ONLY {} IN ACCESS EXCLUSIVE MODE", partition.parent))?;
            }
            self.lock(session, "ACCESS EXCLUSIVE")?;
            if self.partition.is_none() {
                self.check_empty(session)?;
            }
            // Anything may have been attached to the table since the job was planned.
            if let Some([obstacle]) = ask(session, &self.about_tables(sql!("staging/swap_obstacles"))?)?.pop() {
                return Err(Error::new(obstacle));
            }
            let definition = self.about_tables(sql!("staging/definition"))?;
            let before = ask::<1>(session, &definition)?;
            for [statement] in ask(session, &self.about_tables(sql!("staging/exchange"))?)? {
                session.execute(&statement)?;
            }
            if self.partition.is_some() {
                session.execute(&format!("ALTER TABLE {} DROP CONSTRAINT {BOUNDS}", self.table))?;
            }
            match ask(session, &definition)? == before {
                true => Ok(()),
                false => Err(Error::new(format!("the staging table differs from {}", self.table))),
            }
        })
    }
}
