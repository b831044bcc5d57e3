//! `job`. Each runs in a process of its own, with its own memory, transactions and entry in the history.

use std::path::Path;
use std::sync::Arc;

use longshore_job::{Arguments, Document, Job, Outline, Sequence};
use longshore_model::context::{Context, spill_prefix};
use longshore_model::messages::Level;
use longshore_model::{DataType, Error, Result, names};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Activity, Checking, Outcome, Task};
use crate::history::{Run, RunKind, RunStatus};
use crate::launch::{Launch, Resume, new_token};
use crate::process::{Group, last_words};
use crate::report::{Report, Status};
use crate::sequence::outcome::{INTERRUPTED, StepStatus};
use crate::sequence::values::{ANY_STAGE, JOB_COUNTS, STAGE_COUNTS, sample_arguments};
use crate::sequence::{MOST_DEPTH, Plan};

/// Runs a job, or another sequence.
#[derive(Deserialize, JsonSchema)]
pub struct RunJob {
    /// Its file.
    path: String,
    /// A value for each of its parameters that is not to have its default.
    #[serde(default)]
    params: Arguments,
}

pub fn outcome_of_run(report: &Report) -> Outcome {
    let outcome = match &report.error {
        Some(error) => {
            Outcome::failed(report.exit_status.into(), error.help.iter().fold(Error::new(&error.message), Error::help))
        }
        None => Outcome::of(if report.warnings.is_empty() { StepStatus::Ok } else { StepStatus::Warnings }),
    };
    let totals =
        [report.totals.rows_read, report.totals.rows_written, report.totals.rejected, report.warnings.len() as u64];
    let of_stages = report.stages.iter().flat_map(|stage| {
        let usual = STAGE_COUNTS.into_iter().zip([stage.rows_in, stage.rows_out, stage.filtered, stage.rejected]);
        usual
            .chain(stage.counts.iter().map(|(name, count)| (name.as_str(), *count)))
            .map(|(name, count)| (format!("{}.{name}", stage.name), count))
    });
    // One that is missing is 0.
    let counts = JOB_COUNTS.map(str::to_owned).into_iter().zip(totals).chain(of_stages).filter(|(_, count)| *count > 0);
    counts.fold(Outcome { run: report.run, ..outcome }, |outcome, (name, count)| {
        outcome.with(&name, DataType::BigInt, count)
    })
}

impl RunJob {
    /// Gives the names of its stages.
    fn check_file(&self, document: &Document, file: &Path, checking: &Checking) -> Result<Vec<String>> {
        let outline = Outline::of(document)?;
        let mut arguments = self.params.clone();
        if !checking.knows("params") {
            arguments.extend(sample_arguments(&outline, |name, _| self.params.contains_key(name))?);
        }
        if !document.is_sequence() {
            let job = Job::read(document, "", &arguments)?;
            longshore_runtime::check_options(&job, &checking.host.registry())?;
            return Ok(job.stages.into_iter().map(|stage| stage.name).collect());
        }
        let sequence = Sequence::read(document, "", &arguments)?;
        let folder = file.parent().unwrap_or(file);
        let context = Arc::new(Context {
            folder: folder.to_owned(),
            zone: sequence.zone,
            parameters: sequence.parameters.clone(),
            functions: sequence.functions.clone(),
            connections: longshore_job::read_connections([folder].into_iter().chain(checking.context.home.as_deref()))?,
            home: checking.context.home.clone(),
            ..Context::new(checking.context.limits)
        });
        Plan::inside(checking.callers, &sequence, file, &context, checking.host).map(|_| Vec::new())
    }

    /// A sequence that this step has begun before goes on where it was.
    fn resume(&self, task: &Task) -> Option<Resume> {
        let setting = &task.run.setting;
        let file = task.context.path(&self.path).canonicalize().ok()?;
        let last =
            setting.recording.with(|history, own| history.last_child(setting.origin.unwrap_or(own), &task.key))??;
        let is_the_same =
            last.kind == RunKind::Sequence && last.file.as_ref().is_some_and(|own| file == Path::new(own));
        let is_due =
            is_the_same && last.is_resumable && (task.can_be_checkpoint() || last.parent == setting.recording.id());
        is_due.then(|| setting.launch.resume.clone().unwrap_or_default().inside(&task.key, last.id))
    }

    /// For a process that has ended without a report.
    fn crash(task: &Task, token: &str, words: String) -> Outcome {
        let found = task
            .run
            .setting
            .recording
            .with(|history, _| history.notice_crashes().and_then(|()| history.run_with_token(token)));
        let is_harmless = |run: &Run| {
            run.kind != RunKind::Sequence && !run.is_in_doubt && run.exit_status.is_none_or(|own| own == 1 || own == 2)
        };
        let status = if found.as_ref().is_some_and(|run| run.as_ref().is_none_or(is_harmless)) {
            Status::Failed
        } else {
            Status::PartlyCommitted
        };
        Outcome { run: found.flatten().map(|run| run.id), ..Outcome::failed(status as i32, words) }
    }
}

impl Activity for RunJob {
    const NAME: &'static str = "job";
    const TAKES_A_PLACE: bool = true;
    const COMMITS: bool = true;

    fn check(self, checking: &Checking) -> Result<Outcome> {
        let sample =
            |names: Vec<String>| names.iter().fold(Outcome::default(), |own, name| own.with(name, DataType::BigInt, 1));
        if !checking.knows("path") {
            return Ok(sample(vec![ANY_STAGE.to_owned()]));
        }
        let file = checking.context.path(&self.path);
        let document = Document::read(&file).map_err(|error| error.at("path"))?;
        if checking.callers.len() >= MOST_DEPTH || file.canonicalize().is_ok_and(|own| checking.callers.contains(&own))
        {
            return Err(
                Error::new(format!("{} runs itself, or sequences nest deeper than {MOST_DEPTH}", self.path)).at("path")
            );
        }
        let declared = Outline::of(&document)
            .and_then(|outline| outline.parameters())
            .map_err(|error| document.for_elsewhere(&error))?;
        if let Some((name, _)) =
            declared.iter().find(|(name, own)| own.default.is_none() && !self.params.contains_key(*name))
        {
            return Err(Error::new(format!("{} needs the parameter {name:?}", self.path))
                .help("add it to `params`")
                .at("params"));
        } else if let Some(name) = self.params.keys().find(|name| !declared.contains_key(*name)) {
            let error = Error::new(format!("{} has no parameter {name:?}", self.path));
            return Err(error.help(names::suggest(name, declared.keys())).at(name).at("params"));
        }
        let stages =
            self.check_file(&document, &file, checking).map_err(|error| document.for_elsewhere(&error).at("path"))?;
        let of_stages = stages.iter().flat_map(|stage| STAGE_COUNTS.map(|count| format!("{stage}.{count}")));
        Ok(sample(JOB_COUNTS.map(str::to_owned).into_iter().chain(of_stages).collect()))
    }

    fn run(self, task: &Task) -> Result<Outcome> {
        let setting = &task.run.setting;
        let context = &task.context;
        let token = new_token();
        if setting.launch.depth >= MOST_DEPTH {
            return Err(Error::new(format!("sequences nest deeper than {MOST_DEPTH}")));
        }
        let launch = Launch {
            resume: self.resume(task),
            parameters: self.params,
            secrets: setting.recording.secrets(),
            files: task.run.context.files.uses(),
            token: Some(token.clone()),
            parent: setting.recording.id().map(|own| (own, task.key.clone())),
            depth: setting.launch.depth + 1,
            schedule: None,
        };
        let run = || -> std::io::Result<_> {
            let report = tempfile::Builder::new()
                .prefix(&spill_prefix(std::process::id()))
                .tempfile_in(&context.spill_folder)?;
            let messages = tempfile::tempfile_in(&context.spill_folder)?;
            let mut command = Launch::command(&context.path(&self.path))?;
            command.args(&setting.flags).arg("--report").arg(report.path()).stderr(messages.try_clone()?);
            let group = Group::around(&mut command)?;
            // Never SIGKILL, which could fall into its commit.
            let (status, _) = group.wait(&mut launch.spawn(&mut command)?, &context.cancel, None)?;
            let report =
                std::fs::read(report.path()).ok().and_then(|text| serde_json::from_slice::<Report>(&text).ok());
            // On a full disk, the history may have taken the report where the file did not.
            let recorded =
                || setting.recording.with(|history, _| history.report_of(history.run_with_token(&token)?))?;
            Ok(report
                .or_else(recorded)
                .ok_or_else(|| format!("it ended with {status} {}", last_words(&messages).unwrap_or_default())))
        };
        let outcome = match run().map_err(|error| Error::new(format!("cannot run {}: {error}", self.path)))? {
            Ok(report) => {
                report.warnings.iter().for_each(|warning| task.tell(Level::Warning, warning));
                let outcome = outcome_of_run(&report);
                let own = setting.recording.with(|history, _| history.run_with_token(&token));
                task.run.count(&outcome);
                let was_stopped =
                    own.flatten().is_some_and(|own| own.status == RunStatus::Stopped) && !context.cancel.is_cancelled();
                if was_stopped { Outcome { exit_status: INTERRUPTED, ..outcome } } else { outcome }
            }
            Err(words) => Self::crash(task, &token, words.trim_end().to_owned()),
        };
        if outcome.has_succeeded() || outcome.may_have_committed() {
            task.has_committed(outcome.has_succeeded());
        }
        Ok(outcome)
    }
}
