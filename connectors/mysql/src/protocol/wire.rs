//! Packets on a socket. Each has three bytes of length and a sequence number before it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use longshore_database::driver::{Wait, Watchdog};
use longshore_model::{Error, Result, loopback, metrics};
use mysql_common::constants::MAX_PAYLOAD_LEN;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use socket2::{Domain, Socket, TcpKeepalive, Type};

use super::garbled;
use crate::settings::Settings;

const HEADER_BYTES: usize = 4;
/// What a buffer has room for, except while it holds a larger packet.
const BUFFER_BYTES: usize = 256 << 10;
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// What decides for how long a silent server is waited for.
pub enum Patience<'a> {
    Until(Instant),
    Watched(Wait<'a>),
}

impl Patience<'_> {
    /// Repeats `step`, which gives up after a tick, until it gets somewhere.
    fn bear<T>(&mut self, mut step: impl FnMut() -> io::Result<T>) -> Result<T> {
        let _waiting = metrics::doing(metrics::Activity::Server);
        loop {
            match (step(), &mut *self) {
                (Ok(outcome), Self::Until(_)) => return Ok(outcome),
                (Ok(outcome), Self::Watched(wait)) => {
                    wait.heard();
                    return Ok(outcome);
                }
                (Err(error), _) if !is_a_pause(&error) => return Err(lost(&error)),
                (Err(_), Self::Watched(wait)) => wait.check()?,
                (Err(_), Self::Until(deadline)) if Instant::now() < *deadline => {}
                (Err(_), Self::Until(_)) => return Err(Error::new("no answer in time").unanswered()),
            }
        }
    }
}

fn is_a_pause(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn lost(error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => Error::new("the server has closed the connection").unanswered(),
        _ => Error::new(format!("the connection to the server is lost: {error}")).unanswered(),
    }
}

pub struct Wire {
    stream: Box<dyn Stream>,
    input: Vec<u8>,
    /// The part of `input` that has come and is not yet read.
    unread: Range<usize>,
    output: Vec<u8>,
    sequence: u8,
    /// A larger packet is not taken in.
    pub most_bytes: usize,
    /// The error for one that is.
    pub too_large: Error,
}

impl Wire {
    pub fn connect(settings: &Settings, limit: Duration) -> io::Result<Self> {
        let socket = match &settings.socket {
            Some(path) => UnixStream::connect(path)?.into(),
            None => connect_by_tcp(&settings.host, settings.port, limit)?,
        };
        socket.set_read_timeout(Some(Watchdog::TICK))?;
        socket.set_write_timeout(Some(Watchdog::TICK))?;
        Ok(match settings.socket {
            Some(_) => Self::over(Box::new(UnixStream::from(socket))),
            None => Self::over(Box::new(TcpStream::from(socket))),
        })
    }

    fn over(stream: Box<dyn Stream>) -> Self {
        let input = vec![0; BUFFER_BYTES];
        let most_bytes = BUFFER_BYTES;
        Self { stream, input, unread: 0..0, output: Vec::new(), sequence: 0, most_bytes, too_large: garbled() }
    }

    /// Closes the socket, which has the server roll back.
    pub fn close(&mut self) {
        self.stream = Box::new(io::empty());
    }

    /// Sends what is queued, and then shakes hands. A failure that is not [unanswered](Error::unanswered) is one of TLS.
    pub fn encrypt(&mut self, config: &Arc<ClientConfig>, host: &str, patience: &mut Patience<'_>) -> Result<()> {
        self.flush(patience)?;
        // Anybody on the way could have added these bytes, which would then pass for the server's.
        if !self.unread.is_empty() {
            return Err(garbled());
        }
        let name = ServerName::try_from(host.to_owned()).map_err(Error::new)?;
        let mut session = ClientConnection::new(config.clone(), name).map_err(Error::new)?;
        let mut stream = std::mem::replace(&mut self.stream, Box::new(io::empty()));
        while session.is_handshaking() {
            patience.bear(|| match session.complete_io(&mut stream) {
                Err(error) if error.kind() == ErrorKind::InvalidData => Ok(Err(Error::new(error))),
                other => other.map(Ok),
            })??;
        }
        self.stream = Box::new(StreamOwned::new(session, stream));
        Ok(())
    }

    /// Queues the first packet of a command.
    pub fn start(&mut self, payload: &[u8]) {
        self.sequence = 0;
        self.queue(payload);
    }

    /// Queues a packet that follows the last one, in either direction.
    pub fn queue(&mut self, mut payload: &[u8]) {
        loop {
            let (part, rest) = payload.split_at(payload.len().min(MAX_PAYLOAD_LEN));
            let [low, middle, high, _] = (part.len() as u32).to_le_bytes();
            self.output.extend_from_slice(&[low, middle, high, self.sequence]);
            self.output.extend_from_slice(part);
            self.sequence = self.sequence.wrapping_add(1);
            // A part of the greatest length says that another follows, which may be empty.
            if part.len() < MAX_PAYLOAD_LEN {
                return;
            }
            payload = rest;
        }
    }

    pub fn flush(&mut self, patience: &mut Patience<'_>) -> Result<()> {
        let mut unsent = &self.output[..];
        while !unsent.is_empty() {
            match patience.bear(|| self.stream.write(unsent))? {
                0 => return Err(lost(&ErrorKind::UnexpectedEof.into())),
                sent => unsent = &unsent[sent..],
            }
        }
        self.output.clear();
        self.output.shrink_to(BUFFER_BYTES);
        patience.bear(|| self.stream.flush())
    }

    /// Sends what is queued, and gives the place of the next packet for [`Self::bytes`]. It lasts until the next call.
    #[inline]
    pub fn receive(&mut self, patience: &mut Patience<'_>) -> Result<Range<usize>> {
        if !self.output.is_empty() {
            self.flush(patience)?;
        }
        let mut length = 0;
        loop {
            // The header of a further part follows the parts so far, and is cut out.
            let header_at = if length == 0 { 0 } else { HEADER_BYTES + length };
            self.fill(header_at + HEADER_BYTES, patience)?;
            let at = self.unread.start + header_at;
            let header = &self.input[at..at + HEADER_BYTES];
            let part = u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize;
            self.sequence = header[3].wrapping_add(1);
            if length > 0 {
                self.input.copy_within(at + HEADER_BYTES..self.unread.end, at);
                self.unread.end -= HEADER_BYTES;
            }
            length += part;
            if length > self.most_bytes {
                return Err(self.too_large.clone());
            }
            if part < MAX_PAYLOAD_LEN {
                self.fill(HEADER_BYTES + length, patience)?;
                self.unread.start += HEADER_BYTES + length;
                return Ok(self.unread.start - length..self.unread.start);
            }
        }
    }

    #[inline]
    pub fn bytes(&self, packet: Range<usize>) -> &[u8] {
        &self.input[packet]
    }

    #[inline]
    fn fill(&mut self, count: usize, patience: &mut Patience<'_>) -> Result<()> {
        if self.unread.len() >= count { Ok(()) } else { self.read_until(count, patience) }
    }

    #[cold]
    fn read_until(&mut self, count: usize, patience: &mut Patience<'_>) -> Result<()> {
        self.input.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        self.input.resize(count.max(BUFFER_BYTES), 0);
        // Rows of a megabyte tend to come in numbers, so only the room for a much larger one is given back.
        self.input.shrink_to(8 * BUFFER_BYTES);
        while self.unread.end < count {
            match patience.bear(|| self.stream.read(&mut self.input[self.unread.end..]))? {
                0 => return Err(lost(&ErrorKind::UnexpectedEof.into())),
                read => self.unread.end += read,
            }
        }
        Ok(())
    }
}

/// Tries each of the host's addresses, for its share of `limit`.
fn connect_by_tcp(host: &str, port: u16, limit: Duration) -> io::Result<Socket> {
    let addresses: Vec<_> = (host, port).to_socket_addrs()?.collect();
    let mut failure = io::Error::other("the host has no address");
    for address in &addresses {
        let attempt = Socket::new(Domain::for_address(*address), Type::STREAM, None).and_then(|socket| {
            loopback::stop_pacing((&socket).into(), *address);
            socket.connect_timeout(&(*address).into(), limit / addresses.len() as u32)?;
            socket.set_tcp_nodelay(true)?;
            socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
            Ok(socket)
        });
        match attempt {
            Ok(socket) => return Ok(socket),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn a_packet_of_any_length_comes_back_whole() {
        let lengths = [0, 1, BUFFER_BYTES, MAX_PAYLOAD_LEN - 1, MAX_PAYLOAD_LEN, MAX_PAYLOAD_LEN + 1, 3];
        let bytes = b"abcdefg".repeat(MAX_PAYLOAD_LEN / 6);
        // What is written to a queue is read from it again.
        let mut wire = Wire::over(Box::new(VecDeque::new()));
        wire.most_bytes = MAX_PAYLOAD_LEN + 1;
        lengths.iter().for_each(|length| wire.start(&bytes[..*length]));
        wire.start(&bytes);
        let patience = &mut Patience::Until(Instant::now());
        for length in lengths {
            let packet = wire.receive(patience).unwrap();
            assert!(wire.bytes(packet) == &bytes[..length], "{length}");
        }
        assert_eq!(wire.receive(patience).unwrap_err().message(), garbled().message());
    }
}
