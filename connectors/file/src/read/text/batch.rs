//! A chunk of one file into batches of rows and rejects.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use longshore_model::connector::SourceOutput;
use longshore_model::rejects::Faults;
use longshore_model::text::{DecimalMark, TextFormat, parse_column, parse_plain};
use longshore_model::{Column, DataType, Result};
use parking_lot::Mutex;

use super::clues::{ColumnFormat, FormatEvidence};
use super::cutter::Chunk;
use super::file::TextFile;
use super::grid::Grid;
use super::source::Shared;
use crate::read::{file_names, line_numbers};

/// What the partitions share while they read one file.
pub struct FileReader {
    pub file: TextFile,
    pub stage: Arc<Shared>,
    /// For each column, what has turned up about a decimal mark that the start of the file did not show.
    late_clues: Mutex<Vec<FormatEvidence>>,
}

impl FileReader {
    pub fn new(file: TextFile, stage: Arc<Shared>) -> Self {
        Self { late_clues: Mutex::new(vec![FormatEvidence::default(); stage.columns.list.len()]), file, stage }
    }

    pub fn read(&self, chunk: &Chunk, output: &mut dyn SourceOutput) -> Result<()> {
        self.file.each_grid(chunk, &self.stage.settings.context.limits, &mut |grid| self.send(grid, output))
    }

    /// Whether a record of `chunk` goes to the rejects.
    pub fn has_rejects(&self, chunk: &Chunk) -> Result<bool> {
        let mut has_rejects = false;
        self.file.each_grid(chunk, &self.stage.settings.context.limits, &mut |mut grid| {
            has_rejects |= !self.parse_all(&mut grid)?.1.is_empty();
            Ok(())
        })?;
        Ok(has_rejects)
    }

    fn parse_all(&self, grid: &mut Grid) -> Result<(Vec<ArrayRef>, Faults)> {
        let mut faults = std::mem::take(&mut grid.faults);
        let columns = self.stage.columns.list.iter().enumerate();
        let arrays = columns.map(|(at, column)| self.parse(grid, at, column, &mut faults)).collect::<Result<_>>()?;
        Ok((arrays, faults))
    }

    fn send(&self, mut grid: Grid, output: &mut dyn SourceOutput) -> Result<()> {
        let Shared { settings, schema, reject_schema, .. } = &*self.stage;
        let name = &self.file.input.name;
        let (mut arrays, faults) = self.parse_all(&mut grid)?;
        arrays.extend(settings.options.file_column.is_some().then(|| file_names(name, grid.rows.len())));
        arrays
            .extend(settings.options.line_column.is_some().then(|| line_numbers(grid.rows.iter().map(|row| row.line))));
        output.filtered(grid.empty_rows);
        if !faults.is_empty() {
            let rows = || faults.iter().map(|(row, _)| &grid.rows[row]);
            let records: StringArray = rows().map(|row| Some(&grid.text[row.record.clone()])).collect();
            let arrays =
                vec![file_names(name, faults.len()), line_numbers(rows().map(|row| row.line)), Arc::new(records)];
            output.rejected(faults.describe(arrays, reject_schema)?)?;
        }
        drop(grid);
        output.rows(faults.good_rows(&schema.batch(arrays)?)?)
    }

    fn parse(&self, grid: &mut Grid, at: usize, column: &Column, faults: &mut Faults) -> Result<ArrayRef> {
        let given = &self.stage.settings.text_format;
        let column_format = self.file.column_formats.get(at).copied().unwrap_or_default();
        let text_format = TextFormat {
            decimal_mark: given.decimal_mark.or(column_format.mark),
            date_order: column_format.order,
            ..given.clone()
        };
        if self.file.awaits_a_mark(at, column, &self.stage.settings) {
            self.check_late_marks(grid, at, column)?;
        }
        if grid.has_typed_cells && column.data_type.is_number() && text_format.decimal_mark == Some(DecimalMark::Comma)
        {
            grid.respell_with_commas(at);
        }
        let grid = &*grid;
        let plain = grid.ranges(at).and_then(|cells| parse_plain(column, &text_format, grid.text.as_bytes(), cells));
        if let Some(values) = plain {
            return Ok(values);
        }
        let is_text = column.data_type.is_text();
        let values = grid.columns[at].iter().map(
            #[inline(always)]
            |cell| grid.value(*cell).filter(|value| is_text || !is_blank(value)),
        );
        let options = &self.stage.settings.options;
        if options.empty_text || options.cut_excess {
            let fitted = values.map(|value| options.fitted(value, column, &text_format));
            return Ok(parse_column(column, &text_format, fitted, faults));
        }
        let holds_all = match column.data_type {
            DataType::Char(length) | DataType::Varchar(length) => grid.longest(at) <= length as usize,
            other => other == DataType::Text,
        };
        if holds_all && (column.nullable || grid.columns[at].iter().all(|cell| !cell.is_null())) {
            let is_used = self.stage.used.get().is_none_or(|used| used[at]);
            return Ok(if is_used {
                Arc::new(grid.texts(at)?)
            } else {
                Arc::new(StringArray::new_null(grid.rows.len()))
            });
        }
        Ok(parse_column(column, &text_format, values, faults))
    }

    /// With no mark known, 1.234 is read with a decimal point. A decimal comma anywhere in the column would make that
    /// a guess.
    fn check_late_marks(&self, grid: &Grid, at: usize, column: &Column) -> Result<()> {
        let mut clues = FormatEvidence::default();
        grid.spelled(at).for_each(|(line, value)| clues.add_number(line, value));
        let all = &mut self.late_clues.lock()[at];
        all.merge(clues);
        all.open_question(ColumnFormat::default(), &self.file.input.name, &column.name, false).map_or(Ok(()), Err)
    }
}

#[inline(always)]
fn is_blank(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_whitespace())
}
