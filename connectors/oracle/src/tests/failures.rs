use longshore_database::TableName;
use longshore_database::driver::{Address, Driver};
use longshore_model::secret::Secret;
use longshore_model::{Column, DataType};

use super::{Site, URL};

#[test]
fn only_an_error_about_values_rejects_a_row() {
    // No partition, a date's format, and an interval; a deadlock, a full tablespace and undo, and a spent sequence.
    let of_values = [14300, 1830, 1873];
    let others = [60, 1653, 30036, 8004];
    for code in of_values.into_iter().chain(others) {
        let site = Site::new();
        site.server.fail("INSERT INTO", code);
        let error = site.load("mode: append").unwrap_err().error;
        assert_eq!(error.message().contains("rejected"), of_values.contains(&code), "{error}");
    }
}

#[test]
fn a_failed_commit_is_in_doubt_unless_the_server_says_that_it_rolled_back() {
    for (code, is_in_doubt) in [(2091, false), (2054, true), (3113, true), (12571, true), (25405, true)] {
        let site = Site::new();
        site.server.fail("COMMIT", code);
        assert_eq!(site.load("mode: append").unwrap_err().published.is_empty(), !is_in_doubt, "ORA-{code}");
    }
}

#[test]
fn a_block_that_has_committed_is_reported() {
    let site = Site::new();
    site.server.fail("INSERT INTO", 1653);
    let published = || site.load("before_sql: ['begin empty_it; end;']").unwrap_err().published.concat();
    assert_eq!(published(), "");
    site.server.fail("ROLLBACK TO SAVEPOINT longshore_witness", 1086);
    assert!(published().contains("may have committed"));
}

#[test]
fn the_server_tells_whether_it_takes_long_names() {
    let site = Site::new();
    let address = Address { url: &Secret::new(URL), password: None, folder: "".as_ref(), timeouts: Default::default() };
    let database = site.server.open(address, &site.context()).unwrap();
    let takes = |bytes| {
        let name = TableName { schema: None, name: "n".repeat(bytes) };
        database.design_table(&name, &[Column::new("id", DataType::Integer)]).is_ok()
    };
    assert_eq!([30, 31, 128, 129].map(takes), [true, true, true, false]);
    site.server.fail("SELECT 1 AS", 972);
    assert_eq!([30, 31].map(takes), [true, false]);
}
