//! Headers that may be something else.

use std::borrow::Cow;
use std::collections::HashSet;

use longshore_model::text::stands_for_null;
use longshore_model::{Error, Result};

use super::sample::{Line, Sample, numeric_fields};
use crate::read::ReadFile;
use crate::read::doubts::{is_number, is_number_or_date, looks_like_a_comment};

/// Whether the line that is taken as the header of `sample` may be a comment above the true one.
pub fn may_be_a_comment(sample: &Sample, header: usize) -> bool {
    let mut below = sample.lines[header + 1..].iter().filter(|line| !sample.text_of(line).starts_with(b"#"));
    looks_like_a_comment(sample.text_of(&sample.lines[header])) && below.next().is_some_and(Line::could_be_a_header)
}

/// The first line with a `#` at its start, if the others make a table.
pub fn comment_in_a_table(sample: &Sample) -> Option<u64> {
    let (comments, rows): (Vec<_>, Vec<_>) =
        sample.lines.iter().partition(|line| sample.text_of(line).starts_with(b"#"));
    let width = rows.first()?.values.len();
    let is_table = width > 1 && rows.iter().all(|row| row.values.len() == width);
    comments.first().filter(|_| is_table).map(|comment| comment.record.line)
}

/// Refuses a header that can be read as it is, but most likely has another delimiter or quote.
pub fn check_marks(header: &Line, rows: &[Line], options: &ReadFile) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let all_have = |sign: &&str| {
        [header].into_iter().chain(rows).all(|line| line.values.len() == 1 && line.values[0].contains(sign))
    };
    let sign = ["~", "^", "\u{1}", "\u{1f}", "  ", ",", ";", "\t", "|"].into_iter().find(all_have);
    let has_apostrophes = header.values.iter().all(|name| name.starts_with('\'') && name.ends_with('\''));
    let (complaint, remedy) = match sign.filter(|_| options.delimiter.is_none()) {
        Some("  ") => (
            "the file is one column with runs of blanks in it".to_owned(),
            "if they align columns, describe those in `fields`",
        ),
        Some("," | ";" | "\t" | "|") => (
            "each line is in quotes as a whole, and so is one column".to_owned(),
            "if a spreadsheet has done that, read the file that it opened",
        ),
        Some(sign) => (
            format!("the file is one column with {sign:?} in each line"),
            "if that separates fields, set `delimiter` to it",
        ),
        None if options.quote.is_none() && has_apostrophes => {
            return Err(Error::new("the names in the header keep their apostrophes")
                .help("set `quote` to \"'\" if those are quotes, and otherwise to '\"'"));
        }
        None => return Ok(()),
    };
    Err(Error::new(complaint).help(format!("{remedy}; if it is one column, set `delimiter` to \",\"")))
}

/// Whether the header has numbers or dates, in the very fields in which the first row has them.
pub fn looks_like_a_row(header: &Line, first: &Line) -> bool {
    let is_alike = |(name, value): (&Cow<str>, &Cow<str>)| {
        name.is_empty() || value.is_empty() || is_number_or_date(name) == is_number_or_date(value)
    };
    header.values.iter().any(|name| is_number_or_date(name)) && header.values.iter().zip(&first.values).all(is_alike)
}

/// Whether the first of `rows` seems to have units: it has no number, and words where the others have numbers or dates.
/// A row may have one word such as "unknown" there, so it takes two that differ, brackets, or an empty first field.
pub fn starts_with_units(header: &Line, rows: &[Line], null_text: Option<&str>) -> bool {
    let [first, below @ ..] = rows else { return false };
    let width = header.values.len();
    let could_be_units = first.values.len() == width && first.values != header.values;
    if !could_be_units || below.len() < 2 || first.values.iter().any(|value| is_number_or_date(value)) {
        return false;
    }
    // A workbook's errors start with #.
    let is_word = |value: &&str| {
        !value.is_empty() && !stands_for_null(value) && Some(*value) != null_text && !value.starts_with('#')
    };
    let fields = numeric_fields(below, width);
    let words: HashSet<_> = fields.into_iter().map(|field| &*first.values[field]).filter(is_word).collect();
    let lacks_its_key = first.values[0].is_empty() && below.iter().all(|row| !row.values[0].is_empty());
    words.len() > 1 || words.iter().any(|word| lacks_its_key || word.starts_with(['[', '(']))
}

/// Whether the numbers in the header are likely to name columns: they are years, months or dates above amounts, or they
/// count up evenly. A row may count up too, so that is only enough beside a word, where the names are used and a mistake would show.
pub fn names_a_series(header: &Line, first: &Line, uses_names: bool) -> bool {
    let pairs = header.values.iter().zip(&first.values).filter(|(name, _)| is_number_or_date(name));
    let is_year = |text: &str| text.parse().is_ok_and(|year: u16| (1900..=2100).contains(&year));
    let is_month = |text: &str| {
        let is_in_a_year =
            |month: &str| month.len() == 2 && month.parse().is_ok_and(|month: u8| (1..=12).contains(&month));
        text.split_at_checked(4).is_some_and(|(year, month)| is_year(year) && is_in_a_year(month))
    };
    let is_period = |text: &str| is_year(text) || is_month(text) || (is_number_or_date(text) && !is_number(text));
    let numbers: Option<Vec<i32>> = pairs.clone().map(|(name, _)| name.parse().ok()).collect();
    let steps: Vec<_> = numbers.unwrap_or_default().windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
    let counts_up = steps.len() > 1 && steps.iter().all(|step| *step > 0 && *step == steps[0]);
    let has_a_word = header.values.iter().any(|name| !is_number_or_date(name));
    (counts_up && uses_names && has_a_word) || pairs.clone().all(|(name, value)| is_period(name) && !is_period(value))
}
