//! The operator's commands, on this machine's history or on a server's.

mod words;

use std::path::Path;
use std::time::Duration;

use clap::{Args, Subcommand};
use longshore_director::api::{self, Request, up_to_date};
use longshore_director::history::{Details, Entry, LogFilter, Run, RunFilter, RunKind, RunStatus};
use longshore_director::report::Status;
use longshore_director::serve::StartRun;
use longshore_director::{Launch, Server};
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result, names};

use self::words::{cleaned_in_words, describe, line, table_of_runs};
use crate::host::Program;
use crate::{output, signals};

const POLL: Duration = Duration::from_millis(200);

#[derive(Subcommand)]
pub enum Action {
    /// List runs, the newest first
    Runs(RequestArguments<RunFilter>),
    /// Show a run: its status, parameters, and counts or steps
    Status(RequestArguments<api::Status>),
    /// Print a run's log, or search all logs
    Log {
        #[command(flatten)]
        asking: RequestArguments<LogFilter>,
        /// Go on printing until the run has ended
        #[arg(short, long)]
        follow: bool,
    },
    /// Stop a run, which rolls back, and wait until it has ended
    Stop(RequestArguments<api::Stop>),
    /// Drop a failed run's checkpoints, so that it is not resumed
    Reset(RequestArguments<api::Reset>),
    /// Remove old runs from the history
    Purge(RequestArguments<api::Purge>),
    /// Remove the spill files and locks that dead runs left, and restore their indexes and constraints
    Clean(RequestArguments<api::Clean>),
}

#[derive(Args)]
pub struct RequestArguments<R: Args> {
    #[command(flatten)]
    request: R,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Ask this server, with the token in LONGSHORE_TOKEN
    #[arg(long, value_name = "URL")]
    server: Option<String>,
}

struct Backend(Option<Server>);

impl Backend {
    fn ask<R: Request>(&self, request: R) -> Result<R::Answer> {
        match &self.0 {
            Some(server) => server.ask(&request),
            None => request.answer(&up_to_date(&Program)?, &Program),
        }
    }

    fn details(&self, run: i64) -> Result<Details> {
        self.ask(api::Status { run: Some(run.to_string()) })
    }

    /// Shows the log for as long as `goes_on` says, which is asked before each look.
    fn read_log(
        &self,
        mut filter: LogFilter,
        mut goes_on: impl FnMut() -> Result<bool>,
        show: impl Fn(&Entry) -> Result<()>,
    ) -> Result<()> {
        loop {
            let goes_on = goes_on()?;
            let entries = self.ask(filter.clone())?;
            entries.iter().try_for_each(&show)?;
            filter.after = entries.last().map(|last| last.id).or(filter.after);
            match entries.len() {
                LogFilter::MOST_ENTRIES => {}
                _ if goes_on => std::thread::sleep(POLL),
                _ => return Ok(()),
            }
        }
    }
}

impl<R: Args + Request> RequestArguments<R> {
    fn backend(&self) -> Result<Backend> {
        self.server.as_deref().map(Server::at).transpose().map(Backend)
    }

    fn show<T: serde::Serialize>(
        self,
        ask: impl FnOnce(&Backend, R) -> Result<T>,
        in_words: impl FnOnce(&T) -> String,
    ) -> Result<T> {
        let answer = ask(&self.backend()?, self.request)?;
        let text =
            if self.json { serde_json::to_string_pretty(&answer).map_err(Error::internal)? } else { in_words(&answer) };
        output::print(&(text + "\n")).map(|()| answer)
    }
}

impl Action {
    pub fn run(self) -> Result<Status> {
        match self {
            Self::Runs(asking) => drop(asking.show(Backend::ask, |runs| table_of_runs(runs))?),
            Self::Status(asking) => drop(asking.show(Backend::ask, describe)?),
            Self::Log { asking, follow } => log(&asking, follow)?,
            Self::Stop(asking) => drop(asking.show(stop, |run| format!("run {} has ended: {}", run.id, run.status))?),
            Self::Reset(asking) => {
                drop(asking.show(Backend::ask, |run| format!("run {} will not be resumed", run.id))?)
            }
            Self::Purge(asking) => {
                _ = asking.show(Backend::ask, |own| format!("removed {}", names::counted(own.purged as u64, "run")))?
            }
            Self::Clean(asking) => {
                if !asking.show(Backend::ask, cleaned_in_words)?.troubles.is_empty() {
                    return Ok(Status::Failed);
                }
            }
        }
        Ok(Status::Committed)
    }
}

fn stop(backend: &Backend, request: api::Stop) -> Result<Run> {
    let mut run = backend.ask(request)?;
    while run.status == RunStatus::Running {
        std::thread::sleep(POLL);
        run = backend.details(run.id)?.run;
    }
    Ok(run)
}

/// As JSON, each entry is a line.
fn log(asking: &RequestArguments<LogFilter>, follows: bool) -> Result<()> {
    let backend = asking.backend()?;
    let mut filter = asking.request.clone();
    let followed =
        follows.then(|| backend.ask(api::Status { run: filter.run.clone() })).transpose()?.map(|own| own.run.id);
    filter.run = followed.map(|run| run.to_string()).or(filter.run);
    let is_of_all = filter.run.is_none() && filter.search.is_some();
    let show = |entry: &Entry| {
        let run = if is_of_all { format!("{} {} ", entry.run, entry.job) } else { String::new() };
        let text =
            if asking.json { serde_json::to_string(entry).map_err(Error::internal)? } else { run + &line(entry) };
        output::print(&(text + "\n"))
    };
    backend.read_log(
        filter,
        || followed.map_or(Ok(false), |run| Ok(backend.details(run)?.run.status == RunStatus::Running)),
        show,
    )
}

/// Ctrl-C stops the run there.
pub fn run_on(url: &str, file: &Path, launch: Launch) -> Result<(Status, Option<serde_json::Value>)> {
    let server = Server::at(url)?;
    let signal = CancellationToken::new();
    signals::stop_on_signal(signal.clone())?;
    // A server out of reach is found by a question, since an order that gets no answer may have been obeyed.
    server.ask(&RunFilter { limit: Some(1), ..RunFilter::default() })?;
    let order = StartRun { path: file.display().to_string(), parameters: launch.parameters, resume: launch.resume };
    let id = match server.exchange(&order) {
        Ok(started) => started?.id,
        Err(error) => {
            output::error(&error.help("the run may have started: look for it with longshore runs"), None);
            return Ok((Status::PartlyCommitted, None));
        }
    };
    let backend = Backend(Some(server));
    let mut signal = Some(signal);
    let goes_on = || {
        if signal.take_if(|own| own.is_cancelled()).is_some() {
            // It may have ended meanwhile.
            let _ = backend.ask(api::Stop { run: id.to_string() });
        }
        Ok(backend.details(id)?.run.status == RunStatus::Running)
    };
    let show = |entry: &Entry| {
        output::say(&line(entry));
        Ok(())
    };
    let ended = backend
        .read_log(LogFilter { run: Some(id.to_string()), ..LogFilter::default() }, goes_on, show)
        .and_then(|()| backend.details(id));
    Ok(match ended {
        Ok(Details { run, report, .. }) => {
            let status = match run.status {
                RunStatus::Committed => Status::Committed,
                RunStatus::Refused => Status::Refused,
                RunStatus::Failed | RunStatus::Stopped => Status::Failed,
                RunStatus::Crashed if !run.is_in_doubt && run.kind == RunKind::Job => Status::Failed,
                _ => Status::PartlyCommitted,
            };
            (status, Some(report).filter(|own| !own.is_null()))
        }
        Err(error) => {
            output::error(&error.help(format!("run {id} may still commit: ask for its status")), None);
            (Status::PartlyCommitted, None)
        }
    })
}
