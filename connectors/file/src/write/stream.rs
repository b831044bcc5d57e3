//! Standard output, a pipe or a device: written in place, so that what has gone out cannot be taken back.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::mem;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::Duration;

use longshore_model::Error;
use longshore_model::connector::{Fact, NOT_ATOMIC};
use longshore_model::context::CancellationToken;
use longshore_model::metrics::{self, Activity};

use super::sink::{Sink, not_open};

/// Up to this much waits for the commit, so that a small job that fails prints nothing.
const HELD_BYTES: usize = 64 << 10;

pub struct Stream {
    /// `None` is standard output.
    path: Option<PathBuf>,
    cancel: CancellationToken,
    writer_thread: Option<WriterThread>,
    held: Vec<u8>,
    has_sent: bool,
}

impl Stream {
    pub fn new(path: Option<PathBuf>, cancel: CancellationToken) -> Self {
        Self { path, cancel, writer_thread: None, held: Vec::new(), has_sent: false }
    }

    fn send_held(&mut self, cancel: &CancellationToken) -> io::Result<()> {
        let writer_thread = self.writer_thread.as_ref().ok_or_else(not_open)?;
        if !self.held.is_empty() {
            self.has_sent = true;
            writer_thread.parcels.send(mem::take(&mut self.held)).map_err(|_| not_open())?;
            self.held = writer_thread.receipt(cancel)?;
        }
        Ok(())
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend_from_slice(bytes);
        if self.has_sent || self.held.len() > HELD_BYTES {
            self.send_held(&self.cancel.clone())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Stream {
    fn explain(&self) -> Fact {
        let name = self.path.as_ref().map_or("standard output".to_owned(), |path| path.display().to_string());
        (
            NOT_ATOMIC,
            format!("{name} is written in place: past {} KiB, rows go out before the commit", HELD_BYTES >> 10),
        )
    }

    fn open(&mut self) -> io::Result<()> {
        self.writer_thread.insert(WriterThread::start(self.path.clone())?).receipt(&self.cancel).map(drop)
    }

    fn prepare(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn commit(&mut self) -> io::Result<()> {
        self.send_held(&CancellationToken::new())?;
        self.writer_thread = None;
        Ok(())
    }

    fn roll_back(&mut self) -> bool {
        self.writer_thread = None;
        self.has_sent
    }
}

/// A thread that opens and writes. Both block for as long as nobody reads, and a stopped job must not wait for that.
struct WriterThread {
    parcels: Sender<Vec<u8>>,
    /// One for the opening, and then each parcel comes back empty.
    receipts: Receiver<io::Result<Vec<u8>>>,
}

impl WriterThread {
    fn start(path: Option<PathBuf>) -> io::Result<Self> {
        let ((parcels, inbox), (outbox, receipts)) = (channel::<Vec<u8>>(), channel());
        thread::Builder::new().name("output".to_owned()).spawn(move || {
            let deliver = || {
                let mut out: Box<dyn Write> = match path {
                    Some(path) => Box::new(OpenOptions::new().append(true).open(path)?),
                    None => Box::new(io::stdout()),
                };
                for mut parcel in [Vec::new()].into_iter().chain(inbox) {
                    out.write_all(&parcel)?;
                    out.flush()?;
                    parcel.clear();
                    // Nobody listens once the job has been stopped.
                    let _ = outbox.send(Ok(parcel));
                }
                Ok(())
            };
            if let Err(error) = deliver() {
                let _ = outbox.send(Err(error));
            }
        })?;
        Ok(Self { parcels, receipts })
    }

    fn receipt(&self, cancel: &CancellationToken) -> io::Result<Vec<u8>> {
        let _waiting = metrics::doing(Activity::Output);
        loop {
            match self.receipts.recv_timeout(Duration::from_millis(100)) {
                Ok(receipt) => return receipt,
                Err(RecvTimeoutError::Disconnected) => return Err(not_open()),
                Err(_) if cancel.is_cancelled() => return Err(io::Error::other(Error::cancelled())),
                Err(_) => {}
            }
        }
    }
}
