//! Connections that read, and the moment that they read as of.

use std::sync::Arc;

use longshore_model::Result;

use super::Session;
use crate::{Query, Select, Table, TableColumn, TableId};

/// The help for a read that row security would make partial.
pub const HIDDEN_ROWS: &str = "to read all rows, connect as a role that bypasses row security. To read only those that \
    this role may see, choose them in `before_sql`, or run ALTER ROLE name SET row_security = on";

/// The part of a [`Database`](super::Database) that keeps reads and copies true.
pub trait Reading {
    /// A connection of the caller's own, in a transaction that takes no lock until a statement needs one.
    fn read_session(&self) -> Result<Box<dyn ReadSession>>;

    /// The snapshot of the job's reads, where a [`ReadSession`] can adopt it and then also write as of it.
    fn shared_snapshot(self: Arc<Self>) -> Option<Arc<dyn SharedSnapshot>> {
        None
    }

    /// `count` sessions that have taken their snapshots, and see `tables` as of one moment. Of any other table each may see
    /// its own. `None` if they cannot be had now. It is asked only where connections cannot share a snapshot.
    fn sessions_at_one_moment(&self, _tables: &[&TableId], _count: usize) -> Result<Option<Vec<Box<dyn ReadSession>>>> {
        Ok(None)
    }

    /// Whether the connections of its sources, once those are open, read as of one moment.
    fn readers_share_a_moment(&self) -> bool {
        true
    }

    /// What the server says of itself, which is the same on two machines only if they reach the same database. `None` if
    /// it cannot be asked. This serves planning.
    fn server_name(&self) -> Option<String> {
        None
    }

    /// Where writers lock out readers: a statement after which a read keeps its rows from changing until the commit, and
    /// one that ends this for later reads. None is needed if a read does that anyway.
    fn locking_reads(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// Refuses columns that a session has described, if the driver would misread them.
    fn check_described(&self, _columns: &mut [TableColumn]) -> Result<()> {
        Ok(())
    }

    /// Those of these names that belong to tables which outlast a session, while each session has its own rows.
    fn temporary_tables(&self, _names: &[String]) -> Result<Vec<TemporaryTable>> {
        Ok(Vec::new())
    }

    /// Each table that inherits from another, after that other. A read of the parent gives the rows of both.
    /// Partitions are left out.
    fn inheritance(&self) -> Result<Vec<[TableId; 2]>> {
        Ok(Vec::new())
    }

    /// The names of the columns of `table` that follow from its other columns. An identity does not.
    fn computed_columns(&self, table: &Table) -> Result<Vec<String>> {
        Ok(generated_names(table))
    }

    fn relatives(&self, _table: &TableId) -> Result<Relatives> {
        Ok(Relatives::default())
    }

    /// The tables and views that a policy of row security may narrow for this user, where the database cannot be told
    /// to refuse such a read. This serves planning.
    fn narrowed_tables(&self) -> Result<Vec<TableId>> {
        Ok(Vec::new())
    }

    /// Refuses `statements` if a policy may narrow what they read, where the catalog cannot list all such tables at once.
    fn check_policies(&self, _statements: &[crate::Words<'_>]) -> Result<()> {
        Ok(())
    }

    /// The columns of `table`, which exists, that take text which the server may round or cut in silence.
    fn rounding_columns(&self, _table: &Table) -> Result<Vec<RoundingColumn>> {
        Ok(Vec::new())
    }
}

pub fn generated_names(table: &Table) -> Vec<String> {
    table.columns.iter().filter(|column| column.is_generated).map(|column| column.column.name.clone()).collect()
}

/// A connection that a source's own SQL can change, and that then reads.
pub trait ReadSession: Session {
    /// Where a bare name is now looked for, in order. None at all if that is where any other session looks.
    fn schemas(&mut self) -> Result<Vec<String>>;

    /// The columns of `select`, as a source would have them. It checks the SQL.
    fn describe(&mut self, select: &Select) -> Result<Vec<TableColumn>>;

    /// Commits and begins anew, and puts back the settings that values must have to be read right.
    fn restart(&mut self) -> Result<()>;

    /// Makes all statements of this transaction, which has just begun, read as of one moment. Returns whether it can.
    fn take_snapshot(&mut self) -> Result<bool>;

    /// Makes a statement of this transaction fail where row security would hide rows from it.
    fn refuse_hidden_rows(&mut self) -> Result<()> {
        Ok(())
    }

    /// Fails if the columns of `query` have changed since it was planned, so that its values would be misread.
    fn check_columns(&mut self, _query: &Query) -> Result<()> {
        Ok(())
    }
}

/// A moment that several connections read as of. It lasts until its last owner drops it.
pub trait SharedSnapshot: Send + Sync {
    /// Has what `select` reads locked against TRUNCATE before the snapshot is taken, as far as another session sees it.
    fn protect(&self, select: &str);

    /// The statements that put a transaction which has just begun at this moment. The first call takes the snapshot.
    fn adoption(&self) -> Result<Vec<String>>;
}

/// The tables that have rows in common with one, at any depth.
#[derive(Default)]
pub struct Relatives {
    /// Those that it is a partition of, or inherits from.
    pub wholes: Vec<TableId>,
    /// Its own partitions and child tables.
    pub parts: Vec<TableId>,
}

pub struct TemporaryTable {
    pub name: String,
    pub is_emptied_by_commit: bool,
}

pub struct RoundingColumn {
    pub name: String,
    /// A condition on the text `given.value` that holds if the column would store another value. It may be empty.
    pub condition: String,
    /// Whether its values have seconds, of which the server keeps six places.
    pub has_seconds: bool,
}
