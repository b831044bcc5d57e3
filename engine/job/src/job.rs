//! A job file, with its parameters bound.

use std::sync::Arc;

use chrono_tz::Tz;
use indexmap::IndexMap;
use longshore_model::expression::UserFunction;
use longshore_model::messages::{Code, Handling};
use longshore_model::parameters::Parameters;
use longshore_model::{Error, Result};

use crate::shared::Shared;
use crate::{Arguments, Document, Header, StageSpec, StatePlace, state};

pub const MAX_STAGES: usize = 5_000;

#[derive(Debug)]
pub struct Job {
    pub name: String,
    pub zone: Tz,
    pub parameters: Parameters,
    pub functions: IndexMap<String, UserFunction>,
    pub messages: IndexMap<Code, Handling>,
    pub max_warnings: Option<usize>,
    /// Without one, its state is in the home folder.
    pub state: Option<StatePlace>,
    pub stages: Vec<StageSpec>,
}

impl Job {
    pub fn read(document: &Document, default_name: &str, arguments: &Arguments) -> Result<Self> {
        let root = document.parse()?;
        if let Some(steps) = root.entry("steps") {
            let help = "only run, check and explain take one; name one of its jobs";
            return Err(Error::new("this is a sequence, not a job").help(help).spanning(Some(steps.key_span)));
        }
        let (name, zone, parameters) = Header::read(&root, &[&["stages"], &state::KEYS[..]].concat(), arguments)?;
        let entries = root.entries_of("stages")?;
        if !(1..=MAX_STAGES).contains(&entries.len()) {
            let error = root.error(format!("a job has 1 to {MAX_STAGES} stages, and this has {}", entries.len()));
            return Err(error.help("list them under stages:, each as name: {type: ...}"));
        }
        let Shared { functions, column_lists, messages, max_warnings, .. } =
            Shared::read(document, &root, &parameters)?;
        let lists: Arc<[_]> = column_lists.into();
        let stage = |entry| StageSpec::read(entry, &parameters, &lists).map_err(|error| error.in_stage(&entry.key));
        let name = name.unwrap_or_else(|| default_name.to_owned());
        let stages = entries.iter().map(stage).collect::<Result<_>>()?;
        let state = StatePlace::read(&root, &parameters)?;
        Ok(Self { name, zone, parameters, functions, messages, max_warnings, state, stages })
    }

    pub fn stage(&self, name: &str) -> Option<&StageSpec> {
        self.stages.iter().find(|spec| spec.name == name)
    }
}

#[cfg(test)]
mod tests {
    use longshore_model::parameters::Sql;
    use serde::Deserialize;

    use super::*;

    #[derive(Deserialize)]
    struct Probe {
        paths: Vec<String>,
        header: Option<bool>,
        query: Option<Sql>,
    }

    fn read(text: &str) -> Result<(Job, Probe), String> {
        let document = Document::new("job.yaml", text);
        let arguments = Arguments::from([("flag".to_owned(), "False".to_owned())]);
        let job = Job::read(&document, "job", &arguments);
        job.and_then(|job| job.stages[0].options(&job.parameters).read().map(|probe| (job, probe)))
            .map_err(|error| format!("{}: {error}", document.place(&error).unwrap_or_default()))
    }

    #[test]
    fn parameters_are_resolved_everywhere_but_in_sql() {
        let (job, probe) = read(
            "time_zone: ${zone}
params: {flag: {type: boolean}, zone: asia/tokyo, at: {type: timestamptz, default: 2026-01-31 09:00}}
stages:
  first: {type: t, paths: '${at}', header: '${flag}', query: 'select ${flag}'}
  second: {type: t, input: first.rejects}",
        )
        .unwrap();
        assert_eq!((job.name.as_str(), job.stages[1].name.as_str()), ("job", "second"));
        assert_eq!(probe.paths, ["2026-01-31 09:00:00+09:00"]);
        assert_eq!((probe.header, probe.query.unwrap().0.as_str()), (Some(false), "select ${flag}"));
    }

    #[test]
    fn a_mistake_has_its_line_and_its_fix() {
        for (stage, expected) in [
            (
                "type: t\n    paths: a\n    haeder: true",
                "job.yaml:6: there is no option \"haeder\"; did you mean \"header\"?",
            ),
            (
                "type: t\n    paths: a\n    imput: b",
                "job.yaml:6: there is no option \"imput\"; did you mean \"input\"?",
            ),
            ("type: t\n    paths: a\n    header: yes", "job.yaml:6: \"yes\" is not true or false"),
            (
                "type: t\n    paths:\n      - a\n      - ${flg}",
                "job.yaml:7: there is no parameter \"flg\"; did you mean",
            ),
            ("type: t\n    paths: #a", "job.yaml:5: there is no value here"),
            ("type: t", "job.yaml:3: the option \"paths\" is missing"),
            ("paths: a", "job.yaml:3: the option \"type\" is missing"),
            ("type: t\n    max_rejects: few", "job.yaml:5: \"few\" is not a limit"),
        ] {
            let message = read(&format!("params: {{flag: x}}\nstages:\n  s:\n    {stage}")).err().unwrap();
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
