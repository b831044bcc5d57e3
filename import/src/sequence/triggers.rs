//! What an activity waits for.

use super::{END_LOOP, START_LOOP, Sequence};
use crate::draft::{Attempt, Gap, none_of};
use crate::model::Link;
use crate::yaml::Map;

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger<'a> {
    Unconditional,
    Otherwise,
    Ok,
    Failed,
    Warnings,
    /// With a comparison that lacks its left side, as in `> 0`.
    ReturnValue(&'a str),
    Custom(&'a str),
}

/// Of the numbers 3 to 5 the meaning is not known, so their text decides.
pub fn trigger(link: &Link) -> Attempt<Trigger<'_>> {
    let code = link.from.properties.text("ConditionType");
    let text = link.from.properties.text("TriggerExpression");
    let text = if text.is_empty() { link.constraint.trim() } else { text };
    let says = |word: &str| text.to_lowercase().contains(word) && !text.contains(['=', '<', '>']);
    Ok(match code {
        "" | "0" => Trigger::Unconditional,
        "1" => Trigger::Otherwise,
        "2" => Trigger::Ok,
        "6" => Trigger::Custom(text),
        _ if text.starts_with(['=', '<', '>']) => Trigger::ReturnValue(text),
        _ if says("fail") => Trigger::Failed,
        _ if says("warning") => Trigger::Warnings,
        _ => return Err(Gap::new(format!("a trigger of type {code}"), format!("{}: {text}", link.name))),
    })
}

fn both(first: Option<String>, second: String) -> String {
    first.map_or(second.clone(), |first| format!("{first} and ({second})"))
}

impl Sequence<'_, '_> {
    pub(super) fn can_fail(&self, at: usize) -> bool {
        ["CJobActivity", "CExecCommandActivity", "CRoutineActivity", "CWaitFileActivity"]
            .contains(&self.stages[at].kind.as_str())
    }

    fn leaving(&self, at: usize) -> impl Iterator<Item = Attempt<Trigger<'_>>> {
        self.wiring.outputs[at].iter().map(|link| trigger(&self.draft.job.links[*link]))
    }

    /// Whether a link of its own takes up its failure.
    pub(super) fn is_failure_handled(&self, at: usize) -> bool {
        let has = |wanted| self.leaving(at).any(|own| own.is_ok_and(|own| own == wanted));
        let tests_it = self.leaving(at).any(|own| match own {
            Ok(Trigger::Custom(text)) => text.contains("RUNFAILED"),
            Ok(Trigger::ReturnValue(text)) => text.replace(' ', "") != "=0",
            _ => false,
        });
        self.can_fail(at) && (has(Trigger::Failed) || tests_it || (has(Trigger::Ok) && has(Trigger::Otherwise)))
    }

    /// The expression of a trigger that has one.
    fn test(&mut self, link: &Link, from: usize) -> Attempt<Option<String>> {
        match trigger(link)? {
            Trigger::Custom(text) => self.condition(text).map(Some),
            Trigger::ReturnValue(text) => {
                self.condition(&format!("{}.$ReturnValue {text}", self.stages[from].name)).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// `.otherwise` does not see the steps that wait by `.always`, so it must repeat their tests.
    fn no_test_holds(&mut self, from: usize) -> Attempt<Option<String>> {
        let links = &self.draft.job.links;
        let mut tests = Vec::new();
        for link in self.wiring.outputs[from].clone() {
            tests.extend(self.test(&links[link], from)?);
        }
        Ok((!tests.is_empty()).then(|| none_of(&tests)))
    }

    /// The entry of `after` for one link, and the condition that goes with it.
    fn wait(&mut self, link: &Link, from: usize) -> Attempt<(Option<String>, Option<String>)> {
        let step = match (self.stages[from].kind.as_str(), self.loops[from]) {
            (START_LOOP, _) => return Ok((None, None)),
            (END_LOOP, Some(start)) => self.names[start].clone(),
            _ => self.names[from].clone(),
        };
        // With a handler, a failure that no link takes up goes there.
        let has_handler = self.stages.iter().any(|stage| stage.kind == "CExceptionHandler");
        let follows_failure = self.can_fail(from) && (!has_handler || self.is_failure_handled(from));
        let may_be_skipped = !self.entering(from).is_empty();
        let has_run = (follows_failure && may_be_skipped).then(|| format!("${{{step}.status}} <> 'skipped'"));
        let ended = if follows_failure { format!("{step}.always") } else { step.clone() };
        let (after, when) = match trigger(link)? {
            Trigger::Unconditional => (ended, has_run),
            Trigger::Ok if self.can_fail(from) => (format!("{step}.ok"), None),
            Trigger::Ok => (step, None),
            Trigger::Failed => (format!("{step}.failed"), None),
            Trigger::Warnings => (format!("{step}.warnings"), None),
            Trigger::Otherwise if self.leaving(from).any(|own| matches!(own, Ok(Trigger::Unconditional))) => {
                return Err(Gap::new("an otherwise trigger beside an unconditional one", &link.name));
            }
            Trigger::Otherwise => {
                (format!("{step}.otherwise"), if follows_failure { self.no_test_holds(from)? } else { None })
            }
            Trigger::Custom(_) | Trigger::ReturnValue(_) => {
                (ended, self.test(link, from)?.map(|own| both(has_run, own)))
            }
        };
        Ok((Some(after), when))
    }

    /// `after` and `when`. Of several links, one that must be told apart becomes a step of its own.
    pub(super) fn waiting(&mut self, at: usize) -> Attempt<Map> {
        let entering = self.entering(at);
        let links = &self.draft.job.links;
        let mut all = Vec::new();
        let mut options = Map::default();
        let mut condition = None;
        for (link, from) in entering.iter().map(|(link, from)| (&links[*link], *from)) {
            Gap::unless(self.loop_after(from) == self.loops[at], || {
                Gap::new("a link into or out of a loop", &link.name)
            })?;
            let (after, when) = self.wait(link, from)?;
            let has_otherwise = self.leaving(from).any(|own| matches!(own, Ok(Trigger::Otherwise)));
            if entering.len() > 1 && (when.is_some() || has_otherwise || after.is_none()) {
                let mut own = Map::of_type("sequencer").with("after", Vec::from_iter(after));
                own.set_some("when", when);
                all.push(self.add_helper(&link.name, own));
            } else {
                all.extend(after);
                condition = when;
            }
        }
        let names: Vec<_> = entering.iter().map(|(link, _)| links[*link].name.as_str()).collect();
        options.set_beside("after", all, &names.join(", "));
        options.set_some("when", condition);
        Ok(options)
    }
}
