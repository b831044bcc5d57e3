//! Saying what a run that has ended badly has left in its targets.

use serde_json::Value;

use super::{Run, RunKind, RunStatus};
use crate::sequence::{ROUTINE, StepRecord};

pub fn in_words(run: &Run, steps: &[StepRecord], report: &Value) -> Vec<String> {
    let published = report["error"]["published"].as_array().into_iter().flatten();
    let mut words: Vec<_> = published.filter_map(Value::as_str).map(str::to_owned).collect();
    match run.status {
        RunStatus::Running | RunStatus::Committed => return Vec::new(),
        // It left no report, so its steps must tell.
        RunStatus::Crashed if run.kind == RunKind::Sequence => words.extend(steps.iter().filter_map(of_step)),
        _ if run.may_have_committed() && words.is_empty() => words.push("it may have committed".to_owned()),
        _ => {}
    }
    if words.is_empty() {
        let of_this_run = if run.resumes.is_some() { " by this run" } else { "" };
        words.push(format!("nothing was committed{of_this_run}"));
    }
    words
}

fn of_step(StepRecord { key, kind, outcome, is_restored, .. }: &StepRecord) -> Option<String> {
    let may_load = outcome.run.is_some() || kind == ROUTINE;
    match (may_load && !is_restored, outcome.has_succeeded(), outcome.is_unfinished()) {
        (true, true, _) => Some(format!("the step {key} had finished")),
        (true, _, true) => Some(format!("the step {key} had not finished, and may have committed")),
        _ => None,
    }
}
