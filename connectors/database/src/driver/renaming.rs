//! What a database whose DDL commits adds, so that a table can be built aside and then renamed.

use longshore_model::Result;

use super::Session;
use crate::{Table, TableId};

pub trait Renaming: Send + Sync {
    /// Why no staging table can be renamed to `table`, as a clause such as "the user may not rename tables there".
    /// If it `is_truncated`, its successor has to be its equal. This serves planning.
    fn obstacle(&self, table: &Table, is_truncated: bool) -> Result<Option<String>>;

    /// Whether the server has the connections to hold back the writers of `count` old tables. This serves planning.
    fn can_guard(&self, _count: usize) -> Result<bool> {
        Ok(true)
    }

    /// Whether a write to `table` may run a trigger. This serves planning.
    fn may_have_triggers(&self, table: &TableId) -> Result<bool>;

    /// Makes `staging` the equal of `table`, without its rows. False if it has turned out otherwise.
    fn create_like(&self, _session: &mut dyn Session, _table: &TableId, _staging: &TableId) -> Result<bool> {
        Ok(false)
    }

    /// Comes before the first row. `renames` come children first. From here on other sessions' writes to the old tables
    /// wait, unless the job's own locks see to that.
    fn begin(&self, renames: Vec<Rename>) -> Result<Box<dyn Cutover>>;
}

pub struct Rename {
    pub staging: TableId,
    pub table: TableId,
    /// If there is an old table: a staging table's name that it can have until it is dropped.
    pub retired: Option<TableId>,
    /// The statements that follow, such as grants.
    pub afterwards: Vec<String>,
}

pub trait Cutover: Send {
    /// Comes before the commit of the job's `session`. Fails if other sessions' writes are no longer held back.
    fn check(&mut self, session: &mut dyn Session) -> Result<()>;

    /// Puts all staging tables in their tables' places, by one request that the death of the job does not cut short.
    /// The job's `session` has committed, so this goes on after a stop. The caller drops any retired table that is left.
    fn run(self: Box<Self>, session: &mut dyn Session) -> Result<()>;
}
