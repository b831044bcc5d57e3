//! A Sequential File that is read.

use longshore_model::{Column, DataType, names};

use super::format::{Layout, format_option};
use super::insist_on_text;
use crate::draft::{Attempt, Gap, literal, quoted_name, sole_reference};
use crate::model::{Field, Link};
use crate::properties::Properties;
use crate::stages::mapping::{Offer, assumed_offers, unmapped};
use crate::stages::site::Site;
use crate::yaml::{Map, Node};

fn paths(site: &mut Site, given: &Properties) -> Attempt<Map> {
    let is_pattern = given.text("selection") == "pattern";
    let files = Vec::from_iter(given.all("file"));
    let patterns = Vec::from_iter(given.all("filepattern"));
    let paths = if is_pattern { patterns } else { files }.into_iter().filter(|own| !own.text().is_empty());
    let paths = paths.map(|own| site.draft.path(own.text())).collect::<Attempt<Vec<_>>>()?;
    let path = match &paths[..] {
        [] => return Err(Gap::new("a stage without a file", "")),
        [one] => Node::from(one),
        _ => paths.clone().into(),
    };
    let mut options = Map::block().with("type", "read_file").with("path", path);
    insist_on_text(&paths, &mut options);
    let may_be_missing = given.filled("missingFile").map_or(is_pattern, |own| own == "okay");
    options.set_if(may_be_missing, "missing", "ok");
    options.set_if(given.is_on("keepPartitions"), "keep_partitions", true);
    Ok(options)
}

/// A column with a format, a NULL or a default of its own is read as text, and then converted.
fn offer(layout: &Layout, at: usize, null_text: Option<&String>) -> Offer {
    let declared = layout.fields[at].0.column();
    let own_null = layout.null_text(at);
    let name = quoted_name(&declared.name);
    let data_type = declared.data_type;
    let format = layout.own_format(at);
    let default = layout.property(at, "default").filter(|_| !data_type.is_text());
    let is_usual_null = own_null.as_ref().is_none_or(|own| own.is_empty() || Some(own) == null_text);
    if format.is_none() && default.is_none() && is_usual_null {
        // With no text for NULL, DataStage never reads one.
        return Offer::of("", &declared.with_nullable(own_null.is_some()));
    }
    let format = format.or_else(|| layout.property(at, format_option(data_type)?));
    let format = format.map(|own| format!(", {}", literal(&own))).unwrap_or_default();
    let digits = match layout.of_record("decimal_separator") {
        Some(mark) if mark != "." && data_type.is_number() => format!("Convert({}, '.', {name})", literal(&mark)),
        _ => name.clone(),
    };
    let mut value = match data_type {
        DataType::Date => format!("StringToDate({name}{format})"),
        DataType::Time => format!("StringToTime({name}{format})"),
        DataType::Timestamp => format!("StringToTimestamp({name}{format})"),
        DataType::Real | DataType::Double => format!("AsDouble({digits})"),
        _ if data_type.is_number() => format!("StringToDecimal({digits}, 'trunc_zero')"),
        _ => name.clone(),
    };
    if let Some(default) = default {
        let kind = if data_type.is_integer() { data_type.to_string() } else { "decimal".to_owned() };
        let is_number = data_type.is_number();
        let (kind, default) = match default.parse::<f64>() {
            Ok(_) if is_number => (kind, default),
            _ => (data_type.to_string(), literal(&default)),
        };
        value = format!("If IsValid('{kind}', {digits}{format}) Then {value} Else {default}");
    }
    if let Some(null) = own_null.as_ref().filter(|own| Some(*own) != null_text) {
        value = format!("If {name} = {} Then SetNull() Else {value}", literal(null));
    }
    let is_null = own_null.is_some() && own_null.as_ref() == null_text;
    if is_null {
        value = format!("If {name} is null Then SetNull() Else {value}");
    }
    Offer { value: Some(value), ..Offer::of("", &Column::new(&declared.name, DataType::Text).with_nullable(is_null)) }
}

/// The text for NULL that the whole file gets, and so also the columns that do not have it.
fn shared_null_text(site: &mut Site, layout: &Layout) -> Option<String> {
    let all = 0..layout.fields.len();
    let text = all.clone().filter_map(|at| layout.null_text(at)).find(|own| !own.is_empty())?;
    let (owners, others): (Vec<_>, Vec<_>) = all.partition(|at| layout.null_text(*at).as_ref() == Some(&text));
    let is_text = |at: &usize| layout.fields[*at].0.column().data_type.is_text();
    let has_digits = text.contains(|c: char| c.is_ascii_digit());
    let harmed: Vec<_> = others.into_iter().filter(|at| has_digits || is_text(at)).collect();
    if harmed.is_empty() {
        return Some(text);
    }
    // Without it, its owners are read as text and converted, so a bad number in one cannot reach the reject link.
    if sole_reference(&text).is_none() && (has_digits || owners.iter().all(is_text)) {
        return None;
    }
    let names = names::list(harmed.iter().map(|at| &layout.fields[*at].0.name));
    site.draft.note(format!("{text:?} is read as an empty field also in {names}, where DataStage keeps it."));
    Some(text)
}

fn columns(site: &mut Site, layout: &Layout, options: &mut Map) -> Attempt<Vec<Offer>> {
    let count = layout.fields.len();
    let null_text = shared_null_text(site, layout);
    let offers: Vec<_> = (0..count).map(|at| offer(layout, at, null_text.as_ref())).collect();
    let has = |test: fn(&Column) -> bool| offers.iter().any(|offer| test(&offer.column));
    if let Some(text) = &null_text {
        site.draft.note(format!("An empty field is NULL as well as {text:?}, in the columns that may be NULL."));
        options.set("null_text", site.draft.template(text)?);
    }
    let mark = layout.of_record("decimal_separator").unwrap_or(".".to_owned());
    options.set_if(has(|own| own.data_type.is_number() && !own.data_type.is_integer()), "decimal_mark", mark);
    let mut all = Map::block();
    if layout.delimiter.is_none() {
        for (at, Offer { column, .. }) in offers.iter().enumerate() {
            all.set(
                &column.name,
                Map::default().with("width", layout.width(at)?).with("type", column.data_type.to_string()),
            );
        }
        site.draft.note("A fixed-width field loses the blanks that fill it, and is NULL if it has nothing else.");
        options.entries.retain(|entry| entry.key != "format" && entry.key != "header");
        options.set("fields", all);
        return Ok(offers
            .into_iter()
            .map(|offer| Offer { column: offer.column.clone().with_nullable(true), ..offer })
            .collect());
    }
    options.set_if(has(|own| own.data_type.is_text() && !own.nullable), "empty_text", true);
    let may_cut = has(|own| matches!(own.data_type, DataType::Char(_) | DataType::Varchar(_) | DataType::Decimal(..)));
    options.set_if(may_cut, "cut_excess", true);
    offers.iter().for_each(|offer| all.set(&offer.column.name, offer.column.declaration()));
    options.set("columns", all);
    Ok(offers)
}

pub fn read(site: &mut Site) -> Attempt {
    let link = unmapped(site.main_output()?);
    let given = &site.main_output()?.from.properties;
    given.ignore("reportProgress readers multinode stripbom");
    let mut options = paths(site, given)?;
    let file_column = given.filled("sourceNameField");
    let number_column = given.filled("recordNumberField");
    let stored = link.columns.iter().filter(|column| ![file_column, number_column].contains(&Some(&column.name)));
    let mut layout = Layout::of(given, stored)?;
    let skipped = usize::from(given.is_on("firstLineColumnNames"));
    if layout.delimiter.is_none() && layout.fields.len() == 1 && layout.width(0).is_err() {
        // The whole line is one field.
        layout.delimiter = Some("\u{1f}".to_owned());
    }
    options.set("header", false);
    options.set_beside(
        "skip",
        skipped.to_string(),
        if skipped > 0 { "the header: columns go by position" } else { "" },
    );
    let schema = given.filled("schemafile");
    let mut offers = if let Some(schema) = schema {
        site.draft.note("Only the columns come from the schema file. If it has a format, set that here.");
        options.set("columns", site.draft.path(schema)?);
        assumed_offers(&link)
    } else {
        layout.describe(site, given, &mut options)?;
        columns(site, &layout, &mut options)?
    };
    offers.retain(|offer| ![file_column, number_column].contains(&Some(&offer.name)));
    options.set_some("file_column", file_column);
    options.set_some("line_column", number_column);
    offers.extend(file_column.map(|name| Offer::made("", name, DataType::Text)));
    let counted = |name| Offer {
        value: Some(format!("{} - {}", quoted_name(name), skipped + 1)),
        ..Offer::made("", name, DataType::BigInt)
    };
    offers.extend(number_column.map(counted));
    site.add(options);
    let source = site.first_rows(given.filled("first"), "first")?;
    let converter = site.deliver_mapped(&link, &source, &offers, schema.is_some())?;
    if let Some(converter) = converter.filter(|_| given.text("rejects") != "fail") {
        site.discard(&format!("{converter}.rejects"));
        if given.text("rejects") == "save" {
            site.draft.note(format!("A row that {converter} cannot convert is logged, and not on the reject link."));
        }
    }
    let port = format!("{}.rejects", site.name);
    let other = site.outputs.iter().copied().find(|output| output.from.pin != link.from.pin);
    match (given.text("rejects"), other) {
        ("save", Some(other)) => rejected_records(site, other, &port, given.filled("rejectReasonField"))?,
        ("fail", _) => {}
        _ => site.discard(&port),
    }
    Ok(())
}

/// DataStage has the record as bytes, and we have it as text.
fn rejected_records(site: &mut Site, link: &Link, port: &str, reason_column: Option<&str>) -> Attempt {
    let mut link = unmapped(link);
    if link.columns.is_empty() {
        link.columns.push(Field { name: "rejected".to_owned(), ..Default::default() });
    }
    for own in &mut link.columns {
        own.data_type = Some(DataType::Text);
        own.derivation = if Some(own.name.as_str()) == reason_column { "reject_reason" } else { "record" }.to_owned();
    }
    let offers = ["record", "reject_reason"].map(|name| Offer::of("", &Column::new(name, DataType::Text)));
    link.from.properties = Properties::default();
    link.to.properties = Properties::default();
    site.deliver(&link, port, &offers, true)
}
