//! The options of `lookup`.

use indexmap::IndexMap;
use longshore_job::Link;
use longshore_model::expression::Expression;
use longshore_model::parameters::Sql;
use schemars::JsonSchema;
use serde::Deserialize;

/// Adds the columns of matching rows of other links, of tables or of lookup file sets. The rows keep their order. NULL
/// matches nothing, unless `nulls_match` is set.
#[derive(Deserialize, JsonSchema)]
pub struct Lookup {
    /// They are searched in turn, and each can use the columns that those before it have added.
    pub references: Vec<ReferenceOptions>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ReferenceOptions {
    /// A link, which is held in memory.
    pub input: Option<Link>,
    /// In place of `input`: a database, which is asked for the keys as they come.
    pub db: Option<String>,
    /// In place of `input`: a lookup file set, which is searched where it lies.
    pub file: Option<String>,
    /// With `db`: the table or view.
    pub table: Option<String>,
    /// With `db`: a SELECT, in place of `table`.
    pub query: Option<Sql>,
    /// With `db`: a condition in its SQL.
    #[serde(rename = "where")]
    pub filter: Option<Sql>,
    /// With `db`: as for `read_db`.
    #[serde(default)]
    pub allow_hidden_rows: bool,
    /// For each column of the input, the column of the reference that must equal it.
    #[serde(default)]
    pub keys: IndexMap<String, String>,
    /// `true`, or the keys whose letter case does not count.
    #[serde(default)]
    pub caseless: Vec<String>,
    /// With `input`: lets a NULL in `keys` match a NULL.
    #[serde(default)]
    pub nulls_match: bool,
    /// A value that must lie between two others.
    pub range: Option<RangeOptions>,
    /// The columns to add. The default is all that are not in `keys` or `range`.
    pub columns: Option<Vec<String>>,
    /// Gives a row for each match. Otherwise the first is taken, with a warning.
    #[serde(default)]
    pub multiple: bool,
    /// A condition that a row must meet to be looked up.
    pub when: Option<Expression>,
    /// What happens to a row with no match. The default is `fail`.
    #[serde(default)]
    pub on_missing: Action,
    /// What happens to a row that does not meet `when`. The default is `fail`.
    #[serde(default)]
    pub on_unmet: Action,
    /// The values of added columns for a row that goes on without a match, in place of NULL. They are not expressions.
    #[serde(default)]
    pub defaults: IndexMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct RangeOptions {
    /// The column with the value.
    #[serde(rename = "value")]
    pub point: String,
    /// The column with the lower bound.
    pub low: String,
    /// The column with the upper bound.
    pub high: String,
    /// The side that has the two bounds; the other has the value. The default is `reference`.
    #[serde(default)]
    pub bounds: Side,
    /// Whether the value may equal the lower bound. The default is true.
    pub low_inclusive: Option<bool>,
    /// Whether it may equal the upper bound. The default is true.
    pub high_inclusive: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    #[default]
    Reference,
    Input,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// The job fails.
    #[default]
    Fail,
    /// It goes on, with NULLs or the `defaults`.
    Continue,
    /// It counts as filtered.
    Drop,
    /// It goes to the port `rejects`.
    Reject,
}
