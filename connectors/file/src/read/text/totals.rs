//! A last row that totals the others. Loading it would double every sum, so the job fails and names `skip_footer`.
//!
//! A clean file pays only for a look at its last lines. The rows are added up, in a second reading, only if one of
//! those looks like a total.

use std::collections::VecDeque;

use longshore_csv::Records;
use longshore_model::text::stands_for_null;
use longshore_model::{Error, Result};

use super::batch::FileReader;
use super::cutter::Chunk;
use super::delimited::Delimited;
use super::file::Syntax;
use super::footer::is_content;
use super::sample::values;
use super::subtotals::refuse_subtotals;
use super::sum::{Sum, is_amount};
use crate::read::Tolerance;
use crate::read::doubts::is_number_or_date;

/// The records at the end of a file that are looked at: a total, the row above it and notes below it.
const LAST_RECORDS: usize = 12;
/// Those that a row is compared with once it looks like a total, and among which a subtotal is looked for.
const COMPARED_RECORDS: usize = 200;
pub const CHUNK_BYTES: usize = 256 << 10;

const TOTAL_LABELS: [&str; 33] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sub-total",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "gesamtergebnis",
    "insgesamt",
    "zwischensumme",
    "totaal",
    "eindtotaal",
    "totale",
    "totale complessivo",
    "total général",
    "total general",
    "total geral",
    "totalt",
    "summa",
    "suma",
    "soma",
    "razem",
    "celkem",
    "yhteensä",
    "toplam",
    "итого",
    "всего",
    "合计",
    "总计",
    "合計",
    "합계",
];
/// Those of rows that may follow a total.
const OTHER_LABELS: [&str; 9] = ["average", "avg", "mean", "median", "count", "min", "minimum", "max", "maximum"];

/// The last chunks of a file.
pub struct Tail {
    delimited: Delimited,
    chunks: VecDeque<Chunk>,
    bytes: usize,
}

/// A record that is not empty.
struct Row {
    record: Chunk,
    values: Vec<String>,
}

/// How much a row looks like a total.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    /// It lacks its first field, or has a word such as "total" in a longer text.
    Slight,
    /// A field is just such a word, as a name may be too.
    Labelled,
    /// It has such a field, and lacks the key or the date that the row above it starts with.
    Certain,
}

impl Tail {
    /// `None` where no total is looked for.
    pub fn of(reader: &FileReader) -> Option<Self> {
        let Syntax::Delimited(delimited) = &reader.file.syntax else { return None };
        let is_open = reader.stage.settings.options.skip_footer != Some(0);
        is_open.then(|| Self { delimited: delimited.clone(), chunks: VecDeque::new(), bytes: 0 })
    }

    pub fn add(&mut self, chunk: &Chunk) {
        const KEPT_BYTES: usize = 32 << 10;
        if !chunk.bytes.iter().any(is_content) {
            return;
        }
        // The newest chunk may be empty rows but for its first, so it does not count.
        while let Some(oldest) = self.chunks.front().filter(|oldest| self.bytes - oldest.bytes.len() >= KEPT_BYTES) {
            self.bytes -= oldest.bytes.len();
            self.chunks.pop_front();
        }
        self.bytes += chunk.bytes.len();
        self.chunks.push_back(chunk.clone());
    }

    /// The last one first.
    fn last_rows(&self, count: usize) -> Vec<Row> {
        let dialect = self.delimited.dialect;
        let mut fields = Vec::new();
        let mut rows = Vec::new();
        for chunk in self.chunks.iter().rev() {
            if rows.len() == count {
                break;
            }
            let mut records = Records::new(&chunk.bytes, dialect, chunk.first_line);
            let mut last = VecDeque::new();
            while let Some(record) = records.next(&mut fields) {
                if !record.is_comment && chunk.bytes[record.start..record.end].iter().any(is_content) {
                    last.push_front(record);
                    last.truncate(count - rows.len());
                }
            }
            for record in last.into_iter().map(|record| chunk.record(record)) {
                Records::new(&record.bytes, dialect, 1).next(&mut fields);
                let values = values(&record.bytes, &fields, dialect).into_iter().map(String::from).collect();
                rows.push(Row { record, values });
            }
        }
        rows
    }

    pub fn refuse_totals(self, reader: &FileReader) -> Result<()> {
        let options = &reader.stage.settings.options;
        if options.skip_footer.is_none() {
            self.refuse_last_total(reader)?;
        }
        if options.subtotals == Some(Tolerance::Ok) || !reader.file.input.can_be_read_again() {
            return Ok(());
        }
        let rows = self.last_rows(COMPARED_RECORDS);
        let mut amounts = rows.iter().filter(|row| self.fits(row) && row.filled().any(is_amount));
        match amounts.find_map(|row| Some((row, row.label()?))) {
            Some((row, label)) if !reader.has_rejects(&row.record)? => refuse_subtotals(&row.values, label, reader),
            _ => Ok(()),
        }
    }

    fn refuse_last_total(&self, reader: &FileReader) -> Result<()> {
        let rows = self.last_rows(LAST_RECORDS);
        let is_note = |row: &Row| {
            let is_text_alone = row.filled().count() == 1 && !row.filled().any(is_number_or_date);
            (self.delimited.used > 1 && is_text_alone) || row.filled().any(|value| is_label(value, &OTHER_LABELS))
        };
        let last = rows.iter().position(|row| self.fits(row) && (row.is_count_of_rows() || !is_note(row)));
        let Some(at) = last else { return Ok(()) };
        let row = &rows[at];
        let likeness = if row.is_count_of_rows() { Some(Likeness::Certain) } else { row.likeness(rows.get(at + 1)) };
        let Some(likeness) = likeness else { return Ok(()) };
        // A reject is never loaded, and is not passed over in silence.
        if reader.has_rejects(&row.record)? {
            return Ok(());
        }
        if likeness != Likeness::Certain && !self.is_total(row, at, likeness, reader)? {
            return Ok(());
        }
        let lines = rows[..=at].iter().flat_map(|row| row.record.bytes.split(|byte| matches!(byte, b'\n' | b'\r')));
        let lines = lines.filter(|line| line.iter().any(is_content)).count();
        let place = format!("{}:{}", reader.file.input.name, row.record.first_line);
        Err(Error::new(format!("{place}: the row looks like a total of the rows above it")).help(format!(
            "set `skip_footer` to {lines} to end the rows above it, or to 0 if it is a row like the others"
        )))
    }

    fn fits(&self, row: &Row) -> bool {
        let Delimited { width, pads_short_records, .. } = self.delimited;
        row.values.len() == width || (pads_short_records && row.values.len() < width)
    }

    /// Decides about a row that may be either. It has `rows_below` rows after it.
    fn is_total(&self, row: &Row, rows_below: usize, likeness: Likeness, reader: &FileReader) -> Result<bool> {
        let rows = self.last_rows(COMPARED_RECORDS);
        let above = &rows[rows_below + 1..];
        let has_label = row.label().is_some();
        // A payment may well be the sum of the invoices above it.
        if !has_label && row.own_values(above).any(is_date) {
            return Ok(false);
        }
        let seems_a_row = row.own_values(above).next().is_some() || row.shares_its_label(above);
        if !reader.file.input.can_be_read_again() {
            return Ok(likeness == Likeness::Labelled && !seems_a_row);
        }
        let sums = self.sums(row, reader)?;
        let matching = || sums.iter().filter(|sum| sum.is_as_stated(has_label));
        if seems_a_row {
            return Ok(matching().any(Sum::is_beyond_chance));
        }
        // Any row may share a number with the one above it, but the total of a single row repeats them all.
        let is_matched = |sum: &Sum| matching().any(|other| other.field == sum.field);
        let repeats_all = likeness == Likeness::Labelled && !sums.is_empty() && sums.iter().all(is_matched);
        Ok(repeats_all || matching().any(|sum| sum.terms > 1))
    }

    /// Adds up the columns that `total` has numbers in. Subtotals are left out of that.
    fn sums(&self, total: &Row, reader: &FileReader) -> Result<Vec<Sum>> {
        // What stands before a label is a key, and no amount.
        let label = total.label();
        let amounts = total.values.iter().enumerate().skip(label.unwrap_or(0));
        let mut sums: Vec<_> = amounts.flat_map(|(field, value)| Sum::each_of(field, value)).collect();

        let dialect = self.delimited.dialect;
        let mut cutter = reader.file.rows(reader.file.input.look()?, &reader.stage.settings)?;
        let mut fields = Vec::new();
        while let Some(chunk) = cutter.next(dialect, CHUNK_BYTES)? {
            let mut records = Records::new(&chunk.bytes, dialect, chunk.first_line);
            while records.next(&mut fields).is_some_and(|record| record.line < total.record.first_line) {
                let values = values(&chunk.bytes, &fields, dialect);
                if label.is_none()
                    && values.first().is_some_and(|key| key.is_empty())
                    && values.iter().any(|value| !value.is_empty())
                {
                    // Other rows lack their first field too, so that says nothing.
                    return Ok(Vec::new());
                }
                if !label.and_then(|label| values.get(label)).is_some_and(|value| mentions_a_total(value)) {
                    for sum in &mut sums {
                        sum.add(values.get(sum.field).map_or("", |value| value));
                    }
                }
            }
        }
        Ok(sums)
    }
}

impl Row {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The first field that mentions a total.
    fn label(&self) -> Option<usize> {
        self.values.iter().position(|value| mentions_a_total(value))
    }

    fn shares_its_label(&self, above: &[Row]) -> bool {
        self.label().is_some_and(|label| above.iter().any(|row| row.values.get(label) == self.values.get(label)))
    }

    /// The keys, dates and texts that a total would not have. It may repeat what all rows have, such as a currency.
    fn own_values<'a>(&'a self, above: &'a [Row]) -> impl Iterator<Item = &'a str> {
        let label = self.label();
        let is_own = move |(field, value): &(usize, &String)| {
            let is_before_label = label.is_some_and(|label| *field < label);
            let is_same = |row: &Row| row.values.get(*field) == Some(*value);
            if is_amount(value) {
                return is_before_label && !above.iter().any(is_same);
            }
            let is_key = is_before_label && value.contains(|c: char| c.is_ascii_digit());
            (is_key || is_date(value) || is_name(value)) && !above.iter().all(is_same)
        };
        self.values.iter().enumerate().filter(is_own).map(|(_, value)| value.as_str())
    }

    /// As psql, sqlcmd and SQL*Plus end their output.
    fn is_count_of_rows(&self) -> bool {
        let text = self.values[0].trim_matches(['(', ')', '.']);
        let is_count = |(count, words): (&str, &str)| {
            let words = words.trim_end_matches(" affected").trim_end_matches(" selected");
            count.parse::<u64>().is_ok() && matches!(words, "row" | "rows" | "row(s)" | "record(s)")
        };
        self.filled().count() == 1 && text.len() < self.values[0].len() && text.split_once(' ').is_some_and(is_count)
    }

    fn likeness(&self, above: Option<&Row>) -> Option<Likeness> {
        let first = self.values[0].as_str();
        let first_above = above.map(|above| above.values[0].as_str());
        let lacks_its_key = first.is_empty() && first_above != Some("");
        let has_label_as_key = is_label(first, &TOTAL_LABELS) && first_above.is_some_and(is_number_or_date);
        let likeness = match self.filled().any(|value| is_label(value, &TOTAL_LABELS)) {
            true if lacks_its_key || has_label_as_key => Likeness::Certain,
            true => Likeness::Labelled,
            false if lacks_its_key || self.filled().any(mentions_a_total) => Likeness::Slight,
            false => return None,
        };
        self.filled().any(is_amount).then_some(likeness)
    }
}

fn is_date(value: &str) -> bool {
    !value.is_empty() && !is_amount(value) && is_number_or_date(value)
}

/// Whether it is text that names one thing, as `n/a`, `CHF 30` and `all regions` do not.
fn is_name(value: &str) -> bool {
    let is_summary = |word: &str| is_amount(word) || is_label(word, &["all", "overall"]);
    value.starts_with(char::is_alphabetic)
        && !stands_for_null(value)
        && !mentions_a_total(value)
        && !value.split(' ').any(is_summary)
}

fn is_label(value: &str, labels: &[&str]) -> bool {
    const LONGEST: usize = 40;
    value.len() <= LONGEST
        && labels.contains(&value.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase().as_str())
}

pub fn mentions_a_total(value: &str) -> bool {
    const MOST_WORDS: usize = 5;
    value.split(' ').count() <= MOST_WORDS && value.split(' ').any(|word| is_label(word, &TOTAL_LABELS))
}
