//! The records of delimited text as grids.

use std::sync::Arc;

use longshore_csv::{BACKSLASH_NULL, Cell, Dialect, Flaw, Kind, Record, Records};
use longshore_model::context::Limits;
use longshore_model::names::{counted, quote_value};
use longshore_model::rejects::{Fault, code};
use longshore_model::{Error, MAX_COLUMNS, Result};
use memchr::memmem;

use super::grid::{Grid, Row, most_rows};
use crate::read::doubts::{
    Doubts, backslash_null, comment_line, is_number_or_date, looks_like_a_comment, text_after_quote,
};
use crate::read::excel::{NO_RESULT, formula_without_result};

/// How the records of one file give the stage's columns.
#[derive(Clone)]
pub struct Delimited {
    pub dialect: Dialect,
    /// The fields of each record.
    pub width: usize,
    /// The fields from this one on only pad the record, and are empty.
    pub used: usize,
    pub names: Arc<[String]>,
    /// The field of each of `names`.
    pub positions: Vec<usize>,
    pub null_text: Option<String>,
    pub keeps_empty_rows: bool,
    pub pads_short_records: bool,
    /// Whether an empty field is empty text, and not NULL.
    pub has_bare_empty_text: bool,
    /// A record that is just this is a reject. Files that have been joined have their header several times.
    pub header: Option<Arc<[u8]>>,
    pub doubts: Doubts,
    /// The fields in which the first rows have only numbers or dates.
    pub numeric_fields: Vec<usize>,
    /// Whether the text was made from a workbook.
    pub has_typed_cells: bool,
}

impl Delimited {
    pub fn each_grid(
        &self,
        (file, first_line): (&str, u64),
        text: &str,
        limits: &Limits,
        each: &mut dyn FnMut(Grid) -> Result<()>,
    ) -> Result<()> {
        let mut records = Records::new(text.as_bytes(), self.dialect, first_line);
        let mut fields = Vec::with_capacity(self.width);
        let most = most_rows(limits, self.names.len());
        let has_marker = self.marker().is_some_and(|marker| memmem::find(text.as_bytes(), marker.as_bytes()).is_some());
        let checks_all = has_marker || self.doubts.of_any_quote(self.dialect);
        while records.position() < text.len() {
            let mut grid = Grid::new(text, &self.names, most.min((text.len() - records.position()) / self.width + 1));
            grid.has_typed_cells = self.has_typed_cells;
            while grid.rows.len() < most
                && let Some(record) = records.next(&mut fields)
            {
                if let Some(Flaw::Unclosed(line)) = record.flaw {
                    return Err(unclosed_quote(file, line));
                }
                if record.end - record.start > limits.row_bytes {
                    return Err(limits.row_too_large(format!("{file}:{}: the record", record.line)));
                }
                if record.is_comment {
                    grid.empty_rows += 1;
                    continue;
                }
                let has_several_lines = records.line() > record.line + 1;
                if (checks_all || has_several_lines || text.as_bytes()[record.start] == b'#')
                    && let Some(doubt) = self.doubt(&record, &fields, text)
                {
                    return Err(doubt.context(format!("{file}:{}", record.line)));
                }
                self.add(&mut grid, &record, &mut fields);
            }
            each(grid)?;
        }
        Ok(())
    }

    /// The unquoted value that fails the job.
    fn marker(&self) -> Option<&'static str> {
        if self.has_typed_cells { Some(NO_RESULT) } else { self.doubts.nulls.then_some(BACKSLASH_NULL) }
    }

    #[inline(never)]
    fn doubt(&self, record: &Record, fields: &[Cell], text: &str) -> Option<Error> {
        let bytes = &text.as_bytes()[record.start..record.end];
        let is_marker = |field: &Cell| field.kind() == Kind::Bare && Some(&text[field.range()]) == self.marker();
        if let Some(at) = self.positions.iter().position(|position| fields.get(*position).is_some_and(is_marker)) {
            let column = &self.names[at];
            return Some(if self.has_typed_cells {
                formula_without_result(format!("column {column:?}"))
            } else {
                backslash_null(column)
            });
        }
        // A comment that cannot be a row is a reject.
        let could_be_a_row = fields.len() == self.width || (self.pads_short_records && fields.len() < self.width);
        if self.doubts.comments
            && could_be_a_row
            && looks_like_a_comment(bytes)
            && !self.has_values_of_a_row(fields, text)
        {
            return Some(comment_line());
        }
        self.doubts.about_quotes(bytes, self.dialect, |count| count == self.width)
    }

    /// Whether a record has a number or a date, and no text where the other rows have those. In a sentence, a blank
    /// comes before a number.
    fn has_values_of_a_row(&self, fields: &[Cell], text: &str) -> bool {
        let is_value = |field: &Cell| {
            let value = &text[field.range()];
            !value.is_empty() && !value.starts_with(' ') && is_number_or_date(value)
        };
        let mut numeric = self.numeric_fields.iter().filter_map(|at| fields.get(*at));
        fields.iter().any(is_value) && numeric.all(|field| field.range().is_empty() || is_value(field))
    }

    #[inline(never)]
    fn add(&self, grid: &mut Grid, record: &Record, fields: &mut Vec<Cell>) {
        let text = grid.text;
        let row = Row { line: record.line, record: record.start..record.end };
        let is_empty = self.used > 1
            && match fields[..] {
                [_] => text[record.start..record.end].trim_ascii().is_empty(),
                _ => fields.iter().all(|field| field.is_null()),
            };
        if is_empty && !self.keeps_empty_rows {
            grid.empty_rows += 1;
            return;
        }
        let present = fields.len();
        if self.pads_short_records && present < self.width {
            fields.resize(self.width, Cell::NULL);
        }
        let is_sound = record.flaw.is_none()
            && !self.repeats_the_header(&text.as_bytes()[record.start..record.end])
            && fields.len() == self.width
            && fields[self.used..].iter().all(|field| field.range().is_empty());
        if is_empty || !is_sound {
            return grid.push_nulls(row, (!is_empty).then(|| self.fault(record, fields, text)));
        }
        if record.has_escapes || self.null_text.is_some() || self.dialect.has_backslashes {
            fields[..present]
                .iter_mut()
                .for_each(|field| *field = self.read_closely(*field, text, &mut grid.unescaped));
        }
        grid.columns.iter_mut().zip(&self.positions).for_each(|(column, position)| column.push(fields[*position]));
        grid.rows.push(row);
    }

    #[inline]
    fn repeats_the_header(&self, record: &[u8]) -> bool {
        let record = record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record);
        self.header.as_deref().is_some_and(|header| header.first() == record.first() && header == record)
    }

    /// For a field that may be the text for NULL, or have escapes.
    #[inline]
    fn read_closely(&self, field: Cell, text: &str, unescaped: &mut String) -> Cell {
        let is_spelled = |null: &str| field.range().len() == null.len() && text[field.range()] == *null;
        match field.kind() {
            Kind::Bare if self.null_text.as_deref().is_some_and(is_spelled) => Cell::NULL,
            Kind::Bare if !self.dialect.has_backslashes => field,
            Kind::Bare if is_spelled(BACKSLASH_NULL) => Cell::NULL,
            Kind::Bare if field.is_null() && self.has_bare_empty_text => Cell::new(0, 0, Kind::Quoted),
            _ if self.dialect.has_escapes(text.as_bytes(), field) => {
                Grid::escaped(unescaped, |out| self.dialect.unescape(text, field, out))
            }
            _ => field,
        }
    }

    #[cold]
    fn fault(&self, record: &Record, fields: &[Cell], text: &str) -> Fault {
        let count = fields.len();
        let width = self.width;
        if let Some(Flaw::TextAfterQuote(field)) = record.flaw {
            return Fault::new(
                code::MALFORMED_RECORD,
                text_after_quote(field, &text.as_bytes()[record.start..record.end]),
            );
        }
        if self.repeats_the_header(&text.as_bytes()[record.start..record.end]) {
            let reason =
                "the record repeats the header; if it is a row, set skip to the count of lines above the header";
            return Fault::new(code::MALFORMED_RECORD, reason.to_owned());
        }
        let stray = fields.iter().enumerate().skip(self.used).find(|(_, field)| !field.range().is_empty());
        let reason = match stray {
            _ if self.doubts.comments && text[record.start..].starts_with('#') && count != width => {
                format!(
                    "the record has {}, not {width}; if it is a comment, set comment to '#'",
                    counted(count as u64, "field")
                )
            }
            _ if count > MAX_COLUMNS => format!("the record has more than {MAX_COLUMNS} fields, not {width}"),
            Some((at, field)) if count == width => {
                format!("field {} has the value {}, but no column", at + 1, quote_value(&text[field.range()]))
            }
            _ if count > width => {
                format!("the record has {count} fields, not {width}; put a value that holds the delimiter in quotes")
            }
            _ if count == 1 => format!("the record has 1 field, not {width}; if it is a footer, set skip_footer"),
            _ => format!(
                "the record has {count} fields, not {width}; if the last are left out where they are empty, set short_records to pad"
            ),
        };
        Fault::new(code::FIELD_COUNT, reason)
    }
}

pub fn unclosed_quote(file: &str, line: u64) -> Error {
    Error::new(format!("{file}:{line}: the quote that opens here is never closed"))
        .help("close it, or set `quote` to none if this file does not quote its fields")
}
