//! Jobs that fail. Each must leave its tables as they were, unless `explain` says that it is not atomic.

use longshore_model::Error;
use longshore_model::connector::NOT_ATOMIC;
use serde_json::{Value, json};

use super::{Check, stored_and};
use crate::connections::thorough::jobs::Run;
use crate::connections::thorough::scratch::{STORED, Scratch};
use crate::connections::thorough::verdict::{Checked, Problem, ensure};

pub const CHECKS: &[Check] = &[
    ("append", |scratch| of_stored_table(scratch, json!({"mode": "append"}), &["4|four"])),
    ("clear", |scratch| of_stored_table(scratch, json!({"mode": "clear"}), CHANGES)),
    ("truncate", |scratch| of_stored_table(scratch, json!({"mode": "truncate"}), CHANGES)),
    ("replace", |scratch| of_stored_table(scratch, json!({"mode": "replace"}), CHANGES)),
    ("sync", |scratch| of_stored_table(scratch, json!({"method": "sync"}), CHANGES)),
    ("create", create),
    ("two tables", two_tables),
    ("a reject that nothing reads", unread_reject),
    ("commit_every keeps what it committed", commit_every),
];

/// A sync of these updates, inserts and deletes.
const CHANGES: &[&str] = &["1|one", "2|new", "4|four"];

/// Fails `job` at the last moment, when the database has all its rows. Gives what the job says that it has published.
fn fail_before_commit(scratch: &mut Scratch, job: &Value) -> Checked<(Run, Vec<String>)> {
    let mut is_reached = false;
    let (run, ending) = scratch.attempt(job, || {
        is_reached = true;
        Err(Error::new("the test fails this job on purpose"))
    })?;
    match ending {
        Ok(()) => Err(Problem::failed("the job committed, where it should have failed")),
        Err(failure) if is_reached => Ok((run, failure.published)),
        Err(failure) => Err(failure.error.into()),
    }
}

/// The same for a job that must publish nothing, unless its plan has said that it would.
fn roll_back(scratch: &mut Scratch, job: &Value) -> Checked {
    let (run, published) = fail_before_commit(scratch, job)?;
    match run.fact(NOT_ATOMIC) {
        _ if published.is_empty() => Ok(()),
        Some(reason) => Err(Problem::Unsupported(format!("{NOT_ATOMIC}: {reason}"))),
        None => Err(Problem::failed(format!("the job failed, but {}", published.join(", and ")))),
    }
}

fn of_stored_table(scratch: &mut Scratch, options: Value, input: &[&str]) -> Checked {
    let table = scratch.stored_table()?;
    roll_back(scratch, &scratch.simple_job(&table, input, options)?)?;
    scratch.expect(&table, STORED)
}

fn create(scratch: &mut Scratch) -> Checked {
    let table = scratch.new_table();
    roll_back(scratch, &scratch.simple_job(&table, CHANGES, json!({"mode": "create"}))?)?;
    ensure(scratch.find(&table)?.is_none(), "the table that the failed job made is still there")
}

/// The child's stage comes first, so the job only gets to its commit if it has found the foreign key.
fn two_tables(scratch: &mut Scratch) -> Checked {
    let parent = scratch.stored_table()?;
    let child = scratch.child_table(&parent)?;
    let mut job = scratch.simple_job(&child, &["4|four"], json!({}))?;
    job["stages"]["parent"] = scratch.writer(&parent, json!({}));
    roll_back(scratch, &job)?;
    scratch.expect(&parent, STORED)?;
    scratch.expect(&child, &[""; 0])
}

fn unread_reject(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let job = scratch.simple_job(&table, &["4|four", "5|five", "6|bad"], json!({"mode": "clear"}))?;
    match scratch.attempt(&job, || Ok(()))?.1 {
        Ok(()) => Err(Problem::failed("the job committed, although a row breaks a check")),
        Err(failure) if failure.error.option() == ["rejects"] => scratch.expect(&table, STORED),
        Err(failure) => Err(failure.error.into()),
    }
}

fn commit_every(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let job = scratch.simple_job(&table, &["4|four", "5|five", "6|six"], json!({"commit_every": 2}))?;
    let (_, published) = fail_before_commit(scratch, &job)?;
    ensure(!published.is_empty(), "the failed job does not say that it has committed rows")?;
    scratch.expect(&table, &stored_and(&["4|four", "5|five"]))
}
