//! The values that the options of `write_db` choose among.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::driver::Change;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WriteMethod {
    /// The database's bulk path.
    #[default]
    Load,
    /// INSERT statements, many rows to each.
    Insert,
    /// Inserts the first row of each key that the table lacks, and skips the others.
    InsertNew,
    /// Updates the rows of each key. A key that the table lacks is a reject.
    Update,
    /// Updates the rows of each key, or inserts the row. What has not changed is not written again.
    Upsert,
    /// Makes the table equal to the input: upserts, and deletes the rows whose keys the input lacks.
    Sync,
    /// Deletes the rows of each key. Keys that the table lacks are counted.
    Delete,
    /// Deletes the rows of all the keys, and then loads.
    DeleteInsert,
    /// Runs `sql` or `sql_file` for each row, an array of rows at a time.
    Sql,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Creates the table if it is missing, and otherwise appends.
    #[default]
    Auto,
    /// The table must exist.
    Append,
    /// The table must not exist.
    Create,
    /// Drops the table and creates it anew. Keeps its grants, and never cascades.
    Replace,
    /// Empties the table by TRUNCATE.
    Truncate,
    /// Empties the table by DELETE.
    Clear,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NameCase {
    /// As in `table` and in the input.
    #[default]
    Keep,
    /// In lower case, so that SQL needs no quotes for them.
    Lower,
}

impl NameCase {
    pub fn apply(self, name: &str) -> String {
        if self == Self::Lower { name.to_lowercase() } else { name.to_owned() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Duplicates {
    /// The last row of a key is written, and the others are counted.
    #[default]
    Last,
    /// The first row of a key is written, and the others are counted.
    First,
    /// The first row of a key is written, and the others are rejects.
    Reject,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// The faster of the two, by the size of the input and what the catalog says of the table.
    #[default]
    Auto,
    /// One connection writes to the table.
    Direct,
    /// Several connections fill a staging table, and the job's transaction publishes it.
    Staged,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Indexes {
    /// They are built after the rows where a staging table can take the table's place, and otherwise maintained.
    #[default]
    Auto,
    /// The database keeps them up to date, row by row.
    Maintain,
    /// They are switched off before the load and built again after it, which is faster for a large load.
    Rebuild,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Constraints {
    /// A row that breaks one is a reject. They are checked after the rows where a staging table can take the table's
    /// place, and otherwise row by row.
    #[default]
    Auto,
    /// Each row is checked as it is written, and one that breaks a constraint is a reject.
    Keep,
    /// They are switched off before the load, and all rows are checked after it. One that breaks them fails the job.
    Disable,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Statistics {
    /// They are left to the database.
    #[default]
    Keep,
    /// They are gathered anew.
    Gather,
}

/// Something that a table has besides its columns and its primary key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Indexes,
    ForeignKeys,
    Checks,
    Defaults,
    Identity,
    Comments,
    All,
}

impl WriteMethod {
    /// What it does by key.
    pub(crate) fn change(self) -> Option<Change> {
        match self {
            Self::Load | Self::Insert | Self::Sql => None,
            Self::InsertNew => Some(Change::InsertNew),
            Self::Update => Some(Change::Update),
            Self::Upsert | Self::Sync => Some(Change::Upsert),
            Self::Delete | Self::DeleteInsert => Some(Change::Delete),
        }
    }

    /// Whether it inserts the input's columns, so that a table can be made from them.
    pub(crate) fn inserts(self) -> bool {
        !matches!(self, Self::Update | Self::Delete | Self::Sql)
    }

    /// Whether it stores the input's columns in the table's.
    pub(crate) fn writes_columns(self) -> bool {
        !matches!(self, Self::Delete | Self::Sql)
    }

    /// Whether it sets the columns of rows that exist.
    pub(crate) fn updates(self) -> bool {
        matches!(self, Self::Update | Self::Upsert | Self::Sync)
    }
}
