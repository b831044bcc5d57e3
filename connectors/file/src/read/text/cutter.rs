//! An input as UTF-8, cut at the ends of records into chunks that can be read side by side.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use longshore_csv::{Dialect, Record, RecordEnds, count_lines};
use longshore_model::context::Context;
use longshore_model::{Error, Result};

use super::footer::WithoutFooter;
use crate::format::{END_OF_FILE, TextEncoding};
use crate::read::input::{Input, Reader};

/// Read beyond a chunk's size at first, in the hope that its last record ends there.
const SLACK: usize = 4 << 10;
const STEP: usize = 64 << 10;

/// Whole records.
#[derive(Clone)]
pub struct Chunk {
    pub bytes: Bytes,
    pub first_line: u64,
    /// Where it starts in its file, if that has these very bytes.
    pub offset: Option<u64>,
    pub encoding: TextEncoding,
}

impl Chunk {
    /// One of its records.
    pub fn record(&self, record: Record) -> Self {
        let offset = self.offset.map(|offset| offset + record.start as u64);
        Self { bytes: self.bytes.slice(record.start..record.end), first_line: record.line, offset, ..*self }
    }

    pub fn text(&self, file: &str) -> Result<&str> {
        let wrong_at = match simdutf8::compat::from_utf8(&self.bytes) {
            Ok(text) => return Ok(text),
            Err(error) => error.valid_up_to(),
        };
        let line = self.first_line + count_lines(&self.bytes[..wrong_at]);
        Err(Error::new(format!("{file}:{line}: the text is not valid {}", self.encoding))
            .help("set `encoding` to that of the file, such as windows-1252"))
    }
}

pub struct Cutter {
    input: Input,
    reader: Reader,
    encoding: TextEncoding,
    context: Arc<Context>,
    /// Read and not yet handed out. It starts at the start of a record.
    buffer: BytesMut,
    ended: bool,
    line: u64,
    /// Where the buffer starts in the file, unless that is compressed, converted or in another encoding.
    offset: Option<u64>,
}

impl Cutter {
    pub fn new(input: &Input, mut bytes: Reader, encoding: TextEncoding, context: &Arc<Context>) -> Result<Self> {
        let mut start = Vec::new();
        bytes.by_ref().take(3).read_to_end(&mut start).map_err(|error| input.unreadable(&error))?;
        let (encoding, mark) = encoding.unless_marked(&start);
        let reader = encoding.reader(io::Cursor::new(start.split_off(mark)).chain(bytes));
        let offset = (input.path().is_some() && encoding == TextEncoding::default()).then_some(mark as u64);
        let input = input.clone();
        let context = context.clone();
        Ok(Self { input, reader, encoding, context, buffer: BytesMut::new(), ended: false, line: 1, offset })
    }

    /// Leaves out the last `count` lines that are not empty. Nothing may have been read yet.
    pub fn without_footer(self, count: u64) -> Self {
        if count == 0 {
            return self;
        }
        Self { reader: Box::new(WithoutFooter::new(self.reader, count, &self.input.name, self.context.limits)), ..self }
    }

    /// The number of the line that comes next.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The next `size` bytes, or fewer where the input ends.
    pub fn peek(&mut self, size: usize) -> Result<&[u8]> {
        self.fill(size)?;
        Ok(&self.buffer[..size.min(self.buffer.len())])
    }

    /// Hands out `size` bytes that have been peeked at.
    pub fn take(&mut self, size: usize) -> Chunk {
        let bytes = self.buffer.split_to(size).freeze();
        let chunk = Chunk { bytes, first_line: self.line, offset: self.offset, encoding: self.encoding };
        self.offset = self.offset.map(|offset| offset + size as u64);
        self.line += count_lines(&chunk.bytes);
        chunk
    }

    /// Passes over lines, whatever they hold.
    pub fn skip_lines(&mut self, count: u64) -> Result<()> {
        for _ in 0..count {
            if self.next(Dialect::LINES, 0)?.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// The records up to the first that reaches `size` bytes.
    pub fn next(&mut self, dialect: Dialect, size: usize) -> Result<Option<Chunk>> {
        let mut ends = RecordEnds::new(dialect);
        let most = size + self.context.limits.row_bytes + 2;
        if self.buffer.len() <= size {
            self.fill(size + SLACK)?;
        }
        loop {
            if let Some(line_break) = ends.next(&self.buffer, size.saturating_sub(1)) {
                return Ok(Some(self.take(line_break.end)));
            } else if self.ended {
                return Ok((!self.buffer.is_empty()).then(|| self.take(self.buffer.len())));
            } else if self.buffer.len() > most {
                return Err(self.last_record_too_large(dialect));
            }
            // The steps grow with the record, since some dialects scan it again after each.
            let step = STEP.max(self.buffer.len().saturating_sub(size) / 2);
            self.fill((self.buffer.len() + step).min(most + 1))?;
        }
    }

    /// The error for a buffer whose last record is past the limit and still has not ended.
    pub fn last_record_too_large(&self, dialect: Dialect) -> Error {
        let mut ends = RecordEnds::new(dialect);
        let mut start = 0;
        while let Some(line_break) = ends.next(&self.buffer, 0) {
            start = line_break.end;
        }
        let line_at = |at: usize| self.line + count_lines(&self.buffer[..at]);
        let error = self.context.limits.row_too_large(format!("{}:{}: the record", self.input.name, line_at(start)));
        let usual_help = error.help_text().unwrap_or_default().to_owned();
        match ends.open_quote() {
            Some(opening) => error.help(format!(
                "the quote that opens on line {} is still open: close it, or set `quote` to none; else {usual_help}",
                line_at(opening)
            )),
            None => error,
        }
    }

    fn fill(&mut self, size: usize) -> Result<()> {
        self.context.check_cancelled()?;
        let mut filled = self.buffer.len();
        if filled >= size || self.ended {
            return Ok(());
        }
        self.buffer.resize(size, 0);
        while filled < size && !self.ended {
            match self.reader.read(&mut self.buffer[filled..]) {
                Ok(0) => self.ended = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.input.unreadable(&error)),
            }
        }
        self.buffer.truncate(filled - usize::from(self.ended && self.buffer[..filled].ends_with(&[END_OF_FILE])));
        Ok(())
    }
}
