//! A run's own entry in the history. The run goes on, with a warning, if that cannot be written, unless a
//! sequence that resumes could then repeat a commit.

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use longshore_job::Arguments;
use longshore_model::context::Context;
use longshore_model::messages::{Code, Level};
use longshore_model::secret::{MASK, Secrets};
use longshore_model::{Error, Result};
use longshore_runtime::{PlannedStage, Rows};
use parking_lot::Mutex;
use rusqlite::params;
use serde::Serialize;

use super::{History, Resumed, RunKind, RunStatus, now, private_file, whole_path, word};
use crate::launch::{Launch, new_token};
use crate::report::{Report, StageReport, Status, Totals};
use crate::sequence::StepRecord;
use crate::waiting::ticking;
use crate::{Graph, Host};

const INTERVAL: Duration = Duration::from_millis(400);

pub struct Start<'a> {
    pub job: &'a str,
    pub file: Option<&'a Path>,
    pub kind: RunKind,
    /// Those that were given, and the defaults.
    pub parameters: Arguments,
    /// The names of those that are known not to be secrets.
    pub plain_parameters: Vec<String>,
    pub secrets: Secrets,
    /// How many runs of the file may be under way at once, this one included.
    pub max_runs: Option<NonZeroUsize>,
    pub launch: &'a Launch,
    pub resumed: Option<&'a Resumed>,
    pub spill_folder: PathBuf,
}

pub struct Recording {
    open: Option<Open>,
    secrets: Mutex<Secrets>,
    host: &'static dyn Host,
    is_step: bool,
    warned: Once,
    seen: Mutex<Seen>,
}

struct Open {
    id: i64,
    history: Mutex<History>,
    lock: (PathBuf, File),
    overlap: Option<Error>,
}

/// What has been written of a job's progress.
#[derive(Default)]
struct Seen {
    stages: Vec<PlannedStage>,
    messages: usize,
    /// The rows of those steps of a sequence that have committed.
    of_steps: Totals,
}

#[derive(Serialize)]
struct Progress {
    #[serde(flatten)]
    report: StageReport,
    fraction: Option<f64>,
    rejects: Option<Rows>,
}

impl Recording {
    pub fn begin(start: &Start, host: &'static dyn Host) -> Self {
        let mut secrets = start.launch.secrets.clone();
        secrets.extend(start.secrets.clone());
        let secrets = Mutex::new(secrets);
        let is_step = start.launch.parent.is_some();
        let mut recording = Self { open: None, secrets, host, is_step, warned: Once::new(), seen: Mutex::default() };
        recording.open = recording.insert(start).inspect_err(|error| recording.warn(error)).ok();
        recording
    }

    fn insert(&self, start: &Start) -> Result<Open> {
        let history = History::open(self.host.home().as_deref())?;
        let launch = start.launch;
        let token = launch.token.clone().unwrap_or_else(new_token);
        let path = history.lock_file(&token);
        let lock =
            private_file(&path).and_then(|file| file.lock().map(|()| file)).map_err(|cause| history.failed(cause))?;
        let covered = |(name, value): (&String, &String)| {
            (name.clone(), if start.plain_parameters.contains(name) { self.cover(value) } else { MASK.to_owned() })
        };
        let parameters: Arguments = start.parameters.iter().map(covered).collect();
        let withheld: Vec<_> =
            launch.parameters.keys().filter(|name| parameters.get(*name) != start.parameters.get(*name)).collect();
        let (parent, step) = launch.parent.clone().unzip();
        let limited = start.file.zip(start.max_runs);
        if limited.is_some() {
            history.notice_crashes()?;
        }
        // Counting the other runs and adding this one are one transaction, so two that start together cannot both pass.
        let (id, overlap) = history.at_once(|| {
            let overlap = limited.map_or(Ok(None), |(file, most)| history.overlap(file, most, parent))?;
            history.execute(
                "insert into runs (token, job, file, kind, status, started_at, seen_at, parameters, withheld, parent, step,
                                   resumes, schedule, process, spill_folder)
                 values (?, ?, ?, ?, ?, ?6, ?6, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    token,
                    start.job,
                    start.file.map(whole_path),
                    word(start.kind),
                    word(if overlap.is_some() { RunStatus::Refused } else { RunStatus::Running }),
                    now(),
                    serde_json::json!(parameters).to_string(),
                    serde_json::json!(withheld).to_string(),
                    parent,
                    step,
                    start.resumed.map(|resumed| resumed.run),
                    launch.schedule,
                    std::process::id(),
                    std::path::absolute(&start.spill_folder).unwrap_or_default().to_string_lossy(),
                ],
            )?;
            let id = history.connection.last_insert_rowid();
            history.execute("update runs set origin = ? where id = ?", [start.resumed.map_or(id, |own| own.origin), id])?;
            history.execute("insert into details (run) values (?)", [id])?;
            let text = start.resumed.map_or("started".to_owned(), |resumed| format!("started, to resume run {}", resumed.run));
            history.add_to_log(id, Level::Info, None, None, &text).map(|()| (id, overlap))
        })?;
        Ok(Open { id, history: Mutex::new(history), lock: (path, lock), overlap })
    }

    pub fn id(&self) -> Option<i64> {
        self.open.as_ref().map(|open| open.id)
    }

    /// Refuses a run that found as many others under way as its file allows.
    pub fn check_overlap(&self) -> Result<()> {
        self.open.as_ref().and_then(|open| open.overlap.clone()).map_or(Ok(()), Err)
    }

    pub fn secrets(&self) -> Secrets {
        self.secrets.lock().clone()
    }

    /// For one that a step has just given.
    pub(crate) fn add_secret(&self, value: &str) {
        self.secrets.lock().add(value);
    }

    pub fn cover(&self, text: &str) -> String {
        self.secrets.lock().mask(text)
    }

    fn warn(&self, error: &Error) {
        self.warned.call_once(|| self.host.warn(&format!("this run is not recorded: {error}")));
    }

    pub(crate) fn with<T>(&self, work: impl FnOnce(&History, i64) -> Result<T>) -> Option<T> {
        self.try_with(work).ok()?
    }

    /// `None` for a run that has not been recorded from its start.
    fn try_with<T>(&self, work: impl FnOnce(&History, i64) -> Result<T>) -> Result<Option<T>> {
        self.open
            .as_ref()
            .map(|open| work(&open.history.lock(), open.id).inspect_err(|error| self.warn(error)))
            .transpose()
    }

    pub fn log(&self, level: Level, code: Option<Code>, stage: Option<&str>, text: &str) {
        self.with(|history, id| history.add_to_log(id, level, code, stage, &self.cover(text)));
    }

    fn set_detail(&self, history: &History, id: i64, column: &str, document: &impl Serialize) -> Result<usize> {
        let json = self.secrets.lock().mask_all(document).to_string();
        history.execute(&format!("update details set {column} = ? where run = ?"), params![json, id])
    }

    pub fn planned(&self, graph: &Graph, stages: &[PlannedStage]) {
        self.seen.lock().stages = stages.to_vec();
        self.with(|history, id| self.set_detail(history, id, "graph", graph));
    }

    /// Keeps a sequence's totals up to date, so that they are true while it runs and after a crash.
    pub(crate) fn count(&self, totals: Totals) {
        self.with(|history, id| {
            self.seen.lock().of_steps = totals;
            set_totals(history, id, totals)
        });
    }

    /// From here on, a crash leaves it unknown what has been committed.
    pub fn committing(&self) -> Result<()> {
        let noted = self.try_with(|history, id| {
            history.durably(|| history.execute("update runs set is_committing = 1 where id = ?", [id]))
        });
        if self.is_step { noted.map(drop) } else { Ok(()) }
    }

    /// Keeps the counts and the log up to date while `work` runs, and stops it when someone has asked for that.
    pub fn watching<T>(&self, context: &Context, work: impl FnOnce() -> T) -> Result<T> {
        let tick = || {
            let is_asked = self.with(|history, id| {
                self.catch_up(context, history, id)?;
                history.select("select is_stop_requested from runs where id = ?", [id], |row| row.get::<_, bool>(0))
            });
            if is_asked == Some(vec![true]) {
                context.stop.cancel();
            } else if context.warnings.verdict().is_err() {
                context.cancel.cancel();
            }
        };
        let done = ticking(INTERVAL, tick, work);
        self.with(|history, id| self.catch_up(context, history, id));
        done
    }

    fn catch_up(&self, context: &Context, history: &History, id: i64) -> Result<()> {
        let seen = &mut *self.seen.lock();
        let messages = context.warnings.messages();
        let progress = |stage: &PlannedStage| Progress {
            report: stage.into(),
            fraction: stage.tally.progress.fraction(),
            rejects: stage.tally.reject_sample(),
        };
        history.at_once(|| {
            for own in messages.iter().skip(seen.messages) {
                history.add_to_log(id, own.level, Some(own.code), Some(&own.stage), &self.cover(&own.text))?;
            }
            self.set_detail(history, id, "stages", &Vec::from_iter(seen.stages.iter().map(progress)))?;
            set_totals(history, id, Totals::of(&seen.stages).plus(seen.of_steps))
        })?;
        seen.messages = messages.len();
        Ok(())
    }

    /// Its values have no secret in them.
    pub(crate) fn step(&self, record: &StepRecord, is_checkpoint: bool) -> Result<()> {
        const UPSERT: &str = "insert into steps (run, key, is_checkpoint, record) values (?, ?, ?, ?)
             on conflict (run, key) do update set is_checkpoint = excluded.is_checkpoint, record = excluded.record";
        let mut json = serde_json::json!(record);
        json["error"] = self.secrets.lock().mask_all(&record.outcome.error);
        let json = json.to_string();
        let written = self.try_with(|history, id| {
            let write = || history.execute(UPSERT, params![id, record.key, is_checkpoint, json]);
            if is_checkpoint && !record.is_restored { history.durably(write) } else { write() }
        });
        written.map(drop)
    }

    /// Gives the report with its secrets covered.
    pub fn finish(self, report: &Report, was_stopped: bool) -> serde_json::Value {
        let status = match report.status {
            Status::Committed => RunStatus::Committed,
            Status::Failed if was_stopped => RunStatus::Stopped,
            Status::Failed => RunStatus::Failed,
            Status::Refused => RunStatus::Refused,
            Status::PartlyCommitted => RunStatus::PartlyCommitted,
        };
        if let Some(error) = &report.error {
            let help = error.help.iter().map(|help| format!("\nhelp: {help}"));
            let lines: String = help.chain(error.published.iter().map(|what| format!("\nbut {what}"))).collect();
            self.log(Level::Error, None, None, &format!("{}{lines}", error.message));
        }
        let error = report.error.as_ref().map(|error| self.cover(&error.message));
        self.with(|history, id| {
            history.at_once(|| {
                history.add_to_log(id, Level::Info, None, None, &format!("{status}, after {:.2} s", report.seconds))?;
                self.set_detail(history, id, "report", report)?;
                set_totals(history, id, report.totals)?;
                history.execute(
                    "update runs set status = ?, exit_status = ?, warnings = ?, error = ? where id = ?",
                    params![word(status), report.exit_status, report.warnings.len() as i64, error, id],
                )
            })
        });
        // `clean` removes one that stays.
        self.open.iter().for_each(|open| _ = fs::remove_file(&open.lock.0));
        self.secrets.lock().mask_all(report)
    }
}

fn set_totals(history: &History, id: i64, totals: Totals) -> Result<()> {
    let [read, written, rejected] = [totals.rows_read, totals.rows_written, totals.rejected].map(u64::cast_signed);
    let update = "update runs set seen_at = ?, rows_read = ?, rows_written = ?, rejected = ? where id = ?";
    history.execute(update, [now(), read, written, rejected, id]).map(drop)
}
