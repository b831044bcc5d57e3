//! A build with the feature `cluster`.

use std::sync::Arc;

use longshore_cluster::{Address, Credentials, Gathered, Security, WorkerGroup};
use longshore_job::Job;
use longshore_model::context::CancellationToken;
use longshore_model::secret::Secret;
use longshore_model::{Error, Result};
use longshore_runtime::Plan;
use longshore_runtime::cluster::{Declined, Machine};

use super::{CredentialFiles, Worker, Workers};
use crate::arguments::Resources;
use crate::{connectors, output, signals};

pub fn plan(
    job: &Job,
    plan: impl FnOnce() -> Result<Plan>,
    list: &str,
    credentials: &CredentialFiles,
    resources: &Resources,
    workers: Workers,
) -> Result<Plan> {
    let addresses = Address::all_of(list)?;
    let security = credentials.security()?;
    let mut plan = plan()?;
    let names = Vec::from_iter(addresses.iter().map(Address::to_string));
    let mut kept = Vec::new();
    // Each round takes back at least one stage, so they come to an end.
    loop {
        let mut assignment = plan.assign(job, &names, &kept)?;
        (assignment.partitions, assignment.memory) = resources.chosen();
        if workers != Workers::Gathered {
            return Ok(plan);
        }
        match WorkerGroup::gather(&addresses, &security, &assignment)? {
            Gathered::Ready(group) => {
                plan.share_with(Arc::new(group));
                return Ok(plan);
            }
            Gathered::Declined(declined) => {
                for Declined { stage, cause } in declined {
                    if !kept.contains(&stage) {
                        output::say(&format!("note: {stage} runs on the coordinator: {}", cause.message()));
                        kept.push(stage);
                    }
                }
            }
        }
    }
}

pub fn serve(Worker { listen, mutual_tls, resources, credentials }: &Worker) -> Result<()> {
    let limits = resources.limits(1)?;
    let spill_folder = resources.spill_folder()?;
    let worker = longshore_cluster::Worker {
        security: credentials.security()?,
        is_mutual: *mutual_tls,
        machine: Machine { partitions: limits.partitions, memory: limits.memory, spill_folder },
        registry: connectors::registry,
        log: output::say,
    };
    let stop = CancellationToken::new();
    signals::stop_on_signal(stop.clone())?;
    worker.serve(listen, |socket| output::say(&format!("listening on {socket}")), &stop)
}

impl CredentialFiles {
    fn security(&self) -> Result<Security> {
        let token = match &self.token_file {
            Some(path) => std::fs::read_to_string(path)
                .map(Some)
                .map_err(|error| Error::new(format!("cannot read {}: {error}", path.display())))?,
            None => std::env::var("LONGSHORE_CLUSTER_TOKEN").ok().filter(|token| !token.is_empty()),
        };
        let certificate = self.tls_cert.clone();
        let key = self.tls_key.clone();
        let authority = self.tls_ca.clone();
        Security::new(
            env!("CARGO_PKG_VERSION"),
            Credentials { token: token.map(Secret::new), certificate, key, authority },
        )
    }
}
