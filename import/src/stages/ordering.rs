//! Sort, Remove Duplicates and Funnel.

use longshore_model::DataType;
use longshore_model::key::SortKey;

use super::keys::spelled;
use super::mapping::Offer;
use super::site::{Site, name_all_in, shared_type, typed};
use crate::draft::{Attempt, Gap};
use crate::properties::Property;
use crate::yaml::Map;

pub fn sort(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    let keys = site.keys()?;
    let given = site.options();
    given.ignore("operator memory nonStable stable stats workspace");
    let is_in_order = |key: &Property| key.children.is_on("sorted\\clustered");
    let clustered = given.all("key").filter(|key| is_in_order(key)).count();
    let mut options = input.read_by("sort").with("keys", spelled(&keys));
    options.set_if(given.is_on("unique"), "unique", true);
    site.add(options);
    let mut source = site.name.clone();
    let mut offers = input.offers();
    for (option, function, column, count) in [
        ("flagKey", "keychange", "keyChange", keys.len()),
        ("flagCluster", "clusterkeychange", "clusterKeyChange", clustered),
    ] {
        if given.is_on(option) {
            source =
                site.add_helper(&format!("{}_{column}", site.name), first_of_group(&source, &keys[..count], column));
            offers.push(Offer::made(function, column, DataType::SmallInt));
        }
    }
    site.deliver(site.main_output()?, &source, &offers, input.flow.is_open)
}

/// A stage that adds `column`, which is 1 in the first row of each key.
fn first_of_group(source: &str, keys: &[SortKey], column: &str) -> Map {
    let count = Map::default().with("initial", "0").with("value", "rows_of_key + 1");
    (Map::block().with("type", "transform").with("input", source).with("group_by", spelled(keys)))
        .with("variables", Map::default().with("rows_of_key", count))
        .with("set", Map::default().with(column, typed("smallint", "rows_of_key = 1")))
}

pub fn remove_duplicates(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    let mut options = input.read_by("remove_duplicates").with("keys", spelled(&site.keys()?));
    site.carry("keep", &mut options, "keep")?;
    site.conclude(options, &input.offers())
}

pub fn funnel(site: &mut Site) -> Attempt {
    let first = site.inputs.first().ok_or_else(|| site.wrong_links())?.clone();
    site.align(&first.flow.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>())?;
    let mut options = Map::of_type("funnel");
    name_all_in(&site.inputs, &mut options, "inputs");
    match site.options().text("operator") {
        "" | "funnel" => site.options().ignore("key"),
        "sequence" => options.set("mode", "sequence"),
        "sortfunnel" => options = options.with("mode", "sort").with("keys", spelled(&site.keys()?)),
        other => return Err(site.option_gap("operator", other)),
    }
    let mut offers = first.offers();
    for input in &site.inputs[1..] {
        let (index, differs) = (input.flow.index(), || Gap::new("a Funnel whose inputs differ", &input.link.name));
        Gap::unless(input.flow.columns.len() == offers.len(), differs)?;
        for Offer { column, .. } in &mut offers {
            let other = &input.flow.columns[index.find(&column.name).ok_or_else(differs)?];
            column.data_type = shared_type(column.data_type, other.data_type).ok_or_else(differs)?;
            column.nullable |= other.nullable;
        }
    }
    site.conclude(options, &offers)
}
