//! Join and Merge.

use std::collections::HashSet;

use longshore_model::Column;
use longshore_model::key::SortKey;
use longshore_model::names::fold;

use super::keys::{columns_of, spelled};
use super::mapping::{Offer, origin};
use super::site::{Site, name_all_in, shared_type};
use crate::draft::{Attempt, Gap, quoted_name};
use crate::yaml::Map;

/// Gives the inputs' other columns names that differ, and gives all that the stage makes. An input `may_be_absent` from
/// a row. With `sides`, each input also has its keys a second time, under its prefix.
fn side_by_side(
    site: &mut Site,
    keys: &[SortKey],
    may_be_absent: impl Fn(usize) -> bool,
    sides: &[&str],
) -> Attempt<Vec<Offer>> {
    site.align(&columns_of(keys))?;
    let key_names: HashSet<_> = keys.iter().map(|key| fold(&key.column)).collect();
    let mapped = site.main_output()?.columns.iter().map(origin);
    let mapped: HashSet<_> = mapped.map(|(link, name)| (link.to_owned(), fold(name))).collect();
    let mut offers = Vec::<Offer>::new();
    let mut names = HashSet::new();
    for at in 0..site.inputs.len() {
        let input = site.inputs[at].clone();
        let mut set = Map::default();
        let mut drop = Vec::new();
        let mut rename = Map::default();
        let mut copies = Vec::new();
        let settled = |own: Offer| if may_be_absent(at) { own.or_absent(input.link) } else { own };
        for mut own in input.offers() {
            let name = fold(&own.name);
            if key_names.contains(&name) {
                if let Some(prefix) = sides.get(at) {
                    let mut copy = own.clone();
                    copy.column.name = format!("{prefix}{}", own.name);
                    set.set(&copy.column.name, quoted_name(&own.name));
                    copies.push(settled(copy));
                }
                match offers.iter_mut().find(|key| key.link.is_empty() && fold(&key.name) == name) {
                    Some(Offer { column: key, .. }) => {
                        key.data_type = shared_type(key.data_type, own.column.data_type).unwrap_or(key.data_type);
                        key.nullable |= own.column.nullable;
                    }
                    None => offers.push(Offer::of("", &own.column)),
                }
            } else if names.insert(name.clone()) {
                offers.push(settled(own));
            } else if site.outputs.len() > 1 || mapped.contains(&(input.link.name.clone(), name)) {
                own.column.name = format!("{}_{}", input.link.name, own.name);
                rename.set(&own.name, &own.column.name);
                offers.push(settled(own));
            } else {
                drop.push(own.name);
            }
        }
        offers.extend(copies);
        if !(set.is_empty() && drop.is_empty() && rename.is_empty()) {
            let options = input.read_by(if set.is_empty() { "copy" } else { "transform" });
            let options = options.with("set", set).with("drop", drop).with("rename", rename);
            site.inputs[at].flow.source = site.add_helper(&format!("{}_apart", input.link.name), options);
        }
    }
    Ok(offers)
}

fn match_nulls(site: &Site, keys: &[SortKey], options: &mut Map) {
    let may_be_null = |key: &SortKey| {
        site.inputs.iter().filter(|own| own.flow.column(&key.column).is_none_or(|own| own.nullable)).count() > 1
    };
    options.set_if(keys.iter().any(may_be_null), "nulls_match", true);
}

pub fn join(site: &mut Site) -> Attempt {
    Gap::unless(site.inputs.len() > 1, || site.wrong_links())?;
    let keys = site.keys()?;
    let last = site.inputs.len() - 1;
    let kind = match site.options().text("operator") {
        "innerjoin" => "inner",
        "leftouterjoin" => "left",
        "rightouterjoin" => "right",
        "fullouterjoin" => "full",
        other => return Err(site.option_gap("operator", other)),
    };
    let may_be_absent = |at| kind == "full" || (kind == "left" && at > 0) || (kind == "right" && at < last);
    let offers =
        side_by_side(site, &keys, may_be_absent, if kind == "full" { &["leftRec_", "rightRec_"] } else { &[] })?;
    let mut options = Map::of_type("join");
    name_all_in(&site.inputs, &mut options, "inputs");
    options = options.with("keys", spelled(&keys)).with("kind", kind);
    match_nulls(site, &keys, &mut options);
    site.conclude(options, &offers)
}

pub fn merge(site: &mut Site) -> Attempt {
    Gap::unless(site.inputs.len() > 1, || site.wrong_links())?;
    let keys = site.keys()?;
    let given = site.options();
    let updates = site.inputs[1..].to_vec();
    let drops = given.chooses("dropBadMasters");
    let offers = side_by_side(site, &keys, |at| at > 0 && !(drops && updates.len() == 1), &[])?;
    let mut options = site.inputs[0].read_by("merge");
    name_all_in(&site.inputs[1..], &mut options, "updates");
    options.set("keys", spelled(&keys));
    match_nulls(site, &keys, &mut options);
    options.set_if(drops, "unmatched_masters", "drop");
    options.set_if(given.chooses("nowarnBadMasters"), "warn_unmatched_masters", false);
    options.set_if(given.chooses("nowarnBadUpdates"), "warn_unmatched_updates", false);
    ["keepBadMasters", "warnBadMasters", "warnBadUpdates"].iter().for_each(|word| _ = given.chooses(word));
    site.draft.note("Only the first master and the first update of a key are merged.");
    let main = site.main_output()?;
    let name = site.name.clone();
    let rejects: Vec<_> = site.outputs.iter().copied().filter(|link| link.from.pin != main.from.pin).collect();
    site.conclude(options, &offers)?;
    site.discard(&format!("{name}.duplicates"));
    for (at, (link, update)) in rejects.into_iter().zip(updates).enumerate() {
        let as_merged = |own: Offer| match offers.iter().find(|made| made.link == own.link && made.name == own.name) {
            Some(made) => Offer { column: Column { name: made.column.name.clone(), ..own.column }, ..own },
            None => own,
        };
        let unused: Vec<_> = update.offers().into_iter().map(as_merged).collect();
        site.deliver(
            &update.flow.declaring(link),
            &format!("{name}.unmatched_{}", at + 1),
            &unused,
            update.flow.is_open,
        )?;
    }
    Ok(())
}
