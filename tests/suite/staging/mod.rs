//! The staged route: what a swap keeps, how its rows are judged, and what other sessions see of it.

mod judging;
mod sessions;
mod swapping;

use libtest_mimic::Trial;

use crate::harness::Sandbox;

pub fn trials() -> Vec<Trial> {
    [judging::trials, sessions::trials, swapping::trials].iter().flat_map(|trials| trials()).collect()
}

/// It stays the same unless the table is swapped for another.
fn oid_of(sandbox: &Sandbox, table: &str) -> String {
    sandbox.db().query(&format!("select '{table}'::regclass::oid")).concat()
}

fn staging_tables(sandbox: &Sandbox) -> Vec<String> {
    sandbox.db().tables().into_iter().filter(|table| table.starts_with("longshore_staging_")).collect()
}
