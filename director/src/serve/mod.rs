//! `longshore serve`: the console, its API and the schedules of one folder.

mod folder;
mod guard;
mod metrics;
mod routes;
mod suggest;

use std::collections::HashSet;
use std::fs::File;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
pub(crate) use folder::inside;
pub use folder::{Inspect, StartRun};
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};
use sha2::{Digest, Sha256};

use self::guard::Guard;
use crate::Host;
use crate::history::History;
use crate::process::TOKEN_VARIABLE;
use crate::schedule::Schedule;
use crate::waiting::ticking;

const SCHEDULE_INTERVAL: Duration = Duration::from_millis(500);
const SHORTEST_TOKEN: usize = 16;

#[derive(Args)]
pub struct Serve {
    /// The folder with the jobs, and perhaps schedules.yaml
    folder: PathBuf,
    /// The address and port to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7411", value_parser = socket)]
    listen: SocketAddr,
    /// A further name by which browsers or a proxy reach it
    #[arg(long = "allow-host", value_name = "NAME")]
    hosts: Vec<String>,
}

fn socket(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "write an IP address and a port, as in 127.0.0.1:7411")
}

/// What every request has.
struct ServerState {
    /// With no link in its path.
    folder: PathBuf,
    host: &'static dyn Host,
}

impl Serve {
    /// Until `stop` fires. Runs that it has started go on.
    pub fn run(self, host: &'static dyn Host, stop: CancellationToken) -> Result<()> {
        let folder = self.folder.canonicalize().ok().filter(|own| own.is_dir());
        let folder = folder.ok_or_else(|| {
            Error::new(format!("there is no folder {}", self.folder.display()))
                .help("name the folder that has the job files; . is this one")
        })?;
        let history = History::open(host.home().as_deref())?;
        let _only_server = claim(&folder, &history)?;
        let given = std::env::var(TOKEN_VARIABLE).ok().filter(|own| !own.is_empty());
        if given.as_ref().is_some_and(|own| own.len() < SHORTEST_TOKEN) {
            return Err(Error::new(format!("{TOKEN_VARIABLE} needs at least {SHORTEST_TOKEN} characters")));
        }
        let token = given.clone().unwrap_or_else(crate::launch::new_token);

        let failed = |error| {
            Error::new(format!("cannot listen on {}: {error}", self.listen)).help("choose another with --listen")
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::new)?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind(self.listen)).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let router = routes::router(
            Arc::new(ServerState { folder: folder.clone(), host }),
            Guard::new(&token, address, self.hosts),
        );
        if !address.ip().is_loopback() {
            host.warn("the token and the data travel in the clear; put a proxy with TLS in front");
        }
        let with_token = if given.is_some() { String::new() } else { format!("#token={token}") };
        host.say(&format!("serving {} at http://{address}/{with_token}", folder.display()));

        let mut told = HashSet::new();
        let see_to_schedules = move || {
            let mut troubles = HashSet::new();
            for outcome in Schedule::all(&folder).into_iter().map(|own| own?.see_to(&folder, &history)) {
                match outcome {
                    Ok(words) => words.iter().for_each(|words| host.say(words)),
                    Err(error) => _ = troubles.insert(error.to_string()),
                }
            }
            troubles.difference(&told).for_each(|trouble| host.warn(trouble));
            told = troubles;
        };
        let served = ticking(SCHEDULE_INTERVAL, see_to_schedules, || {
            runtime.block_on(stop.run_until_cancelled(axum::serve(listener, router).into_future()))
        });
        runtime.shutdown_timeout(Duration::from_secs(1));
        served?.unwrap_or(Ok(())).map_err(Error::new)
    }
}

/// Two servers would each start what is due.
fn claim(folder: &Path, history: &History) -> Result<File> {
    let name = hex::encode(&Sha256::digest(folder.as_os_str().as_encoded_bytes())[..16]);
    let file = File::create(history.lock_file(&name).with_extension("server")).map_err(Error::new)?;
    file.try_lock().map(|()| file).map_err(|_| Error::new(format!("another server has {} already", folder.display())))
}
