//! Going through the input and the stored rows key by key, and sending what comes of each.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use longshore_model::connector::{Discards, Stage};
use longshore_model::limit::RowLimit;
use longshore_model::messages::Code;
use longshore_model::{Error, Result, SchemaRef, names};

use super::history::{Cell, IDENTITY, OPEN, Rules, Version, version_at};
use super::integrity::IntegrityCheck;
use super::layout::{FROM, Layout, SURROGATE, TO};
use super::rows::{Row, Rows, Stamped, UnknownMembers};
use super::unchanged::LeftOut;
use super::version_batches::{Stamps, Surrogate, VersionBatches};
use crate::sorting::Picks;
use crate::stages::Outputs;
use crate::stages::surrogate::Supply;

/// One table of the dimension. A preview has no sheets for it.
pub struct MergedTable {
    pub rows: Rows,
    pub integrity: IntegrityCheck,
    pub inserts: Option<VersionBatches>,
    pub updates: Option<VersionBatches>,
    pub changes_values: Arc<AtomicBool>,
}

/// The input's rows on their way to the main port.
pub struct PassThrough {
    pub schema: SchemaRef,
    pub picks: Picks,
    pub keys: Vec<Surrogate>,
}

#[derive(Default)]
pub struct Counts {
    new: u64,
    changed: u64,
    expired: u64,
    unchanged: u64,
    were_current: u64,
    too_young_to_end: u64,
    replaced_in_input: u64,
    met_unknown_member: u64,
}

impl From<LeftOut> for Counts {
    fn from(LeftOut { unchanged, were_current }: LeftOut) -> Self {
        Self { unchanged, were_current, ..Self::default() }
    }
}

pub struct Merger {
    pub layout: Arc<Layout>,
    pub rules: Rules,
    pub input: Rows,
    /// The one with the versions comes first.
    pub tables: Vec<MergedTable>,
    pub passing: PassThrough,
    pub shown: Option<VersionBatches>,
    /// `None` without a surrogate key.
    pub supply: Option<Supply>,
    pub unknown_members: UnknownMembers,
    pub max_absent: Option<RowLimit>,
    pub stage: Stage,
    /// How many surrogate keys the rows that have not been sent are waiting for.
    pub undrawn: usize,
    pub counts: Counts,
}

/// The rows of one key.
#[derive(Default)]
struct Group {
    rows: Vec<Row>,
    /// Where those of each table are, and last the input's. Unknown members are in none of these.
    sides: Vec<Range<usize>>,
    unknown: Vec<(usize, Row)>,
}

impl Merger {
    pub fn run(mut self, outputs: &mut Outputs) -> Result<()> {
        self.sides().try_for_each(|side| side.advance().map(drop))?;
        let mut key = Vec::new();
        let mut group = Group::default();
        while let Some(least) =
            self.tables.iter().map(|table| &table.rows).chain([&self.input]).filter_map(Rows::key).min()
        {
            least.clone_into(&mut key);
            self.gather(&key, &mut group)?;
            for (table, side) in self.tables.iter_mut().zip(&group.sides) {
                group.rows[side.clone()].sort_by_key(|row| (row.stamp(FROM), row.stamp(TO)));
                table.integrity.check(&group.rows[side.clone()], &self.layout)?;
            }
            // All that is left to do then is to find the other broken keys.
            if self.tables.iter().any(|table| table.integrity.is_broken()) {
                continue;
            }
            self.settle(&group);
            if self.passing.picks.is_full() || self.sheets().any(|version_batches| version_batches.is_full()) {
                self.send(outputs)?;
            }
        }
        self.conclude(outputs)?;
        self.send(outputs)
    }

    fn sides(&mut self) -> impl Iterator<Item = &mut Rows> {
        self.tables.iter_mut().map(|table| &mut table.rows).chain([&mut self.input])
    }

    fn sheets(&mut self) -> impl Iterator<Item = &mut VersionBatches> {
        self.tables
            .iter_mut()
            .flat_map(|table| [&mut table.updates, &mut table.inserts])
            .chain([&mut self.shown])
            .flatten()
    }

    fn gather(&mut self, key: &[u8], group: &mut Group) -> Result<()> {
        let Self { tables, input, unknown_members, layout, stage, .. } = self;
        let is_unknown =
            |row: &Row| row.stamp(SURROGATE).is_some_and(|key| unknown_members.contain(key)) || row.key_has_null();
        let (Group { rows, sides, unknown }, mut bytes) = (group, 0);
        rows.clear();
        sides.clear();
        unknown.clear();
        for (number, side) in tables.iter_mut().map(|table| &mut table.rows).chain([input]).enumerate() {
            let start = rows.len();
            while side.key() == Some(key)
                && let Some(row) = side.advance()?
            {
                bytes += row.size();
                if bytes > stage.context.limits.memory / 4 && rows.len() + unknown.len() > 16 {
                    let message = format!("the rows of the key {} do not fit in memory", row.describe_key(layout)?);
                    return Err(Error::new(message)
                        .help("one key may take a quarter of the budget: raise --memory, or check `keys`"));
                }
                if is_unknown(&row) { unknown.push((number, row)) } else { rows.push(row) }
            }
            sides.push(start..rows.len());
        }
        Ok(())
    }

    fn settle(&mut self, Group { rows, sides, unknown }: &Group) {
        let stored = sides[0].clone();
        let given = &rows[sides[self.tables.len()].clone()];
        for (_, member) in unknown.iter().filter(|(table, _)| *table == 0) {
            let stamps = Stamps {
                surrogate: Surrogate::of(member),
                from: member.stamp(FROM),
                to: member.stamp(TO),
                is_current: member.flag(),
            };
            let cells = self.rules.version(0, 0, 0).cells;
            self.shown.iter_mut().for_each(|shown| shown.push(&cells, stamps, std::slice::from_ref(member)));
        }
        if let Some((_, member)) = unknown.last().filter(|_| given.len() == rows.len() && !given.is_empty()) {
            self.counts.met_unknown_member += given.len() as u64;
            return given.iter().for_each(|row| self.pass_on(row, Surrogate::of(member)));
        }

        let time = |row: &Row, stamp| row.stamp(stamp).unwrap_or_default();
        let version = |at: usize| Version {
            stored: Some(at),
            ..self.rules.version(at, time(&rows[at], FROM), time(&rows[at], TO))
        };
        let mut versions: Vec<_> = stored.clone().map(version).collect();
        let current = versions.last_mut().filter(|latest| latest.to == OPEN);
        self.counts.were_current += u64::from(current.is_some());
        if !given.is_empty() {
            // Of rows with one time the last comes first, and stays.
            let mut times: Vec<_> =
                sides[self.tables.len()].clone().rev().map(|at| (time(&rows[at], FROM), at)).collect();
            times.sort_by_key(|(time, _)| *time);
            times.dedup_by_key(|(time, _)| *time);
            self.counts.replaced_in_input += (given.len() - times.len()) as u64;
            versions = self.rules.merge(versions, &times, |a, b| are_same(a, b, rows));
        } else if let (Some(current), Some(now)) = (current, self.rules.expire_at) {
            *if self.rules.expire(current, now) {
                &mut self.counts.expired
            } else {
                &mut self.counts.too_young_to_end
            } += 1;
        }

        let beside = sides.get(1).filter(|_| self.tables.len() > 1).map(|side| side.clone().next());
        // In type 4 all versions of a key have one surrogate key.
        let shared = beside.map(|beside| {
            let mut known = beside
                .into_iter()
                .chain(stored.clone().rev())
                .find_map(|at| rows[at].stamp(SURROGATE))
                .map(Surrogate::Stored);
            *known.get_or_insert_with(|| if given.is_empty() { Surrogate::None } else { self.fresh() })
        });
        let mut surrogates = Vec::with_capacity(versions.len());
        let mut is_changed = false;
        for version in &versions {
            let surrogate =
                shared.or(version.stored.map(|at| Surrogate::of(&rows[at]))).unwrap_or_else(|| self.fresh());
            let is_written =
                version.stored.is_none_or(|at| rows[at].stamp(TO) != Some(version.to) || differs(version, at, rows));
            if is_written {
                self.tables[0].write(version, surrogate, rows);
            }
            self.shown.iter_mut().for_each(|shown| shown.push(&version.cells, stamps(version, surrogate), rows));
            is_changed |= is_written;
            surrogates.push(surrogate);
        }
        let Some(latest) = versions.last().filter(|_| !given.is_empty()) else { return };
        if let (Some(beside), Some(surrogate)) = (beside, shared)
            && beside.is_none_or(|at| differs(latest, at, rows))
        {
            let mut copy = Version { stored: beside, ..latest.clone() };
            copy.cells[IDENTITY].row = beside.unwrap_or(copy.cells[IDENTITY].row);
            self.tables[1].write(&copy, surrogate, rows);
            is_changed = true;
        }
        *match (given.len() == rows.len(), is_changed) {
            (true, _) => &mut self.counts.new,
            (false, true) => &mut self.counts.changed,
            (false, false) => &mut self.counts.unchanged,
        } += 1;
        given.iter().for_each(|row| self.pass_on(row, surrogates[version_at(&versions, time(row, FROM))]));
    }

    fn fresh(&mut self) -> Surrogate {
        self.undrawn += 1;
        Surrogate::Fresh(self.undrawn - 1)
    }

    fn pass_on(&mut self, row: &Row, surrogate: Surrogate) {
        row.chunk.given.iter().for_each(|given| self.passing.picks.push(given, row.at));
        self.passing.keys.push(surrogate);
    }

    fn send(&mut self, outputs: &mut Outputs) -> Result<()> {
        let count = std::mem::take(&mut self.undrawn);
        let drawn = self.supply.as_mut().map(|supply| supply.draw(count)).transpose()?;
        for version_batches in self.sheets() {
            version_batches
                .take(drawn.as_deref().unwrap_or_default())?
                .into_iter()
                .try_for_each(|rows| outputs.rows(version_batches.shape.port, rows))?;
        }
        let PassThrough { schema, picks, keys } = &mut self.passing;
        let mut arrays = picks.take()?.columns().to_vec();
        let keys = keys.drain(..);
        arrays.extend(drawn.map(|drawn| Surrogate::values(keys, &drawn)));
        outputs.rows(0, schema.batch(arrays)?)
    }

    fn conclude(&self, outputs: &mut Outputs) -> Result<()> {
        let (counts, Stage { name, context, .. }) = (&self.counts, &self.stage);
        for table in &self.tables {
            table
                .integrity
                .conclude(&self.layout)?
                .into_iter()
                .for_each(|warning| context.warnings.add(name, Code::ClosedIntervals, warning));
        }
        if let Some(limit) = self.max_absent.filter(|limit| limit.is_passed(counts.expired, Some(counts.were_current)))
        {
            let absent = counts.expired;
            let all = names::counted(counts.were_current, "current key");
            return Err(Error::new(format!("the input lacks {absent} of {all}, more than the limit of {limit}"))
                .help("check that the input is whole, or raise `max_absent`"));
        }
        let named = [
            ("new", counts.new),
            ("changed", counts.changed),
            ("expired", counts.expired),
            ("unchanged", counts.unchanged),
        ];
        named.into_iter().for_each(|(name, count)| outputs.count(name, count));
        let warnings = [
            (
                Code::DuplicateKeys,
                counts.replaced_in_input,
                "row",
                "gave way to a later one with the same key and as_of",
            ),
            (
                Code::UnknownMember,
                counts.met_unknown_member,
                "row",
                "had the key of an unknown member, which is left alone",
            ),
            (
                Code::NotExpired,
                counts.too_young_to_end,
                "absent key",
                "stayed current, since it would have ended before it started",
            ),
        ];
        for (code, count, noun, what) in warnings.into_iter().filter(|(_, count, ..)| *count > 0) {
            context.warnings.add(name, code, format!("{} {what}", names::counted(count, noun)));
        }
        Ok(())
    }
}

fn are_same(a: Cell, b: Cell, rows: &[Row]) -> bool {
    let [first, second] = [a, b].map(|cell| rows[cell.row].bytes(cell.part));
    // A part without columns has no address, and some processors take very long to compare nothing there.
    a == b || (first.is_empty() && second.is_empty()) || first == second
}

/// Whether a version has other values than the row at this position.
fn differs(version: &Version, row: usize, rows: &[Row]) -> bool {
    version.cells.iter().enumerate().skip(IDENTITY + 1).any(|(part, cell)| !are_same(*cell, Cell { row, part }, rows))
}

fn stamps(version: &Version, surrogate: Surrogate) -> Stamps {
    Stamps { surrogate, from: Some(version.from), to: Some(version.to), is_current: Some(version.to == OPEN) }
}

impl MergedTable {
    fn write(&mut self, version: &Version, surrogate: Surrogate, rows: &[Row]) {
        if version.stored.is_some_and(|stored| differs(version, stored, rows)) {
            self.changes_values.store(true, Relaxed);
        }
        let version_batches = if version.stored.is_some() { &mut self.updates } else { &mut self.inserts };
        version_batches
            .iter_mut()
            .for_each(|version_batches| version_batches.push(&version.cells, stamps(version, surrogate), rows));
    }
}
