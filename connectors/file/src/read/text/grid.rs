//! One batch of records as columns of text, whichever format they came from.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::StringArray;
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use longshore_model::Result;
use longshore_model::context::Limits;
use longshore_model::rejects::{Fault, Faults};
use longshore_model::text::format::{SPARE_ROOM, write_part};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Bare,
    Quoted,
    /// Quoted, with escapes. In a [`Grid`] its range is in [`Grid::unescaped`].
    Escaped,
}

/// Where a value is, in one word: its kind in 2 bits, its length in 30 and its start in 32. The limit on a record's size
/// keeps a chunk far below 1 GiB.
#[derive(Debug, Clone, Copy)]
pub struct Cell(u64);

impl Cell {
    pub const NULL: Self = Self::new(0, 0, Kind::Bare);

    #[inline]
    pub const fn new(start: usize, end: usize, kind: Kind) -> Self {
        Self((kind as u64) << 62 | ((end - start) as u64) << 32 | start as u64)
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.0 >> 62 {
            0 => Kind::Bare,
            1 => Kind::Quoted,
            _ => Kind::Escaped,
        }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        let (start, length) = (self.0 as u32 as usize, (self.0 << 2 >> 34) as usize);
        start..start + length
    }

    /// Whether it has nothing at all, not even quotes.
    #[inline]
    pub fn is_null(self) -> bool {
        self.0 >> 32 == 0
    }
}

pub struct Row {
    pub line: u64,
    /// The record as it stands in the text.
    pub record: Range<usize>,
}

pub struct Grid<'a> {
    pub text: &'a str,
    pub unescaped: String,
    pub names: Arc<[String]>,
    pub columns: Vec<Vec<Cell>>,
    pub rows: Vec<Row>,
    /// The records that have no values to give. Their cells are NULL.
    pub faults: Faults,
    pub empty_rows: u64,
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
        let values = self.columns[column].iter().zip(&self.rows);
        values
            .filter_map(|(cell, row)| Some((row.line, self.value(*cell)?.trim_ascii())))
            .filter(|(_, v)| !v.is_empty())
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
        let mut bytes = Vec::with_capacity(cells.iter().map(|cell| cell.range().len()).sum::<usize>() + SPARE_ROOM);
        let mut ends = Vec::with_capacity(cells.len() + 1);
        ends.push(0);
        ends.extend(cells.iter().map(|cell| {
            let text = if cell.kind() == Kind::Escaped { &self.unescaped } else { self.text };
            write_part(text.as_bytes(), cell.range(), &mut bytes);
            bytes.len() as i32
        }));
        let nulls = NullBuffer::new(BooleanBuffer::collect_bool(cells.len(), |row| !cells[row].is_null()));
        let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
        Ok(StringArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), nulls)?)
    }

    /// In bytes.
    pub fn longest(&self, column: usize) -> usize {
        self.columns[column].iter().map(|cell| cell.range().len()).max().unwrap_or(0)
    }
}
