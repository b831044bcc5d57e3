//! How a run tells others that its staging tables are in use, so that only those of dead runs are dropped.

use longshore_model::Result;

use super::{Reader, Session};
use crate::TableId;

/// The name of every staging table starts with this.
pub const STAGING_PREFIX: &str = "longshore_staging_";

/// Runs of all releases must agree on this form, since each tells from it whose table it is.
pub fn staging_name(run: u64, number: usize) -> String {
    format!("{STAGING_PREFIX}{run:08x}_{number}")
}

pub trait Claims: Send + Sync {
    /// The greatest number that a run may have, which must leave a name within the database's limit.
    fn greatest_run(&self) -> u64 {
        u64::MAX
    }

    /// Claims the staging tables of `run`, for as long as the job's `session` and the result both last.
    fn claim(&self, run: u64, session: &mut dyn Session) -> Result<Box<dyn Send>>;

    /// The tables that may be staging tables, whether or not they are in use. The caller checks the form of their names.
    fn marked(&self, reader: &mut dyn Reader) -> Result<Vec<TableId>>;

    /// Drops `staging` unless `run` is claimed. Returns whether it did.
    fn drop_unclaimed(&self, session: &mut dyn Session, staging: &TableId, run: u64) -> Result<bool>;
}
