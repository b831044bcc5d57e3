//! An input as UTF-8, cut at the ends of records into chunks that can be read side by side.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use longshore_model::context::Context;
use longshore_model::{Error, Result};
use memchr::{memchr, memchr_iter, memchr2, memchr3};

use super::records::{Dialect, each_place};
use crate::format::{END_OF_FILE, TextEncoding};
use crate::read::input::{Input, Reader};

/// Read beyond a chunk's size at first, in the hope that its last record ends there.
const SLACK: usize = 4 << 10;
const STEP: usize = 64 << 10;

/// Whole records.
pub struct Chunk {
    pub bytes: Bytes,
    pub first_line: u64,
    encoding: TextEncoding,
}

impl Chunk {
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
}

impl Cutter {
    pub fn new(input: &Input, mut bytes: Reader, encoding: TextEncoding, context: &Arc<Context>) -> Result<Self> {
        let mut start = Vec::new();
        bytes.by_ref().take(3).read_to_end(&mut start).map_err(|error| input.unreadable(&error))?;
        let (encoding, mark) = encoding.unless_marked(&start);
        let reader = encoding.reader(io::Cursor::new(start.split_off(mark)).chain(bytes));
        let (input, context) = (input.clone(), context.clone());
        Ok(Self { input, reader, encoding, context, buffer: BytesMut::new(), ended: false, line: 1 })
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
        let chunk =
            Chunk { bytes: self.buffer.split_to(size).freeze(), first_line: self.line, encoding: self.encoding };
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
        let mut scan = Scan::new(dialect);
        if self.buffer.len() <= size {
            self.fill(size + SLACK)?;
        }
        loop {
            if let Some(end) = scan.record_end(&self.buffer, size.saturating_sub(1)) {
                return Ok(Some(self.take(end)));
            } else if self.ended {
                return Ok((!self.buffer.is_empty()).then(|| self.take(self.buffer.len())));
            } else if self.buffer.len() > size + self.context.limits.row_bytes + 1 {
                return Err(self.last_record_too_large(dialect));
            }
            self.fill(self.buffer.len() + STEP)?;
        }
    }

    /// The error for a buffer whose last record is past the limit and still has not ended.
    pub fn last_record_too_large(&self, dialect: Dialect) -> Error {
        let (mut scan, mut start) = (Scan::new(dialect), 0);
        while let Some(end) = scan.record_end(&self.buffer, 0) {
            start = end;
        }
        let line_at = |at: usize| self.line + count_lines(&self.buffer[..at]);
        let error = self.context.limits.row_too_large(format!("{}:{}: the record", self.input.name, line_at(start)));
        let usual_help = error.help_text().unwrap_or_default().to_owned();
        match scan.is_inside {
            true => error.help(format!(
                "the quote that opens on line {} is still open: close it, or set `quote` to none; else {usual_help}",
                line_at(scan.opened_at)
            )),
            false => error,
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

/// The line breaks in `bytes`.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Follows quotes by the rules of [`Records`](super::records::Records), and looks at nothing else before the cut.
struct Scan {
    dialect: Dialect,
    position: usize,
    is_inside: bool,
    opened_at: usize,
    /// Just after the last closing quote, where another quote makes the two a doubled one.
    after_closing: Option<usize>,
}

impl Scan {
    fn new(dialect: Dialect) -> Self {
        Self { dialect, position: 0, is_inside: false, opened_at: 0, after_closing: None }
    }

    /// The end of the first line break outside quotes from `least` on. After `None`, call it again with more bytes.
    fn record_end(&mut self, bytes: &[u8], least: usize) -> Option<usize> {
        let (start, end) = (self.position, least.min(bytes.len()).max(self.position));
        if let Some(quote) = self.dialect.quote {
            each_place(&bytes[start..end], quote, |at| self.pass_quote(bytes, start + at));
        }
        self.position = end;
        while self.position < bytes.len() {
            let rest = &bytes[self.position..];
            let found = match self.dialect.quote {
                Some(quote) if self.is_inside => memchr(quote, rest),
                Some(quote) => memchr3(quote, b'\n', b'\r', rest),
                None => memchr2(b'\n', b'\r', rest),
            };
            let Some(at) = found.map(|offset| self.position + offset) else {
                self.position = bytes.len();
                break;
            };
            self.position = match bytes[at..] {
                [b'\r'] => return None,
                [b'\r', b'\n', ..] => at + 2,
                _ => at + 1,
            };
            if matches!(bytes[at], b'\r' | b'\n') {
                return Some(self.position);
            }
            self.pass_quote(bytes, at);
        }
        None
    }

    fn pass_quote(&mut self, bytes: &[u8], at: usize) {
        if self.is_inside {
            (self.is_inside, self.after_closing) = (false, Some(at + 1));
        } else if self.after_closing == Some(at) {
            self.is_inside = true;
        } else if self.dialect.starts_field(&bytes[..at]) {
            (self.is_inside, self.opened_at) = (true, at);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::grid::Kind;
    use super::super::records::Records;
    use super::*;

    /// The line and the fields of each record that is not an empty line. A flawed one has no fields to compare.
    type Table = Vec<(u64, Option<Vec<String>>)>;

    fn ours(text: &str, dialect: Dialect, first_line: u64) -> Table {
        let (mut records, mut fields) = (Records::new(text.as_bytes(), dialect, first_line), Vec::new());
        let mut table = Table::new();
        while let Some(record) = records.next(&mut fields) {
            let values = fields.iter().map(|field| {
                let mut value = String::new();
                match field.kind() {
                    Kind::Escaped => dialect.unescape(&text[field.range()], &mut value),
                    _ => value.push_str(&text[field.range()]),
                }
                value
            });
            if record.end > record.start {
                assert_eq!(record.line, first_line + count_lines(&text.as_bytes()[..record.start]));
                table.push((record.line, record.flaw.is_none().then(|| values.collect())));
            }
        }
        table
    }

    fn oracle(text: &str, dialect: Dialect) -> Vec<Vec<String>> {
        let mut reader = csv_core::ReaderBuilder::new().quoting(dialect.quote.is_some()).build();
        let (mut rest, mut buffer) = (text.as_bytes(), vec![0; text.len() + 1]);
        let (mut table, mut record, mut value) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            let (result, read, written) = reader.read_field(rest, &mut buffer);
            rest = &rest[read..];
            value.extend(&buffer[..written]);
            match result {
                csv_core::ReadFieldResult::End => return table,
                csv_core::ReadFieldResult::Field { record_end } => {
                    record.push(String::from_utf8(std::mem::take(&mut value)).unwrap());
                    table.extend(record_end.then(|| std::mem::take(&mut record)));
                }
                _ => {}
            }
        }
    }

    #[test]
    fn a_cut_at_any_offset_gives_the_records_of_csv_core() {
        let texts = "([a é,,\"\n\r]|, ?\"[a,\n\r]{0,9}(\"\")?\",|\r\n){0,50}";
        let quotes = prop_oneof![4 => Just(Some(b'"')), 1 => Just(None)];
        longshore_fuzz::search(
            300,
            (longshore_fuzz::matching(texts), quotes, any::<bool>()),
            |(text, quote, is_spaced)| {
                let dialect = Dialect { delimiter: b',', quote, is_spaced: false };
                let (whole, expected) = (ours(&text, dialect, 1), oracle(&text, dialect));
                assert_eq!(whole.len(), expected.len());
                for ((_, fields), expected) in whole.iter().zip(&expected) {
                    assert!(fields.as_ref().is_none_or(|fields| fields == expected), "{fields:?} {expected:?}");
                }
                let dialect = Dialect { is_spaced, ..dialect };
                let whole = ours(&text, dialect, 1);
                for least in 0..text.len() {
                    let cut = Scan::new(dialect).record_end(text.as_bytes(), least);
                    let mut resumed = Scan::new(dialect);
                    let bytewise = (0..=text.len()).find_map(|end| resumed.record_end(&text.as_bytes()[..end], least));
                    assert_eq!(cut, bytewise);
                    let (before, after) = text.split_at(cut.unwrap_or(text.len()));
                    let parts = [ours(before, dialect, 1), ours(after, dialect, 1 + count_lines(before.as_bytes()))];
                    assert_eq!(&parts.concat(), &whole);
                }
            },
        );
    }
}
