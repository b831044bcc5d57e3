//! The place of one field in its text.

use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Bare,
    Quoted,
    /// The field is quoted, and has doubled quotes in it.
    Escaped,
}

/// Where a value is, without its quotes, in one word: its kind in 2 bits, its length in 30 and its start in 32. The
/// limit on a record's size keeps a text far below 1 GiB.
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
        let start = self.0 as u32 as usize;
        let length = (self.0 << 2 >> 34) as usize;
        start..start + length
    }

    /// Whether it has nothing at all, not even quotes.
    #[inline]
    pub fn is_null(self) -> bool {
        self.0 >> 32 == 0
    }
}
