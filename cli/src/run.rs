//! `run` and `copy`: plan, move, commit, record, and say how it went.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use chrono::Utc;
use clap::Args;
use longshore_director::history::{History, Recording, Resumed, RunKind, Start};
use longshore_director::report::{ErrorReport, Report, StageReport, Status, Totals, spelled};
use longshore_director::sequence::{self, SequenceOutcome, Setting};
use longshore_director::{Graph, Host, Launch, Resume, unless_stopped};
use longshore_job::{Job, Sequence};
use longshore_model::connector::NOT_ATOMIC;
use longshore_model::context::Context;
use longshore_model::footprint::FileUse;
use longshore_model::state::Purpose;
use longshore_model::{Error, Result};
use longshore_runtime::{Failure, Phases, Plan, PlannedStage};

use crate::arguments::{JobFile, ReportFile, Resources};
use crate::cluster::{Cluster, Workers};
use crate::connectors::{self, READ_DB, WRITE_DB};
use crate::host::Program;
use crate::report::{Destination, table_of_stages, table_of_steps, table_of_usage};
use crate::script::{Loaded, Script};
use crate::{director, logging, output, progress, signals};

#[derive(Args)]
pub struct RunFile {
    #[command(flatten)]
    job: JobFile,
    /// Carry on the last run, which failed or was killed, with its parameters; no finished step is repeated
    #[arg(long)]
    resume: bool,
    /// With --resume: count this unfinished step as done
    #[arg(long, value_name = "STEP", requires = "resume")]
    skip: Vec<String>,
    /// With --resume: run this step again, although it may have committed
    #[arg(long, value_name = "STEP", requires = "resume")]
    redo: Vec<String>,
    /// Run it on this server, in whose folder JOB is, and follow its log
    #[arg(long, value_name = "URL", conflicts_with_all = ["partitions", "memory", "spill_dir", "workers"])]
    server: Option<String>,
    /// A sequence or the server has started this run, and says more on standard input
    #[arg(long, hide = true)]
    launch: bool,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    report: ReportFile,
    #[command(flatten)]
    cluster: Cluster,
}

impl RunFile {
    fn launch(&self) -> Result<Launch> {
        if self.launch {
            return Launch::from_standard_input();
        }
        let resume = self.resume.then(|| Resume { run: None, skip: self.skip.clone(), redo: self.redo.clone() });
        let files = self.job.parameter_file().into_iter().collect();
        Ok(Launch { parameters: self.job.arguments()?, resume, files, ..Launch::default() })
    }

    pub fn run(&self) -> Status {
        let file = &self.job.path;
        with_report(&self.report, |report_file| {
            if let Some(server) = &self.server {
                return self
                    .launch()
                    .and_then(|launch| director::run_on(server, file, launch))
                    .unwrap_or_else(|error| (output::refuse(&error, None), None));
            }
            let mut launch = Launch::default();
            let mut resumed = None;
            let script = self.launch().and_then(|own| {
                launch = own;
                if let Some(resume) = launch.resume.clone() {
                    resumed = Some(History::open(Program.home().as_deref())?.resume(file, &resume, &mut launch)?);
                }
                Script::at(file, launch.parameters.clone())
            });
            // A step's report is a temporary file of its sequence, which has a report of its own.
            let report_file = report_file.filter(|_| !self.launch);
            RunSettings {
                file: Some(file),
                launch: &launch,
                resumed,
                resources: &self.resources,
                cluster: &self.cluster,
                report_file,
            }
            .take(&script, &mut || Ok(()))
        })
    }
}

pub fn copy(script: &Result<Script>, resources: &Resources, cluster: &Cluster, report: &ReportFile) -> Status {
    with_report(report, |report_file| {
        RunSettings { file: None, launch: &Launch::default(), resumed: None, resources, cluster, report_file }
            .take(script, &mut || Ok(()))
    })
}

/// One of several copies, which is not committed unless `before_commit` succeeds.
pub fn copy_with(
    script: &Result<Script>,
    resources: &Resources,
    cluster: &Cluster,
    before_commit: BeforeCommit<'_>,
) -> Status {
    let settings =
        RunSettings { file: None, launch: &Launch::default(), resumed: None, resources, cluster, report_file: None };
    settings.take(script, before_commit).0
}

/// It is called before anything can commit, and maybe again.
type BeforeCommit<'a> = &'a mut (dyn FnMut() -> Result<()> + Send);

fn with_report(file: &ReportFile, run: impl FnOnce(Option<&FileUse>) -> (Status, Option<serde_json::Value>)) -> Status {
    let destination = match file.report.as_deref().map(Destination::open).transpose() {
        Ok(destination) => destination,
        Err(error) => return output::refuse(&error, None),
    };
    let (status, report) = run(destination.as_ref().and_then(|destination| destination.file.as_ref()));
    let written = destination.map(|destination| match &report {
        Some(report) => destination.write(report),
        None => destination.discard(),
    });
    if let Some(Err(error)) = written {
        output::warn(&format!("the report could not be written: {error}"));
    }
    status
}

struct RunSettings<'a> {
    file: Option<&'a Path>,
    launch: &'a Launch,
    resumed: Option<Resumed>,
    resources: &'a Resources,
    cluster: &'a Cluster,
    report_file: Option<&'a FileUse>,
}

impl RunSettings<'_> {
    fn take(&self, script: &Result<Script>, before_commit: BeforeCommit<'_>) -> (Status, Option<serde_json::Value>) {
        let started = Instant::now();
        let started_at = spelled(Utc::now());
        let loaded = script.as_ref().map_err(Clone::clone).and_then(|script| {
            let (loaded, context) = script.load_either(self.resources, Purpose::Run)?;
            signals::stop_on_signal(context.stop.clone()).map(|()| (loaded, context))
        });
        let script = script.as_ref().ok();
        let context = loaded.as_ref().ok().map(|(_, context)| context.clone());
        let name =
            context.as_ref().map(|context| context.job.clone()).or(script.map(|script| script.default_name.clone()));
        let recording = self.record(name.as_deref(), script, context.as_deref());
        output::SECRETS.get_or_init(|| recording.secrets());

        let mut stages = Vec::new();
        let mut phases = Phases::default();
        let admitted = loaded.and_then(|(loaded, context)| {
            recording.check_overlap()?;
            for file in self.launch.files.iter().chain(&self.cluster.files()).chain(self.report_file) {
                context.files.add(file.clone())?;
            }
            Ok((loaded, context))
        });
        let ending = admitted.and_then(|(loaded, context)| match loaded {
            _ if self.resumed.is_some() && recording.id().is_none() => {
                Err(Error::new("a run cannot be resumed unless that is recorded")
                    .help("another process may have resumed it just now"))
            }
            _ if self.launch.parent.is_some() && recording.id().is_none() => {
                Err(Error::new("the history cannot be written, so resuming its sequence would repeat this step"))
            }
            Loaded::Job(job) => {
                run_job(self.planning(job, &context), &context, (&recording, before_commit), &mut stages, &mut phases)
            }
            Loaded::Sequence(sequence) => self.run_sequence(&sequence, &context, &recording),
        });
        let is_refused = ending.as_ref().is_err_and(|error| !error.is_cancelled());
        let SequenceOutcome { steps, totals, mut warnings, published, failure } =
            ending.unwrap_or_else(|error| SequenceOutcome { failure: Some(error), ..SequenceOutcome::default() });
        let status = match &failure {
            None => Status::Committed,
            Some(_) if is_refused => Status::Refused,
            Some(_) if published.is_empty() => Status::Failed,
            Some(_) => Status::PartlyCommitted,
        };
        warnings.extend(context.iter().flat_map(|context| context.warnings.all()));
        let report = Report {
            version: Report::VERSION,
            run: recording.id(),
            job: name,
            status,
            exit_status: status as u8,
            started_at,
            seconds: started.elapsed().as_millis() as f64 / 1000.0,
            partitions: self.resources.partitions(),
            phases,
            stages: stages.iter().map(StageReport::from).collect(),
            steps: steps.into_values().collect(),
            totals,
            warnings,
            error: failure.as_ref().map(|error| {
                let (message, help) = output::describe(error, script);
                ErrorReport { message, help, stage: error.stage().map(str::to_owned), published }
            }),
        };
        let closing = closing_words(&report, self.file);
        let covered = recording.finish(&report, failure.as_ref().is_some_and(Error::is_cancelled));
        context.iter().for_each(|context| output::warnings(context));
        failure.iter().for_each(|error| output::error(error, script));
        if logging::is_json() {
            logging::outcome(&report);
        } else if status != Status::Refused {
            output::say(&closing);
        }
        let is_misplaced = context.zip(self.report_file).is_some_and(|(context, file)| context.files.has_refused(file));
        (status, Some(covered).filter(|_| !is_misplaced))
    }

    fn record(&self, name: Option<&str>, script: Option<&Script>, context: Option<&Context>) -> Recording {
        let defaults = match context {
            Some(context) => context.parameters.0.iter().map(|(name, own)| (name.clone(), own.text.clone())).collect(),
            // Its mistake may quote a default that is a secret.
            None => script.map(Script::defaults).unwrap_or_default(),
        };
        let is_sequence = script.is_some_and(|script| script.document.is_sequence());
        let max_runs = script.and_then(|script| script.document.max_runs());
        let mut secrets = script.map(Script::secrets).unwrap_or_default();
        secrets.extend(context.map(|context| context.parameters.secrets()).unwrap_or_default());
        let start = Start {
            job: name.or(self.file.and_then(|file| file.file_stem()?.to_str())).unwrap_or("copy"),
            file: self.file,
            kind: match self.file {
                None => RunKind::Copy,
                Some(_) if is_sequence => RunKind::Sequence,
                Some(_) => RunKind::Job,
            },
            parameters: defaults.into_iter().chain(self.launch.parameters.clone()).collect(),
            plain_parameters: script.map(|script| script.document.plain_parameters()).unwrap_or_default(),
            secrets,
            max_runs: max_runs.or(is_sequence.then_some(NonZeroUsize::MIN)),
            launch: self.launch,
            resumed: self.resumed.as_ref(),
            spill_folder: self.resources.spill_folder().unwrap_or_default(),
        };
        Recording::begin(&start, &Program)
    }

    fn planning(&self, job: Job, context: &Arc<Context>) -> impl FnOnce() -> Result<Plan> + Send + use<> {
        let context = context.clone();
        let resources = self.resources.clone();
        let cluster = self.cluster.clone();
        move || {
            cluster.plan(
                &job,
                || longshore_runtime::plan(&job, connectors::registry(), &context),
                &resources,
                Workers::Gathered,
            )
        }
    }

    fn run_sequence(
        &self,
        sequence: &Sequence,
        context: &Arc<Context>,
        recording: &Recording,
    ) -> Result<SequenceOutcome> {
        let plan = sequence::Plan::new(sequence, self.file.unwrap_or(Path::new("")), context, &Program)?;
        recording.planned(&plan.graph(), &[]);
        let origin = self.resumed.as_ref().map(|resumed| resumed.origin);
        plan.run(Setting {
            host: &Program,
            recording,
            launch: self.launch,
            origin,
            flags: [self.resources.flags(), self.cluster.flags()].concat(),
        })
    }
}

/// An error is a refusal.
fn run_job(
    plan: impl FnOnce() -> Result<Plan> + Send + 'static,
    context: &Arc<Context>,
    (recording, before_commit): (&Recording, BeforeCommit<'_>),
    stages: &mut Vec<PlannedStage>,
    phases: &mut Phases,
) -> Result<SequenceOutcome> {
    let mut committing = || before_commit().and_then(|()| recording.committing());
    let work = || {
        let planned = phases.time("plan", || progress::showing(&[], || unless_stopped(&context.cancel, plan)));
        let plan = context.warnings.verdict().and(planned)?;
        *stages = plan.stages();
        recording.planned(&Graph::of_plan(stages), stages);
        logging::plan(stages);
        let mut on_databases = stages.iter().filter(|stage| [READ_DB, WRITE_DB].contains(&stage.kind));
        if on_databases.any(|stage| stage.facts.iter().any(|(topic, _)| *topic == NOT_ATOMIC)) {
            committing()?;
        }
        let (failure, published) = match progress::showing(stages, || plan.run(phases, &mut committing)) {
            Ok(()) => (None, Vec::new()),
            Err(Failure { error, published }) => {
                // A warning past the limit stops the job.
                (Some(context.warnings.verdict().err().filter(|_| error.is_cancelled()).unwrap_or(error)), published)
            }
        };
        let mut totals = Totals::of(stages);
        if failure.is_some() && published.is_empty() {
            // What the targets had taken has been rolled back.
            totals.rows_written = 0;
        }
        Ok(SequenceOutcome { totals, failure, published, ..SequenceOutcome::default() })
    };
    recording.watching(context, work)?
}

fn closing_words(report: &Report, file: Option<&Path>) -> String {
    const MOST_NAMED: usize = 5;
    let Some(ErrorReport { published, .. }) = &report.error else {
        let table =
            if report.steps.is_empty() { table_of_stages(&report.stages) } else { table_of_steps(&report.steps) };
        let usage = table_of_usage(&report.stages).filter(|_| logging::is_verbose());
        let usage = usage.map(|table| format!("\n\n{table}")).unwrap_or_default();
        return format!("{table}{usage}\ncommitted in {:.2} s", report.seconds);
    };
    let is_sequence = !report.steps.is_empty();
    let left_out = published.len().saturating_sub(MOST_NAMED);
    let words = match published.is_empty() {
        true => "failed: nothing was committed".to_owned(),
        false if is_sequence && left_out > 0 => {
            format!("failed, but {}, and so were {left_out} more", published[left_out..].join(", and "))
        }
        false => format!("failed, but {}", published.join(", and ")),
    };
    let resumable = file.filter(|_| is_sequence && report.run.is_some());
    resumable
        .into_iter()
        .fold(words, |words, file| format!("{words}\nto carry on: longshore run {} --resume", file.display()))
}
