//! A file as watermarks and counters see it.

use std::path::PathBuf;
use std::sync::Arc;

use longshore_model::Result;
use longshore_model::connector::Stage;
use longshore_model::destination::{Contents, Destination, Effect};

use super::WriteFile;
use super::options::FileMode;
use super::place::Place;
use super::sink::STANDARD_OUTPUT;

impl WriteFile {
    pub(crate) fn destination(&self, stage: &Stage) -> Result<Destination> {
        let place = Place::of(&self.path, &stage.context).map_err(|error| error.at("path"))?;
        let (name, local) = match &place {
            Place::StandardOutput => (STANDARD_OUTPUT.to_owned(), None),
            Place::Stream(path) => (format!("the stream {}", path.display()), None),
            Place::Server(location) => (format!("the file {location}"), None),
            Place::File(path) => (format!("the file {}", path.display()), Some(path.clone())),
        };
        Ok(Destination {
            stage: stage.name.clone(),
            name,
            address: None,
            database: None,
            effect: if self.mode == FileMode::Append { Effect::Appends } else { Effect::Replaces },
            has_no_rollback: place.is_stream(),
            commits_early: Arc::default(),
            sql_removes_rows: false,
            keys: Vec::new(),
            replaces_groups: false,
            contents: Box::new(LocalFile(local)),
        })
    }
}

/// Only a file on this machine can be appended to. A stream keeps nothing that could be looked at.
struct LocalFile(Option<PathBuf>);

impl Contents for LocalFile {
    fn exists(&self) -> bool {
        self.0.as_ref().is_none_or(|path| path.exists())
    }

    /// A header by itself counts too, which errs on the safe side.
    fn has_rows(&self) -> Result<bool> {
        Ok(self.0.as_ref().is_none_or(|path| path.metadata().is_ok_and(|file| file.len() > 0)))
    }
}
