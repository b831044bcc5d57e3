//! Files that change between planning and the end of their reading.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use longshore_model::Result;
use longshore_model::connector::{Progress, Source};
use longshore_model::context::Limits;
use serde_json::{Value, json};

use crate::read::excel::tests::workbook;
use crate::read::plan;
use crate::write::testing::{Collected, Job};

const ROWS: usize = 10_000;

fn grow(path: &Path) {
    File::options().append(true).open(path).unwrap().write_all(b"12").unwrap();
}

fn empty(path: &Path) {
    File::create(path).unwrap();
}

/// Only its time tells.
fn overwrite(path: &Path) {
    File::options().write(true).open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

/// A file of each kind that is read in several steps, with the options that read it.
fn files(job: &Job) -> Vec<(&'static str, Value)> {
    let note = |row: usize| format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&row.to_le_bytes()));
    let rows: Vec<_> = (0..ROWS).map(|row| format!("{row}|{}", note(row))).collect();
    let table: Vec<_> = ["id:integer|note:text"].into_iter().chain(rows.iter().map(String::as_str)).collect();
    let fields = json!({"fields": {"id": {"width": 6, "type": "integer"}, "note": {"width": 32}}});
    let mut files = vec![("a.txt", fields)];
    files.extend(["a.csv", "a.csv.gz", "a.csv.zst", "a.jsonl", "a.xml", "a.parquet"].map(|name| (name, json!({}))));
    for (name, options) in &files {
        let mut options = options.clone();
        options["path"] = (*name).into();
        job.write(options, &table).unwrap();
    }
    fs::write(job.path("a.xlsx"), workbook(&[&["id|note"], &table[1..]].concat(), "")).unwrap();
    files.push(("a.xlsx", json!({})));
    files
}

fn planned(job: &Job, path: &str, mut options: Value) -> Box<dyn Source> {
    options["path"] = json!([path]);
    plan(&serde_json::from_value(options).unwrap(), &job.stage, &[]).unwrap()
}

/// `meanwhile` happens when the first split has been drawn. Gives the count of rows.
fn read(source: Box<dyn Source>, meanwhile: impl FnOnce()) -> Result<usize> {
    let mut splits = source.open(Progress::default())?.peekable();
    splits.peek();
    meanwhile();
    let mut output = Collected::default();
    splits.try_for_each(|split| split?.read(&mut output))?;
    Ok(output.rows.iter().map(|batch| batch.num_rows()).sum())
}

#[track_caller]
fn assert_changed(outcome: Result<usize>, name: &str) {
    let error = outcome.expect_err(name);
    assert!(error.message().ends_with(&format!("{name} changed while the job ran")), "{error}");
}

#[test]
fn a_file_that_changes_after_planning_or_while_it_is_read_fails_the_read() {
    let job = Job::with_limits(Limits::new(1 << 30, 2, 2, Some(500)));
    for (name, mut options) in files(&job) {
        let path = job.path(name);
        let whole = fs::read(&path).unwrap();
        options["columns"] = json!({"id": "integer", "note": "text"});
        for change in [grow, empty, overwrite] {
            fs::write(&path, &whole).unwrap();
            let source = planned(&job, name, options.clone());
            change(&path);
            assert_changed(read(source, || ()), name);

            fs::write(&path, &whole).unwrap();
            assert_changed(read(planned(&job, name, options.clone()), || change(&path)), name);
        }
    }
}

#[test]
fn a_set_that_changes_after_planning_fails_the_read() {
    let job = Job::new();
    for (name, keys) in [("a.ds", json!([])), ("a.lookup", json!(["id"]))] {
        job.write(json!({"path": name, "keys": keys}), &["id:integer", "1"]).unwrap();
        let source = planned(&job, name, json!({}));
        overwrite(&job.path(name));
        assert_changed(read(source, || ()), name);
    }
}

#[test]
fn each_file_of_a_glob_is_watched_until_it_has_been_read() {
    let job = Job::new();
    let [first, second] = ["a.csv", "b.csv"].map(|name| job.path(name));
    fs::write(&first, "id\n1\n").unwrap();
    fs::write(&second, "id\n2\n").unwrap();
    assert_changed(read(planned(&job, "*.csv", json!({})), || grow(&second)), "b.csv");
    // One that is open stays whole when it is moved away.
    let moved = || fs::rename(&first, job.path("a.done")).unwrap();
    assert_eq!(read(planned(&job, "*.csv", json!({})), moved).unwrap(), 3);
}
