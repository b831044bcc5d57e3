//! Modify, whose specifications are `KEEP a, b`, `DROP a` and `new:type = conversion[options](old)`.

use std::collections::HashSet;
use std::sync::LazyLock;

use longshore_job::{Format, orchestrate_type};
use longshore_model::names::NameIndex;
use regex::Regex;

use super::mapping::{Mapping, Offer, unmapped};
use super::site::{Flow, Site};
use crate::draft::{Attempt, Gap, literal, quoted_name};

static ASSIGNMENT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let target = r"([\w$#]+)\s*(?::\s*(?:(?:not\s+)?nullable\s+)?(\w+(?:\[[^\]]*\])?))?";
    let call = r"(\w+)\s*(?:\[(.*)\])?\s*\(\s*([\w$#]+)\s*(?:,(.*))?\)";
    Regex::new(&format!(r"(?is)^{target}\s*=\s*(?:([\w$#]+)|{call})$")).ok()
});

/// Those that are one of our functions, with their options as further arguments.
const CONVERSIONS: [(&str, &str); 23] = [
    ("date_from_string", "StringToDate"),
    ("time_from_string", "StringToTime"),
    ("timestamp_from_string", "StringToTimestamp"),
    ("string_from_date", "DateToString"),
    ("string_from_time", "TimeToString"),
    ("string_from_timestamp", "TimestampToString"),
    ("string_from_decimal", "DecimalToString"),
    ("date_from_timestamp", "TimestampToDate"),
    ("time_from_timestamp", "TimestampToTime"),
    ("timestamp_from_date", "TimestampFromDateTime"),
    ("date_from_days_since", "DateFromDaysSince"),
    ("days_since_from_date", "DaysSinceFromDate"),
    ("date_from_julian_day", "DateFromJulianDay"),
    ("julian_day_from_date", "JulianDayFromDate"),
    ("year_from_date", "YearFromDate"),
    ("month_from_date", "MonthFromDate"),
    ("month_day_from_date", "MonthDayFromDate"),
    ("weekday_from_date", "WeekdayFromDate"),
    ("string_length", "Len"),
    ("uppercase_string", "UpCase"),
    ("lowercase_string", "DownCase"),
    ("null", "IsNull"),
    ("notnull", "IsNotNull"),
];

/// An expression of the column `x`.
fn converted(conversion: &str, x: &str, given: &str, argument: &str) -> Option<String> {
    let unquoted = |own: &str| Format::unquoted(own.trim()).unwrap_or_else(|| own.trim().to_owned());
    let options: Vec<_> = given.split(',').filter(|own| !own.is_empty()).map(unquoted).collect();
    let conversion = conversion.to_ascii_lowercase().replace("ustring", "string");
    let option = |at: usize| options.get(at).map(String::as_str);
    let constant = || {
        Format::unquoted(argument)
            .map(|own| literal(&own))
            .or(argument.parse::<f64>().ok().map(|_| argument.to_owned()))
    };
    let rounding = options.iter().find(|option| *option != "fix_zero").map_or("trunc_zero", String::as_str);
    Some(match conversion.as_str() {
        "handle_null" => format!("NullToValue({x}, {})", constant()?),
        "make_null" => format!("MakeNull({x}, {})", constant()?),
        "substring" | "u_substring" => {
            format!("{x}[{}, {}]", option(0)?.parse::<u32>().ok()? as u64 + 1, option(1)?.parse::<u32>().ok()?)
        }
        "string_trim" => {
            let character = option(0).filter(|own| *own != "NULL").map_or("Char(0)".to_owned(), literal);
            format!("Trim({x}, {character}, '{}')", if option(1) == Some("begin") { 'L' } else { 'T' })
        }
        "string_from_string" | "dfloat_from_decimal" => x.to_owned(),
        "decimal_from_decimal" | "decimal_from_dfloat" => format!("DecimalToDecimal({x}, {})", literal(rounding)),
        "decimal_from_string" => format!("StringToDecimal({x}, {})", literal(rounding)),
        "int32_from_decimal" | "int64_from_decimal" | "uint64_from_decimal" => {
            let function = [("trunc_zero", "AsInteger"), ("round_inf", "Round"), ("ceil", "Ceil"), ("floor", "Floor")];
            format!("{}({x})", function.iter().find(|(own, _)| *own == rounding)?.1)
        }
        _ => {
            let (_, function) = CONVERSIONS.iter().find(|(own, _)| *own == conversion)?;
            // It is one argument, also a format with a comma in it.
            let options = Some(unquoted(given)).filter(|own| !own.is_empty());
            format!("{function}({x}{})", options.map(|own| format!(", {}", literal(&own))).unwrap_or_default())
        }
    })
}

fn assignment(text: &str, input: &Flow) -> Attempt<Offer> {
    let unknown = || Gap::new("a specification of Modify", text);
    let parts = ASSIGNMENT.as_ref().and_then(|own| own.captures(text)).ok_or_else(unknown)?;
    let part = |at: usize| parts.get(at).map_or("", |own| own.as_str().trim());
    let mut offer = Offer { name: part(1).to_owned(), ..Offer::of("", input.needed(&[part(3), part(6)].concat())?) };
    Gap::unless(part(2).is_empty() || orchestrate_type(part(2)).is_some(), unknown)?;
    if !part(4).is_empty() {
        offer.value = Some(converted(part(4), &quoted_name(&offer.column.name), part(5), part(7)).ok_or_else(unknown)?);
    }
    Ok(offer)
}

pub fn modify(site: &mut Site) -> Attempt {
    // Its output has no mapping: the link picks columns by their names.
    let input = site.only_input()?;
    let link = unmapped(site.main_output()?);
    let mut made = Vec::new();
    let mut kept = Vec::new();
    let mut dropped = Vec::new();
    let statements = site.options().all("modifyspec").flat_map(|own| own.text().split(';'));
    for statement in statements.map(str::trim).filter(|own| !own.is_empty()) {
        let (word, rest) = statement.split_once(char::is_whitespace).unwrap_or((statement, ""));
        match word.to_ascii_lowercase().as_str() {
            "keep" if !rest.contains('=') => kept.extend(rest.split(',').map(str::trim)),
            "drop" if !rest.contains('=') => dropped.extend(rest.split(',').map(str::trim)),
            "nowarn" => {}
            _ => made.push(assignment(statement, &input.flow)?),
        }
    }
    let consumed = made.iter().flat_map(|own| [own.name.as_str(), &own.column.name]);
    let gone: HashSet<_> = consumed.chain(dropped.iter().copied()).map(str::to_lowercase).collect();
    let keeps = NameIndex::new(&kept);
    let mut offers = input.offers();
    offers.retain(|offer| {
        !gone.contains(&offer.name.to_lowercase()) && (kept.is_empty() || keeps.find(&offer.name).is_some())
    });
    let is_partial = offers.len() < input.flow.columns.len();
    Gap::unless(!input.flow.is_open || dropped.is_empty(), || {
        Gap::new("a DROP of columns that only a run shows", dropped.join(", "))
    })?;
    let (mapping, mut flow) = site.mapping(&link, &[offers, made].concat(), input.flow.is_open && kept.is_empty())?;
    let mapping = match mapping {
        Mapping::Chosen { keep, rename, .. } if (is_partial || !kept.is_empty()) && !flow.is_open => {
            Mapping::Chosen { keep, drop: None, rename }
        }
        other => other,
    };
    site.add(mapping.stage(|kind| input.read_by(kind)));
    flow.source = site.name.clone();
    site.serve(&link, flow);
    Ok(())
}
