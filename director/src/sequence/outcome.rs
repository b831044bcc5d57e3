//! How a step has ended. It is stored as a checkpoint, so its fields are a stored format.

use indexmap::IndexMap;
use longshore_model::{DataType, Error};
use serde::{Deserialize, Serialize};

use crate::report::{Status, Totals};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Running,
    #[default]
    Ok,
    Warnings,
    Failed,
    Stopped,
    Skipped,
}

impl std::fmt::Display for StepStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub status: StepStatus,
    pub exit_status: i32,
    pub error: Option<String>,
    /// What `${STEP.NAME}` gives.
    pub values: IndexMap<String, Value>,
    /// That of its job.
    pub run: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Value {
    #[serde(rename = "type")]
    pub data_type: String,
    /// In the standard spelling. A checkpoint has none for a value with a secret in it.
    pub text: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StepRecord {
    /// Its name, after those of the loops that it is in, as in `each[2].load`.
    pub key: String,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(flatten)]
    pub outcome: Outcome,
    pub attempts: u32,
    pub seconds: f64,
    /// The outcome is that of an earlier run.
    pub is_restored: bool,
}

pub const OUTPUT: &str = "output";
/// A command has this value if its `output` is only the end of what it wrote.
pub const OUTPUT_IS_CUT: &str = "output_is_cut";
/// The exit status of a step that someone has stopped by itself, as a shell gives it for Ctrl-C.
pub const INTERRUPTED: i32 = 130;

impl Outcome {
    pub fn of(status: StepStatus) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn failed(exit_status: i32, error: impl std::fmt::Display) -> Self {
        Self { exit_status, error: Some(error.to_string()), ..Self::of(StepStatus::Failed) }
    }

    pub fn of_error(error: &Error) -> Self {
        Self::failed(Status::Failed as i32, error)
    }

    pub fn with(mut self, name: &str, data_type: DataType, text: impl std::fmt::Display) -> Self {
        self.values.insert(name.to_owned(), Value { data_type: data_type.to_string(), text: Some(text.to_string()) });
        self
    }

    pub fn text_of(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.text.as_deref()
    }

    /// Those of a job that has committed.
    pub fn totals(&self) -> Totals {
        let count = |name| {
            self.text_of(name)
                .filter(|_| self.run.is_some() && self.has_succeeded())
                .and_then(|own| own.parse().ok())
                .unwrap_or(0)
        };
        Totals { rows_read: count("rows_read"), rows_written: count("rows_written"), rejected: count("rejected") }
    }

    pub fn is_running(&self) -> bool {
        self.status == StepStatus::Running
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.status, StepStatus::Ok | StepStatus::Warnings)
    }

    pub fn is_unfinished(&self) -> bool {
        matches!(self.status, StepStatus::Running | StepStatus::Failed | StepStatus::Stopped)
    }

    pub fn may_have_committed(&self) -> bool {
        self.exit_status == Status::PartlyCommitted as i32
    }
}
