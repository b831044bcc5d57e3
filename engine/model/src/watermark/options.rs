//! The option `incremental`.

use schemars::JsonSchema;
use serde::Deserialize;

/// Reads only the rows that have come since the last run that committed.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Incremental {
    /// A column whose value grows with each new or changed row. A run reads the rows from its greatest value so far,
    /// and leaves out those that it has delivered.
    pub column: String,
    /// The first run reads only the rows above this value. By default it reads all.
    pub initial: Option<String>,
    /// Reads again from this far below the watermark, in place of the newest 10,000 rows: a number, or a time such as
    /// `30s`, `10m`, `2h` or `3d`. The rows must go to keyed methods.
    pub lookback: Option<String>,
    /// The columns that identify a row, by which a new row at the watermark is told from a changed one. The default is
    /// the table's primary key.
    #[serde(default)]
    pub keys: Vec<String>,
    /// What becomes of the targets between runs.
    #[serde(default)]
    pub targets: Targets,
    /// The order in which a column of text grows. The default is by code point, and fails the job where the column's
    /// collation disagrees.
    pub order: Option<TextOrder>,
    /// Lets the watermark move to a date after tomorrow.
    #[serde(default)]
    pub allow_future: bool,
    /// Lets the source's greatest value fall below the watermark, as when its newest rows are deleted or leave its query.
    #[serde(default)]
    pub allow_decrease: bool,
    /// With `true`, only the first run reads rows with NULL in the column, and a later one arrives when it gets a value.
    /// With `false` it arrives at once, and again if it gets a value. That is the default, except that a job which
    /// appends fails at such a row until it says which.
    pub skip_nulls: Option<bool>,
}

impl Incremental {
    pub fn skips_nulls(&self) -> bool {
        self.skip_nulls == Some(true)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Targets {
    /// They keep their rows. The job is refused if it finds one of them gone, empty, or at another value than it left.
    #[default]
    Kept,
    /// They keep their rows, and other jobs or sources add to them too.
    Shared,
    /// Something else takes their rows away, as from a queue.
    Consumed,
    /// Their names change from run to run, so one watermark serves whatever the job writes to.
    Varying,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TextOrder {
    /// Upper case comes before lower case.
    CodePoint,
    /// Letter case is ignored.
    Caseless,
}
