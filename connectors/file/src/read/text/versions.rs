//! Numbers of versions, sections and periods, among which 1.1 and 1.10 are two.

use std::ops::Range;

/// A period such as 2024.10 has one of these before its point. Any other number there has up to two digits.
const YEARS: Range<usize> = 1900..2100;
const WORDS: usize = 1000_usize.div_ceil(64);

/// The values of a column, as long as each may be one of those.
#[derive(Debug, Clone, Default)]
pub struct Versions {
    /// For each number before the point, a bit for each number of up to three digits that has been seen after it.
    minors: Vec<[u64; WORDS]>,
    pub is_ruled_out: bool,
}

impl Versions {
    /// A whole number of up to this many digits says nothing for or against versions.
    pub const MOST_DIGITS: usize = 2;

    #[inline]
    pub fn add(&mut self, value: &str) {
        if self.is_ruled_out || number(value, Self::MOST_DIGITS).is_some() {
            return;
        }
        match value.split_once('.').and_then(|(major, minor)| place_of(major).zip(number(minor, 3))) {
            Some((place, minor)) => self.minors_at(place)[minor / 64] |= 1 << (minor % 64),
            None => self.is_ruled_out = true,
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.is_ruled_out |= later.is_ruled_out;
        for (place, minors) in later.minors.into_iter().enumerate() {
            self.minors_at(place).iter_mut().zip(minors).for_each(|(own, later)| *own |= later);
        }
    }

    /// Whether two values would be one as numbers. They may be one price in two spellings, but nothing shows that.
    pub fn would_merge(&self) -> bool {
        let has_twins = |minors: &[u64; WORDS]| {
            let has = |minor: usize| minors.get(minor / 64).is_some_and(|word| word >> (minor % 64) & 1 == 1);
            (1..100).any(|minor| has(minor) && (has(minor * 10) || has(minor * 100)))
        };
        !self.is_ruled_out && self.minors.iter().any(has_twins)
    }

    fn minors_at(&mut self, place: usize) -> &mut [u64; WORDS] {
        self.minors.resize(self.minors.len().max(place + 1), [0; WORDS]);
        &mut self.minors[place]
    }
}

/// The years come straight after the numbers of two digits.
#[inline]
fn place_of(major: &str) -> Option<usize> {
    let major = number(major, 4)?;
    if YEARS.contains(&major) { Some(major - YEARS.start + 100) } else { (major < 100).then_some(major) }
}

/// Up to `most` digits, with no zero in front.
#[inline]
fn number(text: &str, most: usize) -> Option<usize> {
    let is_plain = (1..=most).contains(&text.len()) && (text.len() == 1 || !text.starts_with('0'));
    let append = |number: usize, byte: u8| byte.is_ascii_digit().then(|| number * 10 + usize::from(byte - b'0'));
    is_plain.then(|| text.bytes().try_fold(0, append))?
}
