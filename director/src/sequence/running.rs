//! One run of a sequence: what its steps share, and how it ends.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use indexmap::IndexMap;
use longshore_model::context::{CancellationToken, Context};
use longshore_model::messages::Level;
use longshore_model::{DataType, Error, Result};
use parking_lot::Mutex;

use super::outcome::{Outcome, StepRecord, StepStatus};
use super::plan::Plan;
use super::values::Known;
use crate::Host;
use crate::history::Recording;
use crate::launch::Launch;
use crate::report::Totals;

const USUAL_PARALLEL: usize = 8;

pub struct Setting<'a> {
    pub host: &'static dyn Host,
    pub recording: &'a Recording,
    pub launch: &'a Launch,
    /// The first of the runs that this one resumes.
    pub origin: Option<i64>,
    /// `--memory` and its like, for the jobs.
    pub flags: Vec<OsString>,
}

#[derive(Default)]
pub struct SequenceOutcome {
    pub steps: IndexMap<String, StepRecord>,
    /// Of the jobs that have committed, also in the runs that this one resumes.
    pub totals: Totals,
    pub warnings: Vec<String>,
    /// What this run has committed, or may have.
    pub published: Vec<String>,
    pub failure: Option<Error>,
}

pub struct Run<'a> {
    pub setting: Setting<'a>,
    pub context: &'a Arc<Context>,
    /// The values of steps, each as `STEP.NAME`, that are secrets.
    pub secret_values: &'a [String],
    /// Stops every step.
    pub stop: CancellationToken,
    /// How many more jobs, commands and routines may run.
    pub free_places: AtomicUsize,
    /// By key, each step as it last stood, and whether that is a checkpoint.
    pub earlier: Mutex<HashMap<String, (StepRecord, bool)>>,
    pub ending: Mutex<SequenceOutcome>,
}

impl Plan<'_> {
    pub fn run(&self, setting: Setting) -> Result<SequenceOutcome> {
        let unreadable = || Error::new("the checkpoints cannot be read");
        let earlier = setting
            .origin
            .map(|origin| setting.recording.with(|history, _| history.last_attempts(origin)).ok_or_else(unreadable));
        let run = Run {
            earlier: Mutex::new(
                earlier.transpose()?.into_iter().flatten().map(|own| (own.0.key.clone(), own)).collect(),
            ),
            free_places: AtomicUsize::new(self.sequence.max_parallel.map_or(USUAL_PARALLEL, usize::from)),
            context: self.context,
            secret_values: &self.sequence.secret_values,
            stop: self.context.cancel.child_token(),
            ending: Mutex::default(),
            setting,
        };
        let finished = run
            .earlier
            .lock()
            .values()
            .filter(|(_, is_checkpoint)| *is_checkpoint)
            .map(|(own, _)| own.outcome.totals())
            .reduce(Totals::plus);
        run.ending.lock().totals = finished.unwrap_or_default();
        run.setting.recording.count(finished.unwrap_or_default());
        let outcome = run
            .setting
            .recording
            .watching(self.context, || run.block(&self.block, "", Known::new(), false, &run.stop))?;
        let mut ending = run.ending.into_inner();
        ending.failure = match outcome.status {
            StepStatus::Failed => Some(Error::new(run.setting.recording.cover(&outcome.error.unwrap_or_default()))),
            StepStatus::Stopped if self.context.cancel.is_cancelled() => Some(Error::cancelled()),
            _ => None,
        };
        Ok(ending)
    }
}

impl Run<'_> {
    /// To the log and the terminal.
    pub fn tell(&self, level: Level, key: &str, text: &str) {
        let (Setting { recording, host, .. }, now) = (&self.setting, chrono::Local::now().format("%H:%M:%S"));
        recording.log(level, None, Some(key), text);
        let start = if level == Level::Warning { "warning: " } else { "" };
        host.say(&format!("{now} {key}: {start}{}", recording.cover(text)));
        if level == Level::Warning {
            self.ending.lock().warnings.push(format!("{key}: {text}"));
        }
    }

    pub fn count(&self, outcome: &Outcome) {
        let totals = &mut self.ending.lock().totals;
        *totals = totals.plus(outcome.totals());
        self.setting.recording.count(*totals);
    }

    /// The history has warned if it cannot be written.
    pub fn record(&self, record: StepRecord, is_checkpoint: bool) {
        let _ = self.try_to_record(record, is_checkpoint);
    }

    pub fn try_to_record(&self, mut record: StepRecord, is_checkpoint: bool) -> Result<()> {
        self.earlier.lock().insert(record.key.clone(), (record.clone(), is_checkpoint));
        let has_no_secret = |text: &String| self.setting.recording.cover(text) == *text;
        let texts =
            record.outcome.values.values_mut().filter(|value| value.data_type.parse().is_ok_and(DataType::is_text));
        texts.for_each(|value| value.text = value.text.take().filter(has_no_secret));
        let written = self.setting.recording.step(&record, is_checkpoint);
        // A loop's list of items is no step.
        if !record.key.ends_with("[]") {
            self.ending.lock().steps.insert(record.key.clone(), record);
        }
        written
    }
}
