//! Aggregator.

use longshore_model::key::SortKey;
use longshore_model::{Column, DataType};

use super::keys::spelled;
use super::mapping::Offer;
use super::site::Site;
use crate::draft::{Attempt, Gap, quoted_name};
use crate::properties::Property;
use crate::yaml::Map;

/// DataStage's option, how its derivation starts, and our function.
const MEASURES: [(&str, &str, &str); 10] = [
    ("sum", "sum", "sum"),
    ("mean", "mean", "mean"),
    ("min", "min", "min"),
    ("max", "max", "max"),
    ("range", "range", "range"),
    ("count", "nonmissing", "count"),
    ("missing", "missing", "count_missing"),
    ("var", "var", "variance"),
    ("std", "standarddev", "stddev"),
    ("ste", "standarderr", "stderr"),
];

pub fn aggregator(site: &mut Site) -> Attempt {
    let input = site.only_input()?;
    let keys = site.keys()?;
    let given = site.options();
    let key = |key: &SortKey| input.flow.needed(&key.column).map(|own| Offer::of(&input.link.name, own));
    let mut offers = keys.iter().map(key).collect::<Attempt<Vec<_>>>()?;
    let mut columns = Map::block();
    let allows_null = given.is_on("nul_res");
    let usual_size = given.filled("defaultToDecimal");
    given.ignore("method");
    match given.text("selection") {
        "count" => {
            given.ignore("reduce");
            for own in given.all("countField") {
                columns.set(own.text(), "count()");
                offers.push(Offer::made("reccount", own.text(), DataType::BigInt));
            }
        }
        "" | "reduce" => {
            given.ignore("countField");
            for reduced in given.all("reduce") {
                let column = input.flow.needed(reduced.text())?;
                // The mapping gives each result the type of its column anyway.
                reduced.children.ignore("preserveType");
                for (option, derivation, function) in MEASURES {
                    for result in reduced.children.all(option) {
                        let size =
                            result.children.filled("decimal").or(reduced.children.filled("decimal")).or(usual_size);
                        let (value, mut offer) = measure(site, function, column, result)?;
                        offer.call = Some((derivation, column.name.clone()));
                        adjust(&mut offer, size, allows_null);
                        columns.set(&offer.column.name, value);
                        offers.push(offer);
                    }
                }
            }
        }
        other => return Err(site.option_gap("selection", other)),
    }
    Gap::unless(!columns.is_empty(), || Gap::new("an Aggregator without a calculation", ""))?;
    site.add(input.read_by("aggregate").with("keys", spelled(&keys)).with("columns", columns));
    site.deliver(site.main_output()?, &site.name.clone(), &offers, false)
}

fn measure(site: &Site, function: &str, column: &Column, result: &Property) -> Attempt<(String, Offer)> {
    let name = quoted_name(&column.name);
    let is_float = matches!(column.data_type, DataType::Real | DataType::Double);
    let mut argument = name.clone();
    let (data_type, nullable) = match function {
        "count" | "count_missing" => (DataType::BigInt, false),
        "min" | "max" => (column.data_type, column.nullable),
        _ => {
            argument = site.draft.conversion(&name, column, Some(DataType::AnyDecimal))?.text;
            let is_spread = !["sum", "mean", "range"].contains(&function);
            (if is_float || is_spread { DataType::Double } else { DataType::AnyDecimal }, column.nullable || is_spread)
        }
    };
    let offer = Offer::of("", &Column::new(result.text(), data_type).with_nullable(nullable));
    Ok((format!("{function}({argument})"), offer))
}

/// `size` is a precision and a scale, as in `8,2`.
fn adjust(offer: &mut Offer, size: Option<&str>, allows_null: bool) {
    let plain = quoted_name(&offer.column.name);
    let is_number = offer.column.data_type.is_number();
    let places = size
        .filter(|_| is_number)
        .map(|size| size.split(',').nth(1).and_then(|own| own.trim().parse().ok()).unwrap_or(0_u8));
    let mut value = places.map_or(plain.clone(), |places| format!("Round({plain}, {places})"));
    if offer.column.nullable && is_number && !allows_null {
        value = format!("NullToZero({value})");
    }
    offer.value = (value != plain).then_some(value);
}
