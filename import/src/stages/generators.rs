//! Row Generator, Column Generator and the two kinds of Surrogate Key Generator.

use longshore_job::Format;
use longshore_model::{Column, DataType};

use super::mapping::Offer;
use super::site::{Site, typed};
use crate::draft::{Attempt, Gap, literal};
use crate::model::Field;
use crate::naming::word;
use crate::properties::Property;
use crate::yaml::Map;

const ALPHABET: &str = "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const EPOCH: &str = "1960-01-01";

/// The options of `generate` for a column's `cycle={...}`, `random={...}`, `alphabet` and the like.
fn recipe(site: &mut Site, field: &Field) -> Attempt<Map> {
    let unknown = || Gap::new("a generator's recipe", format!("{}: {}", field.name, field.format));
    let parse = |text: &str| Format::parse(text.trim_start_matches('{').trim_end_matches('}')).map_err(|_| unknown());
    let text = |value: &String| Format::unquoted(value).unwrap_or_else(|| value.clone());
    let given = Format::parse(&field.format).map_err(|_| unknown())?.0;
    let find =
        |all: &[(String, String)], name: &str| all.iter().find(|(own, _)| own == name).map(|(_, value)| text(value));
    let others = ["function", "zeros", "invalids", "scale"];
    Gap::unless(others.iter().all(|name| find(&given, name).is_none()), unknown)?;
    let data_type = field.column().data_type;
    let cycle = parse(&find(&given, "cycle").unwrap_or_default())?.0;
    let random = find(&given, "random");
    let mut options = Map::of_type(&data_type.to_string());
    let values = cycle.iter().filter(|(name, _)| name == "value").map(|(_, value)| site.draft.template(&text(value)));
    let values = values.collect::<Attempt<Vec<_>>>()?;
    let mut number = |name: &str, usual: &str| match find(&cycle, name).as_deref() {
        None => Ok(usual.to_owned()),
        Some("part") => Ok("0".to_owned()),
        Some("partcount") => Ok("1".to_owned()),
        Some(own) => site.draft.template(own),
    };
    let start = number("init", "0")?;
    let step = number("incr", "1")?;
    let limit = number("limit", "")?;
    let turn = if limit.is_empty() {
        "@INROWNUM - 1".to_owned()
    } else {
        format!("Mod(@INROWNUM - 1, Div({limit} - {start}, {step}) + 1)")
    };
    let count = if (&*start, &*step) == ("0", "1") { turn } else { format!("{start} + {step} * ({turn})") };
    let epoch = literal(&find(&given, "epoch").unwrap_or(EPOCH.to_owned()));
    match (data_type, random) {
        _ if !values.is_empty() => options.set("cycle", values),
        (_, Some(random)) if data_type.is_integer() || matches!(data_type, DataType::Decimal(..)) => {
            let random = parse(&random)?.0;
            let limit = find(&random, "limit").ok_or_else(unknown)?;
            let least = if find(&random, "signed").is_some() { format!("-{limit}") } else { "0".to_owned() };
            site.draft.note("Random values are in DataStage's range, but are not the same.");
            options.set("random", vec![least, limit]);
        }
        (_, Some(_)) | (DataType::Binary, _) => return Err(unknown()),
        (DataType::Date, _) => options.set("value", format!("DateFromDaysSince({count}, {epoch})")),
        (DataType::Time, _) => options.set("value", format!("TimeOffsetBySeconds('00:00:00', {count})")),
        (DataType::Timestamp, _) => {
            options.set("value", format!("TimestampFromSecondsSince(({count}) * 86401, {epoch})"))
        }
        _ if data_type.is_number() => options.set("value", count),
        _ => {
            let alphabet = find(&given, "alphabet").filter(|own| !own.is_empty()).unwrap_or(ALPHABET.to_owned());
            let length = if let DataType::Char(length) = data_type { length } else { 1 };
            if length == 1 && data_type != DataType::Char(1) {
                site.draft.note("Mock text of a variable length has one letter, where DataStage's may have more.");
            }
            let letter = format!("{}[Mod(@INROWNUM - 1, {}) + 1, 1]", literal(&alphabet), alphabet.chars().count());
            options.set("value", if length == 1 { letter } else { format!("Str({letter}, {length})") });
        }
    }
    options.set_some("nulls", find(&given, "nulls"));
    Ok(options)
}

fn generated(site: &mut Site, fields: &[&Field]) -> Attempt<(Map, Vec<Offer>)> {
    let mut columns = Map::block();
    for field in fields {
        columns.set(&field.name, recipe(site, field)?);
    }
    let offer = |own: &&Field| Offer { call: Some(("", String::new())), ..Offer::of("", &own.column()) };
    Ok((columns, fields.iter().map(offer).collect()))
}

pub fn rows(site: &mut Site) -> Attempt {
    Gap::unless(site.inputs.is_empty(), || site.wrong_links())?;
    let link = site.main_output()?;
    let (columns, offers) = generated(site, &Vec::from_iter(&link.columns))?;
    let count = link.from.properties.filled("records").or(site.options().filled("records")).unwrap_or("10");
    let options = Map::of_type("generate").with("rows", site.draft.template(count)?).with("columns", columns);
    site.conclude(options, &offers)
}

pub fn columns(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    let link = site.main_output()?;
    site.options().ignore("selection");
    let field = |own: &Property| {
        link.columns
            .iter()
            .find(|field| field.name == own.text())
            .ok_or_else(|| Gap::new("a column that its link lacks", own.text()))
    };
    let fields = site.options().all("field").map(field).collect::<Attempt<Vec<_>>>()?;
    let (columns, offers) = generated(site, &fields)?;
    site.conclude(input.read_by("generate").with("columns", columns), &[input.offers(), offers].concat())
}

pub fn surrogate_key(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    let given = site.options();
    let kind = given.text("keysourcetype");
    let file = given.text("sk_id");
    let column = given.text("output_key");
    Gap::unless(kind == "file", || site.option_gap("keysourcetype", kind))?;
    // Blocks of keys only leave gaps.
    given.ignore("num\\inputs num\\outputs asSequencer");
    given.ignore_resembling(&["block"]);
    let name = file.rsplit(['/', '\\', '#']).find(|own| !own.is_empty()).unwrap_or_default();
    let counter = word(name.rsplit_once('.').map_or(name, |(stem, _)| stem));
    let mut options = input.read_by("surrogate_key").with("column", column).with("counter", &counter);
    options.set_some("start", given.resembling(&["init"]).map(|own| site.draft.template(own)).transpose()?);
    site.draft
        .note(format!("The counter {counter} stands for the state file {file}. Set `start` above the keys given out."));
    site.conclude(options, &[input.offers(), vec![Offer::made("", column, DataType::BigInt)]].concat())
}

/// The older stage, which keeps no state.
pub fn counted_key(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    let key = site.options().get("key").ok_or_else(|| Gap::new("a stage without a key", ""))?;
    key.children.ignore("type");
    let start = site.draft.template(key.children.filled("initial").unwrap_or("0"))?;
    let start = if start.contains("${") { format!("AsInteger({start})") } else { start };
    let columns = Map::block().with(key.text(), typed("bigint", &format!("{start} + @INROWNUM - 1")));
    let offer =
        Offer { column: Column::new(key.text(), DataType::BigInt), ..Offer::made("", key.text(), DataType::BigInt) };
    site.conclude(input.read_by("generate").with("columns", columns), &[input.offers(), vec![offer]].concat())
}
