//! The options of `read_db` and `write_db`. Their doc comments are the job reference and the help of `copy`.

mod read;
mod write;

use longshore_model::timeout::{self, Timeout};
pub use read::ReadDb;
pub use write::{Constraints, Duplicates, Indexes, Mode, NameCase, Route, Statistics, WriteDb, WriteMethod};

/// A stage's options for waiting.
#[derive(Default, Clone, Copy)]
pub struct TimeoutOptions {
    pub connect: Option<Timeout>,
    pub lock: Option<Timeout>,
    pub silence: Option<Timeout>,
    pub retries: u32,
}
