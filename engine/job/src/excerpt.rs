//! Some stages of a job with only the definitions that they mention, for a worker to plan.

use std::sync::Arc;

use chrono_tz::Tz;
use indexmap::{IndexMap, IndexSet};
use longshore_model::Result;
use longshore_model::expression::UserFunction;
use longshore_model::parameters::{Parameter, Parameters};
use longshore_model::secret::holds_password;
use serde::{Deserialize, Serialize};

use crate::yaml::Entry;
use crate::{Job, StageSpec};

/// Its nodes keep their places, so a worker's error points into the coordinator's file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Excerpt {
    name: String,
    zone: Tz,
    parameters: Parameters,
    functions: IndexMap<String, UserFunction>,
    column_lists: Vec<Entry>,
    stages: Vec<Entry>,
}

/// What some stages may depend on. It goes by their text, and so errs towards more.
#[derive(Default)]
pub struct Mentions<'a> {
    texts: IndexSet<&'a str>,
    parameters: IndexMap<&'a String, &'a Parameter>,
    functions: IndexMap<&'a String, &'a UserFunction>,
    column_lists: IndexMap<&'a String, &'a Entry>,
}

impl<'a> Mentions<'a> {
    pub fn of(job: &'a Job, stages: &[&'a StageSpec]) -> Self {
        let mut found = Self { texts: stages.iter().flat_map(|spec| spec.node.texts()).collect(), ..Self::default() };
        let lists = stages.first().map_or(&[][..], |spec| &spec.column_lists);
        let mut searched = 0;
        while searched < found.texts.len() {
            let new = Vec::from_iter(found.texts[searched..].iter().copied()).join("\n").to_lowercase();
            searched = found.texts.len();
            let is_mentioned = |name: &str| new.contains(&name.to_lowercase());
            for (name, function) in job.functions.iter().filter(|(name, _)| is_mentioned(name)) {
                found.functions.insert(name, function);
                found.texts.insert(&function.value.text);
            }
            for list in lists.iter().filter(|list| is_mentioned(&list.key)) {
                found.column_lists.insert(&list.key, list);
                found.texts.extend(list.node.texts());
            }
            let is_used = |name: &str| ["}", ":"].iter().any(|end| is_mentioned(&format!("${{{name}{end}")));
            for (name, parameter) in job.parameters.0.iter().filter(|(name, _)| is_used(name)) {
                found.parameters.insert(name, parameter);
                found.texts.insert(&parameter.text);
            }
        }
        found
    }

    pub fn has_secret(&self) -> bool {
        self.parameters.values().any(|parameter| parameter.is_secret)
            || self.texts.iter().any(|text| holds_password(text))
    }

    /// Whatever its letter case.
    pub fn has_word(&self, word: &str) -> bool {
        let word = word.to_lowercase();
        self.texts.iter().any(|text| text.to_lowercase().contains(&word))
    }
}

impl Excerpt {
    pub fn of(job: &Job, stages: &[&StageSpec]) -> Self {
        let Mentions { parameters, functions, column_lists, .. } = Mentions::of(job, stages);
        let entry =
            |spec: &&StageSpec| Entry { key: spec.name.clone(), key_span: spec.node.span, node: spec.node.clone() };
        Self {
            name: job.name.clone(),
            zone: job.zone,
            parameters: Parameters(parameters.into_iter().map(|(name, own)| (name.clone(), own.clone())).collect()),
            functions: functions.into_iter().map(|(name, own)| (name.clone(), own.clone())).collect(),
            column_lists: column_lists.into_values().cloned().collect(),
            stages: stages.iter().map(entry).collect(),
        }
    }

    /// It has no say on messages: the coordinator judges those.
    pub fn into_job(self) -> Result<Job> {
        let Self { name, zone, parameters, functions, column_lists, stages } = self;
        let lists: Arc<[_]> = column_lists.into();
        let stages = stages.iter().map(|entry| StageSpec::read(entry, &parameters, &lists)).collect::<Result<_>>()?;
        Ok(Job {
            name,
            zone,
            parameters,
            functions,
            messages: IndexMap::new(),
            max_warnings: None,
            state: None,
            stages,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Arguments, Document};

    #[test]
    fn a_secret_is_found_through_functions_and_travels_with_no_other_stage() {
        let text = "
params: {api_token: hunter2, dw: 'postgres://etl:swordfish@db/dw', rate: 7}
functions: {Outer: {value: Inner()}, Inner: {value: '${api_token}'}, Taxed: {value: '${rate} * 2'}}
stages:
  signed: {type: transform, set: {mac: outer()}}
  table: {type: read_db, db: '${dw}'}
  plain: {type: transform, set: {tax: taxed()}}";
        let job = Job::read(&Document::new("job.yaml", text), "job", &Arguments::new()).unwrap();
        let secrets: Vec<_> = job.stages.iter().map(|spec| Mentions::of(&job, &[spec]).has_secret()).collect();
        assert_eq!(secrets, [true, true, false]);

        let sent = serde_json::to_string(&Excerpt::of(&job, &[&job.stages[2]])).unwrap();
        assert!(!sent.contains("hunter2") && !sent.contains("swordfish"), "{sent}");
        let arrived = serde_json::from_str::<Excerpt>(&sent).unwrap().into_job().unwrap();
        assert_eq!(arrived.functions["Taxed"].value, job.functions["Taxed"].value);
        assert_eq!(Vec::from_iter(arrived.parameters.0.keys()), ["rate"]);
    }
}
