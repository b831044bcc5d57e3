//! What a run that resumes another takes over from it.

use std::path::Path;
use std::time::{Duration, Instant};

use longshore_job::{Arguments, Document, Outline};
use longshore_model::secret::MASK;
use longshore_model::{Error, Result, names};
use rusqlite::params;

use super::{History, Run, RunKind, RunStatus, from_json, whole_path};
use crate::launch::{Launch, Resume};
use crate::sequence::{ROUTINE, StepRecord};
use crate::waiting::TICK;

/// The jobs of a sequence that has been killed need this long at most to roll back, or someone should look.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Resumed {
    pub run: i64,
    pub origin: i64,
}

/// A step that did not finish.
struct Unfinished {
    /// Its key, after those of the steps that run its sequence.
    path: String,
    may_have_committed: bool,
}

impl History {
    /// Gives `launch` the original parameters, and the whole paths of the steps that it names. A sequence has seen to both
    /// for its steps.
    pub fn resume(&self, file: &Path, resume: &Resume, launch: &mut Launch) -> Result<Resumed> {
        self.notice_crashes()?;
        let name = file.display();
        let run = match resume.run.filter(|_| launch.depth > 0) {
            Some(id) => self.last_where("id = ?", [id]),
            None => self.last_where("file = ? and +parent is null and +status <> 'refused'", [whole_path(file)]),
        };
        let nothing = |why: String| Error::new(format!("there is nothing to resume: {why}")).help("leave out --resume");
        let run = run?.ok_or_else(|| nothing(format!("no run of {name} is recorded")))?;
        match run.status {
            _ if resume.run.is_some_and(|id| id != run.id) => {
                return Err(Error::new(format!("only the last run of {name} can be resumed, which is {}", run.id)));
            }
            RunStatus::Running => return Err(Error::new(format!("run {} of {name} is still running", run.id))),
            _ if run.is_resumable => {}
            _ if run.kind == RunKind::Job && run.may_have_committed() => {
                let error = Error::new(format!("run {} of {name} may have committed", run.id));
                return Err(error.help("look at its targets, and to run it again leave out --resume"));
            }
            RunStatus::Committed => return Err(nothing(format!("run {} was {}", run.id, run.status))),
            _ => return Err(nothing(format!("run {} has been reset or resumed", run.id))),
        }
        if launch.depth == 0 {
            launch.parameters = original_parameters(&run, &launch.parameters, file)?;
            launch.resume = Some(decide(resume, &self.unfinished_steps(run.origin, "")?)?);
        }
        Ok(Resumed { run: run.id, origin: run.origin })
    }

    /// Waits for their jobs to end.
    fn unfinished_steps(&self, origin: i64, prefix: &str) -> Result<Vec<Unfinished>> {
        let started = Instant::now();
        let mut found = Vec::new();
        for (step, is_checkpoint) in self.last_attempts(origin)? {
            let path = format!("{prefix}{}", step.key);
            if !step.outcome.is_unfinished() || (is_checkpoint && !step.outcome.is_running()) {
                continue;
            }
            while let Some(run) = self.last_child(origin, &step.key)?.filter(|run| run.status == RunStatus::Running) {
                if started.elapsed() > PATIENCE {
                    return Err(Error::new(format!("the step {path} is still running, as run {}", run.id)));
                }
                std::thread::sleep(TICK);
                self.notice_crashes()?;
            }
            let may_have_committed = match self.last_child(origin, &step.key)? {
                Some(run) if run.kind == RunKind::Sequence => {
                    found.extend(self.unfinished_steps(run.origin, &format!("{path}."))?);
                    false
                }
                Some(run) if run.status == RunStatus::Committed => step.outcome.may_have_committed(),
                Some(run) => run.may_have_committed(),
                None => step.kind == ROUTINE && step.outcome.may_have_committed(),
            };
            found.push(Unfinished { path, may_have_committed });
        }
        Ok(found)
    }

    /// Each step that has been started in these runs, as it last stood, and whether it is a checkpoint.
    pub(crate) fn last_attempts(&self, origin: i64) -> Result<Vec<(StepRecord, bool)>> {
        const LAST: &str = "select record, is_checkpoint, max(steps.id) from steps join runs on runs.id = run
             where origin = ? and record ->> 'status' <> 'skipped' group by key";
        self.select(LAST, [origin], |row| Ok((from_json(row, "record")?, row.get("is_checkpoint")?)))
    }

    pub(crate) fn last_child(&self, origin: i64, key: &str) -> Result<Option<Run>> {
        let condition = "parent in (select id from runs where origin = ?) and step = ? and +status <> 'refused'";
        self.last_where(condition, params![origin, key])
    }
}

/// Refuses to go on past a step that may have committed, unless `resume` says how.
fn decide(resume: &Resume, unfinished: &[Unfinished]) -> Result<Resume> {
    let paths = || unfinished.iter().map(|own| &own.path);
    let whole =
        |given: &String| {
            let ending = Vec::from_iter(paths().filter(|path| path.ends_with(&format!(".{given}"))));
            match (paths().find(|path| *path == given), &ending[..]) {
                (Some(path), _) | (None, &[path]) => Ok(path.clone()),
                _ => Err(Error::new(format!("{given:?} does not name one unfinished step"))
                    .help(names::suggest(given, paths()))),
            }
        };
    let [skip, redo] = [&resume.skip, &resume.redo].map(|given| given.iter().map(whole).collect::<Result<Vec<_>>>());
    let skip = skip?;
    let redo = redo?;
    let is_decided = |path: &str| {
        skip.iter()
            .chain(&redo)
            .any(|own| path.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '['])))
    };
    if let Some(Unfinished { path, .. }) =
        unfinished.iter().find(|own| own.may_have_committed && !is_decided(&own.path))
    {
        let error = Error::new(format!("the step {path} may have committed"));
        return Err(error.help(format!("look at its targets, then add --skip {path} or --redo {path}")));
    }
    Ok(Resume { run: resume.run, skip, redo })
}

fn original_parameters(run: &Run, given: &Arguments, file: &Path) -> Result<Arguments> {
    let declared = Document::read(file).and_then(|own| Outline::of(&own)?.parameters());
    let mut original = run.parameters.clone();
    original.retain(|name, _| declared.as_ref().map_or(true, |declared| declared.contains_key(name)));
    original.retain(|name, _| !run.withheld.contains(name));
    if let Some((name, _)) = given.iter().find(|(name, value)| original.get(*name).is_some_and(|own| own != *value)) {
        let error = Error::new(format!("run {} had {name}={}, and resumes with that", run.id, original[name]));
        return Err(error.help("leave the parameter out, or leave out --resume"));
    }
    if let Some(name) = run.withheld.iter().find(|name| !given.contains_key(*name)) {
        let error = Error::new(format!("the parameter {name:?} has a secret, which was not recorded"));
        return Err(error.help(format!("give {name} again, with -p")));
    }
    // A default that is a secret is taken from the file again.
    original.retain(|name, value| !value.contains(MASK) || given.contains_key(name));
    original.extend(given.clone());
    Ok(original)
}
