//! The values that inference may pass over, because those before them have told it all that they could.
//!
//! Weighing a value in every way that it could be meant costs several times as much as parsing it. After a few rows,
//! nearly every value of a column is a plain number no longer than an earlier one, or one more ISO date.

use std::ops::Range;

use longshore_csv::{Cell, Kind};
use longshore_model::text::{DecimalMark, plain_date, plain_number};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Covered {
    Nothing,
    /// Plain numbers with no zero in front, and at most this many digits before and after the mark.
    Numbers {
        whole: usize,
        places: usize,
        mark: DecimalMark,
        has_signs: bool,
    },
    /// Valid ISO dates.
    Dates,
}

impl Covered {
    /// How many of `cells`, from the first on, are covered or empty.
    pub fn count_leading(self, text: &[u8], cells: &[Cell]) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Dates => count_while(cells, |cell| plain_date(text, cell).is_some()),
            Self::Numbers { whole, places, mark, has_signs } => count_while(cells, |cell| {
                let is_signed = text[cell.start] == b'-';
                number_size(text, cell, mark)
                    .is_some_and(|size| size.0 <= whole && size.1 <= places && (has_signs || !is_signed))
            }),
        }
    }
}

#[inline(never)]
fn count_while(cells: &[Cell], is_covered: impl Fn(Range<usize>) -> bool) -> usize {
    let passes = |cell: &&Cell| cell.kind() != Kind::Escaped && (cell.range().is_empty() || is_covered(cell.range()));
    cells.iter().take_while(passes).count()
}

/// The digits before and after the mark of a plain number, where the zero of 0.5 is none. `None` for a code such as 007.
#[inline(always)]
fn number_size(text: &[u8], cell: Range<usize>, mark: DecimalMark) -> Option<(usize, usize)> {
    let (_, places) = plain_number(text, cell.clone(), Some(mark))?;
    let start = cell.start + usize::from(text[cell.start] == b'-');
    let whole = cell.end - start - places - usize::from(places > 0);
    let starts_with_zero = text[start] == b'0';
    let is_number = (whole == 1) | ((whole > 1) & !starts_with_zero);
    is_number.then(|| (whole - usize::from(starts_with_zero), places))
}
