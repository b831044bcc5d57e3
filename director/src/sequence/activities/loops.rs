//! `loop`.

use std::path::Path;
use std::sync::Arc;

use chrono::{NaiveDate, TimeDelta};
use longshore_model::context::Context;
use longshore_model::{DataType, Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::matching;
use super::{Activity, Checking, LOOP, Outcome, Task};
use crate::process::KEPT_BYTES;
use crate::sequence::outcome::{OUTPUT, OUTPUT_IS_CUT, StepRecord, StepStatus};
use crate::sequence::values::sample;

const MOST_ITEMS: usize = 100_000;
const ITEMS: &str = "items";

/// Runs its `steps` for each item in turn, until a pass fails. They have `${LOOP.item}`, and `${LOOP.index}` from 1.
#[derive(Deserialize, JsonSchema)]
pub struct Loop {
    /// The items, as a list.
    over: Option<Vec<String>>,
    /// With `over`: text at which each entry is cut into items, such as "\n" for the lines of a command's output.
    separator: Option<String>,
    /// In place of `over`: the files that match, by their whole paths. `${LOOP.name}` is without the folder.
    glob: Option<String>,
    /// In place of `over`: the first of a range of whole numbers or dates.
    from: Option<String>,
    /// The last of the range.
    to: Option<String>,
    /// The distance between its items, for dates in days. The default is 1.
    by: Option<i32>,
}

impl Loop {
    fn item_type(&self) -> DataType {
        self.from.as_ref().map_or(DataType::Text, |from| {
            if from.parse::<NaiveDate>().is_ok() { DataType::Date } else { DataType::BigInt }
        })
    }

    fn items(&self, context: &Context) -> Result<Vec<String>> {
        let items: Box<dyn Iterator<Item = String>> =
            match (&self.over, &self.separator, &self.glob, &self.from, &self.to) {
                (Some(list), None, None, None, None) => Box::new(list.iter().cloned()),
                (Some(list), Some(separator), None, None, None) if !separator.is_empty() => Box::new(
                    list.iter()
                        .flat_map(move |own| own.split(separator))
                        .map(str::trim)
                        .filter(|own| !own.is_empty())
                        .map(str::to_owned),
                ),
                (None, None, Some(glob), None, None) => {
                    Box::new(matching(glob, context)?.into_iter().map(|path| path.display().to_string()))
                }
                (None, None, None, Some(from), Some(to)) => range(from, to, self.by.unwrap_or(1))?,
                _ => return Err(Error::new("a loop has `over`, `glob`, or `from` and `to`")),
            };
        let items = Vec::from_iter(items.take(MOST_ITEMS + 1));
        if items.len() > MOST_ITEMS {
            Err(Error::new(format!("a loop has at most {MOST_ITEMS} items")))
        } else {
            Ok(items)
        }
    }

    fn pass(&self, index: usize, item: &str) -> Outcome {
        let pass = Outcome::of(StepStatus::Running).with("item", self.item_type(), item).with(
            "index",
            DataType::BigInt,
            index,
        );
        let name = self.glob.as_ref().map(|_| Path::new(item).file_name().unwrap_or_default().display());
        name.into_iter().fold(pass, |pass, name| pass.with("name", DataType::Text, name))
    }

    /// Those of its first attempt, since its steps may have moved the files that a glob matched.
    fn lasting_items(&self, task: &Task) -> Result<Vec<String>> {
        let key = format!("{}[]", task.key);
        let run = task.run;
        match run.earlier.lock().get(&key).map(|(own, _)| own.outcome.text_of(ITEMS)) {
            Some(Some(items)) => return serde_json::from_str(items).map_err(Error::internal),
            Some(None) if self.glob.is_some() => {
                let error = Error::new("the names of its files have a secret in them, so they were not recorded");
                return Err(error.help("run the sequence from the top"));
            }
            _ => {}
        }
        refuse_cut_output(task)?;
        let items = self.items(&task.context)?;
        let outcome = Outcome::default().with(ITEMS, DataType::Text, serde_json::json!(items));
        let name = task.step.spec.name.clone();
        let kind = ITEMS.to_owned();
        run.try_to_record(
            StepRecord { key, name, kind, outcome, attempts: 0, seconds: 0.0, is_restored: false },
            true,
        )?;
        Ok(items)
    }
}

/// The end of a list would pass for the whole, and begin in the middle of an item.
fn refuse_cut_output(task: &Task) -> Result<()> {
    for (option, reference) in task.step.spec.references() {
        if option == "over"
            && let Some((step, OUTPUT)) = reference.split_once('.')
            && task.known.get(step).is_some_and(|outcome| outcome.values.contains_key(OUTPUT_IS_CUT))
        {
            let error = Error::new(format!("only the last {} KiB of the output of {step} are kept", KEPT_BYTES >> 10));
            return Err(error.help("list fewer items, or loop over files with `glob`"));
        }
    }
    Ok(())
}

fn range(from: &str, to: &str, by: i32) -> Result<Box<dyn Iterator<Item = String>>> {
    fn steps<T: PartialOrd + ToString + 'static>(
        from: T,
        to: T,
        by: i32,
        next: impl FnMut(&T) -> Option<T> + 'static,
    ) -> Box<dyn Iterator<Item = String>> {
        let items =
            std::iter::successors(Some(from), next).take_while(move |own| if by > 0 { *own <= to } else { *own >= to });
        Box::new(items.map(|own| own.to_string()))
    }
    match (from.parse::<i64>().ok().zip(to.parse().ok()), from.parse::<NaiveDate>().ok().zip(to.parse().ok())) {
        _ if by == 0 => Err(Error::new("a range cannot go by 0").at("by")),
        (Some((from, to)), _) => Ok(steps(from, to, by, move |own| own.checked_add(by.into()))),
        (_, Some((from, to))) => Ok(steps(from, to, by, move |own| own.checked_add_signed(TimeDelta::days(by.into())))),
        _ => Err(Error::new(format!("{from:?} to {to:?} is no range"))
            .help("give two whole numbers, or two dates such as 2026-01-31")
            .at("from")),
    }
}

impl Activity for Loop {
    const NAME: &'static str = LOOP;

    fn check(mut self, checking: &Checking) -> Result<Outcome> {
        // A sample of text is a number, whatever the true value will be.
        let dated = [&self.from, &self.to].into_iter().flatten().find(|own| own.parse::<NaiveDate>().is_ok()).cloned();
        if let Some(any) = dated
            .or(self.from.clone())
            .filter(|_| self.to.is_some() && !(checking.knows("from") && checking.knows("to")))
        {
            (self.from, self.to) = (Some(any.clone()), Some(any));
        }
        self.items(checking.context)?;
        checking.for_inside.set(self.pass(1, sample(self.item_type())));
        Ok(Outcome::default().with("count", DataType::BigInt, 1))
    }

    fn run(self, task: &Task) -> Result<Outcome> {
        let items = self.lasting_items(task)?;
        let mut whole = Outcome::default();
        for (index, item) in (1..).zip(&items) {
            let mut known = task.known.clone();
            let prefix = format!("{}[{index}].", task.key);
            known.insert(task.step.spec.name.clone(), Arc::new(self.pass(index, item)));
            let pass = task.run.block(&task.step.inside, &prefix, known, task.is_astray, &task.context.cancel);
            if pass.status != StepStatus::Ok {
                whole = pass;
            }
            if !whole.has_succeeded() {
                break;
            }
        }
        Ok(whole.with("count", DataType::BigInt, items.len()))
    }
}
