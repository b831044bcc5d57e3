//! A job that refreshes a table and two files from `in.csv`, for tests that interrupt it.

use super::{Sandbox, feed};

const OLD_FILE: &str = "id,note\n-1,old\n";
const JOB: &str = r#"
stages:
  source: {type: read_file, path: in.csv, columns: {id: integer, note: text}}
  table: {type: write_db, input: source, db: "$TARGET", table: t, mode: $MODE}
  old_file: {type: write_file, input: source, path: old.csv}
  new_file: {type: write_file, input: source, path: new.csv}
"#;

pub struct Refresh<'a>(&'a Sandbox);

impl<'a> Refresh<'a> {
    /// Makes the old rows and `job.yaml`.
    pub fn prepare(sandbox: &'a Sandbox, url: &str, mode: &str) -> Self {
        sandbox.db().execute("create table t (id integer, note text); insert into t values (-1, 'old'), (-2, 'old')");
        sandbox.write("old.csv", OLD_FILE);
        sandbox.write("job.yaml", &JOB.replace("$TARGET", url).replace("$MODE", mode));
        Self(sandbox)
    }

    pub fn write_input(&self, rows: usize) {
        self.0.write_rows("in.csv", feed::HEADER, (1..=rows).map(feed::row));
    }

    /// The number of new rows in the table: none if it is exactly as it was. A mixture fails the test.
    #[track_caller]
    pub fn new_rows(&self) -> Option<usize> {
        let found = self.0.db().query("select count(*), count(distinct id), min(id), max(id) from t").concat();
        let rows: usize = found.split('|').next().unwrap().parse().unwrap();
        let is_old = found == "2|2|-2|-1";
        assert!(is_old || found == format!("{rows}|{rows}|1|{rows}"), "count|distinct|min|max is {found}");
        (!is_old).then_some(rows)
    }

    pub fn files_are_old(&self) -> bool {
        self.0.read("old.csv") == OLD_FILE && !self.0.path("new.csv").exists()
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        assert_eq!(self.new_rows(), None, "the table has changed");
        assert!(self.files_are_old(), "a file has changed");
    }

    /// Unlike a killed job, one that ends by itself also removes its staging tables and temporary files.
    #[track_caller]
    pub fn assert_rolled_back(&self) {
        self.assert_untouched();
        assert_eq!(self.0.db().tables(), ["t"]);
        assert_eq!(self.0.files(), ["in.csv", "job.yaml", "old.csv"]);
    }

    #[track_caller]
    pub fn assert_done(&self, rows: usize) {
        assert_eq!(self.new_rows(), Some(rows));
        assert_eq!(self.0.db().tables(), ["t"]);
        assert_eq!(["old.csv", "new.csv"].map(|name| self.0.csv(name).rows.len()), [rows; 2]);
    }
}
