//! Records of delimited text that have a second reading. Each fails the job, unless an option has chosen one.

use longshore_csv::{BACKSLASH_NULL, Cell, Dialect, Kind, Records};
use longshore_model::Error;
use longshore_model::text::number::Digits;
use longshore_model::text::temporal::parse_moment;
use longshore_model::text::{DecimalMark, ParseFailure};
use memchr::{memchr_iter, memchr2, memmem};

use super::ReadFile;

/// The doubts that the options leave open.
#[derive(Clone, Copy)]
pub struct Doubts {
    pub quotes: bool,
    /// Whether the file has shown a value that needs its quotes, after which it takes more to doubt others.
    pub has_needed_quotes: bool,
    pub nulls: bool,
    pub comments: bool,
}

impl Doubts {
    pub fn of(options: &ReadFile) -> Self {
        Self {
            quotes: options.quote.is_none(),
            has_needed_quotes: false,
            nulls: options.escape.is_none() && options.null_text.is_none(),
            comments: options.comment.is_none(),
        }
    }

    /// Whether every record with a quote is in doubt. The exports that have tabs and backslashes quote nothing, unless
    /// they are told to.
    pub fn of_any_quote(self, dialect: Dialect) -> bool {
        self.quotes && !self.has_needed_quotes && dialect.has_backslashes && dialect.delimiter == b'\t'
    }

    /// The doubt about a record's quotes. `fits` tells whether a row may have that many fields.
    pub fn about_quotes(self, record: &[u8], dialect: Dialect, fits: impl Fn(usize) -> bool) -> Option<Error> {
        let complaint = if self.of_any_quote(dialect) && !quoted_fields(record, dialect).is_empty() {
            "a field starts with a quote, which may enclose the value or be part of it".to_owned()
        } else if self.quotes {
            let lines = joined_rows(record, dialect, fits)?;
            if self.has_needed_quotes && !is_a_table(record, dialect) {
                return None;
            }
            format!("quotes join {lines} lines into one row, though each of them has the fields of a row")
        } else {
            return None;
        };
        Some(
            Error::new(complaint)
                .help("set `quote` to none if this file does not quote its fields, and otherwise to '\"'"),
        )
    }
}

pub fn backslash_null(column: &str) -> Error {
    Error::new(format!("column {column:?}: {BACKSLASH_NULL} may stand for NULL, or be text")).help(
        "for an export of PostgreSQL or MySQL, set `escape` to backslash; if only NULL is written so, set `null_text` to \
         '\\N'; if it is text, set `escape` to none",
    )
}

pub fn comment_line() -> Error {
    Error::new("the line starts with #, and may be a comment")
        .help("set `comment` to '#' if such lines are comments, and otherwise to none")
}

/// The reason for the reject of a record whose field goes on after its closing quote.
pub fn text_after_quote(field: usize, record: &[u8]) -> String {
    let remedy = match memmem::find(record, b"\\\"") {
        Some(_) => "if a backslash escapes quotes, set escape to backslash, or export the file with doubled quotes",
        None => "double a quote that is part of a value",
    };
    format!("field {field} goes on after its closing quote; {remedy}")
}

/// `# note` does. `#fff`, `#12` and `# 12` are values.
pub fn looks_like_a_comment(line: &[u8]) -> bool {
    let hashes = line.iter().take_while(|byte| **byte == b'#').count();
    hashes > 0 && matches!(line[hashes..], [b' ', next, ..] if !next.is_ascii_digit())
}

/// Whether a writer should quote this value, so that reading it back raises no doubt.
#[inline]
pub fn is_doubtful_unquoted(value: &[u8], starts_its_line: bool) -> bool {
    value == BACKSLASH_NULL.as_bytes() || (starts_its_line && looks_like_a_comment(value))
}

pub fn is_number(value: &str) -> bool {
    [DecimalMark::Point, DecimalMark::Comma].into_iter().any(|mark| Digits::read(value, Some(mark)).is_ok())
}

pub fn is_number_or_date(value: &str) -> bool {
    is_number(value) || parse_moment(value, None, None) != Err(ParseFailure::Invalid)
}

fn quoted_fields(record: &[u8], dialect: Dialect) -> Vec<Cell> {
    let mut fields = Vec::new();
    Records::new(record, dialect, 1).next(&mut fields);
    fields.retain(|field| field.kind() != Kind::Bare);
    fields
}

/// The count of a record's lines, if they are likely to be rows that two stray quotes have joined.
///
/// Each line must have the fields of a row, and nothing else in the record may show that its writer quotes. A text of
/// several lines seldom has tabs or pipes, so with those that is enough. It often has commas, as an address does. So with
/// other delimiters the lines must also have their numbers in the same fields, and be too regular for chance.
fn joined_rows(record: &[u8], dialect: Dialect, fits: impl Fn(usize) -> bool) -> Option<usize> {
    memchr2(b'\n', b'\r', record)?;
    let lines = || lines_of(record);
    let delimiters = |line: &[u8]| memchr_iter(dialect.delimiter, line).count();
    let is_row = |line: &[u8]| delimiters(line) > 0 && fits(delimiters(line) + 1);
    if !lines().all(is_row) || !matches!(quoted_fields(record, dialect)[..], [only] if only.kind() == Kind::Quoted) {
        return None;
    }
    let count = Some(lines().count()).filter(|count| *count > 1)?;
    if !b",; :".contains(&dialect.delimiter) {
        return Some(count);
    }
    // For each field, whether it is a number or a date in the first line that has a value there.
    let mut kinds: Vec<Option<bool>> = Vec::new();
    for line in lines() {
        for (at, value) in line.split(|byte| *byte == dialect.delimiter).enumerate() {
            kinds.resize(kinds.len().max(at + 1), None);
            let has_quote = dialect.quote.is_some_and(|quote| value.contains(&quote));
            if !value.is_empty() && !has_quote {
                let is_number = is_number_or_date(&String::from_utf8_lossy(value));
                (*kinds[at].get_or_insert(is_number) == is_number).then_some(())?;
            }
        }
    }
    let coincidences: usize = lines().skip(1).map(delimiters).sum();
    let enough = if kinds.contains(&Some(true)) { 2 } else { 4 };
    (coincidences >= enough).then_some(count)
}

/// Whether one field is a number or a date in all lines, and no delimiter has a blank after it, as it would in prose.
fn is_a_table(record: &[u8], dialect: Dialect) -> bool {
    let is_value = |value: &[u8]| !value.is_empty() && is_number_or_date(&String::from_utf8_lossy(value));
    let rows: Vec<Vec<bool>> =
        lines_of(record).map(|line| line.split(|byte| *byte == dialect.delimiter).map(is_value).collect()).collect();
    let width = rows.first().map_or(0, Vec::len);
    let has_numeric_field = (0..width).any(|field| rows.iter().all(|row| row.get(field) == Some(&true)));
    has_numeric_field && memmem::find(record, &[dialect.delimiter, b' ']).is_none()
}

fn lines_of(record: &[u8]) -> impl Iterator<Item = &[u8]> {
    record.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty())
}
