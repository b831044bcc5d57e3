use arrow::array::RecordBatch;
use longshore_model::connector::{Connector, Discards, Source, SourceOutput, Stage};
use longshore_model::distributed::Distribution;

use super::Site;

const FLASHBACK: &str = "BEGIN DBMS_FLASHBACK.ENABLE_AT_SYSTEM_CHANGE_NUMBER(4711); END;";

fn site() -> Site {
    let site = Site::new();
    site.server.answer("GET_SYSTEM_CHANGE_NUMBER", &["4711"]);
    site
}

/// The statements that fetch rows, in the order of their text. They come after the session has gone to the SCN.
fn reads(site: &Site, options: &str) -> Vec<String> {
    site.extract(options).unwrap();
    let mut log = site.server.take(&["BEGIN", "SELECT id FROM"]);
    assert_eq!(log[0], FLASHBACK);
    log.retain(|sql| sql != FLASHBACK);
    log.sort();
    log.iter().map(|sql| sql.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn ranges_of_rowid_meet_and_are_open_at_both_ends() {
    let site = site();
    site.server.answer("SAMPLE BLOCK", &["A", "B", "C"]);
    let ranges = [
        "ROWID < CHARTOROWID('B')",
        "ROWID >= CHARTOROWID('B') AND ROWID < CHARTOROWID('C')",
        "ROWID >= CHARTOROWID('C')",
    ];
    assert_eq!(
        reads(&site, "split_method: rowid"),
        ranges.map(|range| format!("SELECT id FROM etl.t WHERE ({range})"))
    );
}

#[test]
fn a_table_too_small_to_sample_is_read_whole() {
    assert_eq!(reads(&site(), "split_method: rowid"), ["SELECT id FROM etl.t"]);
}

#[test]
fn each_partition_is_read_once() {
    let site = site();
    site.server.answer("all_tab_partitions", &["P1", "Second"]);
    let read = |name| format!("SELECT id FROM (SELECT * FROM etl.t PARTITION ({name})) source");
    assert_eq!(reads(&site, "split_method: partition"), ["\"Second\"", "p1"].map(read));
}

/// Plans a read in splits, as each machine of a cluster does.
fn divided_source(site: &Site) -> Box<dyn Source> {
    site.server.answer("SERVER_HOST", &["dw/host/one|7"]);
    let options = serde_json::json!({"db": super::URL, "table": "t", "split_by": "id", "split_method": "modulus"});
    let stage = Stage::alone("source", site.context());
    site.databases().source(&serde_json::from_value(options).unwrap(), &stage, &[]).unwrap()
}

struct NoRows;

impl SourceOutput for NoRows {
    fn rows(&mut self, rows: RecordBatch) -> longshore_model::Result<()> {
        assert_eq!(rows.num_rows(), 0);
        Ok(())
    }
}

impl Discards for NoRows {
    fn rejected(&mut self, rows: RecordBatch) -> longshore_model::Result<()> {
        self.rows(rows)
    }

    fn filtered(&mut self, _count: u64) {}
}

#[test]
fn a_worker_reads_its_splits_at_the_coordinators_scn() {
    let source = divided_source(&site());
    assert_eq!(source.distribution(), Distribution::EveryWorker);
    let (ticket, _lease) = source.lend(5, Default::default()).unwrap();

    let worker = Site::new();
    worker.server.answer("GET_SYSTEM_CHANGE_NUMBER", &["9999"]);
    let splits = Vec::from_iter(divided_source(&worker).open_lent(ticket, Default::default()).unwrap());
    assert_eq!(splits.len(), 5);
    splits.into_iter().next().unwrap().unwrap().read(&mut NoRows).unwrap();
    assert_eq!(worker.server.take(&["BEGIN", "SELECT id FROM"])[0], FLASHBACK);

    let without_the_grant = Site::new();
    without_the_grant.server.fail("DBMS_FLASHBACK", 904);
    assert!(matches!(divided_source(&without_the_grant).distribution(), Distribution::Coordinator(_)));
}

#[test]
fn without_the_grant_for_an_scn_the_splits_share_a_read_only_transaction() {
    let site = site();
    site.server.fail("DBMS_FLASHBACK", 904);
    let warnings = site.extract("split_by: id, split_method: modulus").unwrap();
    assert!(warnings.is_empty(), "{warnings:?}");
    let log = site.server.take(&["SET TRANSACTION", "SELECT id FROM"]);
    assert_eq!(log[0], "SET TRANSACTION READ ONLY");
    assert_eq!(log.len(), 1 + 3);
}

#[test]
fn a_read_over_a_database_link_leaves_the_scn_and_warns() {
    let site = site();
    site.server.answer("SELECT id FROM", &["7"]);
    site.server.fail_once("SELECT id FROM", 8182);
    let warnings = site.extract("split_method: rowid").unwrap();
    assert!(warnings.concat().contains("database link"), "{warnings:?}");
    let read = "SELECT id FROM etl.t";
    assert_eq!(site.server.take(&["BEGIN", read]), [FLASHBACK, read, "BEGIN DBMS_FLASHBACK.DISABLE; END;", read]);
    assert_eq!(std::fs::read_to_string(site.folder.path().join("out.csv")).unwrap(), "id\n7\n");
}

#[test]
fn a_temporary_table_is_read_in_the_session_that_filled_it() {
    let site = site();
    let fill = "before_sql: 'insert into t select id from kept'";
    site.server.answer("duration IS NOT NULL", &["T|SYS$TRANSACTION"]);
    let source = format!("type: read_db, db: '{}', table: t, {fill}", super::URL);
    let refusal = site.plan(&source, "type: write_file, path: out.csv", &site.context()).err().unwrap();
    assert!(refusal.contains("ON COMMIT PRESERVE ROWS"), "{refusal}");

    site.server.answer("duration IS NOT NULL", &["T|SYS$SESSION"]);
    site.extract(fill).unwrap();
    let mut log = site.server.take(&["insert", "COMMIT", "SET TRANSACTION", "BEGIN", "SELECT id FROM"]);
    log.dedup();
    assert_eq!(
        log[..4],
        ["insert into t select id from kept", "COMMIT", "SET TRANSACTION READ ONLY", "SELECT id FROM etl.t"]
    );
}
