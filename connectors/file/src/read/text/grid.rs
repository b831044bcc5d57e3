//! One batch of records as columns of text, whichever format they came from.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::StringArray;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use longshore_csv::{Cell, Kind};
use longshore_model::Result;
use longshore_model::byte_arrays::text_from_parts;
use longshore_model::context::Limits;
use longshore_model::rejects::{Fault, Faults};

pub struct Row {
    pub line: u64,
    /// The record as it stands in the text.
    pub record: Range<usize>,
}

pub struct Grid<'a> {
    pub text: &'a str,
    /// The values of the cells that are [`Kind::Escaped`].
    pub unescaped: String,
    pub names: Arc<[String]>,
    pub columns: Vec<Vec<Cell>>,
    pub rows: Vec<Row>,
    /// The records that have no values to give. Their cells are NULL.
    pub faults: Faults,
    /// The empty rows and comments that have been left out.
    pub empty_rows: u64,
    /// Whether the text is a workbook's: only its cells of text are quoted, and the other numbers have a decimal point.
    pub has_typed_cells: bool,
}

/// The most rows in a batch of `width` columns. A value takes room even where its text takes none.
pub fn most_rows(limits: &Limits, width: usize) -> usize {
    const BYTES_OF_A_VALUE: usize = 8;
    (limits.batch_bytes / BYTES_OF_A_VALUE / width.max(1)).clamp(1, limits.batch_rows)
}

impl<'a> Grid<'a> {
    pub fn new(text: &'a str, names: &Arc<[String]>, capacity: usize) -> Self {
        Self {
            text,
            unescaped: String::new(),
            names: names.clone(),
            columns: names.iter().map(|_| Vec::with_capacity(capacity)).collect(),
            rows: Vec::with_capacity(capacity),
            faults: Faults::default(),
            empty_rows: 0,
            has_typed_cells: false,
        }
    }

    pub fn push_nulls(&mut self, row: Row, fault: Option<Fault>) {
        if let Some(fault) = fault {
            self.faults.add(self.rows.len(), fault);
        }
        self.columns.iter_mut().for_each(|column| column.push(Cell::NULL));
        self.rows.push(row);
    }

    /// A cell for the value that `write` appends.
    pub fn escaped(unescaped: &mut String, write: impl FnOnce(&mut String)) -> Cell {
        let start = unescaped.len();
        write(unescaped);
        Cell::new(start, unescaped.len(), Kind::Escaped)
    }

    #[inline(always)]
    pub fn value(&self, cell: Cell) -> Option<&str> {
        match cell.kind() {
            _ if cell.is_null() => None,
            Kind::Bare | Kind::Quoted => Some(&self.text[cell.range()]),
            Kind::Escaped => Some(&self.unescaped[cell.range()]),
        }
    }

    /// The values of a column that are neither NULL nor blank, each with its line.
    pub fn filled(&self, column: usize) -> impl Iterator<Item = (u64, &str)> {
        self.filled_cells(column).map(|(line, value, _)| (line, value))
    }

    /// The same, each with whether its spelling is Longshore's own, and so says nothing about the file.
    pub fn filled_cells(&self, column: usize) -> impl Iterator<Item = (u64, &str, bool)> {
        self.columns[column].iter().zip(&self.rows).filter_map(|(cell, row)| self.filled_cell(*cell, row))
    }

    /// One of [`Self::filled_cells`], or `None` for a cell that is NULL or blank.
    #[inline]
    pub fn filled_cell(&self, cell: Cell, row: &Row) -> Option<(u64, &str, bool)> {
        let value = Some(self.value(cell)?.trim_ascii()).filter(|value| !value.is_empty())?;
        Some((row.line, value, self.has_typed_cells && cell.kind() == Kind::Bare))
    }

    /// Those of [`Self::filled`] that are spelled as the file has them.
    pub fn spelled(&self, column: usize) -> impl Iterator<Item = (u64, &str)> {
        self.filled_cells(column).filter(|(.., is_typed)| !is_typed).map(|(line, value, _)| (line, value))
    }

    /// Gives a workbook's numbers the decimal comma that the cells of text in their column have.
    pub fn respell_with_commas(&mut self, column: usize) {
        for cell in self.columns[column].iter_mut().filter(|cell| cell.kind() == Kind::Bare) {
            if let Some((whole, fraction)) = self.text[cell.range()].split_once('.') {
                *cell = Self::escaped(&mut self.unescaped, |out| out.extend([whole, ",", fraction]));
            }
        }
    }

    /// Where a column's values are in `text`, unless one has escapes.
    pub fn ranges(&self, column: usize) -> Option<impl ExactSizeIterator<Item = Range<usize>>> {
        let cells = self.columns[column].iter();
        let is_in_text = self.unescaped.is_empty() || cells.clone().all(|cell| cell.kind() != Kind::Escaped);
        is_in_text.then(|| cells.map(|cell| cell.range()))
    }

    /// A column as it stands.
    pub fn texts(&self, column: usize) -> Result<StringArray> {
        let cells = &self.columns[column];
        let part = |cell: &Cell| {
            let text = if cell.kind() == Kind::Escaped { &self.unescaped } else { self.text };
            (text.as_bytes(), cell.range())
        };
        let nulls = NullBuffer::new(BooleanBuffer::collect_bool(cells.len(), |row| !cells[row].is_null()));
        text_from_parts(cells.iter().map(part), cells.iter().map(|cell| cell.range().len()).sum(), Some(nulls))
    }

    /// In bytes.
    pub fn longest(&self, column: usize) -> usize {
        // As 32 bits, several lengths are compared at once.
        self.columns[column].iter().fold(0, |longest, cell| longest.max(cell.range().len() as i32)) as usize
    }
}
