//! What the rows of one key do to its versions. Nothing here knows of tables, types or batches.

use std::collections::VecDeque;

/// The end of the current version. Every interval here is half-open.
pub const OPEN: i64 = i64::MAX;

/// A row's columns fall into parts, by what a change in them does. This one has the key, and the table's columns that
/// the input lacks.
pub const IDENTITY: usize = 0;
pub const TYPE_2: usize = 1;
/// The columns in no list.
pub const CARRIED: usize = 2;
pub const TYPE_1: usize = 3;
/// From here on, each type 3 column is a part, and its previous value the next. In an input row that is NULL.
pub const TYPE_3: usize = 4;

/// One part of one of the key's rows, which may be stored or in the input.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cell {
    pub row: usize,
    pub part: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Version {
    /// `None` for a new one.
    pub stored: Option<usize>,
    pub from: i64,
    pub to: i64,
    /// Where each part's values are.
    pub cells: Vec<Cell>,
}

pub struct Rules {
    pub parts: usize,
    /// The parts whose change starts a version.
    pub versioned: Vec<usize>,
    pub first_from: Option<i64>,
    /// Set if absent keys expire.
    pub expire_at: Option<i64>,
    /// Whether a version can end where it starts.
    pub has_empty_intervals: bool,
}

impl Rules {
    pub fn version(&self, row: usize, from: i64, to: i64) -> Version {
        Version { stored: None, from, to, cells: (0..self.parts).map(|part| Cell { row, part }).collect() }
    }

    /// `stored` is in order. `rows` is not empty, and has each row with its time; the times ascend strictly.
    pub fn merge(
        &self,
        stored: Vec<Version>,
        rows: &[(i64, usize)],
        same: impl Fn(Cell, Cell) -> bool,
    ) -> Vec<Version> {
        let latest_type_1 = stored.last().map(|latest| latest.cells[TYPE_1]);
        let mut line = Timeline { rules: self, same, past: Vec::with_capacity(stored.len() + 1), later: stored.into() };
        rows.iter().for_each(|(time, row)| line.observe(*time, *row));
        let Some(&(_, row)) = rows.last() else { return line.later.into() };
        // A full extract has the key, so it is alive, however old its row says that it is.
        let end = line.later.back().or(line.past.last()).map_or(OPEN, |latest| latest.to);
        if let Some(now) = self.expire_at.filter(|now| *now >= end) {
            line.observe(now, row);
        }
        let kept_type_1 = latest_type_1.filter(|_| !line.later.is_empty());
        line.past.extend(line.later);
        for version in line.past.iter_mut().filter(|version| kept_type_1.is_none() || version.stored.is_none()) {
            version.cells[TYPE_1] = kept_type_1.unwrap_or(Cell { row, part: TYPE_1 });
        }
        line.past
    }

    /// Ends the current version of an absent key. False if that would end it before its start.
    pub fn expire(&self, current: &mut Version, now: i64) -> bool {
        let can_end = now > current.from || (now == current.from && self.has_empty_intervals);
        current.to = if can_end { now } else { current.to };
        can_end
    }
}

/// The position of the version that holds at `time`, or else of the nearest.
pub fn version_at(versions: &[Version], time: i64) -> usize {
    versions.partition_point(|version| version.from <= time).saturating_sub(1)
}

struct Timeline<'a, F> {
    rules: &'a Rules,
    same: F,
    /// The versions that start no later than the last row observed.
    past: Vec<Version>,
    later: VecDeque<Version>,
}

impl<F: Fn(Cell, Cell) -> bool> Timeline<'_, F> {
    fn observe(&mut self, time: i64, row: usize) {
        let Self { rules, same, past, later } = self;
        past.extend(later.drain(..later.partition_point(|version| version.from <= time)));
        let is_late = !later.is_empty();
        let next = later.front().map_or(OPEN, |next| next.from);
        let Some((last, earlier)) = past.split_last_mut() else {
            match (is_late, rules.first_from) {
                (false, Some(first)) => past.push(rules.version(row, first.min(time), OPEN)),
                (true, _) if rules.versioned.is_empty() => {}
                _ => past.push(rules.version(row, time, next)),
            }
            return;
        };
        let differs = |version: &Version, part| !same(version.cells[part], Cell { row, part });
        let shifted = |before: &Version, part| match differs(before, part) {
            true => [Cell { row, part }, before.cells[part]],
            false => [before.cells[part], before.cells[part + 1]],
        };
        let type_3 = (TYPE_3..rules.parts).step_by(2);

        if time == last.from {
            [TYPE_2, CARRIED].into_iter().for_each(|part| last.cells[part] = Cell { row, part });
            last.to = if last.to == time { next } else { last.to };
            for part in type_3.filter(|part| !is_late || rules.versioned.contains(part)) {
                if differs(last, part) {
                    let first = [Cell { row, part }, Cell { row, part: part + 1 }];
                    last.cells[part..part + 2]
                        .copy_from_slice(&earlier.last().map_or(first, |before| shifted(before, part)));
                }
            }
        } else if time > last.to || rules.versioned.iter().any(|part| differs(last, *part)) {
            let to = if time < last.to { std::mem::replace(&mut last.to, time) } else { next };
            let mut new = rules.version(row, time, to);
            type_3.for_each(|part| new.cells[part..part + 2].copy_from_slice(&shifted(last, part)));
            past.push(new);
        } else {
            last.to = if last.to == time { next } else { last.to };
            for part in type_3.filter(|_| !is_late) {
                let cells = shifted(last, part);
                last.cells[part..part + 2].copy_from_slice(&cells);
            }
        }
    }
}
