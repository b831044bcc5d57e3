//! Delimited text into records and fields. It allocates nothing.

use longshore_model::MAX_COLUMNS;

use crate::marks::Marks;
use crate::{Cell, Dialect, Kind, count_lines, line_break_length};

#[derive(Debug, Clone, Copy)]
pub struct Record {
    pub start: usize,
    /// Before the line break.
    pub end: usize,
    pub line: u64,
    pub flaw: Option<Flaw>,
    /// Whether one of its fields has doubled quotes.
    pub has_escapes: bool,
    /// A comment has no fields.
    pub is_comment: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// The quote that opens on this line runs to the end of the text.
    Unclosed(u64),
    /// The field with this number goes on after its closing quote.
    TextAfterQuote(usize),
}

/// A quote opens only at the start of a field, and is an ordinary character elsewhere.
pub struct Records<'a> {
    marks: Marks<'a>,
    position: usize,
    line: u64,
}

impl<'a> Records<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], dialect: Dialect, first_line: u64) -> Self {
        Self { marks: Marks::new(bytes, dialect), position: 0, line: first_line }
    }

    /// Where the next record starts.
    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }

    /// The line on which the next record starts.
    #[inline]
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Fills `fields` with those of the next record, up to one more than [`MAX_COLUMNS`]. An empty line has one.
    #[inline(always)]
    pub fn next(&mut self, fields: &mut Vec<Cell>) -> Option<Record> {
        // A copy can live in registers.
        let mut marks = self.marks;
        let Marks { bytes, dialect, .. } = marks;
        let is_comment = Some(*bytes.get(self.position)?) == dialect.comment;
        fields.clear();
        let mut record = Record { is_comment, ..self.begin() };
        let mut start = self.position;
        let end = loop {
            if is_comment {
                break end_of_line(&mut marks);
            }
            if !dialect.is_spaced {
                start = marks.take_bare_fields(start, fields);
            }
            let (field, end) = self.field(&mut marks, start, fields.len() + 1, &mut record);
            if fields.len() <= MAX_COLUMNS {
                fields.push(field);
            }
            match start_of_next_field(&marks, end) {
                Some(next) => start = next,
                None => break end,
            }
        };
        let break_length = line_break_length(&bytes[end..]);
        for _ in 1..break_length {
            marks.next();
        }
        self.marks = marks;
        self.position = end + break_length;
        self.line += 1;
        if dialect.has_backslashes {
            // An escaped line break is no mark, and so has not been counted.
            self.line = record.line + count_lines(&bytes[record.start..self.position]);
        }
        Some(Record { end, ..record })
    }

    /// Gives `each` the first `most` fields of one record, each with the place of the delimiter or end that follows it.
    #[inline]
    pub fn first_fields(
        record: &'a [u8],
        dialect: Dialect,
        most: usize,
        mut each: impl FnMut(Cell, usize),
    ) -> Option<Flaw> {
        let mut records = Self::new(record, dialect, 1);
        let mut marks = records.marks;
        let mut found = records.begin();
        let mut start = 0;
        for before in 0..most {
            let (field, end) = records.field(&mut marks, start, before + 1, &mut found);
            each(field, end);
            let Some(next) = start_of_next_field(&marks, end) else { break };
            start = next;
        }
        found.flaw
    }

    #[inline(always)]
    fn begin(&self) -> Record {
        Record { start: self.position, end: 0, line: self.line, flaw: None, has_escapes: false, is_comment: false }
    }

    /// The field that starts at `start`, and where it ends.
    #[inline(always)]
    fn field(&mut self, marks: &mut Marks, start: usize, number: usize, record: &mut Record) -> (Cell, usize) {
        let mut end = marks.next();
        if marks.bytes.get(end) == Some(&marks.dialect.delimiter) || !marks.is_quote(end) {
            return (Cell::new(start, end, Kind::Bare), end);
        }
        let quoted = (end == start).then(|| self.quoted(marks, start, &mut record.flaw));
        end = marks.next();
        while marks.is_quote(end) {
            end = marks.next();
        }
        let Some(field) = quoted else { return (Cell::new(start, end, Kind::Bare), end) };
        record.has_escapes |= field.kind() == Kind::Escaped;
        if end > field.range().end + 1 {
            record.flaw.get_or_insert(Flaw::TextAfterQuote(number));
        }
        (field, end)
    }

    /// The inside of the quotes that open at `opening`.
    #[inline(always)]
    fn quoted(&mut self, marks: &mut Marks, opening: usize, flaw: &mut Option<Flaw>) -> Cell {
        let first_line = self.line;
        let mut kind = Kind::Quoted;
        loop {
            let at = marks.next();
            if at == marks.bytes.len() {
                *flaw = Some(Flaw::Unclosed(first_line));
                return Cell::new(opening + 1, at, kind);
            } else if !marks.is_quote(at) {
                // A line break counts at its last byte.
                self.line += u64::from(line_break_length(&marks.bytes[at..]) == 1);
            } else if marks.is_quote(at + 1) {
                marks.next();
                kind = Kind::Escaped;
            } else {
                return Cell::new(opening + 1, at, kind);
            }
        }
    }
}

/// `None` if the field that ends at `end` is the last of its record.
#[inline(always)]
fn start_of_next_field(marks: &Marks, end: usize) -> Option<usize> {
    let Marks { bytes, dialect, .. } = *marks;
    let has_space = || dialect.is_spaced && bytes.get(end + 1) == Some(&b' ');
    (bytes.get(end) == Some(&dialect.delimiter)).then(|| end + 1 + usize::from(has_space()))
}

#[inline(always)]
fn end_of_line(marks: &mut Marks) -> usize {
    loop {
        let at = marks.next();
        if matches!(marks.bytes.get(at), None | Some(b'\n' | b'\r')) {
            return at;
        }
    }
}
