//! A stored watermark or counter. The fields of all types here are a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::connector::Stage;
use crate::{DataType, Error, Result};

pub const VERSION: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Watermark,
    Counter,
}

/// Version 1 lacks the fields that have a default. Its `id` is what `source_id` is now.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub id: String,
    pub kind: Kind,
    pub job: String,
    pub stage: String,
    /// What it belongs to, in words. It has no secret.
    pub source: String,
    #[serde(rename = "type")]
    pub data_type: String,
    /// In the standard format, in UTC. A record without one says that the job is meant to start afresh.
    pub value: Option<String>,
    /// A run may have published rows, and did not get to move the value.
    pub is_unsettled: bool,
    /// What that run would have moved it to, if it got so far as to know.
    pub pending: Option<String>,
    #[serde(default)]
    pub file: Option<JobFile>,
    /// Equal for the watermarks of one stage and source, whatever their targets are.
    #[serde(default)]
    pub source_id: String,
    /// That of the source's database.
    #[serde(default)]
    pub address: String,
    /// The names of the targets that a watermark belongs to, sorted.
    #[serde(default)]
    pub targets: Vec<String>,
    /// Those of the targets that are known to have had rows.
    #[serde(default)]
    pub filled: Vec<String>,
    /// Those whose greatest value in the watermark's column was the watermark itself, when the last run had committed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub level: Vec<String>,
    /// Without it, all rows up to the value count as delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recent: Option<Recent>,
    /// What goes with `pending`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending_recent: Option<Recent>,
    /// The table that has taken this counter over from the home folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobFile {
    /// Absolute, with links resolved.
    pub path: String,
    /// A hash of its text.
    pub digest: String,
}

/// The delivered rows that the next run reads again, because new ones may come among them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recent {
    /// The value from which rows are read again. It is the watermark, unless a transaction was open in the source.
    /// `None` is where the first run started.
    pub from: Option<String>,
    /// The columns that the fingerprints are made of.
    pub columns: Vec<String>,
    /// The [family](DataType::family) of each one's type.
    #[serde(default)]
    pub types: Vec<String>,
    /// The rows from `from` up to the watermark.
    pub rows: Fingerprints,
    /// The rows with NULL in the watermark's column. `None` if they were not read.
    pub nulls: Option<Fingerprints>,
    pub open_writers: Option<OpenWriters>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Overlap>,
}

/// The newest rows of the source. Those below [`Recent::from`] are read again too, since one may commit late among them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlap {
    /// The least value to read. `None` reads everything.
    pub from: Option<String>,
    pub excludes_from: bool,
    /// The [family](DataType::family) of the watermark's column.
    pub value_type: String,
    pub known_by: KnownBy,
    /// The columns that the fingerprints are made of, each with the family of its type.
    pub columns: Vec<(String, String)>,
    /// For each value, the list of its rows as [`Fingerprints`] has one.
    pub rows: BTreeMap<String, String>,
    /// Such a list of the rows that the source could not read.
    pub rejects: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KnownBy {
    Keys,
    AllColumns,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprints {
    pub count: u64,
    /// Sixteen hexadecimal digits for each row, sorted. `None` if there are too many rows to list.
    pub list: Option<String>,
}

/// The transactions that were writing to the source when it was read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenWriters {
    pub transactions: Vec<String>,
    /// The value from which rows can still come once these have ended.
    pub greatest: Option<String>,
}

impl Record {
    /// One without a value, for what `stage` keeps of `source`.
    pub fn blank(kind: Kind, id: String, source: &str, data_type: DataType, stage: &Stage) -> Self {
        let context = &stage.context;
        Self {
            version: VERSION,
            source_id: id.clone(),
            id,
            kind,
            job: context.job.clone(),
            stage: stage.name.clone(),
            source: context.parameters.mask(source),
            data_type: data_type.to_string(),
            value: None,
            is_unsettled: false,
            pending: None,
            file: context.state.file.as_ref().map(|(_, file)| file.clone()),
            address: String::new(),
            targets: Vec::new(),
            filled: Vec::new(),
            level: Vec::new(),
            recent: None,
            pending_recent: None,
            moved_to: None,
        }
    }

    /// `place` says where the text is from, for messages.
    pub fn parse(text: &[u8], place: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_slice(text).map_err(|error| unreadable(place, error))?;
        if !(1..=VERSION).contains(&version) {
            let error = unreadable(place, format!("it has format {version}, and this Longshore knows up to {VERSION}"));
            return Err(error.help("use the Longshore that wrote it, or a later one"));
        }
        let mut record: Self = serde_json::from_slice(text).map_err(|error| unreadable(place, error))?;
        if version == 1 {
            record.source_id = record.id.clone();
        }
        if record.source_id.is_empty() {
            return Err(unreadable(place, format!("it has format {version}, and lacks that format's source_id")));
        }
        Ok(record)
    }

    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string_pretty(self).map_err(Error::internal)
    }

    pub fn is_blank(&self) -> bool {
        self.value.is_none() && self.recent.is_none() && !self.is_unsettled
    }

    /// The value from which a watermark's next run reads, apart from its overlap.
    pub fn read_from(&self) -> Option<&String> {
        self.recent.as_ref().map_or(self.value.as_ref(), |recent| recent.from.as_ref())
    }

    /// Whether this is another watermark of the stage that has `other`.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.kind == Kind::Watermark && self.job == other.job && self.stage == other.stage && self.id != other.id
    }

    pub fn describe(&self) -> String {
        match self.kind {
            Kind::Watermark => format!("the watermark of {}", self.source),
            Kind::Counter => format!("the counter of {}", self.source),
        }
    }

    /// This record's name and owner, with the progress of `other`.
    pub fn with_progress_of(&self, other: Self) -> Self {
        let Self { value, is_unsettled, pending, filled, level, recent, pending_recent, .. } = other;
        Self { value, is_unsettled, pending, filled, level, recent, pending_recent, ..self.clone() }
    }

    pub fn settled_at(&self, value: Option<String>, recent: Option<Recent>) -> Self {
        Self { value, recent, is_unsettled: false, pending: None, pending_recent: None, ..self.clone() }
    }

    /// At a value that the user gives, so that nothing is known of its rows or targets.
    pub fn unchecked_at(&self, value: Option<String>) -> Self {
        Self { filled: Vec::new(), level: Vec::new(), ..self.settled_at(value, None) }
    }

    pub fn unsettled(&self, pending: Option<String>, pending_recent: Option<Recent>) -> Self {
        Self { is_unsettled: true, pending, pending_recent, ..self.clone() }
    }
}

pub(super) fn unreadable(place: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot read the state in {place}: {cause}"))
        .help("restore it, or give the value with longshore state set JOB.yaml STAGE VALUE")
}
