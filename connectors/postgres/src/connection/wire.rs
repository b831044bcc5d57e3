//! The stream under tokio-postgres, which looks at the header of each message from the server.
//!
//! tokio-postgres tells of an error in `COPY FROM` only when all data has been sent, and buffers a row of any size.
//! The headers show both at once. It also spends as much on handing over a message as we do on decoding its row, so
//! the rows of a `COPY TO` that arrive together are joined into one.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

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
    pub oversized_row: AtomicBool,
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

pub struct Wire {
    stream: Box<dyn TlsStream + Send + Unpin>,
    headers: Headers,
}

impl Wire {
    pub fn new(stream: impl TlsStream + Send + Unpin + 'static, row_bytes: usize) -> Self {
        Self { stream: Box::new(stream), headers: Headers { row_bytes, ..Headers::default() } }
    }

    pub fn seen(&self) -> Arc<Seen> {
        self.headers.seen.clone()
    }
}

#[derive(Default)]
struct Headers {
    row_bytes: usize,
    seen: Arc<Seen>,
    /// The start of a header that a read has cut.
    partial: Vec<u8>,
    body_left: usize,
    /// How many bytes of the process number, which starts the message `BackendKeyData`, are still to come.
    process_bytes_left: usize,
}

impl Headers {
    /// A kind, and a length that counts itself.
    const SIZE: usize = 5;

    /// Makes one message of the whole `CopyData` messages that come next, and gives the length of what is left.
    fn join_rows(&self, bytes: &mut [u8]) -> usize {
        let first = self.body_left;
        let body_at = |bytes: &[u8], at: usize| {
            let ([b'd', length @ ..], _) = bytes.get(at..)?.split_first_chunk::<{ Self::SIZE }>()? else { return None };
            let body = at + Self::SIZE..at + 1 + u32::from_be_bytes(*length) as usize;
            (bytes.get(body.clone()).is_some() && body.end - first <= self.row_bytes).then_some(body)
        };
        let Some(body) = body_at(bytes, first).filter(|_| self.partial.is_empty()) else { return bytes.len() };
        let mut read = body.end;
        let mut written = body.end;
        while let Some(body) = body_at(bytes, read) {
            bytes.copy_within(body.clone(), written);
            (read, written) = (body.end, written + body.len());
        }
        bytes[first + 1..first + Self::SIZE].copy_from_slice(&((written - first - 1) as u32).to_be_bytes());
        bytes.copy_within(read.., written);
        bytes.len() - (read - written)
    }

    /// `body` is what comes next of the current message.
    fn note_process(&mut self, body: &[u8]) {
        for byte in body.iter().take(self.process_bytes_left) {
            self.seen.process.store(self.seen.process() << 8 | u32::from(*byte), Relaxed);
            self.process_bytes_left -= 1;
        }
    }

    fn scan(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.note_process(bytes);
        while let Some(rest) = bytes.get(self.body_left..) {
            self.body_left = 0;
            let Some((end, after)) = rest.split_at_checked(Self::SIZE - self.partial.len()) else {
                self.partial.extend_from_slice(rest);
                return Ok(());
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
            } else if kind == b'd' && self.body_left > self.row_bytes {
                self.seen.oversized_row.store(true, Relaxed);
                return Err(io::Error::other("a row is too large"));
            }
            bytes = after;
        }
        self.body_left -= bytes.len();
        Ok(())
    }
}

impl AsyncRead for Wire {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.headers.seen.traffic.store(true, Relaxed);
        let length = self.headers.join_rows(&mut buffer.filled_mut()[before..]);
        buffer.set_filled(before + length);
        Poll::Ready(self.headers.scan(&buffer.filled()[before..]))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(cx, bytes));
        self.headers.seen.traffic.store(true, Relaxed);
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl TlsStream for Wire {
    fn channel_binding(&self) -> ChannelBinding {
        self.stream.channel_binding()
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
            let mut headers = Headers { row_bytes: 5, ..Headers::default() };
            let mut scan = |bytes: &[u8]| {
                let scanned = bytes.chunks(size).try_for_each(|chunk| headers.scan(chunk));
                (scanned.is_ok(), headers.seen.error.load(Relaxed))
            };
            assert_eq!(scan(harmless), (true, false));
            assert_eq!(scan(b"K\0\0\0\x0c\0\0\x01\x02keys"), (true, false));
            assert_eq!(scan(b"E\0\0\0\x05\0"), (true, true));
            assert!(!scan(b"d\0\0\0\x0a").0);
            assert_eq!(headers.seen.process(), 258);
        }
    }

    #[test]
    fn rows_are_joined_whole_wherever_the_reads_end() {
        let sent = b"d\0\0\0\x06a.d\0\0\0\x0ad\0\0\0\x04.N\0\0\0\x06n.d\0\0\0\x06b.d\0\0\0\x07cc.d\0\0\0\x06e.";
        let received = |size: usize, row_bytes: usize| {
            let mut headers = Headers { row_bytes, ..Headers::default() };
            let mut stream = Vec::new();
            for read in sent.to_vec().chunks_mut(size) {
                let length = headers.join_rows(read);
                headers.scan(&read[..length]).unwrap();
                stream.extend_from_slice(&read[..length]);
            }
            let mut rest = &stream[..];
            let mut messages = Vec::new();
            while let [kind, 0, 0, 0, length, after @ ..] = rest {
                let body;
                (body, rest) = after.split_at(usize::from(length - 4));
                messages.push((*kind, body.to_vec()));
            }
            assert!(rest.is_empty());
            messages
        };
        assert_eq!(received(sent.len(), 100)[0].1, b"a.d\0\0\0\x04.");
        for (size, row_bytes) in (1..=sent.len()).flat_map(|size| [(size, 6), (size, 15), (size, 100)]) {
            let messages = received(size, row_bytes);
            assert!(messages.iter().all(|(_, body)| body.ends_with(b".")));
            assert!(messages.contains(&(b'N', b"n.".to_vec())));
            let bodies: Vec<u8> = messages.into_iter().flat_map(|(_, body)| body).collect();
            assert_eq!(bodies, b"a.d\0\0\0\x04.n.b.cc.e.");
        }
    }
}
