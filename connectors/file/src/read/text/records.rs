//! Delimited text into records and fields. It does no I/O and allocates nothing.

use longshore_model::MAX_COLUMNS;
use wide::u8x16;

use super::grid::{Cell, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Whether a space after a delimiter belongs to it.
    pub is_spaced: bool,
}

impl Dialect {
    /// For text in which every line break ends a record.
    pub const LINES: Self = Self { delimiter: b',', quote: None, is_spaced: false };

    /// Whether a field starts after `before`, which ends outside quotes.
    pub fn starts_field(self, before: &[u8]) -> bool {
        match *before {
            [] | [.., b'\n' | b'\r'] => true,
            [.., last, b' '] if self.is_spaced => last == self.delimiter,
            [.., last] => last == self.delimiter,
        }
    }

    /// Appends the value of a [`Kind::Escaped`] field, in which each quote is doubled.
    pub fn unescape(self, mut field: &str, out: &mut String) {
        while let Some(at) = self.quote.and_then(|quote| memchr::memchr(quote, field.as_bytes())) {
            out.push_str(&field[..=at]);
            field = field.get(at + 2..).unwrap_or_default();
        }
        out.push_str(field);
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Record {
    pub start: usize,
    /// Before the line break.
    pub end: usize,
    pub line: u64,
    pub flaw: Option<Flaw>,
    pub has_escapes: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// The quote that opens on this line runs to the end of the text.
    Unclosed(u64),
    /// The field with this number goes on after its closing quote.
    TextAfterQuote(usize),
}

/// A quote opens only at the start of a field, and is an ordinary character elsewhere. LF, CRLF and CR end a line.
pub struct Records<'a> {
    marks: Marks<'a>,
    position: usize,
    line: u64,
}

impl<'a> Records<'a> {
    pub fn new(bytes: &'a [u8], dialect: Dialect, first_line: u64) -> Self {
        Self { marks: Marks::new(bytes, dialect), position: 0, line: first_line }
    }

    /// Where the next record starts.
    pub fn position(&self) -> usize {
        self.position
    }

    /// Fills `fields` with those of the next record, up to one more than [`MAX_COLUMNS`]. An empty line has one.
    #[inline]
    pub fn next(&mut self, fields: &mut Vec<Cell>) -> Option<Record> {
        // A copy can live in registers.
        let mut marks = self.marks;
        let Marks { bytes, dialect, .. } = marks;
        if self.position >= bytes.len() {
            return None;
        }
        fields.clear();
        let mut record = Record { start: self.position, end: 0, line: self.line, flaw: None, has_escapes: false };
        let mut start = self.position;
        let end = loop {
            if !dialect.is_spaced {
                start = marks.take_bare_fields(start, fields);
            }
            let mut end = marks.next();
            let mut field = Cell::new(start, end, Kind::Bare);
            if bytes.get(end) != Some(&dialect.delimiter) && marks.is_quote(end) {
                let is_quoted = end == start;
                if is_quoted {
                    field = self.quoted(&mut marks, start, &mut record.flaw);
                    record.has_escapes |= field.kind() == Kind::Escaped;
                }
                end = marks.next();
                while marks.is_quote(end) {
                    end = marks.next();
                }
                if !is_quoted {
                    field = Cell::new(start, end, Kind::Bare);
                } else if end > field.range().end + 1 {
                    record.flaw.get_or_insert(Flaw::TextAfterQuote(fields.len() + 1));
                }
            }
            if fields.len() <= MAX_COLUMNS {
                fields.push(field);
            }
            if bytes.get(end) != Some(&dialect.delimiter) {
                break end;
            }
            start = end + 1 + usize::from(dialect.is_spaced && bytes.get(end + 1) == Some(&b' '));
        };
        let last = if bytes[end..].starts_with(b"\r\n") { marks.next() } else { end };
        (self.marks, self.position, self.line) = (marks, bytes.len().min(last + 1), self.line + 1);
        Some(Record { end, ..record })
    }

    /// The inside of the quotes that open at `opening`.
    #[inline]
    fn quoted(&mut self, marks: &mut Marks, opening: usize, flaw: &mut Option<Flaw>) -> Cell {
        let (first_line, mut kind) = (self.line, Kind::Quoted);
        loop {
            let at = marks.next();
            if !marks.is_quote(at) {
                match marks.bytes[at..] {
                    [] => {
                        *flaw = Some(Flaw::Unclosed(first_line));
                        return Cell::new(opening + 1, at, kind);
                    }
                    [b'\r', b'\n', ..] => {}
                    [b'\r' | b'\n', ..] => self.line += 1,
                    _ => {}
                }
            } else if marks.is_quote(at + 1) {
                marks.next();
                kind = Kind::Escaped;
            } else {
                return Cell::new(opening + 1, at, kind);
            }
        }
    }
}

const BLOCK: usize = 64;

/// The positions of all delimiters, quotes and line breaks, found for a block of bytes at once.
#[derive(Clone, Copy)]
struct Marks<'a> {
    bytes: &'a [u8],
    dialect: Dialect,
    block: usize,
    /// A bit for each mark of the block that is still to come.
    bits: u64,
    /// The same for all of its quotes and line breaks.
    breaks: u64,
}

impl<'a> Marks<'a> {
    fn new(bytes: &'a [u8], dialect: Dialect) -> Self {
        let (bits, breaks) = marks_of_block(bytes, dialect);
        Self { bytes, dialect, block: 0, bits, breaks }
    }

    /// False after the last block.
    #[inline(always)]
    fn advance(&mut self) -> bool {
        let has_more = self.block + BLOCK < self.bytes.len();
        if has_more {
            self.block += BLOCK;
            (self.bits, self.breaks) = marks_of_block(&self.bytes[self.block..], self.dialect);
        }
        has_more
    }

    /// Takes the delimiters before the next quote or line break, which need no look at the text. Gives the start of the
    /// field after them.
    #[inline(always)]
    fn take_bare_fields(&mut self, mut start: usize, fields: &mut Vec<Cell>) -> usize {
        loop {
            let breaks = self.bits & self.breaks;
            let (block, mut ends) = (self.block, self.bits & !breaks & breaks.wrapping_sub(1));
            self.bits ^= ends;
            fields.extend((0..ends.count_ones()).map(|_| {
                let end = block + ends.trailing_zeros() as usize;
                ends &= ends - 1;
                Cell::new(std::mem::replace(&mut start, end + 1), end, Kind::Bare)
            }));
            fields.truncate(MAX_COLUMNS + 1);
            if breaks != 0 || !self.advance() {
                return start;
            }
        }
    }

    /// After the last mark, the length of the text.
    #[inline(always)]
    fn next(&mut self) -> usize {
        while self.bits == 0 {
            if !self.advance() {
                return self.bytes.len();
            }
        }
        let at = self.block + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        at
    }

    #[inline(always)]
    fn is_quote(&self, at: usize) -> bool {
        self.bytes.get(at).is_some_and(|byte| Some(*byte) == self.dialect.quote)
    }
}

/// All, and those that are no delimiters.
#[inline(never)]
fn marks_of_block(bytes: &[u8], dialect: Dialect) -> (u64, u64) {
    let breaks = places_in_block(bytes, [dialect.quote.unwrap_or(b'\n'), b'\n', b'\r']);
    (breaks | places_in_block(bytes, [dialect.delimiter]), breaks)
}

/// Calls `each` with every position of `byte`. Where they are many, that is faster than a search for each.
pub fn each_place(bytes: &[u8], byte: u8, mut each: impl FnMut(usize)) {
    for (number, block) in bytes.chunks(BLOCK).enumerate() {
        let mut bits = places_in_block(block, [byte]);
        while bits != 0 {
            each(number * BLOCK + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}

#[inline(always)]
fn places_in_block<const N: usize>(bytes: &[u8], wanted: [u8; N]) -> u64 {
    let Some(block) = bytes.first_chunk::<BLOCK>() else {
        return bytes.iter().rev().fold(0, |bits, byte| bits << 1 | u64::from(wanted.contains(byte)));
    };
    let wanted = wanted.map(u8x16::splat);
    block.as_chunks::<16>().0.iter().rev().fold(0, |bits, lane| {
        let lane = u8x16::from_array(*lane);
        let found = wanted.iter().fold(u8x16::ZERO, |found, byte| found | lane.simd_eq(*byte));
        bits << 16 | u64::from(found.to_bitmask())
    })
}
