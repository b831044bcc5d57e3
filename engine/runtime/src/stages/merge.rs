//! `merge`.

use std::sync::Arc;

use longshore_job::Link;
use longshore_model::connector::{Discards, Stage};
use longshore_model::key::SortKey;
use longshore_model::messages::Code;
use longshore_model::{Error, Result, names};
use schemars::JsonSchema;
use serde::Deserialize;

use super::sides::Sides;
use super::{
    ColumnLineage, Design, IN_ORDER, Inputs, NamedLink, Operator, Outputs, Planning, Processor, Projection, StageRun,
};
use crate::flow::Flow;
use crate::keys::Keys;
use crate::sorting::{Cursor, Picks, SortedRows};

/// Gives the first master row of each key the columns of the first row of each update, in key order. Later masters go to
/// the port `duplicates`, and the other rows of the updates to `unmatched_1`, `unmatched_2` and so on. A NULL key
/// matches nothing, unless `nulls_match` is set.
#[derive(Deserialize, JsonSchema)]
pub struct Merge {
    /// The links whose columns are added to the master, which is the `input`.
    updates: Vec<Link>,
    /// Columns that all have, each `name [asc|desc] [nulls first|last] [caseless] [ebcdic]`.
    keys: Vec<SortKey>,
    /// Lets a NULL key match a NULL key.
    #[serde(default)]
    nulls_match: bool,
    /// What becomes of a master that no update matches. The default is `keep`.
    #[serde(default)]
    unmatched_masters: Unmatched,
    /// Counts such masters in a warning. The default is true.
    warn_unmatched_masters: Option<bool>,
    /// Counts the rows of updates that are not used in a warning. The default is true.
    warn_unmatched_updates: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Unmatched {
    #[default]
    Keep,
    Drop,
}

impl Processor for Merge {
    const NAME: &'static str = "merge";
    const INPUTS: Inputs = Inputs::One;

    fn links(&self) -> Vec<NamedLink> {
        self.updates.iter().map(|link| NamedLink::input(link, "updates")).collect()
    }

    fn design(self, planning: Planning) -> Result<Design> {
        if self.updates.is_empty() {
            return Err(Error::new("a merge needs at least one update").at("updates"));
        }
        let mut sides = Sides::new(&planning, &self.keys, |side| side > 0)?;
        sides.break_ties(planning.stage.context.zone)?;
        let mut ports = vec![sides.port()];
        for (side, input) in planning.inputs.iter().enumerate() {
            planning.depends_on_order(input, "which row of a key is used");
            let keys = Keys::new(&self.keys, &input.schema, planning.stage.context.zone)?;
            let name = format!("unmatched_{side}");
            ports.push(input.sorted(&keys).named(if side == 0 { "duplicates" } else { &name })?);
        }
        let facts = sides.explain();
        let placement = sides.placement();
        let traces = sides.traces();
        let merging = MergeOperator { sides, options: self, stage: planning.stage.clone() };
        let mut design = Design::new(ports, merging).tracing(0, 0, traces);
        for (side, input) in planning.inputs.iter().enumerate() {
            design = design.tracing(side + 1, 0, ColumnLineage::each_of(side, input.schema.columns().len()));
        }
        Ok(Design { facts, placement, distribution: IN_ORDER, ..design })
    }
}

struct MergeOperator {
    sides: Sides,
    options: Merge,
    stage: Stage,
}

/// For each input, what is used and what is left over.
struct Rows {
    used: Vec<Picks>,
    left_over: Vec<Picks>,
    unmatched_masters: u64,
    unused_updates: u64,
}

impl Operator for MergeOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(self.sides.want(&of_ports[0], &of_ports[1..]))
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let sorted = self.sides.sort(inputs, &run)?;
        let merging = Arc::new(*self);
        let warner = merging.clone();
        let merge = move |range, outputs: &mut Outputs| merging.merge_range(range, outputs);
        run.each_key_range(sorted, merge, move |[unmatched_masters, unused_updates]| {
            let Merge { warn_unmatched_masters, warn_unmatched_updates, .. } = warner.options;
            warner.warn(warn_unmatched_masters, unmatched_masters, "of the master had no update");
            warner.warn(warn_unmatched_updates, unused_updates, "of the updates had no master of their own");
        })
    }
}

impl MergeOperator {
    /// Returns the counts of unmatched masters and of unused updates.
    fn merge_range(&self, range: Vec<SortedRows>, outputs: &mut Outputs) -> Result<[u64; 2]> {
        let limits = self.stage.context.limits;
        let mut cursors = self.sides.cursors(range)?;
        let used = self.sides.picks(limits);
        let left_over = self.sides.picks(limits);
        let mut rows = Rows { used, left_over, unmatched_masters: 0, unused_updates: 0 };
        let mut key = Vec::new();
        while let Some(has_null) = Sides::next_key(&cursors, &mut key) {
            self.merge_key(&key, has_null && !self.options.nulls_match, &mut cursors, &mut rows, outputs)?;
        }
        outputs.rows(0, self.sides.take(&mut rows.used)?)?;
        (1..).zip(&mut rows.left_over).try_for_each(|(port, picks)| outputs.rows(port, picks.take()?))?;
        Ok([rows.unmatched_masters, rows.unused_updates])
    }

    fn merge_key(
        &self,
        key: &[u8],
        has_null: bool,
        cursors: &mut [Cursor],
        rows: &mut Rows,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let has_key = |cursor: &Cursor| cursor.key() == Some(key);
        let is_matched = !has_null && has_key(&cursors[0]) && cursors[1..].iter().any(has_key);
        for (side, cursor) in cursors.iter_mut().enumerate() {
            if is_matched && !has_key(cursor) {
                rows.used[side].push_nulls();
            }
            cursor.each_row(key, |held, row, [is_first, _]| {
                if is_first && is_matched {
                    rows.used[side].push(held, row);
                    return Ok(());
                }
                if side > 0 || !(is_first || has_null) {
                    rows.unused_updates += u64::from(side > 0);
                    rows.left_over[side].push(held, row);
                    return outputs.if_full(side + 1, &mut rows.left_over[side]);
                }
                rows.unmatched_masters += 1;
                if self.options.unmatched_masters == Unmatched::Drop {
                    outputs.filtered(1);
                    return Ok(());
                }
                rows.used[0].push(held, row);
                rows.used[1..].iter_mut().for_each(Picks::push_nulls);
                self.send_if_full(&mut rows.used, outputs)
            })?;
        }
        self.send_if_full(&mut rows.used, outputs)
    }

    fn send_if_full(&self, used: &mut [Picks], outputs: &mut Outputs) -> Result<()> {
        if used.iter().any(Picks::is_full) { outputs.rows(0, self.sides.take(used)?) } else { Ok(()) }
    }

    fn warn(&self, is_wanted: Option<bool>, count: u64, what: &str) {
        if count > 0 && is_wanted != Some(false) {
            self.stage.context.warnings.add(
                &self.stage.name,
                Code::UnmatchedRows,
                format!("{} {what}", names::counted(count, "row")),
            );
        }
    }
}
