//! The options of `scd`.

use indexmap::IndexMap;
use longshore_model::expression::Expression;
use longshore_model::limit::RowLimit;
use longshore_model::tables::{Drift, NewColumns, Place, WiderColumns};
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

/// Keeps a slowly changing dimension up to date, and passes on each row with its surrogate key. The port `versions` has
/// the whole dimension as the run leaves it.
#[derive(Deserialize, JsonSchema)]
pub struct Scd {
    /// A URL, or a name from `connections.yaml`.
    pub db: String,
    /// The dimension. It is created if it is missing.
    pub table: String,
    /// The business key.
    pub keys: Vec<String>,
    /// The column that numbers the versions. With `history_table` it numbers the keys.
    pub surrogate_key: Option<String>,
    /// New surrogate keys are drawn from this sequence. By default they go on from the greatest in the table.
    pub sequence: Option<String>,
    /// Columns whose change overwrites every version.
    #[serde(default)]
    pub type1: Vec<String>,
    /// Columns whose change starts a new version.
    #[serde(default)]
    pub type2: Vec<String>,
    /// Columns whose change moves the old value aside on the current version, each with the column that takes it.
    #[serde(default)]
    pub type3: IndexMap<String, String>,
    /// Type 4: this table has every version, and `table` has one row for each key.
    pub history_table: Option<String>,
    /// The date or timestamp from which a row holds. The default is the run's start.
    pub as_of: Option<Expression>,
    /// What becomes of a key that the input lacks.
    #[serde(default)]
    pub on_absent: OnAbsent,
    /// The job fails if it would expire more keys than this count, or this share of the current ones.
    pub max_absent: Option<RowLimit>,
    /// When an absent key ends. The default is `as_of` if that reads no column, and otherwise the run's start.
    pub expire_at: Option<Expression>,
    /// The column with a version's start. The default is `valid_from`; `none` is for a table without versions.
    pub valid_from: Option<String>,
    /// The column with a version's end. The default is `valid_to`.
    pub valid_to: Option<String>,
    /// The column that marks the current version, or `none`. The default is `is_current`.
    pub current_flag: Option<String>,
    /// The flag of the current version, and that of the others. By the column's type the default is `[true, false]`,
    /// `[1, 0]` or `[Y, N]`.
    #[serde(default)]
    pub flag_values: Vec<String>,
    /// Whether a version's end is part of it.
    #[serde(default)]
    pub intervals: Intervals,
    /// How far a closed interval ends before the next. The default is a day if `as_of` is a date, or else a second.
    pub time_step: Option<TimeStep>,
    /// The end of the current version: a date or timestamp, or `none` for NULL. The default is 9999-12-31.
    pub open_end: Option<String>,
    /// A key's first version starts at this date or timestamp, so that earlier facts find it.
    pub first_valid_from: Option<String>,
    /// The surrogate keys of rows that are left alone. The default is all below 1.
    pub unknown_members: Option<Vec<i64>>,
    /// How much of the dimension is read.
    #[serde(default)]
    pub read: Read,
    /// What becomes of input columns that the dimension lacks. By default one that is under `type1`, `type2` or `type3`
    /// fails the job, and any other is only passed on, with a warning.
    pub new_columns: Option<NewColumns>,
    /// What happens where the input declares a column wider than the dimension does. The default is `fail`.
    pub wider_columns: Option<WiderColumns>,
    /// Lets a change of a column that foreign keys refer to go on to their tables, by their ON UPDATE rules.
    #[serde(default)]
    pub cascade: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnAbsent {
    /// It stays as it is.
    #[default]
    Keep,
    /// Its current version ends.
    Expire,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Intervals {
    /// A version ends where the next starts.
    #[default]
    HalfOpen,
    /// A version ends one `time_step` before the next starts.
    Closed,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimeStep {
    Day,
    Second,
    Millisecond,
    Microsecond,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Read {
    /// Only the input's keys if they are few and nothing needs the others.
    #[default]
    Auto,
    /// Only the input's keys.
    Keys,
    /// Every row.
    All,
}

pub fn is_none(word: &str) -> bool {
    word.eq_ignore_ascii_case("none")
}

/// A column that the stage fills by itself.
#[derive(Clone)]
pub struct Owned {
    pub name: String,
    pub option: &'static str,
}

impl Scd {
    /// The one with the versions comes first. Each is with its option.
    pub fn places(&self) -> Vec<(Place, &'static str)> {
        let tables = self.history_table.iter().map(|table| (table, "history_table")).chain([(&self.table, "table")]);
        tables.map(|(table, option)| (Place { db: self.db.clone(), table: table.clone() }, option)).collect()
    }

    pub fn drift(&self) -> Drift {
        Drift { new_columns: self.new_columns, wider_columns: self.wider_columns }
    }

    /// The columns with the surrogate key, the start, the end and the flag.
    pub fn stamps(&self) -> [Option<Owned>; 4] {
        let named = |given: &Option<String>, default: &str, option| {
            let name = given.as_deref().unwrap_or(default);
            (!is_none(name)).then(|| Owned { name: name.to_owned(), option })
        };
        let key = named(&self.surrogate_key, "none", "surrogate_key");
        let from = named(&self.valid_from, "valid_from", "valid_from");
        let later = |given, default, option| from.as_ref().and(named(given, default, option));
        let to = later(&self.valid_to, "valid_to", "valid_to");
        let flag = later(&self.current_flag, "is_current", "current_flag");
        [key, from, to, flag]
    }

    /// The first option that is of no use without a start and an end.
    pub fn needs_validity(&self) -> Option<&'static str> {
        let needs = [
            (!self.type2.is_empty(), "type2"),
            (self.history_table.is_some(), "history_table"),
            (self.on_absent == OnAbsent::Expire, "on_absent"),
            (self.first_valid_from.is_some(), "first_valid_from"),
            (self.valid_from.as_deref().is_some_and(|name| !is_none(name)), "valid_from"),
            (self.valid_to.as_deref().is_some_and(|name| !is_none(name)), "valid_to"),
            (self.current_flag.as_deref().is_some_and(|name| !is_none(name)), "current_flag"),
        ];
        needs.into_iter().find_map(|(is_set, option)| is_set.then_some(option))
    }

    pub fn check(&self) -> Result<()> {
        let ([key, from, to, flag], expires) = (self.stamps(), self.on_absent == OnAbsent::Expire);
        let needs = [
            (self.sequence.is_some() && key.is_none(), "sequence", "`surrogate_key`"),
            (self.unknown_members.is_some() && key.is_none(), "unknown_members", "`surrogate_key`"),
            (self.max_absent.is_some() && !expires, "max_absent", "`on_absent: expire`"),
            (self.expire_at.is_some() && !expires, "expire_at", "`on_absent: expire`"),
            (self.time_step.is_some() && self.intervals != Intervals::Closed, "time_step", "`intervals: closed`"),
            (!self.flag_values.is_empty() && flag.is_none(), "flag_values", "a column under `current_flag`"),
            (from.is_some() && to.is_none(), "valid_to", "a column, unless `valid_from` is none too"),
            (expires && self.read == Read::Keys, "on_absent", "the whole dimension, and `read` is keys"),
        ];
        let timeless = self
            .needs_validity()
            .filter(|_| from.is_none())
            .map(|option| (true, option, "a column under `valid_from`"));
        match needs.into_iter().chain(timeless).find(|(is_unmet, ..)| *is_unmet) {
            Some((_, option, need)) => Err(Error::new(format!("`{option}` needs {need}")).at(option)),
            None if self.keys.is_empty() => {
                Err(Error::new("no key is given").help("name at least one column").at("keys"))
            }
            None => Ok(()),
        }
    }
}
