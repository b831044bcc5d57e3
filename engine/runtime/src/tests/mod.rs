//! Whole jobs, with `generate` as their source.

mod lineage;
mod runs;
mod sink;

use std::sync::Arc;

use longshore_job::{Arguments, Document, Job};
use longshore_model::context::{Context, Limits};
use longshore_model::messages::Warnings;

use crate::{Plan, Registry};

/// Each of `stages` is a line.
fn job(stages: &[&str]) -> Job {
    let functions = "functions: {twice_first: {params: {x: any, y: any}, value: x * 2}}";
    let text = format!("{functions}\nstages:\n  {}\n", stages.join("\n  "));
    Job::read(&Document::new("job.yaml", &text), "job", &Arguments::new()).unwrap()
}

fn planned(stages: &[&str], warnings: Warnings) -> (Plan, Arc<Context>) {
    let job = job(stages);
    let limits = Limits::new(1 << 28, 2, stages.len(), None);
    let context = Arc::new(Context { functions: job.functions.clone(), warnings, ..Context::new(limits) });
    let registry = Registry::default().with_connector("source", "sink", sink::Sink);
    (crate::plan(&job, registry, &context).unwrap(), context)
}
