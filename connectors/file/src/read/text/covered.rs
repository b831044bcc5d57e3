//! The values that inference may pass over, because those before them have told it all that they could.
//!
//! Weighing a value in every way that it could be meant costs several times as much as parsing it. After a few rows,
//! nearly every value of a column is a plain number no longer than an earlier one, or one more ISO date.

use std::ops::Range;

use longshore_csv::{Cell, Kind};
use longshore_model::text::{DecimalMark, plain_date, plain_number};

use super::versions::Versions;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Covered {
    Nothing,
    /// Plain numbers with no zero in front, and at most this many digits before and after the mark.
    Numbers {
        whole: usize,
        places: usize,
        mark: DecimalMark,
    },
    /// Valid ISO dates.
    Dates,
}

impl Covered {
    /// How many of `cells`, from the first on, are covered or empty. Any fraction may still be the twin of another,
    /// so `versions` gets each.
    pub fn count_leading(self, text: &[u8], cells: &[Cell], versions: &mut Versions) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Dates => count_while(cells, |cell| plain_date(text, cell).is_some()),
            // Whole numbers say nothing about versions, so their values need not be computed.
            Self::Numbers { whole, places: 0, mark } => count_while(cells, |cell| {
                matches!(plain_number(text, cell.clone(), Some(mark)), Some((_, 0)))
                    && whole_digits(text, cell, 0).is_some_and(|count| count <= whole)
            }),
            Self::Numbers { whole, places, mark } => count_while(cells, |cell| {
                let Some((digits, own_places)) = plain_number(text, cell.clone(), Some(mark)) else { return false };
                versions.add_number(digits, own_places);
                own_places <= places && whole_digits(text, cell, own_places).is_some_and(|count| count <= whole)
            }),
        }
    }
}

#[inline(never)]
fn count_while(cells: &[Cell], mut is_covered: impl FnMut(Range<usize>) -> bool) -> usize {
    let passes = |cell: &&Cell| cell.kind() != Kind::Escaped && (cell.range().is_empty() || is_covered(cell.range()));
    cells.iter().take_while(passes).count()
}

/// The digits before the mark of a plain number, where the zero of 0.5 is none. `None` for a code such as 007.
#[inline(always)]
fn whole_digits(text: &[u8], cell: Range<usize>, places: usize) -> Option<usize> {
    let start = cell.start + usize::from(text[cell.start] == b'-');
    let whole = cell.end - start - places - usize::from(places > 0);
    let starts_with_zero = text[start] == b'0';
    let is_number = (whole == 1) | ((whole > 1) & !starts_with_zero);
    is_number.then(|| whole - usize::from(starts_with_zero))
}
