//! `import`, which turns DataStage's exports into job files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use longshore_director::report::Status;
use longshore_director::sequence::Plan;
use longshore_import::{JobReport, PathMap, Report, convert};
use longshore_job::{Arguments, Document, Job, Sequence};
use longshore_model::context::{Context, Limits};
use longshore_model::names::{counted, list};
use longshore_model::{Error, Result};

use crate::connectors::registry;
use crate::host::Program;
use crate::output;
use crate::report::Destination;

#[derive(Args)]
#[command(
    after_help = "The exit status is 0 if every job converted whole, 1 if some did not, and 2 if the import was refused."
)]
pub struct Import {
    /// .dsx or .isx files. Jobs in one can use the containers and parameter sets of another
    #[arg(value_name = "EXPORT", required = true)]
    exports: Vec<PathBuf>,
    /// The folder for the job files
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Paths that start with FROM are to start with TO; a relative TO starts at DIR
    #[arg(long, value_name = "FROM=TO")]
    map_path: Vec<PathMap>,
    /// Overwrite files in DIR that differ. Its connections are always kept
    #[arg(long)]
    force: bool,
    /// Also write the summary as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Import {
    pub fn run(&self) -> Status {
        match self.import() {
            Ok(report) if report.whole == report.jobs.len() => Status::Committed,
            Ok(_) => Status::Failed,
            Err(error) => output::refuse(&error, None),
        }
    }

    fn import(&self) -> Result<Report> {
        let conversion = convert(&self.exports, &self.map_path, verify)?;
        let destination = self.report.as_deref().map(Destination::open).transpose()?;
        let kept = conversion.write(&self.out, self.force)?;
        output::say(&summary(&conversion.report));
        if !kept.is_empty() {
            output::warn(&format!("connections.yaml keeps its own URL for {}, which is not the export's", list(kept)));
        }
        if let Some(destination) = destination {
            let json = serde_json::to_value(&conversion.report).map_err(Error::internal)?;
            destination.write(&json).map_err(|error| Error::new(error).context("cannot write the report"))?;
        }
        Ok(conversion.report)
    }
}

/// As `check` does, but it opens no data and no database.
fn verify(path: &Path, text: &str, arguments: &Arguments) -> Result<()> {
    let document = Document::new("job", text);
    if !document.is_sequence() {
        return longshore_runtime::check_options(&Job::read(&document, "job", arguments)?, &registry());
    }
    let sequence = Sequence::read(&document, "sequence", arguments)?;
    let context = Arc::new(Context {
        folder: path.parent().unwrap_or(path).to_owned(),
        parameters: sequence.parameters.clone(),
        functions: sequence.functions.clone(),
        ..Context::new(Limits::new(1 << 30, 1, 1, None))
    });
    Plan::new(&sequence, path, &context, &Program).map(drop)
}

fn summary(report: &Report) -> String {
    let job = |own: &JobReport| {
        let result = if own.whole { "whole".to_owned() } else { format!("{} untranslated", own.untranslated.len()) };
        vec![own.file.clone(), result, if own.notes.is_empty() { String::new() } else { own.notes.len().to_string() }]
    };
    let mut parts = Vec::new();
    if !report.jobs.is_empty() {
        parts.push(
            output::table([("job", false), ("result", false), ("notes", true)], report.jobs.iter().map(job).collect())
                + "\n",
        );
    }
    if !report.blockers.is_empty() {
        let rows = report.blockers.iter().map(|blocker| vec![blocker.jobs.len().to_string(), blocker.what.clone()]);
        parts.push(output::table([("jobs", true), ("blocked by", false)], rows.collect()) + "\n");
    }
    parts.push(format!("{} of {} converted whole", report.whole, counted(report.jobs.len() as u64, "job")));
    for (files, noun, folder) in
        [(&report.table_definitions, "table definition", "tables"), (&report.value_files, "value file", "params")]
    {
        parts.extend((!files.is_empty()).then(|| format!("{} in {folder}/", counted(files.len() as u64, noun))));
    }
    for (names, lead) in
        [(&report.password_variables, "connections.yaml takes its logins from"), (&report.left_out, "left out:")]
    {
        parts.extend((!names.is_empty()).then(|| format!("{lead} {}", list(names).replace(char::is_control, " "))));
    }
    parts.join("\n")
}
