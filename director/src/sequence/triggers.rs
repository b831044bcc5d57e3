//! When a step runs, by how the steps before it have ended.

use std::sync::Arc;

use longshore_job::StepSpec;
use longshore_model::{Error, Result, names};
use schemars::JsonSchema;
use serde::Deserialize;

use super::activities::CONDITION;
use super::outcome::{OUTPUT, Outcome, StepStatus};
use super::plan::Block;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    All,
    /// It starts at the first, and runs once.
    Any,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    Succeeded,
    Ok,
    Warnings,
    Failed,
    Always,
    Otherwise,
}

const TRIGGERS: [(&str, Trigger); 5] = [
    ("ok", Trigger::Ok),
    ("warnings", Trigger::Warnings),
    ("failed", Trigger::Failed),
    ("always", Trigger::Always),
    ("otherwise", Trigger::Otherwise),
];

impl Trigger {
    pub fn word(self) -> Option<&'static str> {
        TRIGGERS.into_iter().find(|(_, own)| *own == self).map(|(word, _)| word)
    }
}

#[derive(Clone, Copy)]
pub struct Wait {
    pub step: usize,
    pub trigger: Trigger,
}

impl Wait {
    pub fn parse(text: &str, steps: &[StepSpec]) -> Result<Self> {
        let (name, word) = text.split_once('.').map_or((text, None), |(name, word)| (name, Some(word)));
        let step = steps.iter().position(|step| step.name == name).ok_or_else(|| {
            Error::new(format!("there is no step {name:?} beside this one"))
                .help(names::suggest(name, steps.iter().map(|step| &step.name)))
        })?;
        let trigger = word.map_or(Ok(Trigger::Succeeded), |word| {
            let unknown =
                || Error::new(format!("{word:?} is no trigger")).help(names::suggest(word, TRIGGERS.map(|own| own.0)));
            TRIGGERS.into_iter().find(|(own, _)| *own == word).map(|(_, trigger)| trigger).ok_or_else(unknown)
        });
        Ok(Self { step, trigger: trigger? })
    }
}

#[derive(Clone)]
pub enum State {
    Waiting,
    Running,
    /// With whether it failed, or owes its course to a failure. What follows such a step is no checkpoint.
    Ended(Arc<Outcome>, bool),
}

/// With whether that is owed to a failure.
pub enum TriggerDecision {
    Start(bool),
    Skip(bool),
}

impl Block<'_> {
    /// `None` while that is not known.
    fn fires(&self, Wait { step, trigger }: Wait, waiter: usize, states: &[State]) -> Option<bool> {
        let State::Ended(outcome, _) = &states[step] else { return None };
        let is_condition = self.steps[step].kind.name == CONDITION;
        let holds = outcome.has_succeeded() && (!is_condition || outcome.text_of(OUTPUT) == Some("true"));
        Some(match trigger {
            Trigger::Succeeded => holds,
            Trigger::Ok => holds && outcome.status == StepStatus::Ok,
            Trigger::Warnings => outcome.status == StepStatus::Warnings,
            Trigger::Failed => outcome.status == StepStatus::Failed,
            Trigger::Always => true,
            Trigger::Otherwise if is_condition => outcome.has_succeeded() && !holds,
            Trigger::Otherwise => {
                let is_skipped = |own: &usize| match &states[*own] {
                    State::Waiting => None,
                    State::Running => Some(false),
                    State::Ended(outcome, _) => Some(outcome.status == StepStatus::Skipped),
                };
                let others = self.steps[step].branches.iter().filter(|branche| **branche != waiter).map(is_skipped);
                others.collect::<Option<Vec<_>>>()?.into_iter().all(|is_skipped| is_skipped)
                    && outcome.status != StepStatus::Skipped
            }
        })
    }

    pub fn verdict(&self, at: usize, states: &[State]) -> Option<TriggerDecision> {
        let (step, is_astray) = (&self.steps[at], |wait: &Wait| {
            wait.trigger != Trigger::Always && matches!(states[wait.step], State::Ended(_, true))
        });
        let with = |wanted| step.waits.iter().filter(move |wait| self.fires(**wait, at, states) == Some(wanted));
        let fired = with(true).count();
        let dead = with(false).count();
        let all = step.waits.len();
        let is_any = step.common.mode == Mode::Any && all > 0;
        if fired == all || (is_any && fired > 0) {
            Some(TriggerDecision::Start(if is_any { with(true).all(is_astray) } else { with(true).any(is_astray) }))
        } else {
            // Also where it cannot run any more, so that what always follows it does not overtake the steps before it.
            (fired + dead == all).then(|| TriggerDecision::Skip(step.waits.iter().any(is_astray)))
        }
    }
}
