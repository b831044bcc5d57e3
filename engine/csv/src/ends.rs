//! Where a stream of delimited text can be cut.

use std::ops::Range;

use memchr::{memchr, memchr2, memchr3};

use crate::lines::whole_line_break;
use crate::marks::each_place;
use crate::{Dialect, Flaw, Records};

/// Finds the ends of [`Records`] in a text that is still growing.
///
/// One thread does this for all that parse a file, so it looks only at quotes on its way to a cut. That is not enough
/// in a dialect with comments or backslashes, which is tokenized in full.
pub struct RecordEnds {
    dialect: Dialect,
    position: usize,
    is_inside: bool,
    opened_at: usize,
    /// Just after the last closing quote, where another quote makes the two a doubled one.
    after_closing: Option<usize>,
}

impl RecordEnds {
    #[inline]
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, position: 0, is_inside: false, opened_at: 0, after_closing: None }
    }

    /// The next line break that ends a record and reaches past the offset `least`. After `None`, call it again with
    /// more bytes.
    #[inline]
    pub fn next(&mut self, bytes: &[u8], least: usize) -> Option<Range<usize>> {
        if self.dialect.has_backslashes || self.dialect.comment.is_some() {
            self.next_by_records(bytes, least)
        } else {
            self.next_by_quotes(bytes, least)
        }
    }

    /// After [`Self::next`] has found no end: the offset of a quote that is still open, or of its record.
    pub fn open_quote(&self) -> Option<usize> {
        self.is_inside.then_some(self.opened_at)
    }

    fn next_by_records(&mut self, bytes: &[u8], least: usize) -> Option<Range<usize>> {
        let start = self.position;
        let mut records = Records::new(&bytes[start..], self.dialect, 0);
        let mut fields = Vec::new();
        loop {
            let record = records.next(&mut fields)?;
            self.is_inside = matches!(record.flaw, Some(Flaw::Unclosed(_)));
            self.opened_at = start + record.start;
            let end = start + record.end;
            self.position = end + whole_line_break(&bytes[end..])?;
            if self.position > least {
                return Some(end..self.position);
            }
        }
    }

    #[inline]
    fn next_by_quotes(&mut self, bytes: &[u8], least: usize) -> Option<Range<usize>> {
        let start = self.position;
        self.position = least.min(bytes.len()).max(start);
        if let Some(quote) = self.dialect.quote {
            each_place(&bytes[start..self.position], quote, |at| self.pass_quote(bytes, start + at));
        }
        loop {
            let rest = &bytes[self.position..];
            let found = match self.dialect.quote {
                Some(quote) if self.is_inside => memchr(quote, rest),
                Some(quote) => memchr3(quote, b'\n', b'\r', rest),
                None => memchr2(b'\n', b'\r', rest),
            };
            let Some(at) = found.map(|offset| self.position + offset) else {
                self.position = bytes.len();
                return None;
            };
            if matches!(bytes[at], b'\r' | b'\n') {
                self.position = at + whole_line_break(&bytes[at..])?;
                return Some(at..self.position);
            }
            self.position = at + 1;
            self.pass_quote(bytes, at);
        }
    }

    #[inline]
    fn pass_quote(&mut self, bytes: &[u8], at: usize) {
        if self.is_inside {
            self.is_inside = false;
            self.after_closing = Some(at + 1);
        } else if self.after_closing == Some(at) {
            self.is_inside = true;
        } else if self.dialect.starts_field(&bytes[..at]) {
            self.is_inside = true;
            self.opened_at = at;
        }
    }
}
