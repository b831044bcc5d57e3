//! `change_capture` and `difference`.

use std::sync::Arc;

use arrow::array::Int16Array;
use longshore_job::Link;
use longshore_model::key::SortKey;
use longshore_model::{Column, DataType, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::pairs::{Pairing, Source};
use super::unchanged::without_copies;
use super::{CHANGE_CODE, Change, Codes};
use crate::flow::Flow;
use crate::stages::{Design, Inputs, NamedLink, Operator, Planning, Processor, StageRun};

/// Finds what turns `before` into `after`, in key order. A row has the columns of `after` and a code, and a delete has
/// the values of `before`. NULL equals NULL.
#[derive(Deserialize, JsonSchema)]
pub struct ChangeCapture {
    /// The link with the old rows.
    before: Link,
    /// The link with the new rows.
    after: Link,
    /// Columns that both have, each `name [asc|desc] [nulls first|last] [caseless] [ebcdic]`.
    keys: Vec<SortKey>,
    /// The columns that are compared. The default is all others that both have.
    values: Option<Vec<String>>,
    /// The kinds of change that go out. The default is all but `copy`, and for `difference` all.
    keep: Option<Vec<Change>>,
    /// The name of the code's column. The default is `change_code`, and for `difference` it is `diff`.
    code_column: Option<String>,
    /// Other codes, as in `{insert: 10}`.
    #[serde(default)]
    codes: Codes,
}

/// As `change_capture`, but with a row for every key, and with the columns that only `before` has too.
#[derive(Deserialize, JsonSchema)]
pub struct Difference(ChangeCapture);

impl ChangeCapture {
    fn pairing(&self, planning: &Planning) -> Result<Pairing> {
        Pairing::new(planning, ["before", "after"], &self.keys, self.values.as_deref(), None)
    }

    /// `code_column` and `keep` are the defaults.
    fn design_of(self, pairing: Pairing, code_column: &str, keep: &[Change]) -> Result<Design> {
        let code = Column::new(self.code_column.as_deref().unwrap_or(code_column), DataType::SmallInt);
        let ports = vec![pairing.port(&[code.with_nullable(false)], "code_column")?];
        let codes = self.codes.numbers()?;
        let keep = self.keep.unwrap_or_else(|| keep.to_vec());
        Ok(pairing.design(ports, |pairing| ChangeCaptureOperator { pairing, codes, keep }))
    }
}

impl Processor for ChangeCapture {
    const NAME: &'static str = "change_capture";
    const INPUTS: Inputs = Inputs::Named;

    fn links(&self) -> Vec<NamedLink> {
        vec![NamedLink::input(&self.before, "before"), NamedLink::input(&self.after, "after")]
    }

    fn design(self, planning: Planning) -> Result<Design> {
        let pairing = self.pairing(&planning)?;
        self.design_of(pairing, CHANGE_CODE, &[Change::Insert, Change::Delete, Change::Edit])
    }
}

impl Processor for Difference {
    const NAME: &'static str = "difference";
    const INPUTS: Inputs = Inputs::Named;

    fn links(&self) -> Vec<NamedLink> {
        self.0.links()
    }

    fn design(self, planning: Planning) -> Result<Design> {
        let mut pairing = self.0.pairing(&planning)?;
        let mut own: Vec<_> = pairing.inputs[0].columns().iter().cloned().map(Some).collect();
        pairing.sources.iter().filter_map(|source| source.positions[0]).for_each(|shared| own[shared] = None);
        let source = |(at, column): (usize, Option<Column>)| {
            Some(Source { column: column?.with_nullable(true), positions: [Some(at), None] })
        };
        pairing.sources.extend(own.into_iter().enumerate().filter_map(source));
        self.0.design_of(pairing, "diff", &Change::ALL)
    }
}

struct ChangeCaptureOperator {
    pairing: Pairing,
    codes: [i16; 4],
    keep: Vec<Change>,
}

impl Operator for ChangeCaptureOperator {
    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let (Self { pairing, codes, keep }, schema) = (*self, run.ports[0].schema.clone());
        let inputs = if keep.contains(&Change::Copy) { inputs } else { without_copies(&pairing, inputs, &run)? };
        pairing.run(inputs, &run, &[], move |pairs, outputs| {
            pairs.each_batch(&keep, outputs, |pairs, changes, outputs| {
                let codes = Int16Array::from_iter_values(changes.iter().map(|change| codes[*change as usize]));
                pairs.send(&schema, outputs, |_| Ok(vec![Arc::new(codes)]))
            })?;
            Ok(Default::default())
        })
    }
}
