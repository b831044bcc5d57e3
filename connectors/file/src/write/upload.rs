//! A file on a server: written here, uploaded aside once it is whole, and published at the commit.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;

use longshore_model::connector::Fact;
use longshore_model::context::Context;
use longshore_model::{Error, Result};
use longshore_remote::{Location, Staged};

use super::options::FileMode;
use super::sink::{Sink, not_open};

pub struct Upload {
    location: Location,
    replaces: bool,
    context: Arc<Context>,
    file: Option<File>,
    staged: Option<Staged>,
}

impl Upload {
    /// Logs in, so that a wrong password or host key is found before any data moves.
    pub fn plan(location: Location, mode: FileMode, context: &Arc<Context>) -> Result<Self> {
        if mode == FileMode::Append {
            return Err(Error::new("rows cannot be appended to a file on a server")
                .help("write a new file beside it")
                .at("mode"));
        }
        let replaces = mode == FileMode::Replace;
        location
            .connect(context)
            .and_then(|mut server| server.check_target(&location, replaces))
            .map_err(|error| error.at("path"))?;
        Ok(Self { location, replaces, context: context.clone(), file: None, staged: None })
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .as_mut()
            .ok_or_else(not_open)?
            .write(bytes)
            .map_err(|error| io::Error::other(self.context.spill_error(error)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Upload {
    fn explain(&self) -> Fact {
        let mode = if self.replaces { "replace" } else { "create" };
        ("mode", format!("{mode}: written to the spill folder, uploaded aside, and published at the commit"))
    }

    fn open(&mut self) -> io::Result<()> {
        let file = tempfile::tempfile_in(&self.context.spill_folder)
            .map_err(|error| io::Error::other(self.context.spill_error(error)))?;
        self.file = Some(file);
        Ok(())
    }

    fn prepare(&mut self) -> io::Result<()> {
        let mut file = self.file.take().ok_or_else(not_open)?;
        file.rewind()?;
        let staged = self.staged.insert(Staged::new(&self.location, self.replaces, &self.context));
        staged.upload(file).map_err(io::Error::other)
    }

    fn commit(&mut self) -> io::Result<()> {
        self.staged.as_mut().ok_or_else(not_open)?.publish().map_err(io::Error::other)
    }

    fn roll_back(&mut self) -> bool {
        self.file = None;
        self.staged.take().is_some_and(Staged::discard)
    }
}
