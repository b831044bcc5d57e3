//! Numbers from text, exactly or not at all.
//!
//! Each parser tries the plain spelling first. Any other is rewritten to the plain one, which allocates.

use std::fmt::LowerExp;
use std::str::FromStr;

use super::{DecimalMark, ParseFailure};

/// Bounds the digits that an exponent can ask for.
const MAX_EXPONENT: u32 = 16_383;

pub const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// An optional minus and up to 18 digits with an optional mark among them, as its digits and the count of those
/// after the mark.
#[inline(always)]
pub(super) fn short_plain(text: &[u8], mark: Option<DecimalMark>) -> Option<(i64, usize)> {
    let (negative, digits) = match text {
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if !(1..=18).contains(&digits.len()) {
        return None;
    }
    let mark = mark.map_or(b'.', DecimalMark::byte);
    let mut value = 0i64;
    let mut places = 0;
    for (position, &byte) in digits.iter().enumerate() {
        if byte.is_ascii_digit() {
            value = value * 10 + i64::from(byte - b'0');
        } else if byte == mark && places == 0 && position + 1 < digits.len() {
            places = digits.len() - position - 1;
        } else {
            return None;
        }
    }
    Some((if negative { -value } else { value }, places))
}

#[inline(always)]
pub fn parse_integer<T: TryFrom<i64>>(text: &str, mark: Option<DecimalMark>) -> Result<T, ParseFailure> {
    let value = match short_plain(text.as_bytes(), mark) {
        Some((value, 0)) => value,
        _ => i64::try_from(any_spelling(text, mark, 38, 0)?).map_err(|_| ParseFailure::OutOfRange)?,
    };
    T::try_from(value).map_err(|_| ParseFailure::OutOfRange)
}

/// The value times ten to the power of `scale`.
#[inline(always)]
pub fn parse_decimal(text: &str, mark: Option<DecimalMark>, precision: u8, scale: u8) -> Result<i128, ParseFailure> {
    match short_plain(text.as_bytes(), mark) {
        Some((value, places)) if (places..=places + 18).contains(&scale.into()) => {
            within(i128::from(value) * POWERS_OF_TEN[usize::from(scale) - places], precision)
        }
        _ => any_spelling(text, mark, precision, scale),
    }
}

#[inline(never)]
fn any_spelling(text: &str, mark: Option<DecimalMark>, precision: u8, scale: u8) -> Result<i128, ParseFailure> {
    Digits::read(text, mark)?.scaled(precision, scale)
}

#[inline]
fn within(value: i128, precision: u8) -> Result<i128, ParseFailure> {
    if value.unsigned_abs() < POWERS_OF_TEN[usize::from(precision)].unsigned_abs() {
        Ok(value)
    } else {
        Err(ParseFailure::OutOfRange)
    }
}

/// Moves a decimal to another scale and precision.
#[inline]
pub fn rescale(value: i128, from_scale: u8, precision: u8, scale: u8) -> Result<i128, ParseFailure> {
    let factor = POWERS_OF_TEN[usize::from(scale.abs_diff(from_scale))];
    if scale >= from_scale {
        within(value.checked_mul(factor).ok_or(ParseFailure::OutOfRange)?, precision)
    } else if value % factor == 0 {
        within(value / factor, precision)
    } else {
        Err(ParseFailure::Inexact)
    }
}

/// A decimal of any size in its standard spelling, with the places that it was given.
pub fn parse_any_decimal(text: &str, mark: Option<DecimalMark>) -> Result<String, ParseFailure> {
    match not_finite(text) {
        Some(name) => Ok(name.to_owned()),
        None => Ok(Digits::read(text, mark)?.plain()),
    }
}

fn not_finite(text: &str) -> Option<&'static str> {
    let text = text.trim();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if unsigned.eq_ignore_ascii_case("inf") || unsigned.eq_ignore_ascii_case("infinity") {
        Some(if text.starts_with('-') { "-Infinity" } else { "Infinity" })
    } else {
        text.eq_ignore_ascii_case("nan").then_some("NaN")
    }
}

pub trait Float: FromStr + LowerExp + Copy + Into<f64> {
    /// The decimal digits that always survive.
    const SAFE_DIGITS: usize;
}

impl Float for f32 {
    const SAFE_DIGITS: usize = f32::DIGITS as usize;
}

impl Float for f64 {
    const SAFE_DIGITS: usize = f64::DIGITS as usize;
}

/// A float fits if it agrees with the text in every significant digit given: 0.1 does, 16777217 as a `real` does not.
#[inline]
pub fn parse_float<T: Float>(text: &str, mark: Option<DecimalMark>) -> Result<T, ParseFailure> {
    let read = |text: &str| text.parse::<T>().map_err(|_| ParseFailure::Invalid);
    if mark != Some(DecimalMark::Comma) && text.len() <= T::SAFE_DIGITS && short_plain(text.as_bytes(), mark).is_some()
    {
        return read(text);
    }
    if let Some(name) = not_finite(text) {
        return read(name);
    }
    let digits = Digits::read(text, mark)?;
    let wanted = digits.significant();
    let value = read(&format!("{}0{}e{}", if digits.negative { "-" } else { "" }, digits.digits, -digits.scale))?;
    let agrees = |printed: String| Digits::read(&printed, None).is_ok_and(|kept| kept.significant() == wanted);
    if value.into().is_infinite() {
        Err(ParseFailure::OutOfRange)
    } else if agrees(format!("{value:e}")) || agrees(format!("{value:.*e}", wanted.0.len().clamp(1, 800) - 1)) {
        Ok(value)
    } else {
        Err(ParseFailure::Inexact)
    }
}

/// The decimal mark that this number must have, if it is a number that can be read only that way.
pub fn decimal_mark_of(text: &str) -> Option<DecimalMark> {
    let reads = |mark| Digits::read(text, Some(mark)).is_ok();
    match (reads(DecimalMark::Point), reads(DecimalMark::Comma)) {
        (true, false) => Some(DecimalMark::Point),
        (false, true) => Some(DecimalMark::Comma),
        _ => None,
    }
}

/// A number of any size: `digits` times ten to the power of minus `scale`.
#[derive(Debug, PartialEq, Eq)]
pub struct Digits {
    negative: bool,
    /// Without leading zeros, so empty for zero.
    digits: String,
    scale: i64,
}

impl Digits {
    /// Takes blanks around it, a sign before or a minus after it, brackets for a minus, thousands separators and an
    /// exponent.
    pub fn read(text: &str, mark: Option<DecimalMark>) -> Result<Self, ParseFailure> {
        let text = text.trim();
        let negated = text
            .strip_prefix(['-', '\u{2212}'])
            .or_else(|| text.strip_suffix('-'))
            .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
        let unsigned = negated.or(text.strip_prefix('+')).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().map_err(|_| ParseFailure::Invalid)?),
            None => (unsigned, 0),
        };
        let read = |mark| split_at_mark(mantissa, mark);
        let (whole, fraction) = match (mark, mark.is_none() && mantissa.contains(',')) {
            (Some(mark), _) => read(mark),
            (None, false) => read(DecimalMark::Point),
            (None, true) => match (read(DecimalMark::Point), read(DecimalMark::Comma)) {
                (Some(_), Some(_)) => return Err(ParseFailure::AmbiguousMark),
                (point, comma) => point.or(comma),
            },
        }
        .ok_or(ParseFailure::Invalid)?;
        if exponent.unsigned_abs() > MAX_EXPONENT {
            return Err(ParseFailure::OutOfRange);
        }
        let digits = whole.chars().chain(fraction.chars()).filter(char::is_ascii_digit).skip_while(|c| *c == '0');
        Ok(Self {
            negative: negated.is_some(),
            digits: digits.collect(),
            scale: fraction.len() as i64 - i64::from(exponent),
        })
    }

    /// The digits without trailing zeros, and the scale that goes with those.
    pub fn significant(&self) -> (&str, i64) {
        let digits = self.digits.trim_end_matches('0');
        (digits, if digits.is_empty() { 0 } else { self.scale - (self.digits.len() - digits.len()) as i64 })
    }

    fn scaled(&self, precision: u8, scale: u8) -> Result<i128, ParseFailure> {
        let (digits, own_scale) = self.significant();
        let zeros = i64::from(scale) - own_scale;
        if digits.is_empty() {
            Ok(0)
        } else if digits.len() as i64 + zeros > precision.into() {
            Err(ParseFailure::OutOfRange)
        } else {
            let zeros = usize::try_from(zeros).map_err(|_| ParseFailure::Inexact)?;
            let value = digits.parse::<i128>().map_err(|_| ParseFailure::OutOfRange)? * POWERS_OF_TEN[zeros];
            Ok(if self.negative { -value } else { value })
        }
    }

    fn plain(&self) -> String {
        let places = usize::try_from(self.scale).unwrap_or(0);
        let trailing = if self.digits.is_empty() { 0 } else { usize::try_from(-self.scale).unwrap_or(0) };
        let leading = (places + 1).saturating_sub(self.digits.len() + trailing);
        let sign = if self.negative && !self.digits.is_empty() { "-" } else { "" };
        let mut text = [sign, &"0".repeat(leading), &self.digits, &"0".repeat(trailing)].concat();
        if places > 0 {
            text.insert(text.len() - places, '.');
        }
        text
    }
}

/// The whole part, which may be in groups of three, and the fraction.
fn split_at_mark(mantissa: &str, mark: DecimalMark) -> Option<(&str, &str)> {
    let (whole, fraction) = mantissa.split_once(char::from(mark.byte())).unwrap_or((mantissa, ""));
    let all_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let well_grouped = match whole.chars().find(|c| !c.is_ascii_digit()) {
        None => !(whole.is_empty() && fraction.is_empty()),
        Some(separator @ ('.' | ',' | ' ' | '\'' | '\u{2019}' | '\u{a0}' | '\u{202f}')) => {
            let mut groups = whole.split(separator);
            groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
                && groups.all(|group| group.len() == 3 && all_digits(group))
        }
        Some(_) => false,
    };
    (well_grouped && all_digits(fraction)).then_some((whole, fraction))
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};
    use super::*;

    #[test]
    fn decimals_are_read_as_people_write_them() {
        for text in
            ["1234.5", " +1234.50 ", "1234,5", "1,234.50", "1.234,50", "1 234,5", "1'234.5", "1.2345e3", "01234.500"]
        {
            assert_eq!(parse_decimal(text, None, 8, 2), Ok(123_450), "{text}");
        }
        for text in ["-0.5", "-.5", "0.50-", "(0.5)", "-5E-1"] {
            assert_eq!(parse_decimal(text, None, 8, 2), Ok(-50), "{text}");
        }
    }

    #[test]
    fn a_comma_before_three_digits_needs_the_mark() {
        assert_eq!(parse_decimal("1,234", None, 8, 3), Err(ParseFailure::AmbiguousMark));
        assert_eq!(parse_decimal("1,234", Some(Point), 8, 3), Ok(1_234_000));
        assert_eq!(parse_decimal("1,234", Some(Comma), 8, 3), Ok(1_234));
        assert_eq!(parse_decimal("1.234", Some(Comma), 8, 3), Ok(1_234_000));
        assert_eq!(["0,234", "1,234", "1.5", "7"].map(decimal_mark_of), [Some(Comma), None, Some(Point), None]);
    }

    #[test]
    fn what_is_not_a_number_is_refused() {
        for text in ["", "-", ".", "1..2", "1.2.3", "12,34,56", "1e", "e5", "--1", "-1-", "0x10", "1 2", "١٢", "NaN"]
        {
            assert_eq!(parse_decimal(text, None, 10, 2), Err(ParseFailure::Invalid), "{text:?}");
        }
    }

    #[test]
    fn nothing_is_rounded_or_wrapped() {
        assert_eq!(parse_decimal("1.005", None, 8, 2), Err(ParseFailure::Inexact));
        assert_eq!(parse_decimal("1000000.00", None, 8, 2), Err(ParseFailure::OutOfRange));
        assert_eq!(parse_decimal(&"9".repeat(38), None, 38, 0), Ok(POWERS_OF_TEN[38] - 1));
        assert_eq!(parse_decimal(&"9".repeat(39), None, 38, 0), Err(ParseFailure::OutOfRange));
        assert_eq!(parse_decimal("0", None, 38, 38), Ok(0));
        assert_eq!(parse_integer::<i64>("-9223372036854775808", None), Ok(i64::MIN));
        assert_eq!(parse_integer::<i64>("9223372036854775808", None), Err(ParseFailure::OutOfRange));
        assert_eq!(parse_integer::<i16>("32768", None), Err(ParseFailure::OutOfRange));
        assert_eq!(["12.0", "12.5"].map(|text| parse_integer::<i32>(text, None)), [Ok(12), Err(ParseFailure::Inexact)]);
        assert_eq!(parse_integer::<i32>("1e999999999", None), Err(ParseFailure::OutOfRange));
    }

    #[test]
    fn a_float_must_keep_every_digit_given() {
        assert_eq!(parse_float::<f32>("0.1", None), Ok(0.1));
        assert_eq!(parse_float::<f64>("0.10000000000000001", None), Ok(0.1));
        assert_eq!(parse_float::<f64>("5e-324", None), Ok(5e-324));
        assert_eq!(parse_float::<f32>("16777217", None), Err(ParseFailure::Inexact));
        assert_eq!(parse_float::<f64>("9007199254740993", None), Err(ParseFailure::Inexact));
        assert_eq!(parse_float::<f64>("1e-400", None), Err(ParseFailure::Inexact));
        assert_eq!(parse_float::<f32>("1e39", None), Err(ParseFailure::OutOfRange));
    }

    #[test]
    fn a_bare_decimal_keeps_its_places() {
        let cases = [
            ("012.50", "12.50"),
            ("-1e-3", "-0.001"),
            ("1.5e3", "1500"),
            ("-0.00", "0.00"),
            ("0e5", "0"),
            ("nan", "NaN"),
        ];
        for (text, plain) in cases {
            assert_eq!(parse_any_decimal(text, None).unwrap(), plain);
        }
    }
}
