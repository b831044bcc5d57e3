//! Whether a number in a row is the sum of the column above it.

use longshore_model::text::DecimalMark;
use longshore_model::text::number::parse_any_decimal;

const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];

/// One column as it adds up with one decimal mark.
pub struct Sum {
    pub field: usize,
    mark: DecimalMark,
    stated: f64,
    /// The places of the stated sum.
    places: usize,
    found: f64,
    /// The values other than zero.
    pub terms: u64,
}

impl Sum {
    /// One for each mark with which `value` is a number other than zero.
    pub fn each_of(field: usize, value: &str) -> impl Iterator<Item = Self> {
        MARKS.into_iter().filter_map(move |mark| {
            let (stated, places) = amount(value, mark).filter(|(stated, _)| *stated != 0.0)?;
            Some(Self { field, mark, stated, places, found: 0.0, terms: 0 })
        })
    }

    pub fn add(&mut self, value: &str) {
        if let Some((term, _)) = amount(value, self.mark).filter(|(term, _)| *term != 0.0) {
            self.found += term;
            self.terms += 1;
        }
    }

    /// The sum so far, with `value` as the one that is stated, and starts again at zero. `None` if that is no number.
    pub fn close(&mut self, value: &str) -> Option<Self> {
        let (stated, places) = amount(value, self.mark)?;
        let closed = Self { stated, places, ..*self };
        self.found = 0.0;
        self.terms = 0;
        Some(closed)
    }

    pub fn is_as_stated(&self, has_label: bool) -> bool {
        // The third of the numbers 1, 2 and 3 is no sum.
        let is_row_number = self.terms == 2 && self.stated == 3.0 && self.places == 0;
        self.adds_up(has_label) && !is_row_number
    }

    /// A report rounds each row by itself, so its total may be off by half of the last place for each. Without a label
    /// that says it is a total, less of that is allowed.
    pub fn adds_up(&self, has_label: bool) -> bool {
        let largest_share = match (has_label, self.places) {
            (false, 0) => 0.0,
            (true, 1..) => 1e-2,
            _ => 1e-3,
        };
        let rounding = self.terms as f64 * 0.5 * 0.1_f64.powi(self.places as i32);
        let float_error = self.stated.abs() * 1e-12;
        let tolerance = rounding.min(self.stated.abs() * largest_share) + float_error;
        (self.found - self.stated).abs() <= tolerance
    }

    /// Whether it has too many terms and digits for an ordinary row to match it by chance.
    pub fn is_beyond_chance(&self) -> bool {
        let digits = self.stated.abs().to_string().replace('.', "");
        self.terms >= 3 && digits.trim_matches('0').len() >= 4
    }
}

pub fn is_amount(value: &str) -> bool {
    MARKS.iter().any(|mark| amount(value, *mark).is_some())
}

/// A finite number, with its places.
fn amount(value: &str, mark: DecimalMark) -> Option<(f64, usize)> {
    let plain = parse_any_decimal(value.trim_matches(['$', '€', '£', '¥', ' ']), Some(mark)).ok()?;
    let number = plain.parse().ok().filter(|number: &f64| number.is_finite())?;
    Some((number, plain.split_once('.').map_or(0, |(_, fraction)| fraction.len())))
}
