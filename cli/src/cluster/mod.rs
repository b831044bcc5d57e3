//! The flags of `--workers` and `longshore worker`. A build without the feature has them too, and says how to get it.

#[cfg_attr(not(feature = "cluster"), path = "absent.rs")]
#[cfg_attr(feature = "cluster", path = "present.rs")]
mod feature;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use longshore_job::Job;
use longshore_model::Result;
use longshore_model::footprint::{FileUse, Role};
use longshore_runtime::Plan;

use crate::arguments::Resources;

#[derive(Args, Clone)]
pub struct Cluster {
    /// Run on workers: HOST[:PORT], @FILE or dns:NAME[:PORT], with commas between [env: LONGSHORE_WORKERS]
    #[arg(long, value_name = "LIST", help_heading = "Cluster")]
    workers: Option<String>,
    #[command(flatten)]
    credentials: CredentialFiles,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Cluster")]
struct CredentialFiles {
    /// A file with the cluster's token [default: the text of LONGSHORE_CLUSTER_TOKEN]
    #[arg(long, value_name = "FILE", env = "LONGSHORE_CLUSTER_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// The authority that signs the cluster's certificates, as PEM [default: the system's]
    #[arg(long, value_name = "FILE", env = "LONGSHORE_TLS_CA")]
    tls_ca: Option<PathBuf>,
    /// This machine's certificate, as PEM
    #[arg(long, value_name = "FILE", env = "LONGSHORE_TLS_CERT")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", env = "LONGSHORE_TLS_KEY")]
    tls_key: Option<PathBuf>,
}

#[derive(Args)]
pub struct Worker {
    /// Where to listen; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7400")]
    listen: String,
    /// Take only callers whose certificate --tls-ca has signed
    #[arg(long, help_heading = "Cluster")]
    mutual_tls: bool,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    credentials: CredentialFiles,
}

/// What is to be done with the workers.
#[derive(Clone, Copy, PartialEq)]
pub enum Workers {
    /// They need not be there.
    OnlyNamed,
    Gathered,
}

impl Cluster {
    fn listed(&self) -> Option<String> {
        self.workers.clone().or_else(|| std::env::var("LONGSHORE_WORKERS").ok().filter(|list| !list.is_empty()))
    }

    /// The plan of `job`, seated on the workers if there are any.
    pub fn plan(
        &self,
        job: &Job,
        plan: impl FnOnce() -> Result<Plan>,
        resources: &Resources,
        workers: Workers,
    ) -> Result<Plan> {
        match self.listed() {
            Some(list) => feature::plan(job, plan, &list, &self.credentials, resources, workers),
            None => plan(),
        }
    }

    /// The files that it names, which no output may replace.
    pub fn files(&self) -> Vec<FileUse> {
        let CredentialFiles { token_file, tls_ca, tls_cert, tls_key } = &self.credentials;
        let files = [token_file, tls_ca, tls_cert, tls_key].into_iter().flatten();
        files.map(|path| FileUse::local(path, Role::Definition, "a credential of the cluster")).collect()
    }

    /// The same for another process.
    pub fn flags(&self) -> Vec<OsString> {
        let CredentialFiles { token_file, tls_ca, tls_cert, tls_key } = &self.credentials;
        let files =
            [("--token-file", token_file), ("--tls-ca", tls_ca), ("--tls-cert", tls_cert), ("--tls-key", tls_key)];
        let files = files.into_iter().filter_map(|(flag, path)| Some([flag.into(), path.clone()?.into()]));
        self.workers.iter().map(|list| ["--workers".into(), list.into()]).chain(files).flatten().collect()
    }
}

impl Worker {
    pub fn run(&self) -> Result<()> {
        feature::serve(self)
    }
}
