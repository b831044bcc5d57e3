//! The driver beside other users of its file. The suite's cases cover the rest.

use std::path::Path;

use arrow::array::RecordBatch;
use longshore_database::{Relation, Select};
use longshore_model::connector::{Discards, Progress, Source, SourceOutput};
use longshore_model::context::Limits;
use longshore_model::secret::Secret;
use rusqlite::Connection;

use super::*;

fn context() -> Arc<Context> {
    Arc::new(Context::new(Limits::new(1 << 30, 1, 1, None)))
}

fn open(folder: &Path, url: &str, context: &Arc<Context>) -> Arc<dyn Database> {
    Sqlite
        .open(Address { url: &Secret::new(url), password: None, folder, timeouts: Default::default() }, context)
        .unwrap()
}

fn source(database: &Arc<dyn Database>, query: &str) -> Box<dyn Source> {
    database.clone().source(Select::all_of(Relation::Query(query.to_owned()))).unwrap()
}

struct Count(usize);

impl Discards for Count {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        panic!("{rows:?}")
    }

    fn filtered(&mut self, count: u64) {
        panic!("{count} rows are filtered")
    }
}

impl SourceOutput for Count {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        self.0 += rows.num_rows();
        Ok(())
    }
}

fn count(source: Box<dyn Source>) -> Result<usize> {
    let mut count = Count(0);
    source.open(Progress::default())?.try_for_each(|split| split?.read(&mut count))?;
    Ok(count.0)
}

#[test]
fn all_sources_read_as_of_the_first() {
    let folder = tempfile::tempdir().unwrap();
    let context = context();
    let writer = Connection::open(folder.path().join("a.db")).unwrap();
    writer.execute_batch("pragma journal_mode = wal; create table t (id integer); insert into t values (1)").unwrap();
    let database = open(folder.path(), "sqlite:a.db", &context);
    let [first, second] = ["select id from t"; 2].map(|query| source(&database, query));
    assert_eq!(count(first).unwrap(), 1);
    writer.execute_batch("insert into t values (2)").unwrap();
    assert_eq!(count(second).unwrap(), 1);
}

#[test]
fn a_source_that_is_never_read_keeps_no_lock() {
    let folder = tempfile::tempdir().unwrap();
    let context = context();
    let writer = Connection::open(folder.path().join("a.db")).unwrap();
    writer.execute_batch("create table t (id integer); pragma busy_timeout = 0").unwrap();
    let database = open(folder.path(), "sqlite:a.db", &context);
    let [read, unread] = ["select id from t"; 2].map(|query| source(&database, query));
    assert_eq!(count(read).unwrap(), 0);
    assert!(writer.execute_batch("insert into t values (1)").is_err());
    drop(unread);
    writer.execute_batch("insert into t values (1)").unwrap();
}

#[test]
fn a_stop_ends_an_endless_statement() {
    let folder = tempfile::tempdir().unwrap();
    let context = context();
    let mut session = open(folder.path(), "sqlite:new/a.db", &context).begin().unwrap();
    session.execute("create table t (id integer)").unwrap();
    context.cancel.cancel();
    let endless = "with recursive n as (select 1 union all select 1 from n) select count(*) from n";
    assert!(session.execute(endless).unwrap_err().is_cancelled());
    session.roll_back();
    assert!(!folder.path().join("new").exists());
}

#[test]
fn a_job_that_waits_for_the_maker_of_the_file_outlives_its_failure() {
    let folder = tempfile::tempdir().unwrap();
    let context = context();
    let database = open(folder.path(), "sqlite:a.db", &context);
    let maker = database.begin().unwrap();
    let waiter = std::thread::spawn(move || {
        let mut session = database.begin().unwrap();
        session.execute("create table t as select 7").unwrap();
        session.commit().unwrap();
    });
    // The result must be the same whether or not the other has begun to wait.
    std::thread::sleep(std::time::Duration::from_millis(50));
    maker.roll_back();
    waiter.join().unwrap();
    let reader = Connection::open(folder.path().join("a.db")).unwrap();
    assert_eq!(reader.query_row("select * from t", [], |row| row.get(0)), Ok(7));
}

#[test]
fn any_spelling_of_a_path_is_one_database() {
    let folder = tempfile::tempdir().unwrap();
    let context = context();
    let absolute = format!("sqlite://{}/a.db", folder.path().display());
    let identity = |url: &str| open(folder.path(), url, &context).identity();
    for url in ["sqlite:./a.db", "sqlite:unmade/../a.db", &absolute] {
        assert_eq!(identity(url), identity("sqlite:a.db"));
    }
    assert_ne!(identity("sqlite:b.db"), identity("sqlite:a.db"));
}
