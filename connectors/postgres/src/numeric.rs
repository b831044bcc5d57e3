//! The binary form of `numeric`: a count of digits, the weight of the first, a sign and a scale, and then the digits,
//! in base 10,000 and aligned at the decimal point. Each of these is 16 bits.

use longshore_model::text::number::POWERS_OF_TEN;

const BASE: u16 = 10_000;
const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const NOT_FINITE: [(&str, u16); 3] = [("NaN", 0xc000), ("Infinity", 0xd000), ("-Infinity", 0xf000)];
pub const MAX_WHOLE_DIGITS: usize = 131_072;
pub const MAX_PLACES: usize = 16_383;

const HEAD_BYTES: usize = 12;

/// The length of the field and the four numbers before the digits.
#[inline(always)]
fn head(digits: usize, weight: i16, sign: u16, scale: u16) -> [u8; HEAD_BYTES] {
    let numbers = [digits as u16, weight.cast_unsigned(), sign, scale];
    let numbers = numbers.into_iter().fold(0, |word, number| word << 16 | u64::from(number));
    let mut head = [0; HEAD_BYTES];
    head[..4].copy_from_slice(&(8 + 2 * digits as u32).to_be_bytes());
    head[4..].copy_from_slice(&numbers.to_be_bytes());
    head
}

fn write_head(digits: usize, weight: i16, sign: u16, scale: u16, out: &mut Vec<u8>) {
    out.extend_from_slice(&head(digits, weight, sign, scale));
}

/// Starts `out` with a field of a COPY row for `value` divided by ten to the power of `scale`, and returns its size.
/// That takes room for up to 34 bytes.
#[inline(always)]
pub fn put_decimal(value: i128, scale: u8, out: &mut [u8]) -> usize {
    const SHORT: u128 = (BASE as u128).pow(4) / 1000;
    if value.unsigned_abs() >= SHORT {
        return put_long_decimal(value, scale, out);
    }
    // Even with its padding it has four digits at most. They share a word, so that no branch depends on their count.
    let padded = value.unsigned_abs() as u64 * u64::from(padding(scale));
    let base = u64::from(BASE);
    let halves = (padded / (base * base)) << 32 | (padded % (base * base));
    let uppers = u64::from((halves >> 32) as u32 / u32::from(BASE)) << 32 | u64::from(halves as u32 / u32::from(BASE));
    let digits = uppers << 16 | (halves - uppers * base);
    let zeros_before = digits.leading_zeros() / 16;
    let count = 4_u32.saturating_sub(zeros_before + digits.trailing_zeros() / 16) as usize;
    let weight = if digits == 0 { 0 } else { 3 - zeros_before as i16 - i16::from(scale.div_ceil(4)) };
    let field = &mut out[..HEAD_BYTES + 8];
    field[..HEAD_BYTES].copy_from_slice(&head(count, weight, sign_of(value), scale.into()));
    field[HEAD_BYTES..].copy_from_slice(&digits.wrapping_shl(16 * zeros_before).to_be_bytes());
    HEAD_BYTES + 2 * count
}

/// The factor that fills up the last digit.
#[inline]
fn padding(scale: u8) -> u16 {
    [1, 1000, 100, 10][usize::from(scale % 4)]
}

#[inline]
fn sign_of(value: i128) -> u16 {
    if value < 0 { NEGATIVE } else { POSITIVE }
}

#[inline(never)]
fn put_long_decimal(value: i128, scale: u8, out: &mut [u8]) -> usize {
    let fraction_digits = scale.div_ceil(4);
    let padding = padding(scale);
    // The last digit comes first.
    let mut digits = [0u16; 11];
    let mut count = 0;
    let mut push = |digit: u16| {
        digits[count] = digit;
        count += 1;
    };
    let mut large = value.unsigned_abs();
    // Dividing 128 bits is several times slower, so it is done only until the rest fits in 64.
    let mut rest = u64::try_from(large).ok().and_then(|small| small.checked_mul(padding.into())).unwrap_or_else(|| {
        let mut unit = BASE / padding;
        while unit < BASE || large > u64::MAX.into() {
            push((large % u128::from(unit)) as u16 * (BASE / unit));
            (large, unit) = (large / u128::from(unit), BASE);
        }
        large as u64
    });
    while rest > 0 {
        push((rest % u64::from(BASE)) as u16);
        rest /= u64::from(BASE);
    }
    let zeros = digits[..count].iter().take_while(|digit| **digit == 0).count();
    let weight = if count == 0 { 0 } else { count as i16 - 1 - i16::from(fraction_digits) };
    out[..HEAD_BYTES].copy_from_slice(&head(count - zeros, weight, sign_of(value), scale.into()));
    for (place, digit) in out[HEAD_BYTES..].as_chunks_mut().0.iter_mut().zip(digits[zeros..count].iter().rev()) {
        *place = digit.to_be_bytes();
    }
    HEAD_BYTES + 2 * (count - zeros)
}

/// The digits before and after the point of a bare decimal.
fn split(text: &str) -> (&str, &str) {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    unsigned.split_once('.').unwrap_or((unsigned, ""))
}

pub fn can_hold(text: &str) -> bool {
    let (whole, fraction) = split(text);
    whole.len() <= MAX_WHOLE_DIGITS && fraction.len() <= MAX_PLACES
}

/// Appends a field of a COPY row for a bare decimal that passes [`can_hold`].
pub fn write_text(text: &str, out: &mut Vec<u8>) {
    if let Some((_, sign)) = NOT_FINITE.iter().find(|(name, _)| *name == text) {
        return write_head(0, 0, *sign, 0, out);
    }
    let (whole, fraction) = split(text);
    let digit = |figures: &[u8]| figures.iter().fold(0, |digit, figure| digit * 10 + u16::from(figure & 0xf));
    let before = whole.as_bytes().rchunks(4).rev().map(digit);
    let after = fraction.as_bytes().chunks(4).map(|figures| digit(figures) * 10u16.pow(4 - figures.len() as u32));
    let sign = if text.starts_with('-') { NEGATIVE } else { POSITIVE };
    // The server drops the zeros at either end.
    write_head(before.len() + after.len(), (before.len() as i32 - 1) as i16, sign, fraction.len() as u16, out);
    before.chain(after).for_each(|digit| out.extend_from_slice(&digit.to_be_bytes()));
}

/// A value as the server sends it.
pub struct Numeric<'a> {
    weight: i32,
    sign: u16,
    scale: u16,
    digits: &'a [[u8; 2]],
}

impl<'a> Numeric<'a> {
    #[inline]
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (head, digits) = bytes.as_chunks().0.split_first_chunk()?;
        let [count, weight, sign, scale] = head.map(u16::from_be_bytes);
        (digits.len() == usize::from(count)).then_some(Self {
            weight: weight.cast_signed().into(),
            sign,
            scale,
            digits,
        })
    }

    #[inline]
    pub fn is_finite(&self) -> bool {
        [POSITIVE, NEGATIVE].contains(&self.sign)
    }

    /// The value times ten to the power of `scale`, if that is a whole number of at most `precision` digits.
    #[inline]
    pub fn to_decimal(&self, precision: u8, scale: u8) -> Option<i128> {
        if !self.is_finite() {
            return None;
        }
        let Some((last, others)) = self.digits.split_last() else { return Some(0) };
        // The power of ten that the last digit counts. Below zero, a part of that digit is padding.
        let exponent = (self.weight - others.len() as i32) * 4 + i32::from(scale);
        let last = u16::from_be_bytes(*last);
        let (kept, padding, unit) = match exponent {
            0.. => (last, 0, BASE),
            -1 => (last / 10, last % 10, 1000),
            -2 => (last / 100, last % 100, 100),
            -3 => (last / 1000, last % 1000, 10),
            _ => return None,
        };
        let append = |value: u128, unit: u16, digit: u16| value.checked_mul(unit.into())?.checked_add(digit.into());
        let value = others.iter().try_fold(0, |value, digit| append(value, BASE, u16::from_be_bytes(*digit)))?;
        let mut value = append(value, unit, kept)?;
        if exponent > 0 {
            value = value.checked_mul(POWERS_OF_TEN.get(exponent as usize)?.cast_unsigned())?;
        }
        let fits = padding == 0 && value < POWERS_OF_TEN[usize::from(precision)].cast_unsigned();
        fits.then(|| if self.sign == NEGATIVE { -value.cast_signed() } else { value.cast_signed() })
    }

    /// Appends the spelling of a bare decimal.
    pub fn write_text(&self, out: &mut Vec<u8>) {
        if let Some((name, _)) = NOT_FINITE.iter().find(|(_, sign)| *sign == self.sign) {
            return out.extend_from_slice(name.as_bytes());
        }
        let figures = |weight: i32| {
            let digit = usize::try_from(self.weight - weight).ok().and_then(|index| self.digits.get(index));
            let digit = digit.map_or(0, |digit| u16::from_be_bytes(*digit));
            [1000, 100, 10, 1].map(|unit| b'0' + (digit / unit % 10) as u8)
        };
        if self.sign == NEGATIVE {
            out.push(b'-');
        }
        let start = out.len();
        out.extend((0..=self.weight).rev().flat_map(figures).skip_while(|figure| *figure == b'0'));
        if out.len() == start {
            out.push(b'0');
        }
        if self.scale > 0 {
            out.push(b'.');
            out.extend((1..).flat_map(|place: i32| figures(-place)).take(self.scale.into()));
        }
    }
}

#[cfg(test)]
mod tests {
    use longshore_model::text::number::parse_decimal;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn read(field: &[u8]) -> Numeric<'_> {
        assert_eq!(field[..4], (field.len() as u32 - 4).to_be_bytes());
        Numeric::read(&field[4..]).unwrap()
    }

    fn field_of(put: fn(i128, u8, &mut [u8]) -> usize, value: i128, scale: u8) -> Vec<u8> {
        let mut room = [0; 34];
        let size = put(value, scale, &mut room);
        room[..size].to_vec()
    }

    fn text_of(field: &[u8]) -> String {
        let mut text = Vec::new();
        read(field).write_text(&mut text);
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn the_digits_are_aligned_at_the_point() {
        let field = field_of(put_decimal, -1_234_560, 2);
        assert_eq!(field, [0, 14, 3, 1, NEGATIVE, 2, 1, 2345, 6000].map(u16::to_be_bytes).as_flattened());
        assert_eq!([read(&field).to_decimal(6, 2), read(&field).to_decimal(38, 0)], [None, None]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_decimal_comes_back(digits in "-?[0-9]{1,38}|-?9{38}|[1-9]0{0,37}|0", scale in 0..=38u8) {
            let value = digits.parse().unwrap();
            let field = field_of(put_decimal, value, scale);
            prop_assert_eq!(read(&field).to_decimal(38, scale), Some(value));
            prop_assert_eq!(parse_decimal(&text_of(&field), None, 38, scale), Ok(value));
        }

        #[test]
        fn a_short_decimal_is_written_as_a_long_one_is(digits in "-?([0-9]|0000){1,7}|9{13}|10{13}", scale in 0..=38u8) {
            let value = digits.parse().unwrap();
            prop_assert_eq!(field_of(put_decimal, value, scale), field_of(put_long_decimal, value, scale));
        }

        #[test]
        fn both_readings_of_any_value_agree(
            digits in prop::collection::vec(prop_oneof![Just(0), 0..BASE], 0..12),
            last in 1..BASE,
            weight in -12..12_i16,
            sign in prop::sample::select(vec![POSITIVE, NEGATIVE, 0xc000]),
            scale in 0..=38_u8,
        ) {
            let mut field = Vec::new();
            write_head(digits.len() + 1, weight, sign, 96, &mut field);
            field.extend(digits.iter().chain([&last]).flat_map(|digit| digit.to_be_bytes()));
            prop_assert_eq!(read(&field).to_decimal(38, scale), parse_decimal(&text_of(&field), None, 38, scale).ok());
        }

        #[test]
        fn a_bare_decimal_comes_back(text in "(0|-?[1-9][0-9]{0,50})(\\.0{0,9}[0-9]{1,30})?|NaN|-?Infinity") {
            let mut field = Vec::new();
            write_text(&text, &mut field);
            prop_assert_eq!(text_of(&field), text);
        }
    }
}
