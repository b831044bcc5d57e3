//! The tables that close a run, and the file of its report.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use indicatif::HumanCount;
use longshore_director::report::StageReport;
use longshore_director::sequence::StepRecord;
use longshore_model::footprint::{FileUse, Role};
use longshore_model::{Error, Result};

use crate::output;

pub fn table_of_stages(stages: &[StageReport]) -> String {
    let has_details = stages.iter().any(|stage| !stage.counts.is_empty());
    let row = |own: &StageReport| {
        let details =
            own.counts.iter().map(|(name, count)| format!("{} {}", HumanCount(*count), name.replace('_', " ")));
        let details = has_details.then(|| details.collect::<Vec<_>>().join(", "));
        let counts = [own.rows_in, own.rows_out, own.filtered, own.rejected].map(|count| HumanCount(count).to_string());
        [own.name.clone(), own.kind.clone()].into_iter().chain(counts).chain(details).collect()
    };
    let columns =
        ["stage", "type", "in", "out", "filtered", "rejected"].into_iter().chain(has_details.then_some("details"));
    output::table(columns.enumerate().map(|(at, name)| (name, (2..6).contains(&at))), stages.iter().map(row).collect())
}

/// `None` unless it was measured.
pub fn table_of_usage(stages: &[StageReport]) -> Option<String> {
    let row = |stage: &StageReport| {
        let usage = stage.usage?;
        let seconds = [
            usage.busy_seconds,
            usage.input_wait_seconds,
            usage.output_wait_seconds,
            usage.lock_wait_seconds,
            usage.server_wait_seconds,
        ];
        let seconds = seconds.map(|seconds| format!("{seconds:.2}"));
        let sizes = [usage.peak_memory_bytes, usage.spilled_bytes].map(|bytes| ByteSize(bytes).to_string());
        Some([stage.name.clone()].into_iter().chain(seconds).chain(sizes).collect())
    };
    let rows: Vec<_> = stages.iter().filter_map(row).collect();
    let columns = ["stage", "busy, s", "for input", "for output", "for a lock", "for a server", "memory", "spilled"];
    (!rows.is_empty()).then(|| output::table(columns.map(|name| (name, name != "stage")), rows))
}

pub fn table_of_steps(steps: &[StepRecord]) -> String {
    let row = |own: &StepRecord| {
        let status = own.outcome.status;
        let run = own.outcome.run.map(|run| run.to_string()).unwrap_or_default();
        let status = if own.is_restored { format!("{status} before") } else { status.to_string() };
        vec![own.key.clone(), own.kind.clone(), status, format!("{:.2}", own.seconds), run]
    };
    let columns = [("step", false), ("type", false), ("status", false), ("seconds", true), ("run", true)];
    output::table(columns, steps.iter().map(row).collect())
}

/// Opened before the run, so that a wrong path is found in time and a killed run leaves no earlier run's report.
pub struct Destination {
    writer: Box<dyn Write>,
    /// `None` for standard output.
    pub file: Option<FileUse>,
    /// The file, if there was none before.
    created: Option<PathBuf>,
}

impl Destination {
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self { writer: Box::new(io::stdout()), file: None, created: None });
        }
        if is_other_work(path) {
            return Err(Error::new(format!("{} is not a report, and would be overwritten", path.display()))
                .help("give --report a file of its own, such as run.json"));
        }
        let created = path.symlink_metadata().is_err().then(|| path.to_owned());
        let writer = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
        let cannot = |error| Error::new(format!("cannot write the report {}: {error}", path.display()));
        let writer = Box::new(writer.map_err(cannot)?);
        Ok(Self { writer, file: Some(FileUse::local(path, Role::Output, "the report")), created })
    }

    pub fn write(mut self, report: &serde_json::Value) -> io::Result<()> {
        self.writer.write_all((serde_json::to_string_pretty(report)? + "\n").as_bytes())?;
        self.writer.flush()
    }

    /// For a run that has no report to write there.
    pub fn discard(self) -> io::Result<()> {
        self.created.map_or(Ok(()), fs::remove_file)
    }
}

/// Whether the file has anything but a report, or the start of one. The report is opened before the run's inputs are
/// known, so this is what keeps it off them.
fn is_other_work(path: &Path) -> bool {
    // Those of a run and of an import, without their white space.
    const STARTS: [&[u8]; 2] = [br#"{"version":1,"run":"#, br#"{"version":1,"whole":"#];
    if !path.is_file() {
        return false;
    }
    let mut start = Vec::new();
    let is_read = File::open(path).and_then(|file| file.take(100).read_to_end(&mut start)).is_ok();
    start.retain(|byte| !byte.is_ascii_whitespace());
    !is_read || !STARTS.iter().any(|report| start.starts_with(report) || report.starts_with(&start))
}
