//! Lookup.

use std::collections::HashSet;

use longshore_model::names::fold;
use longshore_model::{Column, DataType};

use super::mapping::{Offer, origin, propagates};
use super::site::{Input, Site, shared_type, typed};
use crate::draft::{Attempt, Dialect, Gap, Vocabulary, quoted_name};
use crate::model::{Field, Role};
use crate::yaml::{Entry, Map, Node};

/// What the references have done to the primary rows so far.
struct Primary<'a> {
    input: Input<'a>,
    /// Keys that must be computed first.
    computed: Map,
    computed_columns: Vec<Column>,
    added: Vec<Offer>,
    names: HashSet<String>,
}

pub fn lookup(site: &mut Site) -> Attempt {
    let (references, primary): (Vec<_>, Vec<_>) =
        site.inputs.iter().cloned().partition(|input| input.link.role == Role::Reference);
    let ([input], [_, ..]) = (&primary[..], &references[..]) else { return Err(site.wrong_links()) };
    if let Some(range) = input.link.columns.iter().find(|column| column.key_expression.contains(['<', '>'])) {
        return Err(Gap::new("a range lookup", &range.key_expression));
    }
    // It is left over from a time when the link was a reference.
    input.link.to.properties.ignore("allow_dups");
    let names = input.flow.columns.iter().map(|column| fold(&column.name)).collect();
    let mut primary = Primary {
        input: input.clone(),
        computed: Map::block(),
        computed_columns: Vec::new(),
        added: Vec::new(),
        names,
    };
    let references = references.iter().map(|own| reference(site, own, &mut primary)).collect::<Attempt<Vec<_>>>()?;
    let Primary { input: mut keyed, computed, computed_columns, added, .. } = primary;
    if !computed_columns.is_empty() {
        let options = keyed.read_by("transform").with("set", computed);
        keyed.flow.source = site.add_helper(&format!("{}_keys", site.name), options);
    }
    let computed: Vec<_> = computed_columns.iter().map(|computed_column| Offer::of("", computed_column)).collect();
    site.conclude(keyed.read_by("lookup").with("references", references), &[input.offers(), computed, added].concat())?;
    let main = site.main_output()?;
    match site.outputs.iter().find(|link| link.from.pin != main.from.pin).copied() {
        Some(link) => {
            keyed.flow.is_open |= !computed_columns.is_empty();
            site.deliver_rejects(link, &site.name.clone(), &keyed)
        }
        None => Ok(()),
    }
}

/// The column of the primary rows that the reference's `field` must equal.
fn probe(site: &mut Site, field: &Field, is_taken: bool, primary: &mut Primary) -> Attempt<Column> {
    let source = if field.key_expression.trim().is_empty() { &field.name } else { &field.key_expression };
    let to = field.column().data_type;
    let (checked, to) = {
        let find = primary.input.column_finder();
        let vocabulary = Vocabulary { dialect: Dialect::Transformer { has_loop: false }, find: &find };
        let plain = site.draft.expression(source, &vocabulary, None)?;
        Gap::unless(plain.result.data_type != DataType::Boolean, || Gap::new("a range lookup", source))?;
        match &plain.reads[..] {
            [own] if !is_taken && quoted_name(&own.name) == plain.text && shared_type(own.data_type, to).is_some() => {
                return Ok(own.clone());
            }
            _ => {}
        }
        let to = if to.is_text() { DataType::Text } else { to };
        (site.draft.expression(source, &vocabulary, Some(to))?, to)
    };
    let column = Column::new(format!("{}_key_{}", field.name, primary.computed_columns.len() + 1), to);
    primary.computed.set(&column.name, typed(to.to_string(), &checked.text));
    primary.computed_columns.push(column.clone());
    Ok(column.with_nullable(checked.result.nullable))
}

/// The columns of a reference that are searched.
fn key_fields(Input { link, flow }: &Input) -> Vec<Field> {
    let in_sql = |(name, other): &(String, String)| {
        let field = link.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))?;
        Some(Field { key_expression: other.clone(), ..field.clone() })
    };
    let has_expression = |own: &&Field| !own.key_expression.trim().is_empty();
    match &flow.table {
        Some(_) if !flow.keys.is_empty() => flow.keys.iter().filter_map(in_sql).collect(),
        Some(_) if !link.columns.iter().any(|column| has_expression(&column)) => {
            link.columns.iter().filter(|column| column.is_key).cloned().collect()
        }
        _ => link.columns.iter().filter(has_expression).cloned().collect(),
    }
}

fn reference(site: &mut Site, input: &Input, primary: &mut Primary) -> Attempt<Map> {
    let link = input.link;
    let given = &input.link.to.properties;
    let output = site.main_output()?;
    let on_missing = given.filled("LookupFail").unwrap_or("fail");
    let condition = given.filled("Condition");
    let on_unmet = condition.map(|_| given.filled("ConditionNotMet").unwrap_or("fail"));
    given.ignore("ConditionNotMet");
    let fields = key_fields(input);
    Gap::unless(!fields.is_empty(), || Gap::new("a reference without a key", &link.name))?;
    let mapped: HashSet<_> =
        output.columns.iter().map(origin).filter(|(own, _)| *own == link.name).map(|(_, name)| fold(name)).collect();
    let mut rename = Map::default();
    let mut columns = Vec::new();
    let mut new_names = Vec::new();
    for mut own in input.offers() {
        let is_new = !primary.names.contains(&fold(&own.name));
        if !(mapped.contains(&fold(&own.name)) || (is_new && propagates(output))) {
            continue;
        }
        if !is_new {
            own.column.name = format!("{}_{}", link.name, own.name);
            rename.set(&own.name, &own.column.name);
            new_names.push((own.name.clone(), own.column.name.clone()));
        }
        primary.names.insert(fold(&own.column.name));
        columns.push(own.column.name.clone());
        own.is_assumed = input.flow.table.is_some();
        primary.added.push(if [Some(on_missing), on_unmet].contains(&Some("continue")) {
            own.or_absent(link)
        } else {
            own
        });
    }
    let mut keys = Map::default();
    let mut caseless = Vec::new();
    let mut nulls_match = false;
    for field in &fields {
        let mut own = probe(site, field, false, primary)?;
        if keys.has(&own.name) {
            own = probe(site, field, true, primary)?;
        }
        keys.set(&own.name, new_names.iter().find(|(old, _)| *old == field.name).map_or(&field.name, |(_, new)| new));
        nulls_match |= own.nullable && input.flow.table.is_none() && input.flow.needed(&field.name)?.nullable;
        caseless.extend(field.is_caseless.then_some(own.name));
    }
    let mut options = match &input.flow.table {
        Some(_) if !new_names.is_empty() => {
            return Err(Gap::new("a sparse lookup that adds a column of the same name", &new_names[0].0));
        }
        Some(table) => table.clone(),
        None => {
            let mut options = Map::block();
            let mut input = input.clone();
            if !new_names.is_empty() {
                input.flow.source =
                    site.add_helper(&format!("{}_apart", link.name), input.read_by("copy").with("rename", rename));
            }
            input.name_in(&mut options, "input");
            options
        }
    };
    options = options.with("keys", keys).with("caseless", caseless);
    options.set_if(nulls_match, "nulls_match", true);
    // Also an empty list, since by default all would be added.
    options.entries.push(Entry::new("columns", Node::from(columns)));
    // The database gives all rows that match.
    options.set_if(given.is_on("allow_dups") || input.flow.table.is_some(), "multiple", true);
    if let Some(condition) = condition {
        let find = primary.input.column_finder();
        let vocabulary = Vocabulary { dialect: Dialect::Transformer { has_loop: false }, find: &find };
        options.set("when", site.condition(condition, &vocabulary));
    }
    options.set_some("on_unmet", on_unmet);
    Ok(options.with("on_missing", on_missing))
}
