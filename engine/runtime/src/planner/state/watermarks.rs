//! Whether a watermark describes the targets that the job has now, so that no row is missed or loaded twice.

use std::cmp::Ordering;
use std::sync::Arc;

use longshore_model::destination::{Destination, Effect, without_dates};
use longshore_model::messages::Code;
use longshore_model::state::{Found, Record, records_of, shell_word};
use longshore_model::watermark::{Targets, Watermark, has_same_address};
use longshore_model::{Error, Result, names};

use super::answer;
use crate::plan::Node;
use crate::stages::increment::{Increment, MoveWatermark};

const PARAMETERS: &str = "with this run's parameters";

pub fn check(increment: &Arc<Increment>, nodes: &[Node]) -> Result<MoveWatermark> {
    let watermark = &*increment.watermark;
    let Watermark { entry, options, destinations, .. } = watermark;
    if let Some(target) = appending(watermark).filter(|_| options.lookback.is_some()) {
        return Err(Error::new(format!(
            "a lookback reads rows again, and {:?} would then have them twice",
            target.stage
        ))
        .help("give that stage a keyed `method`, such as upsert or insert_new")
        .at("lookback"));
    }
    let mut kept = Vec::new();
    for target in destinations.iter().filter(|target| target.keeps_rows()) {
        kept.push(KeptTarget {
            name: watermark.stored_name(target),
            has_rows: answer(target.contents.has_rows())?,
            target,
        });
    }
    if entry.found == Found::Nowhere {
        check_first_run(watermark, &kept)?;
    } else {
        check_rows_are_there(watermark, &kept)?;
        check_value(watermark)?;
        check_settled(watermark)?;
        check_level(increment, &kept)?;
    }

    let is_found_empty = |kept: &&KeptTarget| {
        entry.found == Found::Nowhere && kept.target.effect == Effect::Appends && kept.has_rows == Some(false)
    };
    let found_empty = kept.iter().filter(is_found_empty).map(|kept| kept.target.clone()).collect();
    for target in destinations.iter().filter(|target| target.is_dated_file()) {
        kept.push(KeptTarget { name: watermark.stored_name(target), has_rows: None, target });
    }
    let with_tally = |kept: KeptTarget| {
        let is_known_filled = kept.has_rows == Some(true);
        let node = nodes.iter().find(|node| node.stage.name == kept.target.stage);
        (kept.name, node.filter(|_| !is_known_filled).map(|node| node.stage.tally.clone()))
    };
    Ok(MoveWatermark { increment: increment.clone(), targets: kept.into_iter().map(with_tally).collect(), found_empty })
}

/// A target that keeps the rows of earlier runs.
struct KeptTarget<'a> {
    target: &'a Arc<Destination>,
    /// As the record has it.
    name: String,
    has_rows: Option<bool>,
}

impl KeptTarget<'_> {
    fn has_lost_its_rows(&self) -> bool {
        !self.target.contents.exists() || (self.has_rows == Some(false) && !self.target.sql_removes_rows)
    }
}

fn appending(watermark: &Watermark) -> Option<&Arc<Destination>> {
    watermark.destinations.iter().find(|target| target.effect == Effect::Appends)
}

fn command(watermark: &Watermark, verb: &str) -> String {
    watermark.context.state.command(verb, &watermark.entry.record.stage)
}

fn other_watermarks(watermark: &Watermark) -> Result<Vec<Record>> {
    let own = &watermark.entry.record;
    Ok(records_of(&own.job, &watermark.context)?.into_iter().filter(|other| other.is_beside(own)).collect())
}

/// Without a watermark the job reads everything, which is right only if no target has had those rows.
fn check_first_run(watermark: &Watermark, kept: &[KeptTarget]) -> Result<()> {
    let Watermark { entry, context, .. } = watermark;
    let own = &entry.record;
    let carry = command(watermark, "move");
    let reset = command(watermark, "reset");
    let all = other_watermarks(watermark)?;
    let of_this_file = || all.iter().filter(|other| context.state.may_own(other));

    // Nothing tells a database that has a new address from another one, so the user has to.
    let has_these_targets = |other: &&Record| other.version == 1 || other.targets == own.targets;
    if let Some(other) = of_this_file().filter(has_these_targets).find(|other| !has_same_address(other, own)) {
        return Err(Error::new(format!(
            "this source has no watermark at {}, so its rows might be read twice: the stage has one at another address, \
             for {}",
            own.address, other.source
        ))
        .help(format!("{PARAMETERS}, run {carry} to carry that over, or {reset} to start afresh in another database")));
    }
    for target in &watermark.destinations {
        let has_rows = match kept.iter().find(|kept| Arc::ptr_eq(kept.target, target)) {
            Some(kept) if target.effect == Effect::Appends => kept.has_rows,
            None if target.effect == Effect::Unknown => answer(target.contents.has_rows())?,
            _ => continue,
        };
        if has_rows != Some(false) && !is_below_initial(watermark, target)? {
            let holds = if has_rows.is_some() { "has rows already" } else { "may have rows already" };
            let error = Error::new(format!(
                "there is no watermark for this source and its targets, and {} {holds}, so it might get them twice",
                target.full_name()
            ));
            if let Some(empty) = kept.iter().find(|kept| kept.has_rows == Some(false)) {
                return Err(error.help(format!(
                    "to give {} all rows too, empty the other targets and run {reset} {PARAMETERS}; \
                     after {carry} or state set, it would get only the new ones",
                    empty.target.full_name()
                )));
            }
            let set = format!("run {} VALUE with the last value that was loaded", command(watermark, "set"));
            let carry_on = match of_this_file().next().or(all.first()) {
                Some(other) => {
                    format!("{set}; or run {carry} only if this is {} under a new name or address", describe(other))
                }
                None => set,
            };
            return Err(error.help(format!(
                "{PARAMETERS}, {carry_on}; or run {reset} if none of its rows came from this source. \
                 A job with `state` keeps its watermarks in a database, where they are not lost"
            )));
        }
    }
    // A target that starts empty is a delivery, and whoever takes it in would get all rows a second time. So may a table
    // be that differs from the last one only in a date.
    let delivery = |other: &Record| {
        let follows = |target: &Destination| {
            let name = watermark.stored_name(target);
            other.targets.iter().any(|former| *former != name && without_dates(former) == without_dates(&name))
        };
        watermark.destinations.iter().find(|target| target.effect == Effect::Replaces || follows(target))
    };
    let mut of_this_source = of_this_file().filter(|other| other.source_id == own.source_id);
    if let Some((delivery, other)) = of_this_source.find_map(|other| Some((delivery(other)?, other))) {
        return Err(Error::new(format!(
            "there is no watermark for {}, and the stage has one for {}",
            delivery.full_name(),
            names::list(&other.targets)
        ))
        .help(format!(
            "{PARAMETERS}, run {reset} to give this target all rows, or {carry} if it replaces the other; \
             if the name changes with each run, set `targets: varying` first"
        )));
    }
    if let Some(other) = all.first() {
        let warning = format!("this source has no watermark, and is read from its start; there is {}", describe(other));
        context.warnings.add(&own.stage, Code::NewWatermark, warning);
    }
    Ok(())
}

fn describe(record: &Record) -> String {
    match record.targets.is_empty() {
        true => record.describe(),
        false => format!("{} for {}", record.describe(), names::list(&record.targets)),
    }
}

/// Whether the target has the watermark's column, and nothing in it that the first run would bring.
fn is_below_initial(watermark: &Watermark, target: &Destination) -> Result<bool> {
    let Some(initial) = watermark.initial()? else { return Ok(false) };
    Ok(answer(target.contents.has_rows_above(&watermark.column, &initial))?.flatten() == Some(false))
}

/// A target that has lost its rows would be filled again with only the newest.
fn check_rows_are_there(watermark: &Watermark, kept: &[KeptTarget]) -> Result<()> {
    let record = &watermark.entry.record;
    if !matches!(watermark.options.targets, Targets::Kept | Targets::Shared) || record.is_blank() {
        return Ok(());
    }
    let is_emptied_now = |target: &&Arc<Destination>| {
        target.effect == Effect::Replaces && record.filled.contains(&watermark.stored_name(target))
    };
    if let Some(target) = watermark.destinations.iter().filter(is_emptied_now).find(|target| target.contents.exists()) {
        if target.is_dated_file() {
            return Err(Error::new(format!("{} has the last run's rows, which would not come again", target.full_name()))
                .help("give this run's file another date or time, or move that one away; if it has been taken in, remove it or set `targets: consumed`"));
        }
        return Err(Error::new(format!(
            "{} has the rows of earlier runs, and its `mode` would now leave only the new ones",
            target.full_name()
        ))
        .help(format!(
            "to load all rows again, run {} {PARAMETERS}; if it is meant to have only each run's rows, set \
             `targets: consumed`",
            command(watermark, "reset")
        )));
    }
    // The first format does not say which targets it is of, nor which of them ever had a row.
    let is_first_format = matches!(watermark.entry.found, Found::InHome { version: 1, .. }) && record.value.is_some();
    let are_all_empty = kept.iter().all(KeptTarget::has_lost_its_rows);
    let should_have_rows = |kept: &KeptTarget| match is_first_format {
        true => are_all_empty || !kept.target.contents.exists(),
        false => record.filled.contains(&kept.name),
    };
    let Some(lost) = kept.iter().find(|kept| should_have_rows(kept) && kept.has_lost_its_rows()) else { return Ok(()) };

    let condition = if lost.target.contents.exists() { "is empty" } else { "is missing" };
    let error = Error::new(format!(
        "{} {condition}, and would get only the rows that are new since the watermark {}",
        lost.target.full_name(),
        record.value.as_deref().unwrap_or("was stored")
    ));
    let mut help = format!("to load all rows again, run {} {PARAMETERS}", command(watermark, "reset"));
    let is_filled_by_appending =
        |kept: &&KeptTarget| kept.target.effect == Effect::Appends && !kept.has_lost_its_rows();
    if let Some(other) = kept.iter().find(is_filled_by_appending) {
        help += &format!(", and empty {}, which would get them twice", other.target.full_name());
    }
    help += "; if something takes its rows away between runs, set `targets: consumed`";
    if is_first_format {
        help += "; if this is a trial, run the job on its real targets first";
    }
    Err(error.help(help))
}

/// A target that has been restored lacks rows below the watermark. One that another home has loaded has rows above it.
fn check_level(increment: &Increment, kept: &[KeptTarget]) -> Result<()> {
    let watermark = &*increment.watermark;
    let record = &watermark.entry.record;
    let is_checked = watermark.options.targets == Targets::Kept && !record.is_unsettled;
    let Some(mark) = record.value.as_ref().filter(|_| is_checked) else { return Ok(()) };
    for KeptTarget { target, .. } in kept.iter().filter(|kept| record.level.contains(&kept.name)) {
        let (finding, other_cause) = match answer(increment.compare_target(target, mark))?.flatten() {
            Some(Ordering::Less) => (
                "has lost its newest rows, and would never get them again",
                "removes its rows, set `targets: consumed`",
            ),
            Some(Ordering::Greater) if target.effect == Effect::Appends => {
                ("has rows above it, and might get them twice", "adds to it, set `targets: shared`")
            }
            _ => continue,
        };
        let greatest = answer(target.contents.greatest(&watermark.column, None))?.flatten().flatten();
        return Err(Error::new(format!("the watermark is {mark}, but {} {finding}", target.full_name())).help(
            format!(
                "to go on from that table's own rows, run {} {} {PARAMETERS}; if something else {other_cause}",
                command(watermark, "set"),
                shell_word(greatest.as_deref().unwrap_or("VALUE"))
            ),
        ));
    }
    Ok(())
}

fn check_value(watermark: &Watermark) -> Result<()> {
    match watermark.entry.record.value.as_deref().filter(|value| watermark.is_in_the_future(value)) {
        None => Ok(()),
        Some(value) => Err(Error::new(format!(
            "the watermark {value} is in the future, so every row up to then is missed"
        ))
        .help(format!(
            "run {} VALUE {PARAMETERS} and the last value that was truly loaded, or set `allow_future`",
            command(watermark, "set")
        ))),
    }
}

fn check_settled(watermark: &Watermark) -> Result<()> {
    let Watermark { entry, context, .. } = watermark;
    let record = &entry.record;
    if !record.is_unsettled {
        return Ok(());
    }
    let cause = "the last run may have published rows, and did not move the watermark";
    let Some(target) = watermark.destinations.iter().find(|target| target.effect.may_append()) else {
        context.warnings.add(&record.stage, Code::ReadAgain, format!("{cause}, so they are read again"));
        return Ok(());
    };
    // A job's name needs no parameters, and serves where it leads to just this record.
    let is_named_alone =
        entry.found == Found::InPlace && context.state.table().is_none() && other_watermarks(watermark)?.is_empty();
    let command = |verb: &str| match is_named_alone {
        true => format!("longshore state {verb} {} {}", shell_word(&record.job), shell_word(&record.stage)),
        false => command(watermark, verb),
    };
    let set = |value: &str| format!("{} {}", command("set"), shell_word(value));
    let arrived = set(record.pending.as_deref().unwrap_or("THE LAST VALUE THAT ARRIVED"));
    let lost = match &record.value {
        Some(value) if record.pending != record.value => set(value),
        _ => command("undo"),
    };
    let parameters = if is_named_alone { String::new() } else { format!(", {PARAMETERS}") };
    Err(Error::new(format!("{cause}, so {:?} might get them twice", target.stage))
        .help(format!("look there; if the rows arrived, run {arrived}, and if not, {lost}{parameters}")))
}
