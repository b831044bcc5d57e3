//! A target as watermarks and counters see it. They are checked against it, since they describe what it holds.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::watermark::Floor;
use crate::{Column, Result};

/// Where a stage puts its rows. It is known before the stage's input is.
pub struct Destination {
    pub stage: String,
    /// A table, a file's whole path, or the statements of a stage, as in "the table public.orders". No secret.
    pub name: String,
    /// The lasting address of its database, which a file lacks.
    pub address: Option<String>,
    /// Equal for all URLs of its database during one job.
    pub database: Option<String>,
    pub effect: Effect,
    /// The columns by which a keyed method finds its rows, where they are known.
    pub keys: Vec<String>,
    /// Whether one row takes the place of all that it has with those keys, which may be several.
    pub replaces_groups: bool,
    /// Whether its rows get out as they are written, as on a stream or in a table without rollback.
    pub has_no_rollback: bool,
    /// Whether any stage commits the transaction that it shares before the job's end. It is known once all are planned.
    pub commits_early: Arc<AtomicBool>,
    /// Whether the user's SQL around the load may take rows out.
    pub sql_removes_rows: bool,
    pub contents: Box<dyn Contents>,
}

/// What a run does to the rows of earlier runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// They are gone, so each run makes a delivery of its own.
    Replaces,
    /// They stay, and a row that comes a second time is there twice.
    Appends,
    /// They stay, and a row that comes a second time is found by its key.
    Merges,
    /// It only updates or deletes them.
    Changes,
    /// That is up to the user's SQL. It is given a row twice only with a `lookback`.
    Unknown,
    /// They stay, and only rejects are added. Those may well be the rows that it lacks, so it can be given all rows again.
    AppendsRejects,
}

impl Effect {
    /// Whether a row that comes a second time may count twice.
    pub fn may_append(self) -> bool {
        matches!(self, Self::Appends | Self::Unknown | Self::AppendsRejects)
    }
}

/// What a target holds before the run. Each call may ask its database, and none keeps a lock.
pub trait Contents: Send + Sync {
    fn exists(&self) -> bool;

    fn has_rows(&self) -> Result<bool>;

    /// Whether a row has a value above `floor` in the column of this name. `None` if it has no such column.
    fn has_rows_above(&self, _column: &Column, _floor: &Floor) -> Result<Option<bool>> {
        Ok(None)
    }

    /// The greatest value from `floor` on in the column of this name, in the standard format. The outer `None` means
    /// that it has no such column, or that the database cannot order it.
    fn greatest(&self, _column: &Column, _floor: Option<&Floor>) -> Result<Option<Option<String>>> {
        Ok(None)
    }

    /// Whether this is a column of numbers that [`Self::keys_from`] can ask for.
    fn has_keys_in(&self, _column: &str) -> bool {
        false
    }

    /// Whether an index answers [`Self::keys_from`], so that each run can afford to ask.
    fn is_indexed_by(&self, _column: &str) -> bool {
        false
    }

    /// The minimum and the maximum of the column's values that are not below `from`.
    fn keys_from(&self, _column: &str, _from: i64) -> Result<Option<(i64, i64)>> {
        Ok(None)
    }
}

impl Destination {
    /// Whether the rows of earlier runs are expected to be there.
    pub fn keeps_rows(&self) -> bool {
        matches!(self.effect, Effect::Appends | Effect::Merges)
    }

    /// Whether rows get out before the commit, so that a killed run may have left some.
    pub fn publishes_early(&self) -> bool {
        self.has_no_rollback || self.commits_early.load(Relaxed)
    }

    /// What a watermark knows it by. A table that keeps its rows is another table under another name, whatever that is.
    pub fn lasting_name(&self, state_database: Option<&str>) -> String {
        let name = self.stored_name(state_database);
        let is_a_delivery = self.database.is_none() || self.effect == Effect::Replaces;
        if is_a_delivery { name.replacen(&self.name, &without_dates(&self.name), 1) } else { name }
    }

    /// Whether it is a file that is replaced and has a date in its name, and so is one night's delivery.
    pub fn is_dated_file(&self) -> bool {
        let file_name = self.name.rsplit('/').next().unwrap_or_default();
        self.database.is_none() && self.effect == Effect::Replaces && without_dates(file_name) != file_name
    }

    /// The name with its database.
    pub fn full_name(&self) -> String {
        self.address.as_ref().map_or_else(|| self.name.clone(), |address| format!("{} of {address}", self.name))
    }

    /// What a record calls it. A table in the database that holds the record needs no address, so any URL of that
    /// database will do.
    pub fn stored_name(&self, state_database: Option<&str>) -> String {
        let is_beside_state = state_database.is_some() && self.database.as_deref() == state_database;
        if is_beside_state { self.name.clone() } else { self.full_name() }
    }
}

/// `name` with a `#` for each date in it, and for a time that follows one. The files of a nightly extract differ only
/// in that, and are one target to a watermark. Any other number may just as well tell two customers apart.
pub fn without_dates(name: &str) -> String {
    const DATE: &str = concat!(
        r"(?<before>^|[^0-9])(?:20[0-9]{2}[-_/.]?[01][0-9][-_/.]?[0-3][0-9]|20[0-9]{2}[-_/.][01][0-9]",
        r"|[0-3][0-9][-_/.]?[0-3][0-9][-_/.]?20[0-9]{2})(?:[-_/.T ]?[0-2][0-9](?:[-_:.]?[0-5][0-9]){1,2})?(?<after>[^0-9]|$)",
    );
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(DATE).ok());
    PATTERN
        .as_ref()
        .map_or_else(|| name.to_owned(), |pattern| pattern.replace_all(name, "${before}#${after}").into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_dates_are_left_out_of_a_name() {
        for (name, expected) in [
            ("out/orders_2026-01-31.csv", "out/orders_#.csv"),
            ("2026/01/31/orders.csv", "#/orders.csv"),
            ("orders_20260131T2359.csv", "orders_#.csv"),
            ("orders 31.01.2026.csv", "orders #.csv"),
            ("orders_2026-01", "orders_#"),
            ("customer_202601", "customer_202601"),
            ("account_9202601319", "account_9202601319"),
            ("store_7_2026-01-31_08.csv", "store_7_#_08.csv"),
            ("store_2026.csv", "store_2026.csv"),
            ("customer_100234.csv", "customer_100234.csv"),
        ] {
            assert_eq!(without_dates(name), expected);
        }
    }
}
