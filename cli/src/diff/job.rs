//! Which columns are compared, as what, and the job that does it.

use std::path::Path;

use longshore_model::names::{self, NameIndex};
use longshore_model::parameters::escape;
use longshore_model::{Column, DataType, Error, Result};
use serde_json::{Map, Value, json};

use super::Diff;

pub const SHOWN: &str = "shown.jsonl";
pub const MISFITS: &str = "misfits.jsonl";

pub struct Side {
    pub name: &'static str,
    pub stage: Value,
    pub columns: Vec<Column>,
}

pub struct Pair {
    /// As A has it.
    pub name: String,
    /// The same inside the job, where `compare` has names of its own.
    pub label: String,
    positions: [usize; 2],
    data_type: DataType,
}

pub struct Comparison {
    sides: [Side; 2],
    /// The keys first.
    pub pairs: Vec<Pair>,
    pub key_count: usize,
    /// The columns that only A has, and those that only B has.
    pub unpaired: [Vec<String>; 2],
}

/// Text meets any other type as that type, so ` 007.50` equals 7.5.
fn meeting_type(a: &Column, b: &Column) -> DataType {
    let widened = |own: DataType| if own.is_number() { DataType::AnyDecimal } else { own };
    let is_numeric = |own: DataType| own.is_number() || own == DataType::Boolean;
    match (a.data_type, b.data_type) {
        (_, own) if a.is_untyped => own,
        (own, _) if b.is_untyped => own,
        (x, y) if let Some(common) = x.common(y) => common,
        (text, own) | (own, text) if text.is_text() => widened(own),
        (x, y) if is_numeric(x) && is_numeric(y) => DataType::AnyDecimal,
        (x, y) if x.has_date() && y.has_date() && [x, y].contains(&DataType::TimestampTz) => DataType::TimestampTz,
        (x, y) if x.has_date() && y.has_date() => DataType::Timestamp,
        _ => DataType::Text,
    }
}

impl Comparison {
    pub fn of(diff: &Diff, sides: [Side; 2]) -> Result<Self> {
        let [a, b] = [0, 1].map(|at| &sides[at].columns);
        let index = [a, b].map(|columns| NameIndex::new(columns.iter().map(|column| &column.name)));
        let unknown = |name: &str, flag: &str| {
            let help = names::suggest(name, a.iter().map(|own| &own.name));
            Error::new(format!("--{flag}: there is no column {name:?} that is compared")).help(help)
        };
        if let Some(name) = diff.ignore.iter().find(|name| index.iter().all(|own| own.find(name).is_none())) {
            return Err(unknown(name, "ignore"));
        }
        let ignored = NameIndex::new(&diff.ignore);
        let is_ignored = |own: &Column| ignored.find(&own.name).is_some();
        let mut pairs = Vec::new();
        let mut unpaired = [Vec::new(), Vec::new()];
        let mut is_paired = vec![false; b.len()];
        for (at, own) in a.iter().enumerate() {
            let other = if diff.by_position { Some(at).filter(|at| *at < b.len()) } else { index[1].find(&own.name) };
            other.iter().for_each(|other| is_paired[*other] = true);
            match other {
                _ if is_ignored(own) || other.is_some_and(|other| is_ignored(&b[other])) => {}
                None => unpaired[0].push(own.name.clone()),
                Some(other) => {
                    let is_taken =
                        ["change", "differences", "reject_code", "reject_reason"].contains(&&*names::fold(&own.name));
                    let label = if is_taken { format!("{}_", own.name) } else { own.name.clone() };
                    pairs.push(Pair {
                        name: own.name.clone(),
                        label,
                        positions: [at, other],
                        data_type: meeting_type(own, &b[other]),
                    });
                }
            }
        }
        unpaired[1].extend(
            b.iter()
                .zip(is_paired)
                .filter(|(own, is_paired)| !is_paired && !is_ignored(own))
                .map(|(own, _)| own.name.clone()),
        );
        if pairs.is_empty() {
            return Err(Error::new("A and B have no column in common")
                .help("pair them with --by-position, or set -o header=false"));
        }
        let paired = NameIndex::new(pairs.iter().map(|pair| &pair.name));
        for (name, kind) in &diff.types {
            pairs[paired.find(name).ok_or_else(|| unknown(name, "as"))?].data_type = kind.parse()?;
        }
        let keys =
            diff.keys.iter().map(|name| Ok(pairs[paired.find(name).ok_or_else(|| unknown(name, "keys"))?].positions));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        pairs.sort_by_key(|pair| keys.iter().position(|key| *key == pair.positions).unwrap_or(keys.len()));
        let key_count = if keys.is_empty() {
            pairs.len()
        } else {
            pairs.iter().filter(|pair| keys.contains(&pair.positions)).count()
        };
        Ok(Self { sides, pairs, key_count, unpaired })
    }

    /// It leaves what is to be shown in `folder`.
    pub fn job(&self, diff: &Diff, folder: &Path) -> Value {
        let (mut stages, path) = (Map::new(), |name: &str| escape(&folder.join(name).to_string_lossy()));
        let keys: Vec<_> = self.pairs.iter().map(|pair| escape(&format!("`{}`", pair.label))).collect();
        let mut add = |name: &str, stage: Value| _ = stages.insert(name.to_owned(), stage);
        for (at, Side { name, stage, columns }) in self.sides.iter().enumerate() {
            let own = |pair: &Pair| columns[pair.positions[at]].name.clone();
            let keep: Vec<_> = self.pairs.iter().map(|pair| escape(&own(pair))).collect();
            let rename: Map<_, _> =
                self.pairs.iter().zip(1..).map(|(pair, place)| (own(pair), format!("c{place}").into())).collect();
            let typed = |(pair, place): (&Pair, usize)| {
                (pair.label.clone(), json!({"type": pair.data_type.to_string(), "value": format!("c{place}")}))
            };
            let typed: Map<_, _> = self.pairs.iter().zip(1..).map(typed).collect();
            add(name, stage.clone());
            add(&format!("{name}_chosen"), json!({"type": "modify", "input": name, "keep": keep, "rename": rename}));
            add(
                &format!("{name}_typed"),
                json!({"type": "transform", "input": format!("{name}_chosen"), "columns": typed}),
            );
            // Rows of one key are paired in their order, so that must be the same on both sides.
            add(&format!("{name}_sorted"), json!({"type": "sort", "input": format!("{name}_typed"), "keys": keys}));
            let reason = format!("'{name}: ' : reject_reason");
            add(
                &format!("{name}_misfits"),
                json!({"type": "transform", "input": format!("{name}_typed.rejects"), "columns": {"reason": reason}}),
            );
        }
        let keys = &keys[..self.key_count];
        let keep = ["insert", "delete", "edit"];
        add(
            "compared",
            json!({"type": "compare", "before": "A_sorted", "after": "B_sorted", "keys": keys, "keep": keep}),
        );
        for change in keep {
            add(change, json!({"type": "filter", "input": "compared", "where": format!("change = '{change}'")}));
            add(&format!("{change}_count"), json!({"type": "peek", "input": change, "count": 0}));
        }
        add("misfits", json!({"type": "funnel", "inputs": ["A_misfits", "B_misfits"], "mode": "sequence"}));
        for (link, file) in [("compared", SHOWN), ("misfits", MISFITS)] {
            add(&format!("first_{link}"), json!({"type": "head", "input": link, "count": diff.show}));
            add(
                &format!("shown_{link}"),
                json!({"type": "write_file", "input": format!("first_{link}"), "path": path(file)}),
            );
        }
        if let Some(out) = &diff.out {
            add("out", json!({"type": "write_file", "input": "compared", "path": escape(&out.to_string_lossy())}));
        }
        let messages =
            ["duplicate_keys", "unordered_rows", "stays_text"].map(|code| (code.to_owned(), "suppress".into()));
        json!({"messages": Map::from_iter(messages), "stages": stages})
    }
}
