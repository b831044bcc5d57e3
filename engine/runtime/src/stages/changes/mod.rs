//! The stages that set two versions of the same rows against each other.

mod apply;
mod capture;
mod compare;
mod pairs;
mod unchanged;

pub use apply::ChangeApply;
pub use capture::{ChangeCapture, Difference};
pub use compare::Compare;
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

const CHANGE_CODE: &str = "change_code";

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Change {
    /// The key is in both, with equal values.
    Copy,
    /// The key is only in `after`.
    Insert,
    /// The key is only in `before`.
    Delete,
    /// The key is in both, and a value differs.
    Edit,
}

impl Change {
    const ALL: [Self; 4] = [Self::Copy, Self::Insert, Self::Delete, Self::Edit];

    fn count_name(self) -> &'static str {
        ["copies", "inserts", "deletes", "edits"][self as usize]
    }
}

/// The number that stands for each kind of change.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
struct Codes {
    /// The default is 0.
    copy: Option<i16>,
    /// The default is 1.
    insert: Option<i16>,
    /// The default is 2.
    delete: Option<i16>,
    /// The default is 3.
    edit: Option<i16>,
}

impl Codes {
    /// In the order of [`Change::ALL`].
    fn numbers(self) -> Result<[i16; 4]> {
        let all = [self.copy.unwrap_or(0), self.insert.unwrap_or(1), self.delete.unwrap_or(2), self.edit.unwrap_or(3)];
        match (1..all.len()).find(|at| all[..*at].contains(&all[*at])) {
            Some(twice) => Err(Error::new(format!("two kinds of change have the code {}", all[twice]))
                .help("give each of copy, insert, delete and edit its own")
                .at("codes")),
            None => Ok(all),
        }
    }
}
