//! A translation is checked as its file will be, so that none is called whole and then refused.

use std::fs;
use std::path::Path;

use longshore_job::Arguments;
use longshore_model::{Error, Result};
use tempfile::TempDir;

use crate::draft::{Gap, Parameters};
use crate::yaml::Map;

/// Checks the options of a job or a sequence, given its text and values for its parameters. What a sequence runs
/// lies beside the path.
pub type Verifier = fn(&Path, &str, &Arguments) -> Result<()>;

pub struct Checker {
    verify: Verifier,
    /// Where a sequence finds what it runs.
    folder: TempDir,
}

fn no_room(error: std::io::Error) -> Error {
    Error::new(format!("cannot write a temporary file: {error}")).help("set TMPDIR to a folder with room")
}

impl Checker {
    pub fn new(verify: Verifier) -> Result<Self> {
        Ok(Self { verify, folder: TempDir::new().map_err(no_room)? })
    }

    /// Sequences will see only the parameters of `file`, so that its marks do not hide their own mistakes.
    pub fn add_stand_in(&self, file: &str, parameters: &Parameters) -> Result<()> {
        let steps = Map::default().with("nothing", Map::of_type("sequencer"));
        let text = Map::block().with("params", parameters.declarations()).with("steps", steps).document(&[]);
        fs::write(self.folder.path().join(file), text).map_err(no_room)
    }

    pub fn refusal(&self, file: &str, text: &str, parameters: &Parameters) -> Option<Gap> {
        let path = self.folder.path().join(file);
        let refusal = |sample| (self.verify)(&path, text, &parameters.samples(sample)).err();
        let first = refusal("1")?;
        // One that changes with the made-up values is about those.
        let error = refusal("2").filter(|second| second.message() == first.message())?;
        // A place in a stand-in would mislead.
        let placed = error.message().strip_prefix(&*self.folder.path().to_string_lossy());
        let cause = placed.and_then(|own| own.split_once(": ")).map_or(error.message(), |(_, cause)| cause);
        let stage = error.stage().map(|stage| format!("{stage}: ")).unwrap_or_default();
        Some(Gap::new("a translation that is refused", format!("{stage}{cause}")))
    }
}
