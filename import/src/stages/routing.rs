//! Filter, Switch and Copy.

use super::site::{Input, Site, port_names};
use crate::draft::{Attempt, Dialect, Gap, Vocabulary, quoted_name};
use crate::model::Link;
use crate::yaml::Map;

/// The last link is for the rest, unless one says that it is.
fn with_rest<'a>(site: &Site<'_, 'a>, has_rest: bool) -> (Vec<&'a Link>, Option<&'a Link>) {
    let (mut links, rest) = site.split_outputs();
    let rest = rest.or_else(|| links.pop_if(|_| has_rest));
    (links, rest)
}

fn deliver_ports(site: &mut Site, input: &Input, links: &[&Link], rest: Option<&Link>) -> Attempt {
    for (link, port) in links.iter().zip(port_names(links)) {
        site.deliver(link, &format!("{}.{port}", site.name), &input.offers(), input.flow.is_open)?;
    }
    rest.map_or(Ok(()), |link| site.deliver_left_over(link, &format!("{}.rest", site.name), input, &[]))
}

pub fn filter(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    let given = site.options();
    let ((links, rest), is_first_only) = (with_rest(site, given.is_on("reject")), given.is_on("first"));
    let find = input.column_finder();
    let nulls_last = given.text("nulls") == "last";
    let vocabulary = Vocabulary { dialect: Dialect::Filter { nulls_last }, find: &find };
    let mut conditions = vec![Vec::new(); links.len()];
    let mut targets = Vec::new();
    for (at, clause) in given.all("where").enumerate() {
        let target = clause.children.filled("target").map_or(Some(at), |own| own.parse().ok());
        let target = target.filter(|own| *own < links.len()).ok_or_else(|| site.option_gap("where", clause.text()))?;
        conditions[target].push(site.condition(clause.text(), &vocabulary));
        targets.push(target);
    }
    Gap::unless(!is_first_only || targets.is_sorted(), || {
        site.option_gap("first", "the clauses are not in the order of their links")
    })?;
    let mut conditions = conditions.into_iter().map(|condition| match &condition[..] {
        [] => "false".to_owned(),
        [one] => one.clone(),
        _ => format!("({})", condition.join(") or (")),
    });
    let mut options = input.read_by("filter");
    if let ([link], None) = (&links[..], rest) {
        site.add(options.with("where", conditions.next().unwrap_or_default()));
        return site.deliver(link, &site.name.clone(), &input.offers(), input.flow.is_open);
    }
    let mut outputs = Map::block();
    port_names(&links).iter().zip(conditions).for_each(|(port, condition)| outputs.set(port, condition));
    options.set_if(is_first_only, "first_match", true);
    site.add(options.with("outputs", outputs));
    deliver_ports(site, &input, &links, rest)
}

pub fn switch(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    let given = site.options();
    let keys = site.keys()?;
    let if_not_found = given.text("ifNotFound");
    let [key] = &keys[..] else { return Err(site.option_gap("key", "there are several")) };
    Gap::unless(!given.text("selection").to_lowercase().contains("hash"), || site.option_gap("selection", "hash"))?;
    let (links, rest) = with_rest(site, if_not_found == "allow");
    let value = |site: &mut Site, text: &str| {
        let text = text.trim().trim_matches(['"', '\'']);
        site.draft.template(&if key.caseless { text.to_uppercase() } else { text.to_owned() })
    };
    let mut values = vec![Vec::new(); links.len()];
    for (at, case) in given.all("case").enumerate() {
        let (text, label) =
            case.text().rsplit_once('=').map_or((case.text(), None), |(text, own)| (text, Some(own.trim())));
        let labelled = |label: &str| label.parse().ok().or_else(|| links.iter().position(|link| link.name == label));
        let target = label.map_or(Some(at), labelled).filter(|own| *own < links.len());
        values[target.ok_or_else(|| site.option_gap("case", case.text()))?].push(value(site, text)?);
    }
    Gap::unless(values.iter().all(|value| !value.is_empty()), || site.option_gap("case", "a link has none"))?;
    let mut cases = Map::block();
    port_names(&links).iter().zip(values).for_each(|(port, own)| cases.set(port, own));
    cases.set_some("discarded", given.filled("discard").map(|own| value(site, own)).transpose()?);
    let selector = quoted_name(&key.column);
    let selector = if key.caseless { format!("UpCase({selector})") } else { selector };
    site.add(input.read_by("switch").with("selector", selector).with("cases", cases));
    if rest.is_none() && if_not_found != "ignore" {
        site.fail_on(&format!("{}.rest", site.name), None, &site.message("a row has no case"));
    }
    deliver_ports(site, &input, &links, rest)
}

pub fn copy(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    site.options().ignore("force");
    if site.outputs.is_empty() {
        // It ends a link, and a `copy` that nothing reads would be warned of.
        site.add(input.read_by("peek").with("count", "0"));
        return Ok(());
    }
    site.add(input.read_by("copy"));
    let source = site.name.clone();
    site.outputs.clone().iter().try_for_each(|link| site.deliver(link, &source, &input.offers(), input.flow.is_open))
}

/// Where a link crosses the edge of a container, its columns go on by their names.
pub fn edge(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    if input.flow.table.is_some() {
        site.serve(site.main_output()?, input.flow);
        return Ok(());
    }
    site.deliver_left_over(site.main_output()?, &input.flow.source, &input, &[])
}
