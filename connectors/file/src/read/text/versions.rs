//! Numbers of versions, sections and periods, among which 1.1 and 1.10 are two, and 1.10 comes after 1.9.

use std::ops::RangeInclusive;

use longshore_model::text::{DecimalMark, plain_number};

const MOST_PLACES: usize = 3;
/// Whole parts are kept modulo this, which bounds the memory and leaves room for a year. Two that it confuses can only
/// keep a column of mixed formats as text.
const WHOLE_PARTS: u64 = 2100;

/// The fractions of a column, as long as each may be one of those. A whole number says nothing, since a column of
/// versions may have a code such as -1 for none.
#[derive(Debug, Clone, Default)]
pub struct Versions {
    /// A set of bits for each count of places from one on, indexed by a value's digits without the point. Of three places
    /// only those that end in 0 matter, and they are kept without it.
    seen: [Vec<u64>; MOST_PLACES],
    /// Whether a whole part was too large to be kept as it is.
    has_large_parts: bool,
    has_three_places: bool,
    pub is_ruled_out: bool,
}

impl Versions {
    #[inline]
    pub fn add(&mut self, value: &str) {
        if self.is_ruled_out {
            return;
        }
        let mark = if value.contains(',') { DecimalMark::Comma } else { DecimalMark::Point };
        match plain_number(value.as_bytes(), 0..value.len(), Some(mark)) {
            Some((digits, places)) => self.add_number(digits, places),
            None => self.is_ruled_out = true,
        }
    }

    #[inline(always)]
    pub fn add_number(&mut self, digits: i64, places: usize) {
        match (places, u64::try_from(digits)) {
            (0, _) => {}
            _ if self.is_ruled_out => {}
            (1, Ok(digits)) => self.insert::<10>(0, digits),
            (2, Ok(digits)) => self.insert::<100>(1, digits),
            (3, Ok(digits)) => {
                self.has_three_places = true;
                if digits % 10 == 0 {
                    self.insert::<100>(2, digits / 10);
                }
            }
            (..=MOST_PLACES, Err(_)) if digits % 10_i64.pow(places as u32) == 0 => {}
            _ => self.is_ruled_out = true,
        }
    }

    #[inline(always)]
    fn insert<const UNIT: u64>(&mut self, set: usize, digits: u64) {
        self.has_large_parts |= digits >= WHOLE_PARTS * UNIT;
        let bit = (digits % (WHOLE_PARTS * UNIT)) as usize;
        words(&mut self.seen[set], bit / 64 + 1)[bit / 64] |= 1 << (bit % 64);
    }

    pub fn merge(&mut self, later: Self) {
        self.is_ruled_out |= later.is_ruled_out;
        self.has_large_parts |= later.has_large_parts;
        self.has_three_places |= later.has_three_places;
        for (seen, later) in self.seen.iter_mut().zip(later.seen) {
            for (word, later) in words(seen, later.len()).iter_mut().zip(later) {
                *word |= later;
            }
        }
    }

    /// What the column would lose as numbers, if it shows a sign of versions. Its values may also be prices in two formats,
    /// but nothing shows that.
    pub fn doubt(&self) -> Option<String> {
        let has_one_format = self.seen.iter().filter(|set| !set.is_empty()).count() < 2;
        if self.is_ruled_out || has_one_format {
            return None;
        }
        // The whole part that is found may then be another's remainder, and is left out of the message.
        let name = |whole: usize| if self.has_large_parts { String::new() } else { whole.to_string() };
        let wholes = 0..WHOLE_PARTS as usize;
        // A minor number starts with no zero, so 1.0 and 1.00 are not two versions.
        let minors =
            |whole: usize| (1..100).filter(move |minor| self.has(whole, *minor)).map(move |minor| (whole, minor));
        let twins = wholes.clone().flat_map(minors).find_map(|(whole, minor)| {
            let twin = [minor * 10, minor * 100].into_iter().find(|twin| self.has(whole, *twin))?;
            Some(format!("{0}.{minor} and {0}.{twin} differ", name(whole)))
        });
        let tenth = || {
            wholes.flat_map(minors).find_map(|(whole, minor)| {
                let next = [10, 100].into_iter().find(|next| *next > minor && self.has(whole, *next))?;
                Some(format!("{0}.{next} comes after {0}.{minor}", name(whole)))
            })
        };
        twins.or_else(tenth).or_else(|| self.period())
    }

    /// Where every value is a year with a month or a week, the first that would be written with another period.
    fn period(&self) -> Option<String> {
        let values = |set: usize, unit: usize| {
            let bits = 0..self.seen[set].len() * 64;
            bits.filter(move |bit| self.seen[set][bit / 64] >> (bit % 64) & 1 == 1)
                .map(move |bit| (bit / unit, bit % unit))
        };
        let is_period =
            |(year, minor): (usize, usize), minors: RangeInclusive<usize>| year >= 1900 && minors.contains(&minor);
        let are_periods = !self.has_large_parts
            && !self.has_three_places
            && values(0, 10).all(|value| is_period(value, 0..=9))
            && values(1, 100).all(|value| is_period(value, 0..=53));
        let (year, minor) = values(0, 10).find(|(_, minor)| *minor > 0).filter(|_| are_periods)?;
        Some(format!("{year}.{minor} and {year}.{minor}0 differ"))
    }

    /// Whether a value has this whole part, and the digits of `minor` after its point.
    fn has(&self, whole: usize, minor: usize) -> bool {
        let (set, bit) = match minor {
            ..10 => (0, whole * 10 + minor),
            10..100 => (1, whole * 100 + minor),
            100..1000 => (2, whole * 100 + minor / 10),
            _ => return false,
        };
        self.seen[set].get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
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
