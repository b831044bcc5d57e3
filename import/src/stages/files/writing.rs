//! A Sequential File that is written.

use longshore_model::DataType;

use super::format::Layout;
use super::insist_on_text;
use crate::draft::{Attempt, Gap, literal, quoted_name};
use crate::stages::site::{Input, Site};
use crate::yaml::Map;

/// Dates and times with a format of their own become text first.
fn spell_dates(site: &mut Site, layout: &Layout, input: &mut Input) {
    let mut set = Map::block();
    for (at, (field, _)) in layout.fields.iter().enumerate() {
        let function = match field.data_type {
            Some(DataType::Date) => "DateToString",
            Some(DataType::Time) => "TimeToString",
            _ => "TimestampToString",
        };
        let spelled = |format: String| format!("{function}({}, {})", quoted_name(&field.name), literal(&format));
        set.set_some(&field.name, layout.own_format(at).map(spelled));
    }
    if !set.is_empty() {
        input.flow.source =
            site.add_helper(&format!("{}_spelled", input.link.name), input.read_by("transform").with("set", set));
    }
}

/// Gives whether a row may be rejected.
fn delimited(site: &mut Site, layout: &Layout, input: &Input, options: &mut Map) -> Attempt<bool> {
    let mut unquoted = Vec::new();
    let mut null_texts = Map::default();
    let mut rejects_nulls = false;
    let usual_null = layout.of_record("null_field");
    let index = input.flow.index();
    for (at, (field, _)) in layout.fields.iter().enumerate() {
        unquoted.extend((layout.quote.is_some() && layout.quote_of(at)?.is_none()).then_some(&field.name));
        match layout.property(at, "null_field") {
            None => rejects_nulls |= index.find(&field.name).is_some_and(|at| input.flow.columns[at].nullable),
            Some(own) if Some(&own) != usual_null.as_ref() => null_texts.set(&field.name, site.draft.template(&own)?),
            Some(_) => {}
        }
    }
    options.set("quoting", if layout.quote.is_some() { "all" } else { "raw" });
    options.entries.retain(|entry| entry.key != "quote" || layout.quote.is_some());
    options.set("unquoted", unquoted);
    options.set_some(
        "null_text",
        usual_null.filter(|own| !own.is_empty()).map(|own| site.draft.template(&own)).transpose()?,
    );
    options.set("null_texts", null_texts);
    options.set_if(rejects_nulls, "reject_nulls", true);
    let has = |test: fn(DataType) -> bool| input.flow.columns.iter().any(|column| test(column.data_type));
    options.set_if(input.flow.is_open || has(|own| matches!(own, DataType::Decimal(..))), "pad_decimals", true);
    if has(|own| matches!(own, DataType::Real | DataType::Double)) {
        site.draft.note("A float is written in its shortest digits, where DataStage may write an exponent.");
    }
    Ok(rejects_nulls)
}

pub fn write(site: &mut Site) -> Attempt {
    let mut input = site.only_input()?;
    let given = &input.link.to.properties;
    given.ignore("nocleanup");
    Gap::unless(!given.is_on("writemethod"), || site.option_gap("writemethod", "it generates several files"))?;
    let paths = given.all("file").filter(|own| !own.text().is_empty()).map(|own| site.draft.path(own.text()));
    let paths = paths.collect::<Attempt<Vec<_>>>()?;
    let [path] = &paths[..] else {
        return Err(Gap::new("a Sequential File with no file, or several", paths.join(", ")));
    };
    let mut layout = Layout::of(given, &input.link.columns)?;
    if layout.delimiter.is_none() && layout.fields.len() == 1 && layout.width(0).is_err() {
        layout.delimiter = Some(",".to_owned());
    }
    spell_dates(site, &layout, &mut input);
    let mut options = input.read_by("write_file").with("path", path).into_block();
    match given.get("append\\overwrite").map(|own| own.text()) {
        Some("append") => options.set("mode", "append"),
        Some("") => options.set("mode", "create"),
        _ => {}
    }
    layout.describe(site, given, &mut options)?;
    options.set_if(layout.of_record("record_delim_string").as_deref() == Some("\r\n"), "line_ending", "crlf");
    options.set_some("decimal_mark", layout.of_record("decimal_separator"));
    let may_reject = if layout.delimiter.is_some() {
        options.set("header", given.is_on("firstLineColumnNames"));
        delimited(site, &layout, &input, &mut options)?
    } else {
        let mut fields = Map::block();
        for (at, (field, _)) in layout.fields.iter().enumerate() {
            let mut own = Map::default().with("width", layout.width(at)?).with("align", "left");
            own.set_some("null_text", layout.null_text(at).filter(|own| !own.trim().is_empty()));
            fields.set(&field.name, own);
        }
        site.draft.note("Fields are filled with blanks, whatever the pad character, and decimals have no zeros.");
        options.set("fields", fields);
        true
    };
    insist_on_text(&paths, &mut options);
    site.add(options);
    match (given.text("rejects"), site.outputs.first().copied()) {
        ("save", Some(link)) => site.deliver_rejects(link, &site.name.clone(), &input)?,
        (mode, _) if may_reject && mode != "fail" => site.discard(&format!("{}.rejects", site.name)),
        _ => {}
    }
    Ok(())
}
