//! Integers and decimals of up to 38 digits. No operation wraps, and only those that say so round.

use std::cmp::Ordering;

use arrow::datatypes::i256;
use longshore_model::text::number::{self, POWERS_OF_TEN};
use longshore_model::text::{DecimalMark, ParseFailure};
use longshore_model::{DataType, MAX_DECIMAL_DIGITS};

/// The least that a quotient has.
pub const QUOTIENT_PLACES: u8 = 16;
const LIMIT: i128 = POWERS_OF_TEN[MAX_DECIMAL_DIGITS as usize];

/// `digits` times ten to the power of minus `scale`, which is at most 38.
#[derive(Debug, Clone, Copy, Default)]
pub struct Exact {
    pub digits: i128,
    pub scale: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    /// A half goes away from zero.
    Nearest,
    Up,
    Down,
    TowardZero,
}

fn power(places: u8) -> Option<i256> {
    i256::from_i128(10).checked_pow(places.into())
}

fn quotient(a: i256, b: i256, rounding: Rounding) -> Option<i128> {
    let whole = a.checked_div(b)?;
    let rest = a.checked_rem(b)?;
    let is_negative = a.is_negative() != b.is_negative();
    let goes_outward = rest != i256::ZERO
        && match rounding {
            Rounding::Nearest => rest.wrapping_abs() >= b.wrapping_abs() - rest.wrapping_abs(),
            Rounding::Up => !is_negative,
            Rounding::Down => is_negative,
            Rounding::TowardZero => false,
        };
    whole.to_i128()?.checked_add(i128::from(goes_outward) * if is_negative { -1 } else { 1 })
}

impl Exact {
    #[inline]
    pub fn whole(value: impl Into<i128>) -> Self {
        Self { digits: value.into(), scale: 0 }
    }

    #[inline]
    fn new(digits: i128, scale: u8) -> Option<Self> {
        (digits.unsigned_abs() < LIMIT as u128 && scale <= MAX_DECIMAL_DIGITS).then_some(Self { digits, scale })
    }

    /// From plain digits, such as `-12.50`.
    pub fn parse(text: &str) -> Option<Self> {
        let scale = u8::try_from(text.split_once('.').map_or(0, |(_, places)| places.len())).ok()?;
        let digits =
            number::parse_decimal(text, Some(DecimalMark::Point), MAX_DECIMAL_DIGITS, scale.min(MAX_DECIMAL_DIGITS));
        Self::new(digits.ok()?, scale.min(MAX_DECIMAL_DIGITS))
    }

    /// From a number of any length.
    pub fn rounded_from(
        text: &str,
        mark: Option<DecimalMark>,
        precision: u8,
        scale: u8,
        rounding: Rounding,
    ) -> Result<Self, ParseFailure> {
        let plain = number::parse_any_decimal(text, mark)?;
        let (whole, places) = plain.split_once('.').unwrap_or((&plain, ""));
        let (kept, rest) = places.split_at(places.len().min(scale.into()));
        // Of the rest, all that counts is its first digit and whether any follows.
        let next = rest.chars().next().unwrap_or('0');
        let more = u8::from(rest.bytes().skip(1).any(|digit| digit != b'0'));
        let digits = i256::from_string(&format!("{whole}{kept:0<width$}{next}{more}", width = scale.into()));
        let digits = quotient(digits.ok_or(ParseFailure::OutOfRange)?, i256::from_i128(100), rounding);
        Self { digits: digits.ok_or(ParseFailure::OutOfRange)?, scale }.fitted(precision, scale, None)
    }

    #[inline]
    pub fn negated(self) -> Self {
        Self { digits: -self.digits, ..self }
    }

    #[inline]
    fn scaled(self, scale: u8) -> Option<i128> {
        if scale == self.scale {
            Some(self.digits)
        } else {
            multiply(self.digits, POWERS_OF_TEN[usize::from(scale - self.scale)])
        }
    }

    #[inline]
    pub fn plus(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        Self::new(self.scaled(scale)?.checked_add(other.scaled(scale)?)?, scale)
    }

    #[inline]
    pub fn times(self, other: Self) -> Option<Self> {
        Self::new(multiply(self.digits, other.digits)?, self.scale + other.scale)
    }

    /// Places beyond those of a quotient give way where there would be too many digits.
    fn in_38_digits(digits: i256, scale: u8) -> Option<Self> {
        (0..=scale.saturating_sub(QUOTIENT_PLACES))
            .find_map(|dropped| Self::new(quotient(digits, power(dropped)?, Rounding::Nearest)?, scale - dropped))
    }

    pub fn plus_in_38_digits(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let wide = |own: Self| i256::from_i128(own.digits).checked_mul(power(scale - own.scale)?);
        self.plus(other).or_else(|| Self::in_38_digits(wide(self)?.checked_add(wide(other)?)?, scale))
    }

    pub fn times_in_38_digits(self, other: Self) -> Option<Self> {
        let product = i256::from_i128(self.digits).checked_mul(i256::from_i128(other.digits))?;
        Self::in_38_digits(product, self.scale + other.scale)
    }

    pub fn over_in_38_digits(self, other: Self) -> Option<Self> {
        (QUOTIENT_PLACES..=self.scale.max(QUOTIENT_PLACES))
            .rev()
            .find_map(|scale| self.over(other, scale))
            .map(Self::trimmed)
    }

    /// Rounded to `scale` places.
    pub fn over(self, other: Self, scale: u8) -> Option<Self> {
        let shifted =
            |own: Self, up: u8, down| i256::from_i128(own.digits).checked_mul(power(up.saturating_sub(down))?);
        let places = scale + other.scale;
        let dividend = shifted(self, places, self.scale)?;
        let divisor = shifted(other, self.scale, places)?;
        Self::new(quotient(dividend, divisor, Rounding::Nearest)?, scale)
    }

    /// The whole times that `other` goes into this, and what is left, with this one's sign.
    pub fn divided(self, other: Self) -> Option<(Self, Self)> {
        let scale = self.scale.max(other.scale);
        let a = self.scaled(scale)?;
        let b = other.scaled(scale)?;
        Some((Self::new(a.checked_div(b)?, 0)?, Self { digits: a.checked_rem(b)?, scale }))
    }

    /// Without zeros at the end of its places.
    pub fn trimmed(mut self) -> Self {
        while self.scale > 0 && self.digits % 10 == 0 {
            self = Self { digits: self.digits / 10, scale: self.scale - 1 };
        }
        self
    }

    /// As a `decimal(precision, scale)`. Without a `rounding`, no digit may be lost.
    #[inline]
    pub fn fitted(self, precision: u8, scale: u8, rounding: Option<Rounding>) -> Result<Self, ParseFailure> {
        let rounded = match rounding.filter(|_| scale < self.scale) {
            None => self,
            Some(rounding) => {
                let unit = POWERS_OF_TEN[usize::from(self.scale - scale)];
                let digits = match (i64::try_from(self.digits), i64::try_from(unit), rounding) {
                    // The usual case, in the machine's own words.
                    (Ok(digits), Ok(unit), Rounding::Nearest) => {
                        Some(i128::from(digits / unit + digits.signum() * i64::from((digits % unit).abs() >= unit / 2)))
                    }
                    _ => quotient(i256::from_i128(self.digits), i256::from_i128(unit), rounding),
                };
                Self { digits: digits.ok_or(ParseFailure::OutOfRange)?, scale }
            }
        };
        Ok(Self { digits: number::rescale(rounded.digits, rounded.scale, precision, scale)?, scale })
    }

    #[inline]
    pub fn as_integer(self, of: DataType) -> Result<Self, ParseFailure> {
        let whole = if self.scale == 0 { self } else { self.fitted(MAX_DECIMAL_DIGITS, 0, None)? };
        let fits = match of {
            DataType::SmallInt => i16::try_from(whole.digits).is_ok(),
            DataType::Integer => i32::try_from(whole.digits).is_ok(),
            _ => i64::try_from(whole.digits).is_ok(),
        };
        if fits { Ok(whole) } else { Err(ParseFailure::OutOfRange) }
    }

    /// The nearest double.
    pub fn to_double(self) -> f64 {
        match self.digits.unsigned_abs() < 1 << 53 && self.scale <= 18 {
            // Both are exact, so the quotient is the nearest.
            true => self.digits as i64 as f64 / POWERS_OF_TEN[usize::from(self.scale)] as i64 as f64,
            false => format!("{}e-{}", self.digits, self.scale).parse().unwrap_or(f64::NAN),
        }
    }

    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        // One that overflows on the way is the larger in size.
        match (self.scaled(scale), other.scaled(scale)) {
            (Some(a), Some(b)) => a.cmp(&b),
            (None, _) => self.digits.cmp(&0),
            (_, None) => 0.cmp(&other.digits),
        }
    }
}

#[inline]
fn multiply(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}
