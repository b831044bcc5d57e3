//! The rows of a large query, read straight from the connection's stream.
//!
//! tokio-postgres spends as much on handing over a row as we do on decoding it, buffers one of any size, and asks for
//! every column in binary. `COPY` is no way round that: it costs the server more for each row than a query does, and
//! has one format too.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Bytes, BytesMut};
use longshore_model::context::Limits;
use longshore_model::{Error, MAX_COLUMNS, Result};
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::{
    COMMAND_COMPLETE_TAG, DATA_ROW_TAG, ERROR_RESPONSE_TAG, READY_FOR_QUERY_TAG,
};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::route::READ_BYTES;
use super::wire::{HEADER_BYTES, Seen, Stream};
use super::{Connection, Failure};

/// How the server is to send the values of a column.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text = 0,
    Binary = 1,
}

/// What makes batches of rows.
pub trait TakesRows {
    /// That of each column.
    fn formats(&self) -> Vec<Format>;

    fn is_full(&self) -> bool;

    /// A row is the count of its fields, and then the length and the bytes of each. So is one of a binary `COPY`.
    fn take_row(&mut self, row: &[u8]) -> Result<()>;
}

impl Connection {
    /// Gives the rows of `sql` to `batch`, and calls `finish` whenever that is full, and at the end. After a failure that
    /// is not the statement's, the connection is of no further use.
    pub fn each_batch<B: TakesRows>(
        &mut self,
        sql: &str,
        mut batch: B,
        mut finish: impl FnMut(&mut B) -> Result<()>,
    ) -> Result<(), Failure> {
        let request = request(sql, batch.formats())?;
        let mut stream = loop {
            // The answers to all earlier requests come before this one's.
            self.run(async |client| client.check_connection().await)?;
            if let Some(stream) = self.lender.lend() {
                break stream;
            }
        };
        let mut answer = Answer::new(self.seen.clone(), self.limits);
        let mut read_all = || -> Result<Pause, Failure> {
            if let Err(failure) = self.run(async |_| Ok(send(&request, &mut stream).await))? {
                return Ok(Pause::Broken(failure));
            }
            loop {
                match self.run(async |_| Ok(answer.read(&mut stream, &mut batch).await))?? {
                    Pause::Full => finish(&mut batch)?,
                    last => return Ok(last),
                }
            }
        };
        let pause = match read_all() {
            Ok(pause) => pause,
            Err(failure) => {
                // The socket stays open for now, since a connection pooler cancels only for a client that it still has.
                self.lender.take_back(stream, Bytes::new(), Some(io::ErrorKind::ConnectionAborted.into()));
                return Err(failure);
            }
        };

        // tokio-postgres is shown the error or the end of the connection, and so reports it as it does any other.
        let (unread, failure) = match pause {
            Pause::Broken(failure) => (answer.error, Some(failure)),
            _ => ([&answer.error, &answer.buffer[answer.start..]].concat(), None),
        };
        let is_whole = answer.is_complete && failure.is_none();
        self.lender.take_back(stream, unread.into(), failure);
        self.run(async |client| client.check_connection().await)?;
        if !is_whole {
            return Err(Error::internal("a query has neither completed nor failed").into());
        }
        Ok(finish(&mut batch)?)
    }
}

/// The messages that run `sql` to its end, as the unnamed statement.
fn request(sql: &str, formats: Vec<Format>) -> Result<BytesMut> {
    let mut messages = BytesMut::new();
    let formats = formats.into_iter().map(|format| format as i16);
    frontend::parse("", sql, [], &mut messages).map_err(Error::internal)?;
    frontend::bind("", "", [], [], |_: Infallible, _| Ok(IsNull::Yes), formats, &mut messages)
        .map_err(|_| Error::internal("a query has too many columns"))?;
    frontend::execute("", 0, &mut messages).map_err(Error::internal)?;
    frontend::sync(&mut messages);
    Ok(messages)
}

async fn send(request: &[u8], stream: &mut Stream) -> io::Result<()> {
    stream.write_all(request).await?;
    stream.flush().await
}

/// Why reading has stopped.
enum Pause {
    Full,
    /// The server is ready for another request.
    Ended,
    Broken(io::Error),
}

/// The messages that answer a [`request`].
struct Answer {
    seen: Arc<Seen>,
    limits: Limits,
    buffer: Vec<u8>,
    /// Where the next message starts in the buffer.
    start: usize,
    is_complete: bool,
    /// The message, with its header, by which the server has said that the statement failed.
    error: Vec<u8>,
}

impl Answer {
    fn new(seen: Arc<Seen>, limits: Limits) -> Self {
        Self { seen, limits, buffer: Vec::new(), start: 0, is_complete: false, error: Vec::new() }
    }

    async fn read(&mut self, stream: &mut (impl AsyncRead + Unpin), batch: &mut impl TakesRows) -> Result<Pause> {
        loop {
            if let Some(pause) = self.take_buffered(batch)? {
                return Ok(pause);
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            // With this much room, a stream without TLS bypasses its own buffer.
            self.buffer.reserve(READ_BYTES);
            match stream.read_buf(&mut self.buffer).await {
                Ok(0) => return Ok(Pause::Broken(io::Error::new(io::ErrorKind::UnexpectedEof, "connection closed"))),
                Ok(_) => self.seen.traffic.store(true, Relaxed),
                Err(failure) => return Ok(Pause::Broken(failure)),
            }
        }
    }

    /// `None` if no whole message is left.
    fn take_buffered(&mut self, batch: &mut impl TakesRows) -> Result<Option<Pause>> {
        // The decoder has the exact limit. This one leaves room for the length of each field.
        let longest_row = self.limits.row_bytes + 8 * MAX_COLUMNS;
        while let Some((&[kind, a, b, c, d], rest)) = self.buffer[self.start..].split_first_chunk::<HEADER_BYTES>() {
            let length = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_sub(4);
            if kind == DATA_ROW_TAG && length > longest_row {
                return Err(self.limits.row_too_large("a row"));
            }
            let Some(body) = rest.get(..length) else { break };
            let message = self.start..self.start + HEADER_BYTES + length;
            self.start = message.end;
            match kind {
                DATA_ROW_TAG => batch.take_row(body)?,
                COMMAND_COMPLETE_TAG => self.is_complete = true,
                ERROR_RESPONSE_TAG => self.error.extend_from_slice(&self.buffer[message]),
                READY_FOR_QUERY_TAG => return Ok(Some(Pause::Ended)),
                // The others confirm the steps of the request, or are notices.
                _ => {}
            }
            if batch.is_full() {
                return Ok(Some(Pause::Full));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// It is full with two rows.
    impl TakesRows for Vec<Vec<u8>> {
        fn formats(&self) -> Vec<Format> {
            Vec::new()
        }

        fn is_full(&self) -> bool {
            self.len() == 2
        }

        fn take_row(&mut self, row: &[u8]) -> Result<()> {
            self.push(row.to_vec());
            Ok(())
        }
    }

    #[test]
    fn rows_are_whole_wherever_a_read_or_the_connection_ends() {
        let sent =
            b"2\0\0\0\x04D\0\0\0\x06a.N\0\0\0\x06n.D\0\0\0\x0aZ\0\0\0\x04.D\0\0\0\x06c.E\0\0\0\x05\0Z\0\0\0\x05E";
        let all = [&b"a."[..], b"Z\0\0\0\x04.", b"c."];
        for (cut, end) in (0..=sent.len()).flat_map(|end| (0..=end).map(move |cut| (cut, end))) {
            let mut answer = Answer::new(Arc::default(), Limits::new(1 << 30, 1, 1, None));
            let mut stream = (&sent[..cut]).chain(&sent[cut..end]);
            let mut rows = Vec::new();
            let mut pause = Pause::Full;
            while let Pause::Full = pause {
                let mut batch = Vec::new();
                pause = answer.read(&mut stream, &mut batch).now_or_never().unwrap().unwrap();
                rows.append(&mut batch);
            }
            assert_eq!(rows, all[..rows.len()]);
            assert_eq!(matches!(pause, Pause::Ended), end == sent.len());
            if end == sent.len() {
                assert_eq!((rows.len(), &answer.error[..], answer.is_complete), (3, &b"E\0\0\0\x05\0"[..], false));
            }
        }
    }
}
