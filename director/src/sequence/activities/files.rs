//! `wait_for_file`, and the globs of `loop`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use longshore_model::context::Context;
use longshore_model::{DataType, Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Activity, Checking, Outcome, Task};
use crate::sequence::outcome::OUTPUT;
use crate::span::Span;
use crate::waiting::pause;

/// The whole paths that match, in order. As in `read_file`, an exact name wins and a star matches no hidden file.
pub fn matching(pattern: &str, context: &Context) -> Result<Vec<PathBuf>> {
    if pattern.contains("://") {
        return Err(Error::new("only files on this machine can be looked for")
            .help("for one on a server, give its job `retries`"));
    }
    let folder = std::path::absolute(context.path(".")).map_err(Error::new)?;
    if folder.join(pattern).exists() {
        return Ok(vec![folder.join(pattern)]);
    }
    let whole = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let rules = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(&whole.to_string_lossy(), rules)
        .map_err(|error| Error::new(format!("{pattern} is no glob: {}", error.msg)))?;
    found.collect::<Result<_, _>>().map_err(Error::new)
}

/// Waits for a file to appear or to go, for as long as `timeout` allows. Its `output` is the first that matches.
#[derive(Deserialize, JsonSchema)]
pub struct WaitForFile {
    /// A file or a glob.
    path: String,
    /// The default is `present`.
    #[serde(default)]
    until: Until,
    /// How long the files must then keep their sizes and times, as a sign that they are whole. The default is not at all.
    settle: Option<Span>,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Until {
    #[default]
    Present,
    Absent,
}

impl Activity for WaitForFile {
    const NAME: &'static str = "wait_for_file";

    fn check(self, checking: &Checking) -> Result<Outcome> {
        matching(&self.path, checking.context).map(|_| Outcome::default()).map_err(|error| error.at("path"))
    }

    fn run(self, task: &Task) -> Result<Outcome> {
        let started = Instant::now();
        let mut since = Instant::now();
        let mut before = Vec::new();
        loop {
            let described = |path: PathBuf| (path.metadata().ok().map(|own| (own.len(), own.modified().ok())), path);
            let found = Vec::from_iter(matching(&self.path, &task.context)?.into_iter().map(described));
            if found != before {
                (since, before) = (Instant::now(), found);
            }
            if before.is_empty() == (self.until == Until::Absent)
                && self.settle.is_none_or(|own| since.elapsed() >= own.0)
            {
                let first = before.first().map(|(_, path)| path.display().to_string());
                return Ok(Outcome::default().with(OUTPUT, DataType::Text, first.unwrap_or_default()));
            }
            pause(
                (started.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(1)),
                &task.context.cancel,
            )?;
        }
    }
}
