//! What is too large to become a job file is refused before any work is spent on it.

use longshore_job::MAX_STAGES;
use longshore_model::{Error, MAX_COLUMNS, Result};

use crate::model::Job;

pub fn check(job: &Job) -> Result<()> {
    let variables = job.stages.iter().map(|stage| stage.variables.len() + stage.loop_variables.len());
    let counts = [
        (job.stages.len(), MAX_STAGES, "stages"),
        (job.links.len(), 2 * MAX_STAGES, "links"),
        (job.links.iter().map(|link| link.columns.len()).max().unwrap_or(0), MAX_COLUMNS, "columns on a link"),
        (variables.max().unwrap_or(0), MAX_COLUMNS, "variables in a stage"),
    ];
    match counts.into_iter().find(|(count, most, _)| count > most) {
        Some((count, most, what)) => {
            Err(Error::new(format!("{:?} has {count} {what}, and the limit is {most}", job.name))
                .help("export the other jobs without it"))
        }
        None => Ok(()),
    }
}
