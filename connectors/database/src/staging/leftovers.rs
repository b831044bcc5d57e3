//! The names of staging tables, and the removal of those that killed runs have left.

use longshore_model::Result;

use crate::driver::{Database, Reader, STAGING_PREFIX};
use crate::{TableId, restore};

/// Runs of all releases must agree on this form, since each tells from it whose table it is.
pub fn name(run: u64, number: usize) -> String {
    format!("{STAGING_PREFIX}{run:016x}_{number}")
}

fn run_of(name: &str) -> Option<u64> {
    let (run, _number) = name.strip_prefix(STAGING_PREFIX)?.split_once('_')?;
    u64::from_str_radix(run, 16).ok()
}

/// Drops the staging tables that no session has claimed, and returns them. `reader` only looks for them.
pub fn remove_abandoned(database: &dyn Database, reader: &mut dyn Reader) -> Result<Vec<TableId>> {
    let Some(staging) = database.staging() else { return Ok(Vec::new()) };
    let mut removed = Vec::new();
    for table in staging.marked(reader)? {
        let Some(run) = run_of(&table.name) else { continue };
        let dropped = restore::in_session(database, |session| staging.drop_unclaimed(session, &table, run));
        if dropped.map_err(|error| error.context(format!("cannot drop the staging table {table}")))? {
            removed.push(table);
        }
    }
    Ok(removed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_its_run() {
        assert_eq!(name(0xab, 3), "longshore_staging_00000000000000ab_3");
        assert_eq!(run_of(&name(u64::MAX, 12)), Some(u64::MAX));
        assert_eq!(run_of("longshore_staging_orders"), None);
    }
}
