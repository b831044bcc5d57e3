//! Numbers of versions and sections, among which 1.1 and 1.10 are two.

/// The values of a column, as long as all have up to two digits on each side of a point.
#[derive(Debug, Clone, Default)]
pub struct Versions {
    /// For each number before the point, a bit for each number that has been seen after it.
    minors: Vec<u128>,
    pub is_ruled_out: bool,
}

impl Versions {
    /// A whole number of up to this many digits says nothing for or against versions.
    pub const MOST_DIGITS: usize = 2;

    #[inline]
    pub fn add(&mut self, value: &str) {
        if self.is_ruled_out || small_number(value).is_some() {
            return;
        }
        let parts = value.split_once('.').and_then(|(major, minor)| small_number(major).zip(small_number(minor)));
        match parts {
            Some((major, minor)) => self.note(major, 1 << minor),
            None => self.is_ruled_out = true,
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.is_ruled_out |= later.is_ruled_out;
        for (major, minors) in later.minors.into_iter().enumerate() {
            self.note(major, minors);
        }
    }

    /// Whether two values would be one as numbers. They may be one price in two spellings, but nothing shows that.
    pub fn would_merge(&self) -> bool {
        let has_twins = |minors: &u128| (1..10).any(|minor| (minors >> minor) & (minors >> (minor * 10)) & 1 == 1);
        !self.is_ruled_out && self.minors.iter().any(has_twins)
    }

    fn note(&mut self, major: usize, minors: u128) {
        self.minors.resize(self.minors.len().max(major + 1), 0);
        self.minors[major] |= minors;
    }
}

/// One or two digits, with no zero in front.
#[inline]
fn small_number(text: &str) -> Option<usize> {
    match *text.as_bytes() {
        [ones @ b'0'..=b'9'] => Some(usize::from(ones - b'0')),
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9'] => Some(usize::from((tens - b'0') * 10 + (ones - b'0'))),
        _ => None,
    }
}
