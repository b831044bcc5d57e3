//! Finding the keys whose stored rows are broken.

use longshore_model::text::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND};
use longshore_model::{Error, Result, names};

use super::history::OPEN;
use super::layout::{FROM, Layout, SURROGATE, TO};
use super::rows::{Row, Stamped};

const FIX: &str = "fix these rows";
const MOST_SHOWN: usize = 10;

/// A complaint that goes on from the key, and the remedy.
type Flaw = (String, String);

pub struct IntegrityCheck {
    table: String,
    has_flag: bool,
    /// Otherwise a row is found by its key and start.
    is_found_by_surrogate: bool,
    /// An end beyond it is meant to be open.
    horizon: i64,
    count: u64,
    shown: Vec<Flaw>,
    /// Versions that follow another at once, and those that follow a day or a second later.
    joins: [u64; 2],
}

impl IntegrityCheck {
    pub fn new(table: String, has_flag: bool, is_found_by_surrogate: bool, now: i64) -> Self {
        let (horizon, (count, shown, joins)) = (now + 50 * 365 * MICROS_PER_DAY, Default::default());
        Self { table, has_flag, is_found_by_surrogate, horizon, count, shown, joins }
    }

    /// `rows` are one key's, by their start and end.
    pub fn check(&mut self, rows: &[Row], layout: &Layout) -> Result<()> {
        if let Some((complaint, remedy)) = self.flaw(rows, layout)? {
            self.count += 1;
            if self.shown.len() < MOST_SHOWN {
                self.shown.push((format!("{} {complaint}", rows[0].describe_key(layout)?), remedy));
            }
        }
        Ok(())
    }

    /// The same for a key that is not looked at again if it is sound. One that is broken has yet to be checked.
    pub fn passes(&mut self, rows: &[impl Stamped], layout: &Layout) -> Result<bool> {
        Ok(self.flaw(rows, layout)?.is_none())
    }

    fn flaw(&mut self, rows: &[impl Stamped], layout: &Layout) -> Result<Option<Flaw>> {
        let validity = &layout.validity;
        let mut before = None;
        let flaw = |complaint: String, remedy: &str| Ok(Some((complaint, remedy.to_owned())));
        let current = rows.iter().filter(|row| row.flag().unwrap_or(row.stamp(TO) == Some(OPEN))).count();
        if current > 1 {
            return flaw(format!("has {current} current rows"), FIX);
        }
        for row in rows {
            let (from, to) = match (row.stamp(FROM), row.stamp(TO)) {
                (Some(from), Some(to)) => (from, to),
                (None, _) => return flaw("has a version with no start".into(), FIX),
                (_, None) => {
                    return flaw(
                        "has a version with no end".into(),
                        "if NULL marks the current one, set `open_end: none`",
                    );
                }
            };
            let start = || validity.spell(from);
            if to != OPEN && (row.flag() == Some(true) || to > self.horizon) {
                let end = validity.spell(to - validity.step)?;
                return flaw(
                    format!("has a current version that ends at {end}"),
                    &format!("if that is how they end, set `open_end: {end}`"),
                );
            }
            match before.replace((from, to)) {
                _ if self.is_found_by_surrogate && row.stamp(SURROGATE).is_none() => {
                    return flaw("has a row with no surrogate key".into(), FIX);
                }
                _ if self.has_flag && row.flag().is_none() => {
                    return flaw("has a flag of neither value".into(), "set `flag_values`");
                }
                _ if to == OPEN && row.flag() == Some(false) => {
                    return flaw(format!("has an open version from {} that is not flagged as current", start()?), FIX);
                }
                _ if to < from => {
                    return flaw(format!("has a version from {} that ends before it starts", start()?), FIX);
                }
                Some((earlier, end)) if end > from || (earlier == from && !self.is_found_by_surrogate) => {
                    let remedy =
                        if validity.step > 0 { "fix these rows, or check `intervals` and `time_step`" } else { FIX };
                    return flaw(
                        format!("has versions from {} and {} that overlap", validity.spell(earlier)?, start()?),
                        remedy,
                    );
                }
                Some((_, end)) if end == from => self.joins[0] += 1,
                Some((_, end)) if [MICROS_PER_SECOND, MICROS_PER_DAY].contains(&(from - end)) => self.joins[1] += 1,
                _ => {}
            }
        }
        if self.is_found_by_surrogate && rows.len() > 1 {
            let mut keys: Vec<_> = rows.iter().map(|row| row.stamp(SURROGATE)).collect();
            keys.sort_unstable();
            if keys.windows(2).any(|pair| pair[0] == pair[1]) {
                return flaw("has two versions with one surrogate key".into(), FIX);
            }
        }
        Ok(None)
    }

    pub fn is_broken(&self) -> bool {
        self.count > 0
    }

    /// A warning, where the table looks as if its intervals were closed.
    pub fn conclude(&self, layout: &Layout) -> Result<Option<String>> {
        let Some((_, remedy)) = self.shown.first() else {
            let looks_closed = layout.validity.step == 0 && self.joins[0] == 0 && self.joins[1] > 1;
            return Ok(looks_closed.then(|| {
                format!(
                    "the versions in {} end just before the next starts; if that is its rule, set `intervals: closed`",
                    self.table
                )
            }));
        };
        let lines: String = self.shown.iter().map(|(complaint, _)| format!("\n  {complaint}")).collect();
        let more = if self.count > MOST_SHOWN as u64 {
            format!(", of which these are the first {MOST_SHOWN}")
        } else {
            String::new()
        };
        Err(Error::new(format!("{} is broken for {}{more}:{lines}", self.table, names::counted(self.count, "key")))
            .help(remedy))
    }
}
