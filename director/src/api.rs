//! What can be asked of the history: by the command line, here or on a server, and by the console.

use clap::Args;
use longshore_model::secret::mask;
use longshore_model::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Host;
use crate::history::{Cleaned, Details, Entry, History, LogFilter, Run, RunFilter};
use crate::span::Age;

/// A route below `/api/`. Its fields are the query of a GET, or the JSON of a POST.
pub trait Route: Serialize + DeserializeOwned + Send + 'static {
    const NAME: &'static str;
    const IS_POST: bool;
    type Answer: Serialize + DeserializeOwned + Send;
}

/// A route that needs no server.
pub trait Request: Route {
    fn answer(self, history: &History, host: &dyn Host) -> Result<Self::Answer>;
}

macro_rules! routes {
    ($($method:ident $name:literal: $request:ty => $answer:ty;)*) => {$(
        impl $crate::api::Route for $request {
            const NAME: &'static str = $name;
            const IS_POST: bool = matches!(stringify!($method).as_bytes(), b"POST");
            type Answer = $answer;
        }
    )*};
}
pub(crate) use routes;

routes! {
    GET "runs": RunFilter => Vec<Run>;
    GET "status": Status => Details;
    GET "log": LogFilter => Vec<Entry>;
    POST "stop": Stop => Run;
    POST "reset": Reset => Run;
    POST "purge": Purge => Purged;
    POST "clean": Clean => Cleaned;
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// A run's number, or a job's name or file [default: the last run]
    pub run: Option<String>,
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    /// A run's number, or a job's name or file
    pub run: String,
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    /// A run's number, or a job's name or file
    pub run: String,
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Purge {
    /// Only runs of the job with this name or file
    pub job: Option<String>,
    /// Only runs that ended longer ago than this, such as 30d or 12h
    #[arg(long, value_name = "AGE")]
    pub older_than: Option<Age>,
    /// Keep this many of the latest runs of each job
    #[arg(long, value_name = "COUNT")]
    pub keep: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Purged {
    pub purged: usize,
}

#[derive(Args, Serialize, Deserialize)]
pub struct Clean {}

impl Request for RunFilter {
    fn answer(self, history: &History, _: &dyn Host) -> Result<Vec<Run>> {
        history.runs(&self)
    }
}

impl Request for Status {
    fn answer(self, history: &History, _: &dyn Host) -> Result<Details> {
        history.details(history.find(self.run.as_deref())?)
    }
}

impl Request for LogFilter {
    fn answer(self, history: &History, _: &dyn Host) -> Result<Vec<Entry>> {
        let run = (self.run.is_some() || self.search.is_none()).then(|| history.find(self.run.as_deref()));
        history.log(run.transpose()?.map(|run| run.id), &self)
    }
}

impl Request for Stop {
    fn answer(self, history: &History, _: &dyn Host) -> Result<Run> {
        let run = history.find_running(&self.run)?;
        history.request_stop(&run).map(|()| run)
    }
}

impl Request for Reset {
    fn answer(self, history: &History, _: &dyn Host) -> Result<Run> {
        let run = history.find_started(&self.run)?;
        history.reset(&run).map(|()| Run { is_resumable: false, ..run })
    }
}

impl Request for Purge {
    fn answer(self, history: &History, _: &dyn Host) -> Result<Purged> {
        if self.older_than.is_none() && self.keep.is_none() {
            return Err(Error::new("nothing says which runs are to go")
                .help("give --older-than or --keep; --keep 0 removes all"));
        }
        let age = self.older_than.map(|own| own.0).unwrap_or_default();
        history.purge(self.job.as_deref(), age, self.keep.unwrap_or(0)).map(|purged| Purged { purged })
    }
}

impl Request for Clean {
    fn answer(self, history: &History, host: &dyn Host) -> Result<Cleaned> {
        let mut cleaned = history.clean()?;
        for error in host.recover(&mut cleaned) {
            cleaned.troubles.push(mask(&error.to_string()).into_owned());
        }
        Ok(cleaned)
    }
}

pub fn up_to_date(host: &dyn Host) -> Result<History> {
    let history = History::open(host.home().as_deref())?;
    history.notice_crashes().map(|()| history)
}

/// What a route answers with a status other than 200.
#[derive(Serialize, Deserialize)]
pub struct Refusal {
    pub error: String,
    pub help: Option<String>,
}
