//! Workers, and what carries a run between them and its coordinator.
//!
//! `datafusion-distributed` does the carrying: each request is a plan of one node, pinned to one worker, whose batches
//! come back over Arrow Flight. What the machines compute, and which lanes they need, is the runtime's business.

mod address;
mod call;
mod callers;
mod coordinator;
mod peer;
mod security;
mod worker;
mod worker_run;

use std::sync::LazyLock;

pub use address::Address;
pub use coordinator::WorkerGroup;
use longshore_model::{Error, Result};
pub use security::{Credentials, Security};
use tokio::runtime::{Builder, Runtime};
pub use worker::Worker;

/// The network has threads of its own, so that it answers for a machine however busy the stages are.
fn network_threads() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().thread_name("network").enable_all().build());
    RUNTIME.as_ref().map_err(|error| Error::new(error).context("cannot start the network's threads"))
}

/// The libraries' outer errors say only that there was one.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
