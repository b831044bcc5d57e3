//! Finding where each record of a file starts and ends.

use std::io::{Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use longshore_csv::{Dialect, RecordEnds, without_returns};
use longshore_model::connector::Progress;
use longshore_model::{Error, Result};
use memchr::{memchr, memchr2};

use super::Reader;
use crate::code_page::LINE_ENDS;
use crate::format::END_OF_FILE;
use crate::read::Input;
use crate::records::options::RecordFormat;
use crate::records::shape::{Cells, RDW_BYTES, Shape};
use crate::records::types::RecordType;

const STEP: usize = 64 << 10;

/// Whole records.
pub struct Chunk {
    pub file: Arc<str>,
    pub bytes: Bytes,
    /// Each with its number in the file.
    pub records: Vec<(u64, Range<usize>)>,
    /// That of the first byte in the file.
    pub offset: u64,
    pub empty_lines: u64,
}

impl Chunk {
    pub fn record(&self, at: usize) -> &[u8] {
        &self.bytes[self.records[at].1.clone()]
    }

    /// Words for a byte of one of its records.
    pub fn place(&self, at: usize, within: usize) -> String {
        let (number, range) = &self.records[at];
        format!("record {number}, byte offset {}", self.offset + (range.start + within) as u64)
    }
}

pub struct Framer {
    input: Input,
    bytes: Box<dyn Read + Send>,
    reader: Arc<Reader>,
    buffer: Vec<u8>,
    has_ended: bool,
    /// Whether every type of record has several delimited fields, so that a line of spaces is none.
    needs_delimiters: bool,
    /// Where the next record starts in the buffer.
    next: usize,
    number: u64,
    /// In the file, that of a byte which is known not to be a line end. A run of empty lines is so searched once.
    data_offset: u64,
    /// What has been found since the last [`Self::cut`].
    pub found: Chunk,
}

enum Frame {
    /// With where the next starts.
    Record(Range<usize>, usize),
    Incomplete,
}

impl Framer {
    pub fn open(input: Input, reader: Arc<Reader>, progress: &Progress) -> Result<Self> {
        let mut bytes = input.read(progress)?;
        if reader.shape.cells != Cells::Bytes {
            let mut start = Vec::new();
            bytes.by_ref().take(3).read_to_end(&mut start).map_err(|error| input.unreadable(&error))?;
            let (encoding, _) = reader.shape.converted.unless_marked(&start);
            bytes = encoding.reader(Cursor::new(start).chain(bytes));
        }
        let found = Chunk {
            file: input.name.as_str().into(),
            bytes: Bytes::new(),
            records: Vec::new(),
            offset: 0,
            empty_lines: 0,
        };
        let needs_delimiters = reader.shape.is_delimited() && reader.types.iter().all(|kind| kind.length > 1);
        let mut framer = Self {
            needs_delimiters,
            input,
            bytes,
            reader,
            buffer: Vec::new(),
            has_ended: false,
            next: 0,
            number: 0,
            data_offset: 0,
            found,
        };
        framer.fill()?;
        if framer.reader.shape.charset.0 == Default::default() && framer.buffer.starts_with("\u{feff}".as_bytes()) {
            framer.next = "\u{feff}".len();
        }
        Ok(framer)
    }

    fn fill(&mut self) -> Result<()> {
        let limits = &self.reader.context.limits;
        let rest = self.buffer.len() - self.next;
        if rest > limits.row_bytes {
            let error = limits.row_too_large(format!("{}: record {}", self.input.name, self.number + 1));
            return Err(error.help("if the file has no line ends, set `record_format`; otherwise raise --memory"));
        }
        self.reader.context.check_cancelled()?;
        let wanted = STEP.min(limits.batch_bytes).max(rest);
        self.buffer.reserve(wanted.max(limits.batch_bytes.saturating_sub(self.buffer.len()) + wanted));
        let count = self
            .bytes
            .by_ref()
            .take(wanted as u64)
            .read_to_end(&mut self.buffer)
            .map_err(|error| self.input.unreadable(&error))?;
        self.has_ended = count < wanted;
        Ok(())
    }

    pub fn held_bytes(&self) -> usize {
        self.next
    }

    /// An error at the next record.
    pub fn error(&self, within: usize, complaint: impl std::fmt::Display) -> Error {
        let offset = self.found.offset + (self.next + within) as u64;
        Error::new(format!("{}: record {}, byte offset {offset}: {complaint}", self.input.name, self.number + 1))
    }

    /// Whether no record is left.
    #[inline]
    pub fn is_at_end(&mut self) -> Result<bool> {
        loop {
            let shape = &self.reader.shape;
            let rest = &self.buffer[self.next..];
            let is_filler = |byte: &u8| {
                [b'\n', b'\r', END_OF_FILE].contains(byte)
                    || (*byte == b' ' && self.needs_delimiters)
                    || (shape.charset.is_ebcdic() && LINE_ENDS.contains(byte))
            };
            let is_record = shape.format == RecordFormat::Fixed && Some(rest.len()) >= shape.length;
            let offset = self.found.offset + self.next as u64;
            if is_record || offset < self.data_offset {
                return Ok(false);
            } else if let Some(at) = rest.iter().position(|byte| !is_filler(byte)) {
                self.data_offset = offset + at as u64;
                return Ok(false);
            } else if self.has_ended {
                return Ok(true);
            }
            self.fill()?;
        }
    }

    /// Passes over the first records, and counts an empty line as one.
    pub fn skip(&mut self, count: u64) -> Result<()> {
        while self.number < count && !self.is_at_end()? {
            match self.frame()? {
                Frame::Incomplete if self.has_ended => return Err(self.cut_off()),
                Frame::Incomplete => self.fill()?,
                Frame::Record(_, next) => {
                    (self.next, self.number) = (self.next + next, self.number + 1);
                    self.cut();
                }
            }
        }
        Ok(())
    }

    /// Finds the next record, and gives its bytes.
    #[inline]
    pub fn advance(&mut self) -> Result<Option<&[u8]>> {
        while !self.is_at_end()? {
            match self.frame()? {
                Frame::Incomplete if self.has_ended => return Err(self.cut_off()),
                Frame::Incomplete => self.fill()?,
                Frame::Record(range, next) => {
                    let range = self.next + range.start..self.next + range.end;
                    (self.next, self.number) = (self.next + next, self.number + 1);
                    if !self.is_void(&self.buffer[range.clone()]) {
                        self.found.records.push((self.number, range.clone()));
                        return Ok(Some(&self.buffer[range]));
                    }
                    self.found.empty_lines += 1;
                }
            }
        }
        Ok(None)
    }

    #[inline]
    fn frame(&self) -> Result<Frame> {
        let (Shape { cells, format, length, charset, .. }, rest) = (&self.reader.shape, &self.buffer[self.next..]);
        let whole = |start, end| if end <= rest.len() { Frame::Record(start..end, end) } else { Frame::Incomplete };
        Ok(match (format, length) {
            (RecordFormat::Fixed, Some(length)) if *cells == Cells::Bytes => whole(0, *length),
            (RecordFormat::Fixed, Some(length)) => {
                let mut starts =
                    (0..rest.len()).filter(|at| rest[*at] & 0xc0 != 0x80).chain(self.has_ended.then_some(rest.len()));
                starts.nth(*length).map_or(Frame::Incomplete, |end| whole(0, end))
            }
            (RecordFormat::Rdw, _) => match rest {
                [high, low, 0, 0, ..] if usize::from(u16::from_be_bytes([*high, *low])) >= RDW_BYTES => {
                    whole(RDW_BYTES, u16::from_be_bytes([*high, *low]).into())
                }
                [_, _, _, _, ..] => {
                    let error =
                        self.error(0, format!("{} is no record descriptor word", hex::encode(&rest[..RDW_BYTES])));
                    return Err(error.help(
                        "transfer the file in binary with its RDWs, and without block words or spanned records",
                    ));
                }
                _ => Frame::Incomplete,
            },
            _ => match cells {
                Cells::Delimited(dialect) => self.delimited_line(rest, *dialect),
                _ => {
                    let end = if charset.is_ebcdic() {
                        memchr2(LINE_ENDS[0], LINE_ENDS[1], rest)
                    } else {
                        memchr(b'\n', rest)
                    };
                    let last = || self.last_line(rest).filter(|line| self.is_whole(line)).map(<[u8]>::len);
                    let line =
                        |end: usize| Frame::Record(0..without_returns(&rest[..end]).len(), rest.len().min(end + 1));
                    end.or_else(last).map_or(Frame::Incomplete, line)
                }
            },
        })
    }

    #[inline]
    fn delimited_line(&self, rest: &[u8], dialect: Dialect) -> Frame {
        let mut ends = RecordEnds::new(dialect);
        if let Some(line_break) = ends.next(rest, 0) {
            return Frame::Record(0..line_break.start, line_break.end);
        }
        let last = self.last_line(rest).filter(|_| ends.open_quote().is_none());
        last.map_or(Frame::Incomplete, |line| Frame::Record(0..without_returns(line).len(), rest.len()))
    }

    /// `rest` as a line that has no end, if the file has ended.
    fn last_line<'a>(&self, rest: &'a [u8]) -> Option<&'a [u8]> {
        self.has_ended.then(|| rest.strip_suffix(&[END_OF_FILE]).unwrap_or(rest))
    }

    /// A comment is none of the records. Nor is a line of only blanks or delimiters, unless it could be one of NULLs.
    #[inline]
    fn is_void(&self, record: &[u8]) -> bool {
        let Reader { shape, types, .. } = &*self.reader;
        let is_spare = |byte: &u8| shape.is_spare(*byte);
        let could_be = |own: &RecordType| {
            let is_too_short = !shape.is_delimited() && record.len() < own.least_length();
            own.when.iter().all(|(_, texts)| texts.iter().any(|text| text.trim().is_empty()))
                && (self.reader.pads() || !is_too_short)
        };
        record.is_empty()
            || (self.needs_delimiters && record.iter().all(|byte| *byte == b' '))
            || matches!(shape.cells, Cells::Delimited(dialect) if dialect.comment == Some(record[0]))
            || (shape.format == RecordFormat::Lines && record.iter().all(is_spare) && !types.iter().any(could_be))
    }

    /// For a last line that has no end.
    fn is_whole(&self, line: &[u8]) -> bool {
        self.reader.pads() || self.reader.types.iter().any(|own| line.len() >= own.least_length())
    }

    fn cut_off(&self) -> Error {
        let (Reader { shape, types, .. }, rest) = (&*self.reader, &self.buffer[self.next..]);
        if shape.is_delimited() {
            return self.error(0, "a quote is never closed");
        }
        let record = rest.get(if shape.format == RecordFormat::Rdw { RDW_BYTES } else { 0 }..).unwrap_or_default();
        let own = (0..types.len()).find(|own| self.reader.is_marked(*own, record, &mut Vec::new())).unwrap_or(0);
        let field = types[own].fields.iter().find(|field| field.end() > record.len());
        let within = field.map_or(String::new(), |field| format!(", in the field {:?}", field.name()));
        let help =
            "get a whole copy of the file; if it is whole, check the layout, `record_length` and `record_format`";
        self.error(0, format!("the file ends {} bytes into this record{within}", record.len())).help(help)
    }

    /// Hands out the records found so far.
    pub fn cut(&mut self) -> Chunk {
        let end = std::mem::take(&mut self.next);
        // Whichever is less is copied: a small section's records, or what follows a large chunk.
        let bytes = if end < self.buffer.len() / 2 {
            self.buffer.drain(..end).collect()
        } else {
            let rest = self.buffer.split_off(end);
            std::mem::replace(&mut self.buffer, rest)
        };
        let next = Chunk {
            file: self.found.file.clone(),
            bytes: Bytes::new(),
            records: Vec::new(),
            offset: self.found.offset + end as u64,
            empty_lines: 0,
        };
        Chunk { bytes: bytes.into(), ..std::mem::replace(&mut self.found, next) }
    }
}
