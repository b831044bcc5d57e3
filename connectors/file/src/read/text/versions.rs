//! Numbers of versions, sections and periods, among which 1.1 and 1.10 are two.

use std::ops::Range;

use longshore_model::text::{DecimalMark, plain_number};

const MOST_PLACES: usize = 3;
/// The digits of a year with three places, as in 2024.100. Their bits come straight after the others.
const LONG_PERIODS: Range<usize> = 1_900_000..2_100_000;
/// Without its point, any other version stays below this. It leaves room for a period such as 2099.12.
const DIGITS_LIMIT: usize = 210_000;

/// The values of a column, as long as each may be one of those.
#[derive(Debug, Clone, Default)]
pub struct Versions {
    /// A set of bits for each count of places from one on, indexed by a value's digits without the point.
    seen: [Vec<u64>; MOST_PLACES],
    pub is_ruled_out: bool,
}

impl Versions {
    #[inline]
    pub fn add(&mut self, value: &str) {
        if self.is_ruled_out {
            return;
        }
        match plain_number(value.as_bytes(), 0..value.len(), Some(DecimalMark::Point)) {
            Some((digits, places)) => self.add_number(digits, places),
            None => self.is_ruled_out = true,
        }
    }

    #[inline(always)]
    pub fn add_number(&mut self, digits: i64, places: usize) {
        if self.is_ruled_out {
            return;
        }
        match usize::try_from(digits).ok().and_then(|digits| bit_of(digits, places)) {
            Some(_) if places == 0 => {}
            Some(bit) => words(&mut self.seen[places - 1], bit / 64 + 1)[bit / 64] |= 1 << (bit % 64),
            None => self.is_ruled_out = true,
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.is_ruled_out |= later.is_ruled_out;
        for (seen, later) in self.seen.iter_mut().zip(later.seen) {
            for (word, later) in words(seen, later.len()).iter_mut().zip(later) {
                *word |= later;
            }
        }
    }

    /// Two values that would be one as numbers. They may be one price in two formats, but nothing shows that.
    pub fn equal_pair(&self) -> Option<(String, String)> {
        if self.is_ruled_out {
            return None;
        }
        for (places, unit) in [(1, 10), (2, 100)] {
            // A minor number starts with no zero, so 1.0 and 1.00 are not two versions.
            let is_version = |digits: &usize| digits % unit >= unit / 10 && self.has(*digits, places);
            for digits in (0..self.seen[places - 1].len() * 64).filter(is_version) {
                let has_twin = |zeros: &usize| self.has(digits * 10_usize.pow(*zeros as u32), places + zeros);
                if let Some(zeros) = (1..=MOST_PLACES - places).find(has_twin) {
                    let value = format!("{}.{}", digits / unit, digits % unit);
                    return Some((value.clone(), value + &"0".repeat(zeros)));
                }
            }
        }
        None
    }

    fn has(&self, digits: usize, places: usize) -> bool {
        let is_set = |bit: usize| self.seen[places - 1].get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1);
        bit_of(digits, places).is_some_and(is_set)
    }
}

/// `None` for a number that is no version.
#[inline(always)]
fn bit_of(digits: usize, places: usize) -> Option<usize> {
    match places {
        ..=MOST_PLACES if digits < DIGITS_LIMIT => Some(digits),
        MOST_PLACES if LONG_PERIODS.contains(&digits) => Some(digits - LONG_PERIODS.start + DIGITS_LIMIT),
        _ => None,
    }
}

/// Grows a set to at least `count` words.
#[inline(always)]
fn words(set: &mut Vec<u64>, count: usize) -> &mut [u64] {
    if set.len() < count {
        set.resize(count, 0);
    }
    set
}
