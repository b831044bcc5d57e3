//! `change_apply`.

use std::sync::Arc;

use arrow::array::{AsArray, Int16Array};
use longshore_job::Link;
use longshore_model::connector::Discards;
use longshore_model::convert::convert;
use longshore_model::key::SortKey;
use longshore_model::messages::Code;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::{Column, DataType, Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::pairs::{Pairing, Pairs};
use super::{CHANGE_CODE, Change, Codes};
use crate::flow::Flow;
use crate::sorting::Held;
use crate::stages::{ColumnLineage, Design, Inputs, NamedLink, Operator, Outputs, Planning, Port, Processor, StageRun};

const BEFORE: [bool; 2] = [true, false];
const CHANGE: [bool; 2] = [false, true];
const BOTH: [bool; 2] = [true, true];
const NEITHER: [bool; 2] = [false, false];

const WARNINGS: &[(Code, &str)] = &[
    (Code::UnappliedChanges, "of the changes found no row to edit, copy or delete, and had no effect"),
    (Code::UnappliedChanges, "had other values than the change that would delete it, and stayed"),
    (Code::DuplicateKeys, "of the changes inserted a key that was there already"),
];

/// Applies the rows of a `change_capture` to `before`, in key order. The output has the columns of `changes`, less the code.
#[derive(Deserialize, JsonSchema)]
pub struct ChangeApply {
    /// The link with the old rows.
    before: Link,
    /// The link with the changes. One whose code is unknown is a reject.
    changes: Link,
    /// Columns that both have, each `name [asc|desc] [nulls first|last] [caseless] [ebcdic]`.
    keys: Vec<SortKey>,
    /// Deletes a row only if it has the values that the change has. The default is true.
    check_values_on_delete: Option<bool>,
    /// The columns that are compared for that. The default is all others that both have.
    values: Option<Vec<String>>,
    /// The name of the code's column. The default is `change_code`.
    code_column: Option<String>,
    /// Other codes, as in `{insert: 10}`.
    #[serde(default)]
    codes: Codes,
}

impl Processor for ChangeApply {
    const NAME: &'static str = "change_apply";
    const INPUTS: Inputs = Inputs::Named;

    fn links(&self) -> Vec<NamedLink> {
        vec![NamedLink::input(&self.before, "before"), NamedLink::input(&self.changes, "changes")]
    }

    fn design(self, planning: Planning) -> Result<Design> {
        let changes = &planning.inputs[1];
        let name = self.code_column.as_deref().unwrap_or(CHANGE_CODE);
        let code_at = changes.schema.positions([name]).map_err(|error| error.context("changes").at("code_column"))?[0];
        let code_type = changes.schema.columns()[code_at].data_type;
        if !code_type.is_number() && !code_type.is_text() {
            return Err(Error::new(format!("the codes in {name:?} are {code_type}, and no numbers")).at("code_column"));
        }
        let values = if self.check_values_on_delete == Some(false) { Some(&[][..]) } else { self.values.as_deref() };
        let pairing = Pairing::new(&planning, ["before", "changes"], &self.keys, values, Some(code_at))?;
        let ports = vec![pairing.port(&[], "code_column")?, Port { is_ordered: true, ..changes.rejected()? }];
        let codes = CodeReader { numbers: self.codes.numbers()?, at: code_at, read: None };
        let rejected = ColumnLineage::each_of(1, changes.schema.columns().len());
        Ok(pairing.design(ports, |pairing| ChangeApplyOperator { pairing, codes }).tracing(1, 0, rejected))
    }
}

struct CodeReader {
    numbers: [i16; 4],
    at: usize,
    /// Those of the current batch, and its rows that have none.
    read: Option<(Arc<Held>, Int16Array, Faults)>,
}

impl CodeReader {
    /// That of the current change. A batch's rejects go out when it is first met.
    fn current(&mut self, pairs: &Pairs, outputs: &mut Outputs) -> Result<Option<Change>> {
        let (held, row) = pairs.row(1)?;
        self.read.take_if(|(own, ..)| !Arc::ptr_eq(own, held));
        let (_, codes, faults) = match &mut self.read {
            Some(read) => read,
            none => {
                let given = &pairs.pairing.inputs[1].columns()[self.at];
                let mut faults = Faults::default();
                let column = Column::new(&given.name, DataType::SmallInt).with_nullable(false);
                let zone = pairs.pairing.stage.context.zone;
                let codes: Int16Array =
                    convert(held.rows.column(self.at), given.data_type, &column, zone, &mut faults)?
                        .as_primitive()
                        .clone();
                for (row, number) in
                    codes.values().iter().enumerate().filter(|(_, number)| !self.numbers.contains(number))
                {
                    faults.add(
                        row,
                        Fault::of_value(
                            code::INVALID_VALUE,
                            &given.name,
                            &number.to_string(),
                            "is no code of a change",
                        ),
                    );
                }
                outputs.reject(&held.rows, &faults)?;
                none.insert((held.clone(), codes, faults))
            }
        };
        Ok(Change::ALL
            .into_iter()
            .find(|change| self.numbers[*change as usize] == codes.value(row) && !faults.contains(row)))
    }
}

struct ChangeApplyOperator {
    pairing: Pairing,
    codes: CodeReader,
}

impl Operator for ChangeApplyOperator {
    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let (Self { pairing, codes }, schema) = (*self, run.ports[0].schema.clone());
        pairing.run(inputs, &run, WARNINGS, move |pairs, outputs| {
            let mut codes = CodeReader { read: None, ..codes };
            let [mut unmatched, mut undeleted, mut doubled] = [0; 3];
            while let Some(found) = pairs.judge()? {
                let asked = if found == Change::Delete { None } else { codes.current(pairs, outputs)? };
                let (picked, used) = match (found, asked) {
                    (Change::Delete, _) => (BEFORE, BEFORE),
                    (_, None) => (NEITHER, CHANGE),
                    (_, Some(Change::Insert)) => (CHANGE, CHANGE),
                    (Change::Insert, _) => (NEITHER, CHANGE),
                    (_, Some(Change::Edit)) => (CHANGE, BOTH),
                    (Change::Copy, Some(Change::Delete)) => (NEITHER, BOTH),
                    (_, Some(Change::Copy | Change::Delete)) => (BEFORE, BOTH),
                };
                unmatched += u64::from(found == Change::Insert && asked.is_some_and(|asked| asked != Change::Insert));
                undeleted += u64::from(found == Change::Edit && asked == Some(Change::Delete));
                doubled += u64::from(found != Change::Insert && asked == Some(Change::Insert));
                match picked {
                    NEITHER => outputs.filtered(asked.is_some().into()),
                    _ => pairs.pick(picked),
                }
                pairs.advance(used)?;
                if pairs.is_full() {
                    pairs.send(&schema, outputs, |_| Ok(Vec::new()))?;
                }
            }
            pairs.send(&schema, outputs, |_| Ok(Vec::new()))?;
            Ok([unmatched, undeleted, doubled])
        })
    }
}
