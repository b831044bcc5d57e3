//! What an import says of its work.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::JobKind;

#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    /// How many of the jobs converted whole.
    pub whole: usize,
    pub jobs: Vec<JobReport>,
    /// What holds up the most jobs comes first.
    pub blockers: Vec<Blocker>,
    pub table_definitions: Vec<String>,
    pub value_files: Vec<String>,
    /// The variables that `connections.yaml` takes passwords from.
    pub password_variables: Vec<String>,
    /// What is in the exports, is no job, and has no counterpart.
    pub left_out: Vec<String>,
}

#[derive(Serialize)]
pub struct JobReport {
    pub name: String,
    pub kind: JobKind,
    pub file: String,
    pub whole: bool,
    pub untranslated: Vec<Finding>,
    /// What was translated, and is worth a look.
    pub notes: Vec<Finding>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Finding {
    /// `None` for the job as a whole.
    pub stage: Option<String>,
    pub what: String,
    pub original: String,
}

#[derive(Serialize)]
pub struct Blocker {
    pub what: String,
    pub jobs: Vec<String>,
}

pub fn ranked_blockers(jobs: &[JobReport]) -> Vec<Blocker> {
    let mut blocked = BTreeMap::<&str, Vec<&JobReport>>::new();
    for job in jobs {
        for finding in &job.untranslated {
            let own = blocked.entry(&finding.what).or_default();
            own.extend(own.last().is_none_or(|last| last.file != job.file).then_some(job));
        }
    }
    let blocker = |(what, jobs): (&str, Vec<&JobReport>)| Blocker {
        what: what.to_owned(),
        jobs: jobs.iter().map(|job| job.name.clone()).collect(),
    };
    let mut blockers: Vec<_> = blocked.into_iter().map(blocker).collect();
    blockers.sort_by_key(|blocker| Reverse(blocker.jobs.len()));
    blockers
}
