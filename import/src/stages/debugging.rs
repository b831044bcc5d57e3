//! Peek, Head, Tail and Sample. They count all rows together, as DataStage does on one node.

use longshore_model::{Column, DataType};

use super::mapping::Offer;
use super::site::Site;
use crate::draft::{Attempt, Gap};

/// Of the partitions that a stage may be limited to, one node has only the first.
fn take_partitions(site: &mut Site) -> Attempt {
    let is_limited = site.options().is_on("selection");
    let chosen: Vec<_> = site.options().all("part").map(|own| own.text()).collect();
    Gap::unless(!is_limited || chosen.is_empty() || chosen.contains(&"0"), || {
        site.option_gap("part", &chosen.join(", "))
    })
}

fn note_partitions(site: &mut Site) {
    if site.options().text("Execmode") != "seq" {
        site.draft.note("DataStage counts in each partition. This counts all rows together, as on one node.");
    }
}

pub fn peek(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    let given = site.options();
    given.ignore("selection part columns var");
    let mut options = input.read_by("peek");
    if given.is_on("all") {
        given.ignore("nrecs");
        options.set("all", true);
    } else {
        site.carry("nrecs", &mut options, "count")?;
    }
    site.carry("skip", &mut options, "skip")?;
    site.carry("period", &mut options, "period")?;
    options.set("columns", given.all("field").map(|own| own.text()).collect::<Vec<_>>());
    options.set_if(!given.is_on("name"), "names", false);
    options.set_some(
        "delimiter",
        given
            .filled("delim")
            .and_then(|own| [("tab", "\t"), ("nl", "\n")].into_iter().find(|(name, _)| *name == own))
            .map(|own| own.1),
    );
    let lines = site.outputs.last().copied().filter(|_| given.is_on("dataset"));
    options.set_some("to", lines.map(|_| "port"));
    site.add(options);
    for link in site.outputs.clone() {
        if lines.is_some_and(|own| own.from.pin == link.from.pin) {
            let name = link.columns.first().map_or("line", |own| &own.name).to_owned();
            let line = Offer { name, ..Offer::of("", &Column::new("line", DataType::Text)) };
            site.deliver(link, &format!("{}.lines", site.name), &[line], false)?;
        } else {
            site.deliver(link, &site.name.clone(), &input.offers(), input.flow.is_open)?;
        }
    }
    Ok(())
}

pub fn head(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    take_partitions(site)?;
    note_partitions(site);
    let mut options = input.read_by("head");
    if site.options().is_on("all") {
        site.options().ignore("nrecs");
        options.set_beside("count", i64::MAX.to_string(), "all");
    } else {
        site.carry("nrecs", &mut options, "count")?;
    }
    site.carry("skip", &mut options, "skip")?;
    site.carry("period", &mut options, "period")?;
    site.conclude(options, &input.offers())
}

pub fn tail(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    take_partitions(site)?;
    note_partitions(site);
    let mut options = input.read_by("tail");
    site.carry("nrecs", &mut options, "count")?;
    site.conclude(options, &input.offers())
}

pub fn sample(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    let given = site.options();
    Gap::unless(given.all("percent").count() <= 1, || site.option_gap("percent", "there are several"))?;
    given.ignore("selection operator");
    let mut options = input.read_by("sample");
    for (option, key) in [("percent", "percent"), ("seed", "seed"), ("sample", "period"), ("period", "period")] {
        site.carry(option, &mut options, key)?;
    }
    Gap::unless(options.has("percent") != options.has("period"), || {
        site.option_gap("percent", "it needs this or a period")
    })?;
    if options.has("percent") {
        site.draft.note("The sample is as large as DataStage's, but has other rows.");
    }
    site.add(options);
    let source = site.first_rows(given.filled("maxoutputrows"), "limit")?;
    site.deliver(site.main_output()?, &source, &input.offers(), input.flow.is_open)
}
