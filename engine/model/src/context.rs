//! What every stage of one run shares.

use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
pub use tokio_util::sync::CancellationToken;

use crate::expression::UserFunction;
use crate::footprint::Footprint;
use crate::messages::Warnings;
use crate::metrics::Meters;
use crate::parameters::Parameters;
use crate::secret::Secret;
use crate::state::State;
use crate::{Error, Result};

#[derive(Debug)]
pub struct Context {
    /// The job's name.
    pub job: String,
    /// Where relative paths start. Empty for the working folder.
    pub folder: PathBuf,
    /// Where state that outlives a run is kept. It may not exist yet.
    pub home: Option<PathBuf>,
    pub state: State,
    pub started_at: DateTime<Utc>,
    pub zone: Tz,
    pub parameters: Parameters,
    pub functions: IndexMap<String, UserFunction>,
    pub connections: IndexMap<String, NamedConnection>,
    /// The files that the run reads and writes. Whatever opens one that the user named adds it here.
    pub files: Footprint,
    pub limits: Limits,
    /// Where temporary files go.
    pub spill_folder: PathBuf,
    /// Fires when the job is stopped, or when any stage fails.
    pub cancel: CancellationToken,
    /// Fires only when the job is stopped from outside, and then fires `cancel` too. Putting things back after a
    /// failure heeds this one.
    pub stop: CancellationToken,
    pub warnings: Warnings,
    pub meters: Meters,
}

impl Context {
    /// A job in the working folder, in UTC, with no parameters or named connections.
    pub fn new(limits: Limits) -> Self {
        let stop = CancellationToken::new();
        Self {
            job: String::new(),
            folder: PathBuf::new(),
            home: None,
            state: State::default(),
            started_at: Utc::now(),
            zone: Tz::UTC,
            parameters: Parameters::default(),
            functions: IndexMap::new(),
            connections: IndexMap::new(),
            files: Footprint::default(),
            limits,
            spill_folder: std::env::temp_dir(),
            cancel: stop.child_token(),
            stop,
            warnings: Warnings::default(),
            meters: Meters::default(),
        }
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.join(path)
    }

    pub fn spill_error(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(format!("cannot keep rows in {}: {cause}", self.spill_folder.display()))
            .help("give --spill-dir a folder on a disk with more room")
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }
}

pub const SPILL_PREFIX: &str = "longshore-";

/// How the names of a process's files in the spill folder start, so that those of a killed run can be found.
pub fn spill_prefix(process: u32) -> String {
    format!("{SPILL_PREFIX}{process}-")
}

/// An entry of `connections.yaml`.
#[derive(Debug, Clone)]
pub struct NamedConnection {
    pub url: Secret,
    pub password_env: Option<String>,
    /// The folder of the file that names it, where a relative path in the URL starts.
    pub folder: PathBuf,
}

/// The memory budget, divided up.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub partitions: usize,
    pub memory: usize,
    /// A batch ends at this many rows, or with the row that takes it past `batch_bytes`.
    pub batch_rows: usize,
    pub batch_bytes: usize,
    /// The largest single row.
    pub row_bytes: usize,
    /// What a partition of a stage may make before its turn has come. It is 0 unless the budget is ample.
    pub read_ahead_bytes: usize,
}

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

impl Limits {
    pub const DEFAULT_BATCH_ROWS: usize = 16_384;
    pub const MAX_ROW_BYTES: usize = 64 * MIB;

    pub fn new(memory: usize, partitions: usize, stages: usize, batch_rows: Option<usize>) -> Self {
        // Each partition of a stage holds a few batches in its queue and in its hands, in two forms. This leaves the
        // larger part of the budget to spools, sorts and buffers.
        const SHARES_PER_PARTITION_OF_A_STAGE: usize = 32;
        let shares = SHARES_PER_PARTITION_OF_A_STAGE * partitions.max(1) * stages.max(1);
        Self {
            partitions: partitions.max(1),
            memory,
            batch_rows: batch_rows.unwrap_or(usize::MAX).clamp(1, Self::DEFAULT_BATCH_ROWS),
            batch_bytes: (memory / shares).clamp(4 * KIB, MIB),
            read_ahead_bytes: if memory / shares < MIB { 0 } else { (memory / shares * 4).min(32 * MIB) },
            row_bytes: (memory / 16).min(Self::MAX_ROW_BYTES),
        }
    }

    /// The most that one stage keeps in a buffer of its own, such as a row group or rows not yet acknowledged.
    pub fn buffer_bytes(&self) -> usize {
        (self.batch_bytes * self.partitions * 8).min(32 * MIB)
    }

    /// The error for a row past [`Self::row_bytes`]. `row` says which, as in "in.csv:7: the record".
    pub fn row_too_large(&self, row: impl std::fmt::Display) -> Error {
        let error = Error::new(format!("{row} is larger than the limit of {} KiB", self.row_bytes / KIB));
        if self.row_bytes < Self::MAX_ROW_BYTES {
            error.help("a row may take a sixteenth of the memory budget, up to 64 MiB: raise --memory")
        } else {
            error.help("no row may be larger than 64 MiB")
        }
    }
}
