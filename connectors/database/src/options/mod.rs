//! The options of `read_db` and `write_db`. Their doc comments are the job reference and the help of `copy`.

mod choices;
mod read;
mod write;

pub use choices::{Constraints, Duplicates, Indexes, Mode, NameCase, Part, Route, Statistics, WriteMethod};
use longshore_model::timeout::{self, Timeout};
pub use read::ReadDb;
pub use write::WriteDb;

/// A stage's options for waiting.
#[derive(Default, Clone, Copy)]
pub struct TimeoutOptions {
    pub connect: Option<Timeout>,
    pub lock: Option<Timeout>,
    pub silence: Option<Timeout>,
    pub retries: u32,
}
