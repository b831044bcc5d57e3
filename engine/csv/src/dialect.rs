//! The characters that give a text its structure, and the escapes by which a value can have them.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr2};

use crate::{Cell, Kind};

/// What stands for NULL in a text with backslash escapes.
pub const BACKSLASH_NULL: &str = "\\N";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Whether a space after a delimiter belongs to it.
    pub is_spaced: bool,
    /// Whether a backslash escapes the character after it, as in PostgreSQL's COPY and MySQL's OUTFILE.
    pub has_backslashes: bool,
    /// A line that starts with this, outside quotes, is a comment.
    pub comment: Option<u8>,
}

impl Dialect {
    /// For text in which every line break ends a record.
    pub const LINES: Self = Self::new(b',', None);

    pub const fn new(delimiter: u8, quote: Option<u8>) -> Self {
        Self { delimiter, quote, is_spaced: false, has_backslashes: false, comment: None }
    }

    /// Whether a field starts after `before`, which ends outside quotes.
    #[inline]
    pub(crate) fn starts_field(self, before: &[u8]) -> bool {
        match *before {
            [] | [.., b'\n' | b'\r'] => true,
            [.., last, b' '] if self.is_spaced => last == self.delimiter,
            [.., last] => last == self.delimiter,
        }
    }

    /// Whether the value of a field of `text` differs from its bytes.
    #[inline]
    pub fn has_escapes(self, text: &[u8], field: Cell) -> bool {
        field.kind() == Kind::Escaped || (self.has_backslashes && text[field.range()].contains(&b'\\'))
    }

    /// The value of a field of `text`.
    #[inline]
    pub fn value(self, text: &[u8], field: Cell) -> Cow<'_, [u8]> {
        if !self.has_escapes(text, field) {
            return Cow::Borrowed(&text[field.range()]);
        }
        let mut value = Vec::with_capacity(field.range().len());
        self.each_piece(text, field, |kept, escaped| {
            value.extend_from_slice(&text[kept]);
            value.extend(escaped);
        });
        Cow::Owned(value)
    }

    /// Appends the value of a field of `text`.
    #[inline]
    pub fn unescape(self, text: &str, field: Cell, out: &mut String) {
        self.each_piece(text.as_bytes(), field, |kept, escaped| {
            out.push_str(&text[kept]);
            out.extend(escaped.map(char::from));
        });
    }

    /// Gives each stretch of a field that stands for itself, with the ASCII character that is escaped after it.
    #[inline]
    fn each_piece(self, text: &[u8], field: Cell, mut each: impl FnMut(Range<usize>, Option<u8>)) {
        let Range { mut start, end } = field.range();
        let quote = self.quote.filter(|_| field.kind() == Kind::Escaped);
        let find = |rest: &[u8]| match (quote, self.has_backslashes) {
            (Some(quote), true) => memchr2(quote, b'\\', rest),
            (Some(quote), false) => memchr(quote, rest),
            (None, true) => memchr(b'\\', rest),
            (None, false) => None,
        };
        // A backslash that ends the text escapes nothing, and stays.
        while let Some(at) = find(&text[start..end]).map(|offset| start + offset).filter(|at| at + 1 < end) {
            let escaped = match text[at + 1] {
                other if Some(text[at]) == quote => Some(other),
                b'0' => Some(0),
                b'b' => Some(0x08),
                b'f' => Some(0x0c),
                b'n' => Some(b'\n'),
                b'r' => Some(b'\r'),
                b't' => Some(b'\t'),
                b'v' => Some(0x0b),
                b'Z' => Some(0x1a),
                other => Some(other).filter(u8::is_ascii),
            };
            each(start..at, escaped);
            start = at + 1 + usize::from(escaped.is_some());
        }
        each(start..end, None);
    }
}

/// Appends `value` in quotes. Each part between its own quotes is quoted in turn, which doubles those.
#[inline]
pub fn write_quoted(value: &[u8], quote: u8, out: &mut Vec<u8>) {
    for part in value.split(|byte| *byte == quote) {
        out.push(quote);
        out.extend_from_slice(part);
        out.push(quote);
    }
}
