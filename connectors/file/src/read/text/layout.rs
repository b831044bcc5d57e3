//! The delimiter and the header of a delimited file, recognised where only one reading is possible.

use std::ops::Range;

use longshore_csv::{Dialect, Flaw, line_break_length};
use longshore_model::messages::Code;
use longshore_model::names::NameIndex;
use longshore_model::{Error, MAX_COLUMNS, Result};

use super::cutter::Cutter;
use super::delimited::unclosed_quote;
use super::header::{
    check_marks, comment_in_a_table, looks_like_a_row, may_be_a_comment, names_a_series, starts_with_units,
};
use super::sample::{Line, Sample, commonest_width, numeric_fields, shows_empty_nulls};
use super::{Settings, too_many_columns};
use crate::format::{Mark, delimiter_of};
use crate::read::doubts::{Doubts, comment_line};

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_BYTES: usize = 64 << 10;
/// A sample grows until it has this many records.
const FEWEST_RECORDS: usize = 4;

pub struct Layout {
    pub dialect: Dialect,
    /// The number of fields in a record.
    pub width: usize,
    /// One for each field that is not padding. Where the file gives none, it is `column_1` and so on.
    pub names: Vec<String>,
    /// The bytes before the first row.
    pub preamble: usize,
    /// Those that neither the options nor the start of the file have settled.
    pub doubts: Doubts,
    /// The fields in which the first rows have only numbers or dates.
    pub numeric_fields: Vec<usize>,
    /// Where the header is in the preamble.
    pub header: Option<Range<usize>>,
}

/// What is known of a file's fields beforehand.
#[derive(Clone, Copy)]
pub enum Hint<'a> {
    Nothing,
    Names(&'a NameIndex),
    Count(usize),
}

/// `None` for a file that has no record.
pub fn recognise(file: &str, cutter: &mut Cutter, settings: &Settings, hint: Hint) -> Result<Option<Layout>> {
    let first_line = cutter.line();
    let mut size = SAMPLE_BYTES;
    loop {
        let bytes = cutter.peek(size)?;
        let is_whole = bytes.len() < size;
        let (stated, start) = excel_separator(bytes).map_or((None, 0), |(mark, length)| (Some(mark), length));
        let samples: Vec<_> = dialects(file, settings, stated)
            .map(|dialect| Sample::new(&bytes[start..], is_whole, dialect, first_line + u64::from(start > 0)))
            .collect();
        let usual = samples.first().ok_or_else(|| {
            Error::new("the delimiter and the quote are the same character").help("change `delimiter` or `quote`")
        })?;
        let is_last_try = is_whole || size > settings.context.limits.row_bytes;
        if usual.lines.is_empty() && is_last_try {
            let dialect = usual.dialect;
            let rows_are_null = !settings.has_header() && bytes.len() > start;
            return match hint {
                Hint::Count(width) if rows_are_null => Ok(Some(Layout {
                    dialect,
                    width,
                    names: (0..width).map(unnamed).collect(),
                    preamble: start,
                    doubts: Doubts::of(&settings.options),
                    numeric_fields: Vec::new(),
                    header: None,
                })),
                _ if is_whole => Ok(None),
                _ => Err(cutter.last_record_too_large(dialect)),
            };
        }
        if usual.lines.len() >= FEWEST_RECORDS || is_last_try {
            let reading = choose(file, &samples, settings, hint)?;
            if settings.options.comment.is_none() {
                reading.refuse_comments(file, &samples, hint)?;
            }
            let spaced = reading.header.filter(|_| settings.options.delimiter.is_none());
            let spaced = spaced.and_then(|header| Some((reading.sample.spaced(header)?, header)));
            let reading = spaced.as_ref().map_or(reading, |(sample, header)| Candidate::with_header(sample, *header));
            let layout = reading.into_layout(file, settings, hint)?;
            let header = layout.header.as_ref().map(|header| start + header.start..start + header.end);
            return Ok(Some(Layout { preamble: start + layout.preamble, header, ..layout }));
        }
        size *= 2;
    }
}

/// The delimiter in a first line such as `sep=;`, and the length of that line.
fn excel_separator(bytes: &[u8]) -> Option<(u8, usize)> {
    let end = memchr::memchr2(b'\n', b'\r', bytes)?;
    let line = &bytes[..end];
    let unquoted = line.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(line);
    let (mark, word) = unquoted.split_last().filter(|(mark, _)| mark.is_ascii())?;
    word.eq_ignore_ascii_case(b"sep=").then(|| (*mark, end + line_break_length(&bytes[end..])))
}

/// The usual one first.
fn dialects(file: &str, settings: &Settings, stated: Option<u8>) -> impl Iterator<Item = Dialect> {
    let given = settings.options.delimiter.map(|Mark(mark)| mark).or(stated);
    let usual = given.or(delimiter_of(file)).unwrap_or(DELIMITERS[0]);
    let dialect = settings.options.dialect(usual);
    let others = DELIMITERS.into_iter().filter(move |other| given.is_none() && *other != usual);
    let delimiters = [usual].into_iter().chain(others).filter(move |delimiter| Some(*delimiter) != dialect.quote);
    delimiters.map(move |delimiter| Dialect { delimiter, ..dialect })
}

fn choose<'a>(file: &str, samples: &'a [Sample], settings: &Settings, hint: Hint) -> Result<Candidate<'a>> {
    let may_have_title = settings.options.skip.is_none();
    let samples = || samples.iter().filter(|sample| !sample.lines.is_empty());
    if let Hint::Names(names) = hint {
        let headers = samples().map(|sample| (sample, sample.header_by_names(names, may_have_title)));
        if let Some((sample, (header, 1..))) = headers.rev().max_by_key(|(_, (_, matches))| *matches) {
            return Ok(Candidate::with_header(sample, header));
        }
    }
    let mut readings = Vec::new();
    let mut doubt = None;
    for sample in samples() {
        readings.push(match (settings.has_header(), may_have_title.then(|| sample.header_by_shape())) {
            (false, _) => Candidate::without_header(sample, hint),
            (true, Some(Ok(header))) => Candidate::with_header(sample, header),
            (true, Some(Err(other))) => {
                doubt = doubt.or(Some((readings.len(), sample.lines[other].record.line)));
                Candidate::with_header(sample, 0)
            }
            (true, None) => Candidate::with_header(sample, 0),
        });
    }
    let best_rank = readings.iter().map(|reading| reading.rank(hint)).max().flatten();
    let mut best = (0..readings.len()).filter(|at| best_rank.is_some() && readings[*at].rank(hint) == best_rank);
    let chosen = best.next();
    let rival = best.next();
    if let Some((_, line)) = doubt.filter(|(doubted, _)| chosen.is_none_or(|chosen| chosen == *doubted)) {
        return Err(Error::new(format!("{file}: the header may be the first line, or line {line} below a title"))
            .help(format!("set `skip` to {} if there is a title, and otherwise to 0", line - 1)));
    }
    let chosen = readings.get(chosen.unwrap_or(0)).ok_or_else(|| Error::internal("no sample has a record"))?;
    let delimiter = chosen.sample.dialect.delimiter;
    match rival.filter(|_| delimiter_of(file) != Some(delimiter) && best_rank.is_some_and(|(fit, ..)| fit > 0)) {
        Some(rival) => {
            let one = Mark(delimiter);
            let other = Mark(readings[rival].sample.dialect.delimiter);
            Err(Error::new(format!("{file}: the delimiter may be {one} or {other}")).help("set `delimiter`"))
        }
        None => Ok(*chosen),
    }
}

/// One way to read a sample.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    sample: &'a Sample<'a>,
    header: Option<usize>,
    width: usize,
    used: usize,
}

impl<'a> Candidate<'a> {
    fn with_header(sample: &'a Sample, header: usize) -> Self {
        let width = sample.lines[header].values.len();
        let used = sample.lines[header..].iter().filter(|line| line.values.len() == width).map(Line::extent).max();
        Self { sample, header: Some(header), width, used: used.unwrap_or(0).max(1) }.with_padding()
    }

    fn without_header(sample: &'a Sample, hint: Hint) -> Self {
        let width = if let Hint::Count(count) = hint { count } else { commonest_width(&sample.lines).unwrap_or(1) };
        Self { sample, header: None, width, used: width }.with_padding()
    }

    fn rows(&self) -> &'a [Line<'a>] {
        &self.sample.lines[self.header.map_or(0, |header| header + 1)..]
    }

    /// Some programs end each record with a delimiter. One row alone that does so may have its fields out of place.
    fn with_padding(self) -> Self {
        let rows = self.rows();
        let is_padded = |width: &usize| {
            *width >= self.used
                && (*width < self.width || rows.len() > 1)
                && rows.iter().all(|row| row.values.len() != self.width)
                && rows.iter().all(|row| row.values.len() != *width || row.extent() <= self.used)
        };
        Self { width: commonest_width(rows).filter(is_padded).unwrap_or(self.width), ..self }
    }

    /// Higher is likelier: the percentage of rows that fit, then the right count, then no need for a title. `None` if
    /// the delimiter does not show.
    fn rank(&self, hint: Hint) -> Option<(usize, bool, bool)> {
        let fitting = self.rows().iter().filter(|row| row.values.len() == self.width && row.record.flaw.is_none());
        let fit = (fitting.count() * 100).checked_div(self.rows().len()).unwrap_or(100);
        let has_count = matches!(hint, Hint::Count(count) if count == self.used);
        let is_sound = self.header.is_none_or(|header| self.sample.lines[header].record.flaw.is_none());
        (self.width > 1 && is_sound).then_some((fit, has_count, self.header.unwrap_or(0) == 0))
    }

    /// Comments may hide the delimiter, or pass for the header.
    fn refuse_comments(&self, file: &str, samples: &[Sample], hint: Hint) -> Result<()> {
        let hiding = samples.iter().filter(|_| self.width == 1).find_map(comment_in_a_table);
        let unmatched = self.header.filter(|_| !matches!(hint, Hint::Names(_)));
        let posing = unmatched.filter(|header| may_be_a_comment(self.sample, *header));
        let line = hiding.or(posing.map(|header| self.sample.lines[header].record.line));
        line.map_or(Ok(()), |line| Err(comment_line().context(format!("{file}:{line}"))))
    }

    /// For a header that no known names vouch for.
    fn check_header(&self, header: &Line, place: &str, settings: &Settings) -> Result<()> {
        check_marks(header, self.rows(), &settings.options).map_err(|error| error.context(place))?;
        let first = self.rows().first().filter(|_| settings.options.header.is_none());
        let Some(first) = first.filter(|first| looks_like_a_row(header, first)) else { return Ok(()) };
        let doubt = Error::new(format!("{place}: the header looks like a row"))
            .help("set `header` to false if it is one, and otherwise to true");
        if !names_a_series(header, first, settings.matches_by_name()) {
            return Err(doubt);
        }
        settings.warn(Code::DoubtfulHeader, doubt);
        Ok(())
    }

    /// The record to pass over for its units. Where the types are known, such a record is a reject, and needs no doubt.
    fn units_row(
        &self,
        header: usize,
        is_underlined: bool,
        file: &str,
        settings: &Settings,
        hint: Hint,
    ) -> Result<Option<&'a Line<'a>>> {
        let rows = &self.rows()[usize::from(is_underlined)..];
        let options = &settings.options;
        if let Some(has_units) = options.units_row {
            return Ok(rows.first().filter(|_| has_units));
        }
        let header = &self.sample.lines[header];
        if matches!(hint, Hint::Nothing) && starts_with_units(header, rows, options.null_text.as_deref()) {
            return Err(Error::new(format!("{file}:{}: the row looks like the columns' units", rows[0].record.line))
                .help("set `units_row` to true to pass over it, or to false if it is a row like the others"));
        }
        Ok(None)
    }

    fn into_layout(self, file: &str, settings: &Settings, hint: Hint) -> Result<Layout> {
        let Self { sample, width, used, .. } = self;
        let Line { record, next, values, .. } = &sample.lines[self.header.unwrap_or(0)];
        let place = format!("{file}:{}", record.line);
        if width.max(values.len()) > MAX_COLUMNS {
            return Err(too_many_columns(place));
        }
        let has_quoted_header = self.header.is_some_and(|header| sample.lines[header].is_quoted.contains(&true));
        let mut doubts = Doubts::of(&settings.options);
        doubts.quotes &= !has_quoted_header;
        doubts.has_needed_quotes = self.rows().iter().any(|row| row.needs_quotes && row.values.len() == width);
        let numeric_fields = numeric_fields(self.rows(), width);
        doubts.nulls &= !shows_empty_nulls(self.rows(), width);
        let Some(header) = self.header else {
            return Ok(Layout {
                dialect: sample.dialect,
                width,
                names: (0..used).map(unnamed).collect(),
                preamble: 0,
                header: None,
                doubts,
                numeric_fields,
            });
        };
        match record.flaw {
            _ if values.iter().any(|name| name.contains('\0')) => {
                return Err(Error::new(format!("{place}: the header is not text")).help(
                    "set `encoding` if the file is UTF-16, or `format` or `compression` if it is not plain text; unpack a .zip",
                ));
            }
            _ if record.end - record.start > settings.context.limits.row_bytes => {
                return Err(settings.context.limits.row_too_large(format!("{place}: the header")));
            }
            Some(Flaw::Unclosed(line)) => return Err(unclosed_quote(file, line)),
            Some(Flaw::TextAfterQuote(field)) => {
                return Err(Error::new(format!(
                    "{place}: field {field} of the header goes on after its closing quote"
                ))
                .help("check `delimiter` and `quote`"));
            }
            None if header > 0 => {
                settings.warn(
                    Code::SkippedTitle,
                    format!("{place} is taken as the header, and the lines above it as a title"),
                );
            }
            None => {}
        }
        if !matches!(hint, Hint::Names(_)) {
            self.check_header(&sample.lines[header], &place, settings)?;
        }
        let underline = self.rows().first().filter(|line| settings.options.skip.is_none() && sample.is_underline(line));
        if let Some(Line { record, .. }) = underline {
            settings.warn(
                Code::SkippedTitle,
                format!("{file}:{} is taken as the header's underline; if it is a row, set `skip`", record.line),
            );
        }
        let units = self.units_row(header, underline.is_some(), file, settings, hint)?;
        let preamble = units.or(underline).map_or(*next, |line| line.next);
        let name = |at: usize| if values[at].is_empty() { unnamed(at) } else { values[at].to_string() };
        Ok(Layout {
            dialect: sample.dialect,
            width,
            names: (0..used).map(name).collect(),
            preamble,
            header: Some(record.start..record.end),
            doubts,
            numeric_fields,
        })
    }
}

fn unnamed(position: usize) -> String {
    format!("column_{}", position + 1)
}
