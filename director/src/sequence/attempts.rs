//! One step at run time: its checkpoint, its attempts and its time-out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use longshore_model::Result;
use longshore_model::context::{CancellationToken, Context};
use longshore_model::messages::Level;

use super::activities::{TERMINATOR, outcome_of_run};
use super::outcome::{INTERRUPTED, Outcome, StepRecord, StepStatus};
use super::plan::{COMMON_KEYS, Step};
use super::running::Run;
use super::values::{Known, Time, context_for};
use crate::history::RunStatus;
use crate::report::Status;
use crate::span::Span;
use crate::waiting::{pause, ticking};

const FIRST_DELAY: Duration = Duration::from_secs(10);
const LONGEST_DELAY: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Task<'a> {
    pub run: &'a Run<'a>,
    pub step: &'a Step<'a>,
    pub key: String,
    /// In an attempt it has the values that the step refers to, and its token fires at the time-out too.
    pub context: Arc<Context>,
    pub known: Known,
    /// It runs because of a failure.
    pub is_astray: bool,
    pub stop: CancellationToken,
}

impl Task<'_> {
    pub fn tell(&self, level: Level, text: &str) {
        self.run.tell(level, &self.key, text);
    }

    /// Called with each value of the step before that is shown. One that the sequence uses as a secret is masked from
    /// here on, and so is not recorded.
    pub fn note_value(&self, name: &str, value: &str) {
        if self.run.secret_values.contains(&format!("{}.{name}", self.step.spec.name)) {
            self.run.setting.recording.add_secret(value);
        }
    }

    pub fn has_committed(&self, surely: bool) {
        let words =
            format!("the step {} {}", self.key, if surely { "was committed" } else { "may have been committed" });
        self.run.ending.lock().published.push(words);
    }

    /// An alert is due again at the next failure, but what loads data is never repeated unasked.
    pub fn can_be_checkpoint(&self) -> bool {
        let Step { common, kind, .. } = self.step;
        (!self.is_astray || kind.commits) && common.checkpoint != Some(false) && kind.name != TERMINATOR
    }

    /// From here on, a crash leaves it unknown whether the step has committed.
    pub fn committing(&self) -> Result<()> {
        let outcome = Outcome { exit_status: Status::PartlyCommitted as i32, ..Outcome::of(StepStatus::Running) };
        self.run.try_to_record(self.record(outcome, 1, 0.0), self.can_be_checkpoint())
    }

    fn record(&self, outcome: Outcome, attempts: u32, seconds: f64) -> StepRecord {
        let key = self.key.clone();
        let name = self.step.spec.name.clone();
        let kind = self.step.kind.name.to_owned();
        StepRecord { key, name, kind, outcome, attempts, seconds, is_restored: false }
    }

    /// How it ended in an earlier run, or an earlier attempt of its loop, if that is to stand.
    pub fn restored(&self) -> Option<Outcome> {
        let (earlier, is_checkpoint) =
            self.run.earlier.lock().get(&self.key).filter(|(own, _)| own.kind == self.step.kind.name).cloned()?;
        // Only what an earlier run left unfinished: a failure in this one is news.
        let is_skipped = self.run.setting.launch.resume.as_ref().is_some_and(|resume| resume.skip.contains(&self.key))
            && !self.run.ending.lock().steps.contains_key(&self.key);
        let (outcome, words) = match earlier.outcome.status {
            _ if is_skipped => (Outcome::default(), "counts as done, by --skip"),
            _ if !is_checkpoint || self.step.common.checkpoint == Some(false) => return None,
            StepStatus::Running => (self.committed_unseen().inspect(|own| self.run.count(own))?, "finished before"),
            _ => (earlier.outcome.clone(), "finished before"),
        };
        self.run.record(StepRecord { outcome: outcome.clone(), is_restored: true, ..earlier }, true);
        self.tell(Level::Info, words);
        Some(outcome)
    }

    /// The sequence may have been killed after its job had committed, and before it had taken note of that.
    fn committed_unseen(&self) -> Option<Outcome> {
        let origin = self.run.setting.origin?;
        let report = self.run.setting.recording.with(|history, _| {
            history.report_of(history.last_child(origin, &self.key)?.filter(|run| run.status == RunStatus::Committed))
        });
        Some(outcome_of_run(&report??))
    }

    /// Ends it without an attempt.
    pub fn settle(&self, outcome: Outcome) -> Outcome {
        self.conclude(outcome, 0, Duration::ZERO)
    }

    pub fn perform(&self) -> Outcome {
        let common = &self.step.common;
        let started = Instant::now();
        let mut attempts = 1;
        let mut delay = common.retry_delay.map_or(FIRST_DELAY, |own| own.0);
        loop {
            let running = self.record(Outcome::of(StepStatus::Running), attempts, 0.0);
            let noted = self.run.try_to_record(running, self.can_be_checkpoint());
            // Resuming would repeat a commit that left no trace. An alert must go out also from a full disk.
            let may_start = if self.step.kind.commits { noted } else { Ok(()) };
            if self.step.kind.takes_time {
                self.tell(Level::Info, "started");
            }
            let outcome = may_start.and_then(|()| self.attempt()).unwrap_or_else(|error| Outcome::of_error(&error));
            let is_over = outcome.status != StepStatus::Failed
                || outcome.may_have_committed()
                || outcome.exit_status == INTERRUPTED
                || attempts > common.retries.into();
            if is_over {
                return self.conclude(outcome, attempts, started.elapsed());
            }
            let error = outcome.error.as_deref().unwrap_or_default();
            self.tell(Level::Info, &format!("attempt {attempts} failed, and the next is in {}: {error}", Span(delay)));
            if pause(delay, &self.stop).is_err() {
                return self.conclude(Outcome { status: StepStatus::Stopped, ..outcome }, attempts, started.elapsed());
            }
            (attempts, delay) = (attempts + 1, delay.saturating_mul(2).min(LONGEST_DELAY.max(delay)));
        }
    }

    fn attempt(&self) -> Result<Outcome> {
        let (Step { spec, kind, common, .. }, stop) = (self.step, self.stop.child_token());
        let task = Self {
            context: context_for(spec, None, &self.known, Time::Running, self.run.context, stop.clone())?,
            ..self.clone()
        };
        let work = || (kind.run)(spec.options_but(&COMMON_KEYS, &task.context.parameters), &task);
        let outcome = match common.timeout {
            Some(Span(limit)) => ticking(limit.max(Duration::from_millis(1)), || stop.cancel(), work)?,
            None => work(),
        };
        let mut outcome = outcome.unwrap_or_else(|error| Outcome::of_error(&error));
        if stop.is_cancelled() && !outcome.has_succeeded() && kind.name != TERMINATOR {
            // A loop that has a failure of its own to tell keeps it.
            let has_own_failure = !self.step.inside.steps.is_empty() && outcome.status == StepStatus::Failed;
            match common.timeout.filter(|_| !self.stop.is_cancelled()) {
                _ if has_own_failure => {}
                Some(limit) => {
                    (outcome.status, outcome.error) = (StepStatus::Failed, Some(format!("timed out after {limit}")))
                }
                None => (outcome.status, outcome.error) = (StepStatus::Stopped, None),
            }
            outcome.exit_status = outcome.exit_status.max(1);
        }
        Ok(outcome)
    }

    fn conclude(&self, outcome: Outcome, attempts: u32, time: Duration) -> Outcome {
        let is_finished =
            outcome.has_succeeded() || (outcome.status == StepStatus::Failed && self.step.common.may_fail);
        let seconds = time.as_millis() as f64 / 1000.0;
        self.run.record(self.record(outcome.clone(), attempts, seconds), is_finished && self.can_be_checkpoint());
        let run = outcome.run.map(|run| format!(", as run {run}")).unwrap_or_default();
        match (outcome.status, &outcome.error) {
            (StepStatus::Failed, Some(error)) => self.tell(Level::Error, &format!("failed{run}: {error}")),
            (StepStatus::Warnings, _) => {
                self.tell(Level::Info, &format!("ok with warnings, after {seconds:.2} s{run}"))
            }
            (status, _) if attempts > 0 && self.step.kind.takes_time => {
                self.tell(Level::Info, &format!("{status}, after {seconds:.2} s{run}"))
            }
            (status, _) => self.tell(Level::Info, &status.to_string()),
        }
        outcome
    }
}
