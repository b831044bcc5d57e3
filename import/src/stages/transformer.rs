//! Transformer.

use std::collections::HashSet;

use longshore_model::names::{NameIndex, fold};
use longshore_model::{Column, DataType};

use super::mapping::{may_be_too_long, propagates};
use super::site::{Flow, Input, Site, port_names, typed};
use crate::draft::{Attempt, Checked, Dialect, Gap, Term, Vocabulary, none_of, quoted_name};
use crate::model::{Field, Link};
use crate::yaml::{Entry, Map, Node};

/// What its expressions have shown so far.
#[derive(Default)]
struct Traits {
    may_reject: bool,
    cuts_text: bool,
    /// Under legacy null processing, DataStage drops a row whose NULL an expression does not handle.
    drops_nulls: bool,
}

pub fn transformer(site: &mut Site) -> Attempt {
    let (stage, input, (links, rejects)) = (site.stage, site.only_input()?, site.split_outputs());
    Gap::unless(!links.is_empty(), || site.wrong_links())?;
    let fields: Vec<_> = stage.variables.iter().chain(&stage.loop_variables).collect();
    let taken = input.flow.index();
    let variable = |own: &&Field| {
        let name = if taken.find(&own.name).is_some() { format!("{}_variable", own.name) } else { own.name.clone() };
        // DataStage does not bound the text of a variable.
        Column::new(name, own.data_type.filter(|own| !own.is_text()).unwrap_or(DataType::Text))
    };
    let variables: Vec<_> = fields.iter().map(variable).collect();
    let index = NameIndex::new(fields.iter().map(|field| &field.name));
    let find_column = input.column_finder();
    let find = |name: &str| match index.find(name) {
        Some(at) => Some(Term::Column(variables[at].clone())),
        None => find_column(name).filter(|_| name.contains('.')),
    };
    let has_loop = !stage.loop_condition.trim().is_empty();
    let vocabulary = Vocabulary { dialect: Dialect::Transformer { has_loop }, find: &find };
    let mut traits = Traits { drops_nulls: stage.properties.is_on("OldNullHandling"), ..Traits::default() };
    let mut declared = declarations(site, &fields, &variables, &vocabulary, &mut traits);
    let mut of_loop = Map::block();
    of_loop.entries = declared.entries.split_off(stage.variables.len());
    let mut options = input.read_by("transform").with("variables", declared);
    if has_loop {
        let condition = site.condition(&stage.loop_condition, &vocabulary);
        options.set("loop", Map::block().with("while", condition).with("variables", of_loop));
    }
    let mut outputs = Map::block();
    let mut conditions = Vec::new();
    for (link, port) in links.iter().zip(port_names(&links)) {
        let mut own = Map::block();
        let condition =
            Some(link.constraint.trim()).filter(|own| !own.is_empty()).map(|own| site.condition(own, &vocabulary));
        if link.from.properties.is_on("Reject") && condition.is_none() {
            otherwise(&conditions, conditions.len() + 1 == links.len(), &mut own);
        }
        own.set_some("where", condition.as_ref());
        conditions.push(condition);
        let mut flow = derivations(site, link, &input, &vocabulary, &mut traits, &mut own)?;
        flow.source = if links.len() == 1 { site.name.clone() } else { format!("{}.{port}", site.name) };
        outputs.entries.push(Entry::new(&port, own.into()));
        site.serve(link, flow);
    }
    options.set_if(traits.cuts_text, "cut_excess", true);
    match &mut outputs.entries[..] {
        [Entry { node: Node::Map(only), .. }] => options.entries.append(&mut only.entries),
        _ => options.set("outputs", outputs),
    }
    site.add(options);
    links.iter().for_each(|link| abort_after_rows(site, link));
    match rejects {
        Some(link) => site.deliver_rejects(link, &site.name.clone(), &input)?,
        None if traits.may_reject => site.discard(&format!("{}.rejects", site.name)),
        None => {}
    }
    Ok(())
}

/// One that cannot be translated stays as it is, with a mark.
fn value(site: &mut Site, source: &str, vocabulary: &Vocabulary, to: &Column) -> Checked {
    site.draft.expression(source, vocabulary, Some(to.data_type)).unwrap_or_else(|gap| {
        site.draft.mark(gap);
        Checked { text: source.trim().to_owned(), result: to.clone(), reads: Vec::new() }
    })
}

fn declarations(
    site: &mut Site,
    fields: &[&Field],
    variables: &[Column],
    vocabulary: &Vocabulary,
    traits: &mut Traits,
) -> Map {
    let derive = |(field, own): (&&Field, _)| {
        (!field.derivation.trim().is_empty()).then(|| value(site, &field.derivation, vocabulary, own))
    };
    let values: Vec<_> = fields.iter().zip(variables).map(derive).collect();
    let mut all = Map::block();
    let mut read_so_far = HashSet::new();
    for (at, ((field, variable), derived)) in fields.iter().zip(variables).zip(values).enumerate() {
        read_so_far.extend(derived.iter().flat_map(|own| &own.reads).map(|own| own.name.clone()));
        let is_read_first =
            derived.is_none() || read_so_far.contains(&variable.name) || at >= site.stage.variables.len();
        let usual = match variable.data_type {
            DataType::Text => Some("''"),
            own => own.is_number().then_some("0"),
        };
        let initial = Some(field.initial.trim()).filter(|own| !own.is_empty()).or(usual).filter(|_| is_read_first);
        let mut options = Map::of_type(&variable.data_type.to_string());
        options.set_some("initial", initial.map(|own| value(site, own, vocabulary, variable).text));
        options.set_some("value", derived.map(|own| own.text));
        all.set(&variable.name, options);
        traits.may_reject = true;
    }
    all
}

/// It takes the rows that no link before it has taken. `earlier` are the constraints of those.
fn otherwise(earlier: &[Option<String>], is_last: bool, options: &mut Map) {
    match earlier.iter().map(Option::as_deref).collect::<Option<Vec<_>>>() {
        None => options.set_beside("where", false, "otherwise, after a link that takes all rows"),
        Some(none) if none.is_empty() => {}
        Some(_) if is_last => options.set("otherwise", true),
        Some(all) => options.set("where", none_of(&all)),
    }
}

fn derivations(
    site: &mut Site,
    link: &Link,
    input: &Input,
    vocabulary: &Vocabulary,
    traits: &mut Traits,
    options: &mut Map,
) -> Attempt<Flow> {
    let mut all = Map::block();
    let mut flow = Flow { is_open: input.flow.is_open && propagates(link), ..Flow::default() };
    let inputs = input.flow.index();
    for field in &link.columns {
        let mut column = field.column();
        let source = match field.derivation.trim() {
            "" if propagates(link) => format!("{}.{}", input.link.name, field.name),
            "" => return Err(Gap::new("a column without a source", format!("{}.{}", link.name, field.name))),
            derivation => derivation.to_owned(),
        };
        let Checked { text, result, reads } = value(site, &source, vocabulary, &column);
        let is_bare = matches!(&reads[..], [only] if quoted_name(&only.name) == text);
        let reads_null = reads.iter().any(|read| read.nullable && inputs.find(&read.name).is_some());
        if traits.drops_nulls && reads_null && !is_bare {
            site.draft.note("Legacy null processing: a NULL drops its row in a derivation, but not in a condition.");
            column.nullable &= text.to_lowercase().contains("null");
        }
        if is_bare && result.data_type == column.data_type && (column.nullable || !result.nullable) {
            all.set(&field.name, text);
            column.nullable = result.nullable;
        } else {
            all.set(&field.name, typed(column.declaration(), &text));
            traits.may_reject = true;
            traits.cuts_text |= may_be_too_long(result.data_type, column.data_type);
        }
        flow.columns.push(column);
    }
    if propagates(link) {
        let declared: HashSet<_> = flow.columns.iter().map(|column| fold(&column.name)).collect();
        for own in input.flow.columns.iter().filter(|column| !declared.contains(&fold(&column.name))) {
            all.set(&own.name, quoted_name(&own.name));
            flow.columns.push(own.clone());
        }
    }
    Gap::unless(flow.is_open || !flow.columns.is_empty(), || Gap::new("a link without columns", &link.name))?;
    options.set(if flow.is_open { "set" } else { "columns" }, all);
    Ok(flow)
}

fn abort_after_rows(site: &mut Site, link: &Link) {
    let limit = link.from.properties.text("RowLimit").parse::<u64>().unwrap_or(0);
    let Some(source) = site.source_of(link).filter(|_| limit > 0) else { return };
    let message = site.message(&format!("the link {} has reached {limit} rows", link.name));
    let options = Map::of_type("head").with("input", source).with("skip", (limit - 1).to_string()).with("count", "1");
    let last = site.add_helper(&format!("{}_limit", link.name), options);
    site.fail_on(&last, None, &message);
}
