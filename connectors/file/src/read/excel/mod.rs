//! A sheet of an Excel workbook as CSV, so that a title, empty rows and types are found as they are there.

mod calculation;
mod cells;
#[cfg(test)]
pub mod tests;

use std::fmt::Display;
use std::io::Write;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;
use std::sync::OnceLock;

use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets, open_workbook};
use chrono::{NaiveTime, TimeDelta};
use longshore_model::connector::Progress;
use longshore_model::guard::guarded;
use longshore_model::names::{self, NameIndex};
use longshore_model::{Error, Result};

use self::cells::{Content, Workbook, each_cell};
use super::converted::{Conversion, for_csv, quoted};
use super::options::Tolerance;
use super::{Input, ReadFile};
use crate::format::{Format, format_suffix};

/// What the CSV has, without quotes, for a formula that has no result. It fails the job only where it is read, and so not
/// in a title, a footer or a column that is left out.
pub const NO_RESULT: &str = "#FORMULA!";

pub fn formula_without_result(place: impl Display) -> Error {
    Error::new(format!("{place} has a formula that was saved without its result")).help(
        "open the workbook in a spreadsheet and save it, which computes the results; to read such cells as NULL, set \
         `missing_results` to ok",
    )
}

pub fn as_csv(options: &ReadFile, inputs: Vec<Input>) -> (ReadFile, Vec<Input>) {
    let sheet = |input: Input| {
        input.converted(Sheet {
            wanted: options.sheet.clone(),
            null_text: options.null_text.clone(),
            allows_missing_results: options.missing_results == Some(Tolerance::Ok),
            found: OnceLock::new(),
        })
    };
    (for_csv(options), inputs.into_iter().map(sheet).collect())
}

struct Sheet {
    wanted: Option<String>,
    null_text: Option<String>,
    allows_missing_results: bool,
    found: OnceLock<Option<Found>>,
}

#[derive(Clone)]
struct Found {
    name: String,
    /// Those that have values.
    columns: RangeInclusive<u32>,
    /// Whether the 0 that each formula has only holds the place of its result.
    has_placeholders: bool,
}

impl Sheet {
    fn find(&self, book: &mut Workbook, path: &Path, file: &str) -> Result<Option<Found>> {
        let sheets: Vec<_> =
            book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect();
        let (all, damaged) = (|| sheets.iter().map(|sheet| &sheet.name), |cause| Format::Excel.damaged(file, cause));
        let mut chosen = Vec::new();
        if let Some(wanted) = &self.wanted {
            let missing = || {
                Error::new(format!("{file} has no sheet {wanted:?}")).help(names::suggest(wanted, all())).at("sheet")
            };
            chosen.push(&sheets[NameIndex::new(all()).find(wanted).ok_or_else(missing)?].name);
        }
        for sheet in sheets.iter().filter(|sheet| self.wanted.is_none() && sheet.visible == SheetVisible::Visible) {
            let choose = |_, _| {
                chosen.push(&sheet.name);
                ControlFlow::Break(())
            };
            each_cell(book, &sheet.name, choose).map_err(damaged)?;
        }
        let name = match chosen[..] {
            [] => return Ok(None),
            [name] => name,
            _ => {
                return Err(
                    Error::new(format!("{file} has several sheets: {}", names::list(chosen))).help("set `sheet`")
                );
            }
        };
        let mut first = u32::MAX;
        let mut last = 0;
        let mut has_zeros = false;
        let mut has_results = false;
        each_cell(book, name, |(_, column), Content { value, is_formula }| {
            (first, last) = (first.min(column), last.max(column));
            match value {
                _ if !is_formula => {}
                Data::Empty => {}
                Data::Float(0.0) => has_zeros = true,
                Data::DateTime(moment) if moment.as_f64() == 0.0 => has_zeros = true,
                _ => has_results = true,
            }
            ControlFlow::Continue(())
        })
        .map_err(damaged)?;
        let has_placeholders = has_zeros && !has_results && calculation::is_awaited(book, path);
        Ok((first <= last).then(|| Found { name: name.clone(), columns: first..=last, has_placeholders }))
    }

    fn spell(&self, Content { value, is_formula }: Content, has_placeholders: bool, line: &mut Vec<u8>) {
        if is_formula && (value == Data::Empty || has_placeholders) {
            if !self.allows_missing_results {
                line.extend(NO_RESULT.bytes());
            }
            return;
        }
        let text = match value {
            Data::String(text) if Some(&text) != self.null_text.as_ref() => return quoted(&text, line),
            // Excel itself shows and compares 15 digits. The rest is what binary arithmetic has left.
            Data::Float(number) if number.fract() != 0.0 => {
                format!("{number:.14e}").parse().unwrap_or(number).to_string()
            }
            Data::DateTime(moment) => spell_moment(moment).unwrap_or_else(|| moment.as_f64().to_string()),
            other => other.to_string(),
        };
        if text.contains([',', '"', '\n', '\r']) { quoted(&text, line) } else { line.extend(text.bytes()) }
    }
}

fn spell_moment(moment: ExcelDateTime) -> Option<String> {
    const LAST_DAY: f64 = 2_958_466.0;
    let days = Some(moment.as_f64()).filter(|days| (0.0..LAST_DAY).contains(days))?;
    let length = TimeDelta::try_milliseconds((days * 86_400_000.0).round() as i64)?;
    Some(match moment.as_datetime()? {
        _ if length.num_days() == 0 => (NaiveTime::MIN + length).to_string(),
        _ if moment.is_duration() => format!("{}{}", length.num_hours(), (NaiveTime::MIN + length).format(":%M:%S%.f")),
        moment if moment.time() == NaiveTime::MIN => moment.date().to_string(),
        moment => moment.to_string(),
    })
}

impl Conversion for Sheet {
    fn convert(&self, input: &Input, last_time: Option<Progress>, out: &mut dyn Write) -> Result<()> {
        input.with_path(|path| self.write_csv(input, path, out))?;
        if let Some(progress) = last_time {
            progress.advance(input.size().unwrap_or(0));
        }
        Ok(())
    }
}

impl Sheet {
    fn write_csv(&self, input: &Input, path: &Path, out: &mut dyn Write) -> Result<()> {
        let damaged = |cause| Format::Excel.damaged(&input.name, cause);
        let mut book = match format_suffix(Path::new(&input.name)).as_str() {
            "xls" => guarded(|| open_workbook(path).map(Sheets::Xls)),
            _ => guarded(|| open_workbook(path).map(Sheets::Xlsx)),
        }
        .map_err(damaged)?;
        let found = self.found.get().cloned().map_or_else(|| self.find(&mut book, path, &input.name), Ok)?;
        let Some(Found { name, columns, has_placeholders }) = self.found.get_or_init(|| found) else { return Ok(()) };
        let mut text = Vec::new();
        let mut at = (0, *columns.start());
        let mut written = Ok(());
        let mut move_to = |(row, column): (u32, u32), text: &mut Vec<u8>| -> std::io::Result<()> {
            for _ in at.0..row {
                text.extend((at.1..*columns.end()).map(|_| b',').chain([b'\n']));
                out.write_all(text)?;
                text.clear();
                at.1 = *columns.start();
            }
            text.extend((at.1..column).map(|_| b','));
            at = (row, column);
            Ok(())
        };
        let mut last_row = 0;
        let each = |place: (u32, u32), content| {
            (written, last_row) = (move_to(place, &mut text), place.0);
            self.spell(content, *has_placeholders, &mut text);
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        each_cell(&mut book, name, each).map_err(damaged)?;
        written.and_then(|()| move_to((last_row + 1, 0), &mut text)).map_err(Error::new)
    }
}
