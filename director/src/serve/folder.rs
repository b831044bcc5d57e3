//! The jobs in the folder that is served: listing, reading, saving and running them.

use std::fs;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};

use longshore_job::{Arguments, Document, Outline};
use longshore_model::secret::{MASK, mask};
use longshore_model::{Error, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ServerState;
use crate::api::{routes, up_to_date};
use crate::history::{Run, RunFilter, RunKind};
use crate::launch::{Launch, Resume};
use crate::schedule::{self, Listed, Schedule};

const DEEPEST: usize = 8;
/// Of any kind, so that a folder full of data does not hold the page up.
const MOST_ENTRIES: usize = 100_000;
const RECENT_RUNS: u16 = 12;

routes! {
    GET "jobs": Jobs => Vec<ListedJob>;
    GET "schedules": Schedules => AllSchedules;
    GET "file": ReadFile => JobText;
    POST "save": Save => JobText;
    POST "run": StartRun => Run;
}

/// The whole path of a job's file, which need not exist. No link may lead out of the folder.
pub fn inside(folder: &Path, path: &str) -> Result<PathBuf> {
    let whole = folder.join(path);
    let resolved = match whole.symlink_metadata() {
        Ok(_) => whole.canonicalize().ok(),
        Err(_) => whole.parent().and_then(|parent| Some(parent.canonicalize().ok()?.join(whole.file_name()?))),
    };
    let is_shown = |part: Component| !part.as_os_str().as_encoded_bytes().starts_with(b".");
    let is_job = |file: &PathBuf| {
        is_job_name(file) && file.strip_prefix(folder).is_ok_and(|below| below.components().all(is_shown))
    };
    resolved.filter(is_job).ok_or_else(|| {
        Error::new(format!("{path} is no job file in the server's folder"))
            .help("name a .yaml file in it, or in a folder below it")
    })
}

fn is_job_name(file: &Path) -> bool {
    file.extension().is_some_and(|own| own == "yaml" || own == "yml")
        && !["connections.yaml", schedule::FILE].iter().any(|own| file.ends_with(own))
}

/// By its look, since a job with a mistake in its YAML must still be listed.
fn kind_of(document: &Document) -> Option<RunKind> {
    let has = |key: &str| match Outline::of(document) {
        Ok(outline) => outline.keys(&[]).contains(&key),
        Err(_) => document.text().lines().any(|line| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':'))),
    };
    has("stages").then_some(RunKind::Job).or_else(|| has("steps").then_some(RunKind::Sequence))
}

#[derive(Serialize, Deserialize)]
pub struct Jobs {}

#[derive(Serialize, Deserialize)]
pub struct ListedJob {
    path: String,
    file: String,
    kind: RunKind,
    /// The newest first.
    runs: Vec<Run>,
}

impl Jobs {
    pub(super) fn answer(self, server_state: &ServerState) -> Result<Vec<ListedJob>> {
        let history = up_to_date(server_state.host)?;
        let mut jobs = Vec::new();
        let entries = walkdir::WalkDir::new(&server_state.folder).min_depth(1).max_depth(DEEPEST).into_iter();
        let entries =
            entries.filter_entry(|own| !own.file_name().as_encoded_bytes().starts_with(b".")).take(MOST_ENTRIES);
        for entry in entries.flatten().filter(|own| own.file_type().is_file() && is_job_name(own.path())) {
            let Some(kind) = Document::read(entry.path()).ok().and_then(|own| kind_of(&own)) else { continue };
            let file = entry.path().display().to_string();
            let path = entry.path().strip_prefix(&server_state.folder).unwrap_or(entry.path());
            let runs = history.runs(&RunFilter {
                file: Some(file.clone()),
                limit: Some(RECENT_RUNS),
                ..RunFilter::default()
            })?;
            jobs.push(ListedJob { path: path.display().to_string(), file, kind, runs });
        }
        jobs.sort_by(|first, second| first.path.cmp(&second.path));
        Ok(jobs)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Schedules {}

#[derive(Default, Serialize, Deserialize)]
pub struct AllSchedules {
    folder: String,
    schedules: Vec<Listed>,
    troubles: Vec<String>,
}

impl Schedules {
    pub(super) fn answer(self, server_state: &ServerState) -> Result<AllSchedules> {
        let history = up_to_date(server_state.host)?;
        let mut all = AllSchedules { folder: server_state.folder.display().to_string(), ..AllSchedules::default() };
        for schedule in Schedule::all(&server_state.folder) {
            match schedule.and_then(|own| own.listed(&server_state.folder, &history)) {
                Ok(listed) => all.schedules.push(listed),
                Err(error) => all.troubles.push(mask(&error.to_string()).into_owned()),
            }
        }
        Ok(all)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    path: String,
}

#[derive(Serialize, Deserialize)]
pub struct JobText {
    file: String,
    text: String,
    /// `None` where a password has been masked, so that the text must not be saved.
    revision: Option<String>,
    /// What each is declared as.
    parameters: indexmap::IndexMap<String, longshore_job::Declaration>,
}

impl ReadFile {
    pub(super) fn answer(self, server_state: &ServerState) -> Result<JobText> {
        let file = inside(&server_state.folder, &self.path)?;
        let document = Document::read(&file)?;
        kind_of(&document).ok_or_else(|| not_a_job(&self.path))?;
        let mut parameters = Outline::of(&document).and_then(|own| own.parameters()).unwrap_or_default();
        let secrets = document.secrets(&Arguments::new());
        let text = secrets.mask_values(&document.text_without_secrets(), |_| MASK.to_owned());
        for declaration in parameters.values_mut() {
            let is_secret = declaration.is_secret();
            if let Some(default) = declaration.default.as_mut().filter(|default| !default.is_empty()) {
                *default = if is_secret { MASK.to_owned() } else { secrets.mask(default) };
            }
        }
        let revision = (text == document.text()).then(|| hex::encode(Sha256::digest(&text)));
        Ok(JobText { file: file.display().to_string(), text, revision, parameters })
    }
}

fn not_a_job(path: &str) -> Error {
    Error::new(format!("{path} has neither `stages` nor `steps`"))
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Save {
    path: String,
    text: String,
    /// That of the text which was changed. None makes a new file.
    revision: Option<String>,
}

impl Save {
    pub(super) fn answer(self, server_state: &ServerState) -> Result<JobText> {
        static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let file = inside(&server_state.folder, &self.path)?;
        let read = || ReadFile { path: self.path.clone() }.answer(server_state);
        kind_of(&Document::new("", &self.text)).ok_or_else(|| not_a_job("the text"))?;
        match (file.exists(), &self.revision) {
            (true, None) => return Err(Error::new(format!("{} exists already", self.path))),
            (_, Some(_)) if read()?.revision != self.revision => {
                return Err(Error::new(format!("{} has changed since it was opened", self.path))
                    .help("copy your text, and reload the page"));
            }
            _ => {}
        }
        let write = || {
            let mut aside = tempfile::Builder::new()
                .make_in(file.parent().unwrap_or(&server_state.folder), |path| fs::File::create_new(path))?;
            file.metadata().into_iter().try_for_each(|old| aside.as_file().set_permissions(old.permissions()))?;
            aside.write_all(self.text.as_bytes())?;
            aside.as_file().sync_all()?;
            aside.persist(&file).map_err(|error| error.error)
        };
        write().map_err(|error| Error::new(format!("cannot write {}: {error}", self.path))).and_then(|_| read())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StartRun {
    pub path: String,
    #[serde(default)]
    pub parameters: Arguments,
    pub resume: Option<Resume>,
}

impl StartRun {
    pub(super) fn answer(self, server_state: &ServerState) -> Result<Run> {
        // It is held until the run is recorded, so that a second request finds that run.
        static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let file = inside(&server_state.folder, &self.path)?;
        let history = up_to_date(server_state.host)?;
        let max_runs = Document::read(&file).ok().and_then(|document| document.max_runs());
        if let Some(refusal) = history.overlap(&file, max_runs.unwrap_or(NonZeroUsize::MIN), None)? {
            return Err(refusal);
        }
        let launch = Launch { parameters: self.parameters, resume: self.resume, ..Launch::default() };
        let id = launch.detached(
            &server_state.folder,
            file.strip_prefix(&server_state.folder).unwrap_or(&file),
            &history,
        )?;
        history.find(Some(&id.to_string()))
    }
}

/// What `/api/inspect` takes, and hands to the command of that name.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inspect {
    pub path: String,
    /// In place of what the file has.
    pub text: Option<String>,
    #[serde(default)]
    pub parameters: Arguments,
    /// A link whose first rows are wanted.
    pub preview: Option<String>,
}
