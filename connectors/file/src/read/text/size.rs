//! The smallest exact type that holds a column's numbers.

use std::net::Ipv4Addr;

use longshore_model::text::{DecimalMark, number};
use longshore_model::{DataType, MAX_DECIMAL_DIGITS};

/// Any number of this many digits fits 64 bits.
const SHORT_DIGITS: usize = 18;
/// That of any double. A larger one would turn a few characters into thousands of digits.
const LARGEST_EXPONENT: usize = 324;

#[derive(Debug, Clone, Copy, Default)]
pub struct Size {
    whole: usize,
    pub scale: usize,
    exceeds_bigint: bool,
    /// A spelling such as `555 123 456`, `(20)` or `12E3`, which a code may have too.
    is_unusual: bool,
    /// Whether a value is no IP address, as `192.168.100.200` is.
    has_quantities: bool,
}

impl Size {
    /// `None` if `text` is no number, or would lose by being one: a leading zero or plus makes it a code.
    #[inline]
    pub fn of(text: &str, mark: DecimalMark) -> Option<Self> {
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let scale = match &digits[whole..] {
            _ if whole > 1 && digits[0] == b'0' => return None,
            [] if whole > 0 => 0,
            [first, fraction @ ..] if *first == mark.byte() && is_digits(fraction) => fraction.len(),
            _ => return Self::of_other_spelling(text, mark),
        };
        let exceeds_bigint = whole > SHORT_DIGITS && text.parse::<i64>().is_err();
        Some(Self {
            whole: whole - usize::from(digits[0] == b'0'),
            scale,
            exceeds_bigint,
            is_unusual: false,
            has_quantities: true,
        })
    }

    /// For the values of JSON, where a number is never a code.
    pub fn of_json(text: &str) -> Option<Self> {
        Some(Self { is_unusual: false, ..Self::of(text, DecimalMark::Point)? })
    }

    fn of_other_spelling(text: &str, mark: DecimalMark) -> Option<Self> {
        let unsigned = text.trim_start_matches(['+', '(', '\u{2212}']);
        if !text.bytes().any(|byte| byte.is_ascii_digit()) || matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]) {
            return None;
        }
        let size = Self::of(&number::parse_any_decimal(text, Some(mark)).ok()?, DecimalMark::Point)?;
        if size.whole + size.scale > text.len() + LARGEST_EXPONENT {
            return None;
        }
        let is_scientific = ["e+", "e-", "E+", "E-"].iter().any(|exponent| text.contains(exponent));
        // Codes have ordinary spaces. Only a program that formats numbers writes the unbreakable ones.
        let is_grouped =
            text.trim_start_matches('-').chars().all(|c| matches!(c, '0'..='9' | '.' | ',' | '\u{a0}' | '\u{202f}'));
        let has_mark = text.contains(char::from(mark.byte()));
        Some(Self {
            is_unusual: text.ends_with('.') || !(is_scientific || is_grouped || has_mark),
            has_quantities: text.parse::<Ipv4Addr>().is_err(),
            ..size
        })
    }

    #[inline]
    pub fn and(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
            exceeds_bigint: self.exceeds_bigint || other.exceeds_bigint,
            is_unusual: self.is_unusual || other.is_unusual,
            has_quantities: self.has_quantities || other.has_quantities,
        }
    }

    /// The most digits before the mark that a short plain number may have, and add nothing to this size.
    pub fn plain_whole(self) -> Option<usize> {
        self.has_quantities.then_some(self.whole)
    }

    /// Whether these are more likely codes than numbers.
    pub fn may_be_codes(self) -> bool {
        (self.is_unusual && self.scale == 0) || !self.has_quantities
    }

    /// Precisions are few and generous, so that tomorrow's values fit the table that is made today.
    pub fn data_type(self) -> DataType {
        let precision = [SHORT_DIGITS, MAX_DECIMAL_DIGITS.into()].into_iter().find(|p| self.whole + self.scale <= *p);
        match precision {
            _ if self.scale == 0 && !self.exceeds_bigint => DataType::BigInt,
            Some(precision) => DataType::Decimal(precision as u8, self.scale as u8),
            None => DataType::AnyDecimal,
        }
    }
}

#[inline]
fn is_digits(bytes: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().all(u8::is_ascii_digit)
}
