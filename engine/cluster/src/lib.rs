//! Workers, and the DataFusion plan that runs a job on them.
//!
//! The runtime cuts a job into pipelines. Here those become the nodes of a physical plan, with a shuffle or a coalesce
//! between them. `datafusion-distributed` sends its tasks to the workers, runs them, and moves the rows over Arrow Flight.
//! Beside that, the coordinator keeps one call open to each worker, which has the worker plan and brings its reports.

mod address;
mod callers;
mod control;
mod coordinator;
mod executor;
mod loopback;
mod peer;
mod pipeline_exec;
mod plan;
mod security;
mod tunnel;
mod worker;
mod worker_run;

use std::error::Error as StdError;
use std::sync::LazyLock;

pub use address::Address;
pub use coordinator::{Gathered, WorkerGroup};
use longshore_model::{Error, Result};
pub use security::{Credentials, Security};
use tokio::runtime::{Builder, Runtime};
pub use worker::Worker;

/// The network has threads of its own, so that it answers for a machine however busy the stages are.
fn network_threads() -> Result<&'static Runtime> {
    // The library walks a plan by recursion, which goes as deep as a job has boundaries in a row.
    const STACK_BYTES: usize = 256 << 20;
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread().thread_name("network").thread_stack_size(STACK_BYTES).enable_all().build()
    });
    RUNTIME.as_ref().map_err(|error| Error::new(error).context("cannot start the network's threads"))
}

/// An error and its sources, outermost first.
fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// The libraries' outer errors say only that there was one.
fn root_cause(error: &(dyn StdError + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
