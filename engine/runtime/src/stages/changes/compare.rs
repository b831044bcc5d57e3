//! `compare`.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use longshore_job::Link;
use longshore_model::key::SortKey;
use longshore_model::{Column, DataType, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Change;
use super::pairs::{Pairing, Source};
use super::unchanged::without_copies;
use crate::flow::Flow;
use crate::keys::Keys;
use crate::stages::{Design, Inputs, NamedLink, Operator, Planning, Processor, StageRun};

/// Sets the rows of each key side by side, in key order: the keys, each other column as `before_NAME` and `after_NAME`,
/// then `change` (copy, insert, delete or edit) and `differences`, which names the columns of an edit. NULL equals NULL.
#[derive(Deserialize, JsonSchema)]
pub struct Compare {
    /// The link with the old rows.
    before: Link,
    /// The link with the new rows.
    after: Link,
    /// Columns that both have, each `name [asc|desc] [nulls first|last] [caseless] [ebcdic]`.
    keys: Vec<SortKey>,
    /// The columns that are compared. The default is all others that both have.
    values: Option<Vec<String>>,
    /// The kinds of change that go out. The default is all.
    keep: Option<Vec<Change>>,
}

impl Processor for Compare {
    const NAME: &'static str = "compare";
    const INPUTS: Inputs = Inputs::Named;

    fn links(&self) -> Vec<NamedLink> {
        vec![NamedLink::input(&self.before, "before"), NamedLink::input(&self.after, "after")]
    }

    fn design(self, planning: Planning) -> Result<Design> {
        const SIDES: [&str; 2] = ["before", "after"];
        let mut pairing = Pairing::new(&planning, SIDES, &self.keys, self.values.as_deref(), None)?;
        let is_key = |side: usize, at: usize| pairing.keys[side].positions().any(|key| key == at);
        let apart = |side: usize, at: Option<usize>| {
            let own = &pairing.inputs[side].columns()[at?];
            let column = Column { name: format!("{}_{}", SIDES[side], own.name), nullable: true, ..own.clone() };
            Some(Source { column, positions: [0, 1].map(|own| at.filter(|_| own == side)) })
        };
        let (mut sources, others): (Vec<_>, Vec<_>) = std::mem::take(&mut pairing.sources)
            .into_iter()
            .partition(|source| source.positions[1].is_some_and(|at| is_key(1, at)));
        let is_own = |at: &usize| !is_key(0, *at) && !others.iter().any(|source| source.positions[0] == Some(*at));
        let only_before = (0..pairing.inputs[0].columns().len()).filter(is_own).map(|at| [Some(at), None]);
        let pairs = others.iter().map(|source| source.positions).chain(only_before);
        sources.extend(pairs.flat_map(|[before, after]| [apart(0, before), apart(1, after)]).flatten());
        pairing.sources = sources;

        let more =
            [Column::new("change", DataType::Text).with_nullable(false), Column::new("differences", DataType::Text)];
        let ports = vec![pairing.port(&more, "rename")?];
        let values = pairing.values.iter().map(|pair| pairing.comparing(&[*pair])).collect::<Result<_>>()?;
        let keep = self.keep.unwrap_or_else(|| Change::ALL.to_vec());
        Ok(pairing.design(ports, |pairing| CompareOperator { pairing, values, keep }))
    }
}

struct CompareOperator {
    pairing: Pairing,
    /// For each compared column, its keys in the two inputs.
    values: Vec<Vec<Keys>>,
    keep: Vec<Change>,
}

fn verdicts(changes: &[Change], values: &[Vec<Keys>], rows: &[RecordBatch]) -> Result<Vec<ArrayRef>> {
    let mut differing = vec![Vec::new(); changes.len()];
    let names: Vec<_> = values.iter().flat_map(|keys| keys[1].names()).collect();
    for (keys, name) in values.iter().zip(&names).filter(|_| changes.contains(&Change::Edit)) {
        let before = keys[0].encode(&rows[0])?;
        let after = keys[1].encode(&rows[1])?;
        let differs = |row: &usize| changes[*row] == Change::Edit && before.value(*row) != after.value(*row);
        (0..changes.len()).filter(differs).for_each(|row| differing[row].push(name.as_str()));
    }
    let words = changes.iter().map(|change| ["copy", "insert", "delete", "edit"][*change as usize]);
    let lists = differing.iter().map(|names| (!names.is_empty()).then(|| names.join(", ")));
    Ok(vec![Arc::new(StringArray::from_iter_values(words)), Arc::new(StringArray::from_iter(lists))])
}

impl Operator for CompareOperator {
    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let (Self { pairing, values, keep }, schema) = (*self, run.ports[0].schema.clone());
        let inputs = if keep.contains(&Change::Copy) { inputs } else { without_copies(&pairing, inputs, &run)? };
        pairing.run(inputs, &run, &[], move |pairs, outputs| {
            pairs.each_batch(&keep, outputs, |pairs, changes, outputs| {
                pairs.send(&schema, outputs, |rows| verdicts(changes, &values, rows))
            })?;
            Ok(Default::default())
        })
    }
}
