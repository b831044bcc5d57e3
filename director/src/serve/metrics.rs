//! The history in Prometheus's text format.

use chrono::DateTime;
use longshore_model::Result;

use crate::history::{History, Run, RunFilter, RunStatus};

type Gauge = (&'static str, &'static str, fn(&Run) -> f64);

const OF_LAST_RUN: [Gauge; 7] = [
    ("succeeded", "Whether it was committed", |run| f64::from(run.status == RunStatus::Committed)),
    ("start_time_seconds", "When it started", |run| {
        DateTime::parse_from_rfc3339(&run.started_at).map_or(0.0, |own| own.timestamp() as f64)
    }),
    ("duration_seconds", "How long it took", |run| run.seconds),
    ("rows_read", "The rows that it read", |run| run.totals.rows_read as f64),
    ("rows_written", "The rows that it wrote", |run| run.totals.rows_written as f64),
    ("rows_rejected", "The rows that it rejected", |run| run.totals.rejected as f64),
    ("warnings", "Its warnings", |run| run.warnings as f64),
];

pub fn text(history: &History) -> Result<String> {
    let head = |name: &str, help: &str| format!("# HELP longshore_{name} {help}.\n# TYPE longshore_{name} gauge\n");
    let running =
        history.runs(&RunFilter { status: Some(RunStatus::Running), limit: Some(u16::MAX), ..RunFilter::default() })?;
    let last = history.last_of_each_job()?;
    let mut text = format!("{}longshore_running {}\n", head("running", "The runs in progress"), running.len());
    for (name, help, value) in OF_LAST_RUN {
        text += &head(&format!("last_run_{name}"), &format!("{help}, for each job's last run that has ended"));
        for run in &last {
            let job = run.job.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            // Prometheus keeps the label `job` for itself.
            text += &format!("longshore_last_run_{name}{{name=\"{job}\"}} {}\n", value(run));
        }
    }
    Ok(text)
}
