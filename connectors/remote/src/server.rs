//! A connection to a server, whatever its protocol.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use longshore_model::context::{CancellationToken, Context};
use longshore_model::metrics::{self, Activity};
use longshore_model::{Error, Result};

use crate::location::{Account, Location, Protocol};
use crate::{ftp, s3, sftp};

/// What a server tells of a file, by which a change to it shows.
#[derive(Debug, PartialEq)]
pub struct Stamp {
    pub size: Option<u64>,
    /// The time of its last change, or its ETag.
    pub version: Option<String>,
}

/// Paths are the server's own.
pub trait Session: Send {
    /// The names of the files in a folder, which is empty or ends with a slash. Those that do not start with `start` may
    /// be left out. A folder that is not there has none.
    fn list(&mut self, folder: &str, start: &str) -> Result<Vec<String>>;

    /// `None` if it is not a file.
    fn stamp(&mut self, path: &str) -> Result<Option<Stamp>>;

    /// Whether a target's name is known to be in use.
    fn is_taken(&mut self, path: &str) -> Result<bool> {
        Ok(self.stamp(path)?.is_some())
    }

    /// Whether the server still answers on this connection.
    fn is_open(&mut self) -> bool;

    fn download(&mut self, path: &str, to: &mut dyn Write) -> Result<()>;

    /// Sets `aside` as soon as there is something to discard. Gives the receipts that publishing needs.
    fn upload(&mut self, path: &str, from: &mut Cancellable<&File>, aside: &OnceLock<String>) -> Result<Vec<String>>;

    fn publish(&mut self, aside: &str, receipts: &[String], path: &str, replaces: bool) -> Result<(), Unpublished>;

    fn discard(&mut self, aside: &str, path: &str) -> Result<()>;
}

pub enum Unpublished {
    /// All is as it was.
    Refused(Error),
    Unknown(Error),
}

/// A transfer that ends when the job is stopped.
pub struct Cancellable<T>(pub T, pub CancellationToken);

impl<T> Cancellable<T> {
    fn inner(&mut self) -> io::Result<&mut T> {
        if self.1.is_cancelled() { Err(io::Error::other(Error::cancelled())) } else { Ok(&mut self.0) }
    }
}

impl Cancellable<&File> {
    pub fn size(&self) -> Result<u64> {
        Ok(self.0.metadata().map_err(Error::new)?.len())
    }
}

impl<T: Read> Read for Cancellable<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner()?.read(buffer)
    }
}

impl<T: Write> Write for Cancellable<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Leaves `work` behind if it is still waiting for the server when `grace` has passed since `stop` fired.
pub fn unless_stopped<T: Send + 'static>(
    stop: &CancellationToken,
    grace: Duration,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(work()).is_ok()).map_err(Error::new)?;
    let _waiting = metrics::doing(Activity::Server);
    let mut stopped_at = None;
    loop {
        match outcome.recv_timeout(Duration::from_millis(100)) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Disconnected) => return Err(Error::internal("a thread panicked")),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if stop.is_cancelled() && stopped_at.get_or_insert_with(Instant::now).elapsed() >= grace {
            return Err(Error::cancelled());
        }
    }
}

/// The error for a time-out, whichever library has noticed it.
pub fn silence() -> Error {
    Error::new("the server has been silent for too long")
        .help("check the server and the network, or add a longer ?silence_timeout=5m to the URL")
}

/// A socket's own time-out comes as "resource temporarily unavailable".
pub fn is_time_out(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock)
}

pub fn socket(address: impl ToSocketAddrs, timeout: Duration) -> io::Result<TcpStream> {
    let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in address.to_socket_addrs()? {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = connected?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}

pub fn log_in(account: &Account) -> Result<Box<dyn Session>> {
    match account.protocol {
        Protocol::Ftp | Protocol::Ftps => ftp::log_in(account),
        Protocol::Sftp => sftp::log_in(account),
        Protocol::S3 => s3::log_in(account),
    }
}

pub struct Server {
    session: Box<dyn Session>,
    cancel: CancellationToken,
}

impl Location {
    pub fn connect(&self, context: &Context) -> Result<Server> {
        let session = log_in(&self.account).map_err(|error| error.context(format!("cannot reach {self}")))?;
        Ok(Server { session, cancel: context.cancel.clone() })
    }
}

impl Server {
    fn failed(&self, error: Error, what: String) -> Error {
        if self.cancel.is_cancelled() { Error::cancelled() } else { error.context(what) }
    }

    /// The file, or those that its name matches as a glob, in order.
    pub fn find(&mut self, location: &Location) -> Result<Vec<Location>> {
        let (folder, name) = location.folder_and_name();
        if folder.contains('*') {
            return Err(Error::new(format!("{location} has a glob in a folder's name"))
                .help("on a server, only the file's name can be one"));
        }
        let found = match name.find(['*', '?', '[']) {
            None => self.session.stamp(&location.on_server()).map(|file| Vec::from_iter(file.map(|_| name.to_owned()))),
            Some(first) => self.session.list(&location.beside("").on_server(), &name[..first]),
        };
        let mut names = found.map_err(|error| self.failed(error, format!("cannot look for {location}")))?;
        if names.iter().any(|candidate| candidate == name) {
            return Ok(vec![location.clone()]);
        }
        let glob = glob::Pattern::new(name)
            .map_err(|error| Error::new(format!("{location} is neither a file nor a glob: {}", error.msg)))?;
        // A star does not match hidden files, such as those that are still being uploaded.
        let rules = glob::MatchOptions {
            require_literal_leading_dot: true,
            require_literal_separator: true,
            ..glob::MatchOptions::new()
        };
        names.retain(|name| glob.matches_with(name, rules));
        names.sort();
        Ok(names.iter().map(|name| location.beside(name)).collect())
    }

    /// `to` is empty. Gives the size.
    pub fn download(&mut self, location: &Location, to: &mut File) -> Result<u64> {
        const REMEDY: &str = "run the job again when the file is complete";
        let path = location.on_server();
        let mut download = || {
            let before = self.session.stamp(&path)?;
            self.session.download(&path, &mut Cancellable(&*to, self.cancel.clone()))?;
            let size = to.metadata().map_err(Error::new)?.len();
            // Some servers remove a file once it has been fetched, which is no change to what came.
            if self.session.stamp(&path)?.is_some_and(|after| before.as_ref() != Some(&after)) {
                return Err(Error::new("it changed while it was downloaded").help(REMEDY));
            }
            match before.and_then(|before| before.size) {
                Some(whole) if whole != size => Err(Error::new(format!("{size} bytes came, of {whole}")).help(REMEDY)),
                _ => Ok(size),
            }
        };
        download().map_err(|error| self.failed(error, format!("cannot download {location}")))
    }

    pub fn check_target(&mut self, location: &Location, replaces: bool) -> Result<()> {
        check_target(&mut *self.session, location, replaces)
    }
}

pub fn check_target(session: &mut dyn Session, location: &Location, replaces: bool) -> Result<()> {
    // A drop folder may take files, and tell nothing of them. S3 has no login, so there this checks the key.
    if replaces && location.account.protocol != Protocol::S3 {
        return Ok(());
    }
    let is_taken = session.is_taken(&location.on_server());
    if is_taken.map_err(|error| error.context(format!("cannot look for {location}")))? && !replaces {
        return Err(Error::new(format!("{location} already exists")).help("remove it, or set `mode` to replace"));
    }
    Ok(())
}
