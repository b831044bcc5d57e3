//! Looking runs up.

use std::fs::File;
use std::io::ErrorKind;

use clap::{Args, ValueEnum};
use longshore_job::Arguments;
use longshore_model::messages::Level;
use longshore_model::{Error, Result, names};
use rusqlite::{Params, Row, params, params_from_iter};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{History, from_json, from_word, moment, now, whole_path, word};
use crate::report::{Report, Totals};
use crate::sequence::{StepRecord, StepStatus};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum RunStatus {
    Running,
    Committed,
    Failed,
    Refused,
    PartlyCommitted,
    Stopped,
    Crashed,
}

impl std::fmt::Display for RunStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&word(self).replace('_', " "))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    Job,
    Sequence,
    Copy,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub id: i64,
    pub job: String,
    pub file: Option<String>,
    pub kind: RunKind,
    pub status: RunStatus,
    pub exit_status: Option<u8>,
    pub started_at: String,
    pub seconds: f64,
    pub parameters: Arguments,
    pub withheld: Vec<String>,
    pub parent: Option<i64>,
    pub step: Option<String>,
    pub resumes: Option<i64>,
    pub schedule: Option<String>,
    #[serde(flatten)]
    pub totals: Totals,
    pub warnings: u64,
    pub error: Option<String>,
    /// It crashed after it had begun to commit.
    pub is_in_doubt: bool,
    pub is_resumable: bool,
    #[serde(skip)]
    pub(crate) origin: i64,
}

impl Run {
    pub(super) fn may_have_committed(&self) -> bool {
        self.is_in_doubt || self.status == RunStatus::PartlyCommitted
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        let (status, count) = (from_word(row, "status")?, |name| row.get(name).map(i64::cast_unsigned));
        let end = if status == RunStatus::Running { now() } else { row.get("seen_at")? };
        let is_unfinished = ![RunStatus::Running, RunStatus::Committed, RunStatus::Refused].contains(&status);
        let (file, kind): (Option<String>, _) = (row.get("file")?, from_word(row, "kind")?);
        let is_in_doubt = status == RunStatus::Crashed && row.get("is_committing")?;
        // A job has no checkpoints, so resuming would repeat what it has committed.
        let would_repeat = kind == RunKind::Job && (is_in_doubt || status == RunStatus::PartlyCommitted);
        let has_rolled_back =
            kind != RunKind::Sequence && is_unfinished && !is_in_doubt && status != RunStatus::PartlyCommitted;
        Ok(Self {
            id: row.get("id")?,
            job: row.get("job")?,
            exit_status: row.get("exit_status")?,
            started_at: moment(row, "started_at")?,
            seconds: end.saturating_sub(row.get("started_at")?) as f64 / 1000.0,
            parameters: from_json(row, "parameters")?,
            withheld: from_json(row, "withheld")?,
            parent: row.get("parent")?,
            step: row.get("step")?,
            resumes: row.get("resumes")?,
            schedule: row.get("schedule")?,
            totals: Totals {
                rows_read: count("rows_read")?,
                rows_written: if has_rolled_back { 0 } else { count("rows_written")? },
                rejected: count("rejected")?,
            },
            warnings: count("warnings")?,
            error: row.get("error")?,
            is_resumable: is_unfinished && !would_repeat && file.is_some() && !row.get::<_, bool>("is_closed")?,
            origin: row.get("origin")?,
            file,
            kind,
            status,
            is_in_doubt,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Details {
    #[serde(flatten)]
    pub run: Run,
    pub graph: Value,
    pub stages: Value,
    pub steps: Vec<StepRecord>,
    pub report: Value,
    /// What a run that has ended badly has committed, or may have, in words. Any other run has none.
    #[serde(default)]
    pub committed: Vec<String>,
}

#[derive(Args, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunFilter {
    /// Only those of the job with this name or file
    pub job: Option<String>,
    /// Only those of the file with this whole path
    #[arg(long, value_name = "PATH")]
    pub file: Option<String>,
    /// Only those with this status
    #[arg(long)]
    pub status: Option<RunStatus>,
    /// Only those with a lower number
    #[arg(long, value_name = "RUN")]
    pub before: Option<i64>,
    /// The most to list [default: 20]
    #[arg(long, value_name = "COUNT")]
    pub limit: Option<u16>,
}

impl History {
    /// `rest` follows WHERE.
    pub(super) fn runs_where(&self, rest: &str, arguments: impl Params) -> Result<Vec<Run>> {
        const IS_CLOSED: &str =
            "is_reset or exists (select 1 from runs later where later.resumes = runs.id and later.status <> 'refused')";
        self.select(&format!("select *, {IS_CLOSED} as is_closed from runs where {rest}"), arguments, Run::read)
    }

    pub(super) fn last_where(&self, condition: &str, arguments: impl Params) -> Result<Option<Run>> {
        Ok(self.runs_where(&format!("{condition} order by id desc limit 1"), arguments)?.pop())
    }

    /// Call it before a look at the runs.
    pub fn notice_crashes(&self) -> Result<()> {
        let running = "select id, token from runs where status = 'running'";
        for (id, token) in self.select(running, [], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?)))? {
            let is_dead = File::open(self.lock_file(&token))
                .map_or_else(|error| error.kind() == ErrorKind::NotFound, |file| file.try_lock_shared().is_ok());
            if is_dead
                && self.execute("update runs set status = 'crashed' where id = ? and status = 'running'", [id])? > 0
            {
                self.add_to_log(id, Level::Error, None, None, "crashed: its process ended without a word")?;
            }
        }
        Ok(())
    }

    /// The newest first.
    pub fn runs(&self, filter: &RunFilter) -> Result<Vec<Run>> {
        let tests = [
            ("(job = ? or file = ?) and ", filter.job.as_ref().map(|job| vec![job.clone(), whole_path(job)])),
            ("file = ? and ", filter.file.clone().map(|file| vec![file])),
            ("status = ? and ", filter.status.map(|status| vec![word(status)])),
        ];
        let (tests, values): (String, Vec<_>) =
            tests.into_iter().filter_map(|(test, values)| Some((test, values?))).unzip();
        let before = filter.before.unwrap_or(i64::MAX);
        let limit = filter.limit.unwrap_or(20);
        self.runs_where(
            &format!("{tests} id < {before} order by id desc limit {limit}"),
            params_from_iter(values.concat()),
        )
    }

    /// By its number, or the last of a job by its name or file. With none of them, the last that no sequence started.
    pub fn find(&self, wanted: Option<&str>) -> Result<Run> {
        let Some(wanted) = wanted else {
            return self.last_where("parent is null", [])?.ok_or_else(|| Error::new("no run has been recorded"));
        };
        if let Ok(id) = wanted.parse::<i64>() {
            let unknown = || Error::new(format!("there is no run {id}")).help("longshore runs lists them");
            return self.last_where("id = ?", [id])?.ok_or_else(unknown);
        }
        if let Some(run) = self.last_where("(job = ? or file = ?)", params![wanted, whole_path(wanted)])? {
            return Ok(run);
        }
        let jobs = self.select("select distinct job from runs", [], |row| row.get::<_, String>(0))?;
        let help = names::nearest(wanted, jobs)
            .map_or("longshore runs lists them".to_owned(), |near| format!("did you mean {near:?}?"));
        Err(Error::new(format!("there is no run of a job {wanted:?}")).help(help))
    }

    /// As [`Self::find`], but a later run of the job does not hide one that is still running.
    pub fn find_running(&self, wanted: &str) -> Result<Run> {
        let last = self.find(Some(wanted))?;
        if wanted.parse::<i64>().is_ok() {
            return Ok(last);
        }
        let mut running = self
            .runs_where("status = 'running' and +job = ? and +file is ? order by id", params![last.job, last.file])?;
        if running.len() > 1 {
            let numbers = names::list(running.iter().map(|run| run.id.to_string()));
            return Err(Error::new(format!("{wanted} is running more than once"))
                .help(format!("give the number of a run: {numbers}")));
        }
        Ok(running.pop().unwrap_or(last))
    }

    /// As [`Self::find`], but a refused run of the job does not hide the one before it.
    pub fn find_started(&self, wanted: &str) -> Result<Run> {
        let last = self.find(Some(wanted))?;
        let started =
            self.last_where("+status <> 'refused' and job = ? and +file is ?", params![last.job, last.file])?;
        Ok(started.filter(|_| wanted.parse::<i64>().is_err()).unwrap_or(last))
    }

    pub fn run_with_token(&self, token: &str) -> Result<Option<Run>> {
        self.last_where("token = ?", [token])
    }

    pub fn last_of_each_job(&self) -> Result<Vec<Run>> {
        self.runs_where("id in (select max(id) from runs where status <> 'running' group by job) order by job", [])
    }

    pub fn last_of_schedule(&self, name: &str, file: &str) -> Result<Option<Run>> {
        self.last_where("schedule = ? and +file = ?", [name, file])
    }

    /// `None` for a run that has not recorded its end.
    pub(crate) fn report_of(&self, run: Option<Run>) -> Result<Option<Report>> {
        run.map_or(Ok(None), |run| Ok(serde_json::from_value(self.details(run)?.report).ok()))
    }

    pub fn details(&self, run: Run) -> Result<Details> {
        let read = |row: &Row| Ok((from_json(row, "graph")?, from_json(row, "stages")?, from_json(row, "report")?));
        let (graph, stages, report) =
            self.select("select * from details where run = ?", [run.id], read)?.pop().unwrap_or_default();
        let mut steps = self.select(
            "select record from steps where run = ? and key not like '%[]' order by id",
            [run.id],
            |row| from_json::<StepRecord>(row, "record"),
        )?;
        for step in steps.iter_mut().filter(|step| step.outcome.is_running()) {
            let child = self.last_where("parent = ? and step = ?", params![run.id, step.key])?;
            step.outcome.run = child.map(|child| child.id);
            if run.status != RunStatus::Running {
                step.outcome.status = StepStatus::Stopped;
            }
        }
        let committed = super::committed::in_words(&run, &steps, &report);
        Ok(Details { run, graph, stages, steps, report, committed })
    }
}
