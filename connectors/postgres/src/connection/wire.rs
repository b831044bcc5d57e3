//! The stream under tokio-postgres, which looks at the header of each message from the server.
//!
//! tokio-postgres tells of an error in `COPY FROM` only when all data has been sent, and the headers show it at once.
//! The stream can also be [lent](Lender) for one request, whose answer is then read without tokio-postgres.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

/// A message starts with its kind, and a length that counts itself.
pub const HEADER_BYTES: usize = 5;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

impl TlsStream for Box<dyn Socket> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

/// What the server has sent.
#[derive(Default)]
pub struct Seen {
    pub error: AtomicBool,
    /// Whether any byte has come or gone since this was cleared.
    pub traffic: AtomicBool,
    process: AtomicU32,
}

impl Seen {
    /// The number of the session's process, as the login gave it.
    pub fn process(&self) -> u32 {
        self.process.load(Relaxed)
    }
}

pub type Stream = Box<dyn TlsStream + Send + Unpin>;

pub struct Wire(Arc<Mutex<Line>>);

struct Line {
    /// `None` while it is lent.
    stream: Option<Stream>,
    /// What the borrower has read and left to tokio-postgres.
    unread: Bytes,
    /// The error that the borrower met after those bytes.
    failure: Option<io::Error>,
    /// Whether `unread` waits for the next request. tokio-postgres closes a connection that answers before it is asked.
    awaits_request: bool,
    headers: Headers,
}

impl Wire {
    pub fn new(stream: impl TlsStream + Send + Unpin + 'static) -> Self {
        let line = Line {
            stream: Some(Box::new(stream)),
            unread: Bytes::new(),
            failure: None,
            awaits_request: false,
            headers: Headers::default(),
        };
        Self(Arc::new(Mutex::new(line)))
    }

    pub fn seen(&self) -> Arc<Seen> {
        self.0.lock().headers.seen.clone()
    }

    pub fn lender(&self) -> Lender {
        Lender(Arc::downgrade(&self.0))
    }
}

impl Line {
    /// tokio-postgres is given nothing to write while the stream is lent.
    fn stream(&mut self) -> io::Result<Pin<&mut Stream>> {
        self.stream.as_mut().map(Pin::new).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}

/// Lends the stream of a [`Wire`]. It does not keep the connection open.
pub struct Lender(Weak<Mutex<Line>>);

impl Lender {
    /// `None` if the connection is closed, or tokio-postgres has read only a part of a message. It must have had the
    /// answers to all of its requests.
    pub fn lend(&self) -> Option<Stream> {
        let line = self.0.upgrade()?;
        let mut line = line.lock();
        let is_between_messages =
            line.unread.is_empty() && line.headers.partial.is_empty() && line.headers.body_left == 0;
        line.stream.take_if(|_| is_between_messages)
    }

    /// tokio-postgres reads `unread` as the start of the answer to its next request. After a `failure` it reads
    /// both at once.
    pub fn take_back(&self, stream: Stream, unread: Bytes, failure: Option<io::Error>) {
        let Some(line) = self.0.upgrade() else { return };
        let awaits_request = failure.is_none();
        let mut line = line.lock();
        let headers = std::mem::take(&mut line.headers);
        *line = Line { stream: Some(stream), unread, failure, awaits_request, headers };
    }
}

#[derive(Default)]
struct Headers {
    seen: Arc<Seen>,
    /// The start of a header that a read has cut.
    partial: Vec<u8>,
    body_left: usize,
    /// How many bytes of the process number, which starts the message `BackendKeyData`, are still to come.
    process_bytes_left: usize,
}

impl Headers {
    /// `body` is what comes next of the current message.
    fn note_process(&mut self, body: &[u8]) {
        for byte in body.iter().take(self.process_bytes_left) {
            self.seen.process.store(self.seen.process() << 8 | u32::from(*byte), Relaxed);
            self.process_bytes_left -= 1;
        }
    }

    fn scan(&mut self, mut bytes: &[u8]) {
        self.note_process(bytes);
        while let Some(rest) = bytes.get(self.body_left..) {
            self.body_left = 0;
            let Some((end, after)) = rest.split_at_checked(HEADER_BYTES - self.partial.len()) else {
                self.partial.extend_from_slice(rest);
                return;
            };
            let header = if self.partial.is_empty() {
                end
            } else {
                self.partial.extend_from_slice(end);
                &self.partial
            };
            let kind = header[0];
            let length = u32::from_be_bytes([header[1], header[2], header[3], header[4]]);
            self.partial.clear();
            self.body_left = (length as usize).saturating_sub(4);
            if kind == b'E' {
                self.seen.error.store(true, Relaxed);
            } else if kind == b'K' {
                self.process_bytes_left = self.body_left.min(4);
                self.note_process(after);
            }
            bytes = after;
        }
        self.body_left -= bytes.len();
    }
}

impl AsyncRead for Wire {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let line = &mut *self.0.lock();
        // No waker is kept: the connection is polled whenever the work that ends this wait has been.
        let Some(stream) = line.stream.as_mut().filter(|_| !line.awaits_request) else { return Poll::Pending };
        let before = buffer.filled().len();
        if line.unread.is_empty() {
            line.failure.take().map_or(Ok(()), Err)?;
            ready!(Pin::new(stream).poll_read(cx, buffer))?;
        } else {
            buffer.put_slice(&line.unread.split_to(buffer.remaining().min(line.unread.len())));
        }
        line.headers.seen.traffic.store(true, Relaxed);
        line.headers.scan(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut line = self.0.lock();
        if std::mem::take(&mut line.awaits_request) {
            cx.waker().wake_by_ref();
        }
        let written = ready!(line.stream()?.poll_write(cx, bytes));
        line.headers.seen.traffic.store(true, Relaxed);
        Poll::Ready(written)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.lock().stream().map_or(Poll::Ready(Ok(())), |stream| stream.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.lock().stream()?.poll_shutdown(cx)
    }
}

impl TlsStream for Wire {
    fn channel_binding(&self) -> ChannelBinding {
        self.0.lock().stream.as_ref().map_or_else(ChannelBinding::none, |stream| stream.channel_binding())
    }
}

/// Has tokio-postgres take a [`Wire`] as it is: any handshake is over by then.
pub struct Negotiated;

impl TlsConnect<Wire> for Negotiated {
    type Stream = Wire;
    type Error = Infallible;
    type Future = Ready<Result<Wire, Infallible>>;

    fn connect(self, wire: Wire) -> Self::Future {
        ready(Ok(wire))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_found_wherever_the_reads_end() {
        let harmless = b"d\0\0\0\x09E\0\0\0\x04c\0\0\0\x04";
        for size in 1..=harmless.len() {
            let mut headers = Headers::default();
            let mut shows_an_error = |bytes: &[u8]| {
                bytes.chunks(size).for_each(|chunk| headers.scan(chunk));
                headers.seen.error.load(Relaxed)
            };
            assert!(!shows_an_error(harmless));
            assert!(!shows_an_error(b"K\0\0\0\x0c\0\0\x01\x02keys"));
            assert!(shows_an_error(b"E\0\0\0\x05\0"));
            assert_eq!(headers.seen.process(), 258);
        }
    }
}
