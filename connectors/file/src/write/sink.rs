//! Where the bytes go, shared by the stage that writes them and the commit that publishes them.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use longshore_model::connector::{CommitFailure, CommitPhase, Fact, Transaction};
use longshore_model::{Error, Result};
use parking_lot::{Mutex, MutexGuard};

/// Opened, written, prepared and committed in that order. It may be rolled back at any point before.
pub trait Sink: Write + Send {
    fn explain(&self) -> Fact;

    fn open(&mut self) -> io::Result<()>;

    fn companion(&mut self, _name: &str) -> io::Result<File> {
        Err(not_open())
    }

    /// A companion that another machine writes. Returns the name that it has until the commit.
    fn shared_companion(&mut self, _name: &str) -> io::Result<String> {
        Err(not_open())
    }

    fn prepare(&mut self) -> io::Result<()>;

    fn commit(&mut self) -> io::Result<()>;

    /// Discards what has not been published, and tells whether anything has been.
    fn roll_back(&mut self) -> bool;
}

#[derive(Clone)]
pub struct Destination {
    name: String,
    sink: Arc<Mutex<Box<dyn Sink>>>,
}

impl Destination {
    pub fn new(name: &str, sink: impl Sink + 'static) -> Self {
        Self { name: name.to_owned(), sink: Arc::new(Mutex::new(Box::new(sink))) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn sink(&self) -> MutexGuard<'_, Box<dyn Sink>> {
        self.sink.lock()
    }
}

impl Transaction for Destination {
    fn describe(&self) -> String {
        if self.name == STANDARD_OUTPUT { self.name.clone() } else { format!("file {}", self.name) }
    }

    fn phase(&self) -> CommitPhase {
        CommitPhase::File
    }

    fn prepare(&mut self) -> Result<()> {
        self.sink().prepare().map_err(|error| cannot_write(&self.name, error))
    }

    fn commit(&mut self) -> Result<(), CommitFailure> {
        let mut sink = self.sink();
        sink.commit().map_err(|error| {
            let error = cannot_write(&self.name, error);
            if sink.roll_back() { CommitFailure::Unknown(error) } else { CommitFailure::NotCommitted(error) }
        })
    }

    fn roll_back(&mut self) -> Option<String> {
        self.sink().roll_back().then(|| format!("some rows were already written to {}", self.name))
    }
}

pub const STANDARD_OUTPUT: &str = "standard output";

pub fn not_open() -> io::Error {
    io::Error::other(Error::internal("an output is used while it is not open"))
}

/// An error of ours that has come through `io::Write` keeps its help.
pub fn cannot_write(name: &str, error: io::Error) -> Error {
    let error = error.downcast::<Error>().unwrap_or_else(|error| {
        let help = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "the disk is full: make room, or write to another",
            ErrorKind::FileTooLarge => "the disk or `ulimit -f` allows no larger file: raise the limit, or compress it",
            ErrorKind::BrokenPipe => "the program that reads it ended before the last row",
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                "both the file and its folder must be writable: change their permissions, or `path`"
            }
            _ => return Error::new(error),
        };
        Error::new(error).help(help)
    });
    if error.is_cancelled() { error } else { error.context(format!("cannot write {name}")) }
}
