//! What a comparison has found, in words.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use indicatif::HumanCount;
use longshore_model::names::{counted, list, quote_value};
use longshore_model::{Error, Result};
use longshore_runtime::PlannedStage;
use serde_json::value::RawValue;

use super::job::{Comparison, MISFITS, Pair, SHOWN};

/// Numbers stay as they are written, with all their digits.
type Row = HashMap<String, Box<RawValue>>;

fn rows(file: &Path) -> Result<Vec<Row>> {
    let text = fs::read_to_string(file).map_err(Error::internal)?;
    text.lines().map(|line| serde_json::from_str(line).map_err(Error::internal)).collect()
}

fn text(row: &Row, name: &str) -> Option<String> {
    serde_json::from_str(row.get(name)?.get()).ok()
}

fn value(row: &Row, name: &str) -> String {
    let raw = row.get(name).map_or("null", |own| own.get());
    text(row, name).map_or_else(|| raw.replace("null", "NULL"), |own| quote_value(&own))
}

fn line(comparison: &Comparison, row: &Row) -> String {
    let (keys, others) = comparison.pairs.split_at(comparison.key_count);
    let shown = |own: &Pair, prefix: &str| {
        format!("{}={}", own.name.escape_debug(), value(row, &format!("{prefix}{}", own.label)))
    };
    let whole = |prefix| {
        keys.iter().map(|key| shown(key, "")).chain(others.iter().map(|other| shown(other, prefix))).collect::<Vec<_>>()
    };
    match text(row, "change").as_deref() {
        Some("delete") => format!("only in A: {}", list(whole("before_"))),
        Some("insert") => format!("only in B: {}", list(whole("after_"))),
        _ => {
            let change = |own: &Pair| {
                let [a, b] = ["before_", "after_"].map(|prefix| value(row, &format!("{prefix}{}", own.label)));
                let names = format!(", {}, ", text(row, "differences").unwrap_or_default());
                names
                    .contains(&format!(", {}, ", own.label))
                    .then(|| format!("{} is {a} in A and {b} in B", own.name.escape_debug()))
            };
            format!(
                "differs:   {}: {}",
                list(keys.iter().map(|key| shown(key, ""))),
                list(others.iter().filter_map(change))
            )
        }
    }
}

/// With whether the two are the same.
pub fn of(comparison: &Comparison, stages: &[PlannedStage], folder: &Path) -> Result<(String, bool)> {
    let count =
        |name: &str| stages.iter().find(|stage| stage.name == name).map_or(0, |own| own.tally.counts().rows_out);
    let mut lines: Vec<_> = rows(&folder.join(SHOWN))?.iter().map(|row| line(comparison, row)).collect();
    lines.extend(
        rows(&folder.join(MISFITS))?
            .iter()
            .filter_map(|row| text(row, "reason"))
            .map(|own| format!("no match:  {own}")),
    );
    let unpaired = comparison.unpaired.iter().zip(["A", "B"]).filter(|(names, _)| !names.is_empty());
    lines.extend(unpaired.map(|(names, side)| {
        format!("only {side} has the columns {}", list(names.iter().map(|name| quote_value(name))))
    }));
    let only_a = count("delete") + count("A_misfits");
    let only_b = count("insert") + count("B_misfits");
    let edited = count("edit");
    let same = count("A").saturating_sub(only_a + edited);
    let is_same = only_a + only_b + edited == 0 && comparison.unpaired.iter().all(Vec::is_empty);
    lines.push(match [same, edited, only_a, only_b].map(HumanCount) {
        _ if is_same => format!("the same: {}", counted(same, "row")),
        [same, edited, only_a, only_b] => {
            format!("different: {same} the same, {edited} changed, {only_a} only in A, {only_b} only in B")
        }
    });
    Ok((lines.join("\n") + "\n", is_same))
}
