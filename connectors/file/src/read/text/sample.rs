//! The first records of a file as one dialect would have them, and which of them is the header.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use longshore_csv::{Cell, Dialect, Kind, Record, Records};
use longshore_model::names::NameIndex;

use super::clues::Seen;
use crate::read::doubts::{is_number_or_date, looks_like_a_comment};

const MOST_RECORDS: usize = 100;
const MOST_TITLE_LINES: usize = 30;

/// A record that is not empty.
pub struct Line<'a> {
    pub record: Record,
    /// Where the record after it starts.
    pub next: usize,
    /// Without the blanks around those that are not in quotes.
    pub values: Vec<Cow<'a, str>>,
    /// For each field, whether it is in quotes.
    pub is_quoted: Vec<bool>,
    /// Whether it is one line, with a field that needs its quotes. Stray quotes do not come so.
    pub needs_quotes: bool,
    follows_a_gap: bool,
    /// Whether the dialect took a space with the delimiters. An empty or quoted field may go without.
    spaces: Seen<bool>,
}

impl Line<'_> {
    fn filled(&self) -> usize {
        self.values.iter().filter(|value| !value.is_empty()).count()
    }

    /// The number of fields up to the last that has a value.
    pub fn extent(&self) -> usize {
        self.values.iter().rposition(|value| !value.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn could_be_a_header(&self) -> bool {
        let mut seen = HashSet::new();
        self.values.iter().all(|value| value.is_empty() || (!is_number_or_date(value) && seen.insert(value)))
    }
}

/// The values of fields of `text`, without the blanks around those that are not in quotes.
pub fn values<'a>(text: &'a [u8], fields: &[Cell], dialect: Dialect) -> Vec<Cow<'a, str>> {
    let value = |field: &Cell| match dialect.value(text, *field) {
        Cow::Borrowed(value) if field.kind() == Kind::Bare => String::from_utf8_lossy(value.trim_ascii()),
        Cow::Borrowed(value) => String::from_utf8_lossy(value),
        Cow::Owned(value) => String::from_utf8_lossy(&value).into_owned().into(),
    };
    fields.iter().map(value).collect()
}

pub struct Sample<'a> {
    bytes: &'a [u8],
    is_whole: bool,
    first_line: u64,
    pub dialect: Dialect,
    pub lines: Vec<Line<'a>>,
}

impl<'a> Sample<'a> {
    /// Unless `is_whole`, the last record of `bytes` may be cut short, and is left out.
    pub fn new(bytes: &'a [u8], is_whole: bool, dialect: Dialect, first_line: u64) -> Self {
        let mut records = Records::new(bytes, dialect, first_line);
        let mut fields = Vec::new();
        let mut lines = Vec::new();
        let mut follows_a_gap = false;
        while lines.len() < MOST_RECORDS
            && let Some(record) = records.next(&mut fields)
            && (is_whole || records.position() < bytes.len())
        {
            if record.is_comment {
                continue;
            }
            let values = values(bytes, &fields, dialect);
            let mut quoted = fields.iter().filter(|field| field.kind() != Kind::Bare);
            let is_quoted = fields.iter().map(|field| field.kind() != Kind::Bare).collect();
            let holds_a_mark =
                |field: &Cell| field.kind() == Kind::Escaped || bytes[field.range()].contains(&dialect.delimiter);
            let needs_quotes = record.flaw.is_none() && records.line() == record.line + 1 && quoted.any(holds_a_mark);
            let mut spaces = Seen::Nothing;
            for field in &fields[1..] {
                let is_quoted = field.kind() != Kind::Bare;
                let has_space = bytes[field.range().start - 1 - usize::from(is_quoted)] == b' ';
                spaces.add((has_space || !(is_quoted || field.is_null())).then_some(has_space));
            }
            let line =
                Line { record, next: records.position(), values, is_quoted, needs_quotes, follows_a_gap, spaces };
            follows_a_gap = line.filled() == 0 && record.flaw.is_none();
            lines.extend((!follows_a_gap).then_some(line));
        }
        Self { bytes, is_whole, first_line, dialect, lines }
    }

    /// The same text with a space as part of each delimiter, if the header and all rows have one there.
    pub fn spaced(&self, header: usize) -> Option<Self> {
        if self.dialect.delimiter == b' ' || self.dialect.quote == Some(b' ') {
            return None;
        }
        let record = self.lines[header].record;
        memchr::memmem::find(&self.bytes[record.start..record.end], &[self.dialect.delimiter, b' '])?;
        let spaced = Self::new(self.bytes, self.is_whole, Dialect { is_spaced: true, ..self.dialect }, self.first_line);
        let table = spaced.lines.get(header..)?;
        let has_the_header = table.first()?.record.start == record.start;
        let agrees = |line: &Line| matches!(line.spaces, Seen::Nothing | Seen::Only(true));
        (has_the_header && table[0].spaces == Seen::Only(true) && table.iter().all(agrees)).then_some(spaced)
    }

    pub fn text_of(&self, line: &Line) -> &[u8] {
        &self.bytes[line.record.start..line.record.end]
    }

    /// Whether it is the dashes that sqlcmd, SQL*Plus and psql put below a header.
    pub fn is_underline(&self, line: &Line) -> bool {
        let bytes = self.text_of(line);
        let is_drawn = |byte: &u8| b"-+ ".contains(byte) || *byte == self.dialect.delimiter;
        bytes.iter().all(is_drawn)
            && line.filled() == line.values.len()
            && line.values.iter().any(|value| value.contains("---"))
    }

    /// The line that has the most of `names`, and how many. Only lines that are not like rows can be above it.
    pub fn header_by_names(&self, names: &NameIndex, may_have_title: bool) -> (usize, usize) {
        let mut best = (0, 0);
        let mut most_filled_above = 0;
        for (at, line) in self.lines.iter().enumerate().take(if may_have_title { MOST_TITLE_LINES + 1 } else { 1 }) {
            let found: HashSet<_> = line.values.iter().filter_map(|value| names.find(value)).collect();
            if found.len() > best.1 && most_filled_above < line.filled() + usize::from(line.follows_a_gap) {
                best = (at, found.len());
            }
            most_filled_above = most_filled_above.max(line.filled());
        }
        best
    }

    /// The header by the shape of the lines. An error has a line that may be the header, as may the first.
    pub fn header_by_shape(&self) -> Result<usize, usize> {
        let Some(width) = commonest_width(self.lines.iter().filter(|line| line.values.len() > 1)) else { return Ok(0) };
        let is_wide = |line: &&Line| line.values.len() == width;
        let used = self.lines.iter().filter(is_wide).map(Line::filled).max().unwrap_or(0);
        let gap = self.lines.iter().position(|line| line.follows_a_gap && line.filled() == used).unwrap_or(0);
        let is_title = |(at, line): &(usize, &Line)| {
            // A header may lack its first name, as one does that has row labels below it.
            let is_sparse = line.filled() * 2 <= used && (used > 2 || line.extent() == 1);
            line.filled() < used && (is_sparse || *at < gap)
        };
        let at = self.lines.iter().enumerate().take_while(is_title).count();
        let (1..=MOST_TITLE_LINES, Some((header, below))) = (at, self.lines[at..].split_first()) else { return Ok(0) };
        let is_padded = is_wide(&&self.lines[0]);
        let heads_a_table = is_wide(&header) && below.iter().filter(is_wide).count() * 2 > below.len();
        let stands_out = || below.iter().any(|line| line.values.iter().any(|value| is_number_or_date(value)));
        match (heads_a_table, header.could_be_a_header()) {
            (true, true) if header.follows_a_gap || stands_out() => Ok(at),
            (true, true) => Err(at),
            (true, false) if is_padded || header.follows_a_gap => Err(at),
            _ => Ok(0),
        }
    }
}

/// Whether a column has empty fields both with and without quotes. Then the writer's NULL is the one without.
pub fn shows_empty_nulls(rows: &[Line], width: usize) -> bool {
    let mut quoted = vec![Seen::Nothing; width];
    for row in rows.iter().filter(|row| row.values.len() == width) {
        for ((seen, value), is_quoted) in quoted.iter_mut().zip(&row.values).zip(&row.is_quoted) {
            seen.add(value.is_empty().then_some(*is_quoted));
        }
    }
    quoted.contains(&Seen::Both)
}

/// The fields that have values, all of which are numbers or dates. Rows that may be comments are left out.
pub fn numeric_fields(rows: &[Line], width: usize) -> Vec<usize> {
    let is_row = |row: &&Line| row.values.len() == width && !looks_like_a_comment(row.values[0].as_bytes());
    let is_numeric = |field: &usize| {
        let values = rows.iter().filter(is_row).map(|row| &row.values[*field]);
        let mut filled = values.filter(|value| !value.is_empty()).peekable();
        filled.peek().is_some() && filled.all(|value| is_number_or_date(value))
    };
    (0..width).filter(is_numeric).collect()
}

/// The number of fields that most of `lines` have, and the larger one in a tie.
pub fn commonest_width<'a>(lines: impl IntoIterator<Item = &'a Line<'a>>) -> Option<usize> {
    let mut counts = BTreeMap::<usize, usize>::new();
    lines.into_iter().for_each(|line| *counts.entry(line.values.len()).or_default() += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(width, _)| width)
}
