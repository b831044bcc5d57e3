//! The names of staging tables, and the removal of those that killed runs have left.

use std::hash::{BuildHasher, RandomState};

use longshore_model::Result;
use longshore_model::rejects::Fault;

use crate::driver::{Claims, Database, Reader, STAGING_PREFIX, staging_name};
use crate::{TableId, restore};

/// Gives out the names of a job's staging tables in one database.
pub struct Names {
    pub run: u64,
    count: usize,
}

impl Names {
    pub fn new(database: &dyn Database) -> Self {
        let greatest = database.claims().map_or(u64::MAX, Claims::greatest_run);
        Self { run: RandomState::new().hash_one(std::process::id()) % greatest, count: 0 }
    }

    pub fn next(&mut self, schema: Option<String>) -> TableId {
        self.count += 1;
        TableId { schema, name: staging_name(self.run, self.count) }
    }
}

/// `fault` with the first of each pair of `names` replaced by the second.
pub fn with_real_names(fault: &Fault, names: &[(String, String)]) -> Fault {
    let rename = |reason: String, (staged, real): &(String, String)| reason.replace(staged, real);
    Fault::new(fault.code.clone(), names.iter().fold(fault.reason.clone(), rename))
}

pub(super) fn run_of(name: &str) -> Option<u64> {
    let (run, number) = name.strip_prefix(STAGING_PREFIX)?.split_once('_')?;
    let run = u64::from_str_radix(run, 16).ok()?;
    (staging_name(run, number.parse().ok()?) == name).then_some(run)
}

/// Drops the staging tables that no session has claimed, and returns them. `reader` only looks for them.
pub fn remove_abandoned(database: &dyn Database, reader: &mut dyn Reader) -> Result<Vec<TableId>> {
    let Some(claims) = database.claims() else { return Ok(Vec::new()) };
    let mut removed = Vec::new();
    let mut failure = None;
    for table in claims.marked(reader)? {
        let Some(run) = run_of(&table.name) else { continue };
        let dropped = restore::in_session(database, |session| claims.drop_unclaimed(session, &table, run));
        match dropped {
            Ok(is_dropped) => removed.extend(is_dropped.then_some(table)),
            // One that cannot be dropped must not keep the others.
            Err(error) => _ = failure.get_or_insert(error.context(format!("cannot drop the staging table {table}"))),
        }
    }
    failure.map_or(Ok(removed), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_of_the_exact_form_tells_a_run() {
        assert_eq!(staging_name(0xab, 3), "longshore_staging_000000ab_3");
        assert_eq!(run_of(&staging_name(u64::MAX, 12)), Some(u64::MAX));
        for name in ["orders", "cafe_1", "000000ab_old", "000000ab_03"] {
            assert_eq!(run_of(&format!("{STAGING_PREFIX}{name}")), None);
        }
    }
}
