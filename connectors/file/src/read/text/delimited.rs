//! The records of delimited text as grids.

use std::sync::Arc;

use longshore_model::context::Limits;
use longshore_model::names::quote_value;
use longshore_model::rejects::{Fault, code};
use longshore_model::{Error, MAX_COLUMNS, Result};

use super::grid::{Cell, Grid, Kind, Row, most_rows};
use super::records::{Dialect, Flaw, Record, Records};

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
        while records.position() < text.len() {
            let mut grid = Grid::new(text, &self.names, most.min((text.len() - records.position()) / self.width + 1));
            while grid.rows.len() < most
                && let Some(record) = records.next(&mut fields)
            {
                if let Some(Flaw::Unclosed(line)) = record.flaw {
                    return Err(unclosed_quote(file, line));
                }
                if record.end - record.start > limits.row_bytes {
                    return Err(limits.row_too_large(format!("{file}:{}: the record", record.line)));
                }
                if self.pads_short_records
                    && fields.len() < self.width
                    && !text[record.start..record.end].trim_ascii().is_empty()
                {
                    fields.resize(self.width, Cell::NULL);
                }
                self.add(&mut grid, record, &mut fields);
            }
            each(grid)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn add(&self, grid: &mut Grid, record: Record, fields: &mut [Cell]) {
        let (text, row) = (grid.text, Row { line: record.line, record: record.start..record.end });
        let is_empty = self.used > 1
            && match &*fields {
                [_] => text[record.start..record.end].trim_ascii().is_empty(),
                _ => fields.iter().all(|field| field.is_null()),
            };
        if is_empty && !self.keeps_empty_rows {
            grid.empty_rows += 1;
            return;
        }
        let is_sound = record.flaw.is_none()
            && fields.len() == self.width
            && fields[self.used..].iter().all(|field| field.range().is_empty());
        if is_empty || !is_sound {
            return grid.push_nulls(row, (!is_empty).then(|| self.fault(record, fields, text)));
        }
        if record.has_escapes || self.null_text.is_some() {
            fields.iter_mut().for_each(|field| *field = self.read_closely(*field, text, &mut grid.unescaped));
        }
        grid.columns.iter_mut().zip(&self.positions).for_each(|(column, position)| column.push(fields[*position]));
        grid.rows.push(row);
    }

    /// For a field that may be the text for NULL, or have escapes.
    #[inline]
    fn read_closely(&self, field: Cell, text: &str, unescaped: &mut String) -> Cell {
        let is_spelled = |null: &String| field.range().len() == null.len() && text[field.range()] == *null;
        match field.kind() {
            Kind::Bare if self.null_text.as_ref().is_some_and(is_spelled) => Cell::NULL,
            Kind::Escaped => Grid::escaped(unescaped, |out| self.dialect.unescape(&text[field.range()], out)),
            _ => field,
        }
    }

    #[cold]
    fn fault(&self, record: Record, fields: &[Cell], text: &str) -> Fault {
        let (count, width) = (fields.len(), self.width);
        if let Some(Flaw::TextAfterQuote(field)) = record.flaw {
            let remedy = match text[record.start..record.end].contains("\\\"") {
                true => "a backslash escapes nothing here: export the file with doubled quotes",
                false => "double a quote that is part of a value",
            };
            return Fault::new(
                code::MALFORMED_RECORD,
                format!("field {field} goes on after its closing quote; {remedy}"),
            );
        }
        let stray = fields.iter().enumerate().skip(self.used).find(|(_, field)| !field.range().is_empty());
        let reason = match stray {
            _ if count > MAX_COLUMNS => format!("the record has more than {MAX_COLUMNS} fields, not {width}"),
            Some((at, field)) if count == width => {
                format!("field {} has the value {}, but no column", at + 1, quote_value(&text[field.range()]))
            }
            _ if count > width => {
                format!("the record has {count} fields, not {width}; put a value that holds the delimiter in quotes")
            }
            _ if count == 1 => format!("the record has 1 field, not {width}"),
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
