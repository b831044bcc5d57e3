//! Change Capture and Change Apply.

use longshore_model::DataType;
use longshore_model::key::SortKey;
use longshore_model::names::NameIndex;

use super::keys::spelled;
use super::mapping::Offer;
use super::site::{Site, shared_type};
use crate::draft::{Attempt, Gap};
use crate::yaml::{Entry, Map, Node};

/// In the order of their default codes.
const CHANGES: [&str; 4] = ["copy", "insert", "delete", "edit"];

/// The options that both have, the columns of the second input, and the name of the code's column.
fn pairing<'a>(
    site: &mut Site<'_, 'a>,
    kind: &str,
    second: &str,
    is_kept: [bool; 4],
) -> Attempt<(Map, Vec<Offer>, &'a str)> {
    Gap::unless(site.inputs.len() == 2, || site.wrong_links())?;
    let given = site.options();
    let names = site.inputs[1].flow.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
    site.align(&names)?;
    given.ignore("doStats");
    let selection = given.text("selection");
    let code = given.filled("codeField").unwrap_or("change_code");
    // With all values, one that is named may be meant to be left out, and so stays untaken.
    let values: Vec<_> = if selection == "allvalues" { Vec::new() } else { given.all("value").collect() };
    Gap::unless(!values.iter().any(|value| value.children.chooses("ci")), || {
        site.option_gap("value", "it ignores case")
    })?;
    let values: Vec<_> = values.iter().map(|value| value.text()).collect();
    let before = site.inputs[0].flow.clone();
    let mut offers = site.inputs[1].offers();
    let earlier = before.index();
    let compared = NameIndex::new(&values);
    let keys = match selection {
        "allkeys" => names
            .iter()
            .filter(|name| earlier.find(name).is_some() && compared.find(name).is_none())
            .map(|own| SortKey::of(own))
            .collect(),
        _ => site.keys()?,
    };
    for Offer { column, .. } in &mut offers {
        let other = earlier.find(&column.name).map(|at| &before.columns[at]);
        column.nullable |= other.is_none_or(|other| other.nullable);
        column.data_type =
            other.and_then(|other| shared_type(column.data_type, other.data_type)).unwrap_or(column.data_type);
    }
    let mut options = Map::of_type(kind);
    site.inputs[0].name_in(&mut options, "before");
    site.inputs[1].name_in(&mut options, second);
    options.set("keys", spelled(&keys));
    options.entries.extend((selection != "allvalues").then(|| Entry::new("values", Node::from(values))));
    options.set_if(code != "change_code", "code_column", code);
    Ok((options.with("codes", codes(site, is_kept)?), offers, code))
}

/// Those that are not the default. A change that is dropped gives way to one that has taken its code.
fn codes(site: &Site, is_kept: [bool; 4]) -> Attempt<Map> {
    let mut codes = [0_i16, 1, 2, 3];
    for (code, change) in codes.iter_mut().zip(CHANGES) {
        if let Some(text) = site.options().filled(&format!("{change}Code")) {
            *code = text.parse().map_err(|_| site.option_gap(&format!("{change}Code"), text))?;
        }
    }
    for at in (0..4).filter(|at| !is_kept[*at]) {
        if codes.iter().filter(|code| **code == codes[at]).count() > 1 {
            codes[at] = (0..8).find(|free| !codes.contains(free)).unwrap_or_default();
        }
    }
    let mut changed = Map::default();
    (0..)
        .zip(codes)
        .zip(CHANGES)
        .filter(|((usual, own), _)| usual != own)
        .for_each(|((_, own), change)| changed.set(change, own.to_string()));
    Ok(changed)
}

pub fn capture(site: &mut Site) -> Attempt {
    let given = site.options();
    let is_kept = CHANGES
        .map(|own| given.chooses(&format!("keep{own}")) || (!given.chooses(&format!("drop{own}")) && own != "copy"));
    let (mut options, mut offers, code) = pairing(site, "change_capture", "after", is_kept)?;
    let kept: Vec<_> = CHANGES.into_iter().zip(is_kept).filter(|(_, is_kept)| *is_kept).map(|(own, _)| own).collect();
    options.entries.push(Entry::new("keep", Node::from(kept)));
    offers.push(Offer::made("changecode", code, DataType::SmallInt));
    site.conclude(options, &offers)
}

pub fn apply(site: &mut Site) -> Attempt {
    let (mut options, mut offers, code) = pairing(site, "change_apply", "changes", [true; 4])?;
    options.set_if(site.options().is_on("ignoreDeleteValues"), "check_values_on_delete", false);
    offers.retain(|offer| !offer.name.eq_ignore_ascii_case(code));
    site.conclude(options, &offers)
}
