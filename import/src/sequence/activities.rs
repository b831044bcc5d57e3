//! The options of each kind of activity.

use longshore_model::DataType;

use super::values::as_template;
use super::{END_LOOP, START_LOOP, Sequence};
use crate::draft::{Attempt, Checked, Gap, Interface, MACROS_OF_A_RUN, WITHOUT_EFFECT, is_placeholder};
use crate::model::Stage;
use crate::naming::word;
use crate::properties::Properties;
use crate::yaml::{Entry, Map};

const LAST_OF_A_RANGE: &[&str] = &["loopend", "looplimit", "loopstop", "loopto"];

/// The items of a loop that goes through a list, and not through a range of numbers.
pub fn listed_items(given: &Properties) -> Option<&str> {
    let is_list = given.text("LoopType") == "1" || given.resembling(LAST_OF_A_RANGE).is_none();
    given.filled("DelimitedLoopValues").filter(|_| is_list)
}

impl Sequence<'_, '_> {
    /// A step that must compute values first takes over its `waiting`.
    pub(super) fn activity(&mut self, at: usize, waiting: &mut Map) -> Attempt<Map> {
        let stage = &self.stages[at];
        let given = &self.stages[at].properties;
        let is_repeated = given.is_on("CheckPoint");
        given.ignore_resembling(&["logtext", "loggingtext"]);
        let mut options = match stage.kind.as_str() {
            "CJobActivity" => self.job(stage, waiting)?,
            "CExecCommandActivity" => self.command(given)?,
            "CSequencer" if given.is_on("SequencerType") => Map::of_type("sequencer").with("mode", "any"),
            "CSequencer" | "CCondition" => Map::of_type("sequencer"),
            END_LOOP => {
                given.ignore("StartActivityID");
                Map::of_type("sequencer")
            }
            START_LOOP => self.repetition(given)?,
            "CUserVarsActivity" => self.variables(stage)?,
            "CExceptionHandler" => Map::of_type("exception_handler"),
            "CTerminatorActivity" => {
                if given.is_on("TerminationType") {
                    self.draft.note("It stops the steps that are running.");
                }
                self.with_texts(Map::of_type("terminator"), given, &[("message", &["message", "text"])])?
            }
            "CNotificationActivity" => self.notification(given)?,
            "CWaitFileActivity" => self.wait_for_file(given)?,
            other => return Err(Gap::new(format!("the activity {other}"), "")),
        };
        options.set_if(is_repeated, "checkpoint", false);
        options.set_if(self.is_failure_handled(at), "may_fail", true);
        Ok(options)
    }

    /// Each key gets the option whose name has one of its words.
    fn with_texts(&mut self, mut options: Map, given: &Properties, keys: &[(&str, &[&str])]) -> Attempt<Map> {
        for (key, words) in keys {
            options.set_some(key, given.resembling(words).map(|own| self.template(own)).transpose()?);
        }
        Ok(options)
    }

    fn job(&mut self, stage: &Stage, waiting: &mut Map) -> Attempt<Map> {
        let given = &stage.properties;
        let name = stage.properties.text("Jobname");
        let Some(Interface { file, is_whole, parameters }) = self.interfaces.get(name) else {
            return Err(Gap::new("a job that is not in the export", name));
        };
        if !is_whole {
            self.draft.note(format!("{file} did not convert whole, so this is refused until that is mended."));
        }
        // 0 runs it, and 1 resets it first if need be, which no job needs here.
        Gap::unless(["", "0", "1"].contains(&given.text("ExecutionType")), || {
            Gap::option(stage, "ExecutionType", given.text("ExecutionType"))
        })?;
        given.ignore("JobType");
        let mut values = Map::block();
        let mut computed = Map::block();
        let helper = self.draft.names.fresh(&format!("{}_values", stage.name));
        let invocation = given.resembling(&["invocation"]);
        for (source, ours) in parameters {
            let set =
                source.split_once('.').map(|(set, _)| given.text(set).trim_matches('"')).filter(|own| !own.is_empty());
            let is_same_set =
                set.is_some_and(|own| own == "(As pre-defined)" || source.starts_with(&format!("{own}.")));
            Gap::unless(set.is_none() || is_same_set, || {
                Gap::new("a value file that a sequence chooses", set.unwrap_or_default())
            })?;
            let is_inherited =
                (is_same_set && self.draft.parameters.has(source)) || MACROS_OF_A_RUN.contains(&source.as_str());
            let Some(value) = given.filled(source).or(is_inherited.then_some(source.as_str())) else { continue };
            let Some(ours) = ours else {
                self.draft.with_defaults(&format!("#{value}#"));
                self.draft
                    .note(format!("{name} has connections.yaml in place of some parameters, which are not passed."));
                continue;
            };
            Gap::unless(!is_placeholder(value.trim_matches(['"', '\''])), || {
                Gap::new("a value that the project gives a job", format!("{source} = {value}"))
            })?;
            let expression = self.expression(value, DataType::Text)?.text;
            match as_template(&expression) {
                Some(plain) => values.set(ours, plain),
                None => {
                    values.set(ours, format!("${{{helper}.{ours}}}"));
                    computed.set(ours, expression);
                }
            }
        }
        if let Some((id, Some(ours))) = invocation.zip(parameters.get("DSJobInvocationId")) {
            values.set(ours, self.template(id)?);
        }
        if !computed.is_empty() {
            let mut options = Map::of_type("variables").with("set", computed);
            options.entries.extend(std::mem::replace(waiting, Map::default().with("after", vec![&helper])).entries);
            self.helpers.push(Entry::new(&helper, options.into()));
        }
        Ok(Map::of_type("job").with("path", file).with("params", values))
    }

    fn variables(&mut self, stage: &Stage) -> Attempt<Map> {
        let mut set = Map::block();
        stage.properties.ignore(WITHOUT_EFFECT);
        let listed = stage.properties.iter().filter(|property| property.is_left() && !property.text().is_empty());
        let listed = listed.map(|own| (own.name.clone(), own.take().text()));
        for (name, source) in
            listed.chain(stage.variables.iter().map(|variable| (variable.name.clone(), variable.derivation.as_str())))
        {
            let Checked { text, result, .. } = self.expression(source, DataType::Text)?;
            let earlier = format!("${{{}.", word(&stage.name));
            Gap::unless(!text.contains(&earlier), || Gap::new("a user variable that uses another beside it", source))?;
            // Later steps take it for text, as BASIC does.
            set.set(&name, if result.data_type.is_text() { text } else { format!("({text}) : ''") });
        }
        Ok(Map::of_type("variables").with("set", set))
    }

    fn repetition(&mut self, given: &Properties) -> Attempt<Map> {
        let keys: [(_, &[_]); 3] =
            [("from", &["loopstart"]), ("to", LAST_OF_A_RANGE), ("by", &["loopstep", "loopinc"])];
        let range = self.with_texts(Map::of_type("loop"), given, &keys)?;
        let separator = given.resembling(&["delimiter"]);
        match listed_items(given) {
            Some(list) => {
                let separator = Some(separator.unwrap_or(","))
                    .filter(|own| own.chars().count() == 1 && !own.starts_with(char::is_numeric));
                let separator = separator.ok_or_else(|| Gap::new("the delimiter of a loop", list))?;
                Ok(Map::of_type("loop").with("over", vec![self.template(list)?]).with("separator", separator))
            }
            _ if range.has("from") && range.has("to") => Ok(range),
            _ => Err(Gap::new("a loop without items", "")),
        }
    }

    fn notification(&mut self, given: &Properties) -> Attempt<Map> {
        let keys: [(_, &[_]); 3] = [("from", &["sender"]), ("subject", &["subject"]), ("text", &["body"])];
        let mut options = self.with_texts(Map::block().with("type", "notify"), given, &keys)?;
        given.ignore_resembling(&["status"]);
        for (key, word, separators) in [("to", "recipient", &[',', ';', ' '][..]), ("attach", "attach", &[','])] {
            let items = given
                .resembling(&[word])
                .unwrap_or_default()
                .split(separators)
                .map(str::trim)
                .filter(|own| !own.is_empty());
            options.set(key, items.map(|own| self.template(own)).collect::<Attempt<Vec<_>>>()?);
        }
        options.set_some(
            "smtp",
            given.resembling(&["server"]).map(|own| Ok(format!("smtp://{}", self.template(own)?))).transpose()?,
        );
        Gap::unless(options.has("to"), || Gap::new("a mail without a recipient", ""))?;
        Ok(options)
    }

    fn wait_for_file(&mut self, given: &Properties) -> Attempt<Map> {
        let file = given.resembling(&["filename", "path"]).ok_or_else(|| Gap::new("a stage without a file", ""))?;
        let mut options = Map::of_type("wait_for_file").with("path", self.draft.path(file)?);
        if let Some(limit) = given.resembling(&["timeout"]) {
            let parts = limit.split(':').map(|own| own.parse::<u32>().ok()).collect::<Option<Vec<_>>>();
            let Some([hours, minutes, seconds]) = parts.as_deref() else {
                return Err(Gap::new("the time-out of a wait", limit));
            };
            options.set(
                "timeout",
                format!("{}s", (u64::from(*hours) * 3600 + u64::from(*minutes) * 60 + u64::from(*seconds)).max(1)),
            );
        }
        Ok(options)
    }
}
