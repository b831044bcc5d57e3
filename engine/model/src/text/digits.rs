//! Exact numbers as text. Short ones are made in a register, and appended by copies of a fixed size, which need no call.

const EIGHT_DIGITS: u64 = 100_000_000;
/// Eight times the digit.
pub const ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);

/// The digits of a value below [`EIGHT_DIGITS`], one in each byte, from the lowest byte on.
#[inline(always)]
fn spread(value: u32) -> u64 {
    // The products stand for divisions by 100 and by 10, of all lanes at once.
    let halves = u64::from(value / 10_000) | (u64::from(value % 10_000) << 32);
    let hundreds = ((halves * 10_486) >> 20) & 0x7f_0000_007f;
    let pairs = hundreds | ((halves - 100 * hundreds) << 16);
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((pairs - 10 * tens) << 8)
}

/// Appends the lowest `count` bytes.
#[inline(always)]
fn append(bytes: u64, count: usize, out: &mut Vec<u8>) {
    let end = out.len() + count;
    out.extend_from_slice(&bytes.to_le_bytes());
    out.truncate(end);
}

/// Appends all but the last `left` digits of a value of up to sixteen, and gives its last eight. Zeros fill what is
/// appended to `width`, which is at least 1, and at most 8 with `left`.
#[inline(always)]
fn write_first(value: u64, width: usize, left: usize, out: &mut Vec<u8>) -> u64 {
    let zeros = |digits: u64| digits.trailing_zeros() as usize / 8;
    let (digits, skipped) = if value < EIGHT_DIGITS {
        let digits = spread(value as u32);
        (digits, zeros(digits).min(8 - left - width))
    } else {
        let first = spread((value / EIGHT_DIGITS) as u32);
        append((first | ZEROS) >> (8 * zeros(first)), 8 - zeros(first), out);
        (spread((value % EIGHT_DIGITS) as u32), 0)
    };
    append((digits | ZEROS) >> (8 * skipped), 8 - left - skipped, out);
    digits | ZEROS
}

/// Zeros fill it to `width`, which is at least 1.
#[inline]
pub fn write_padded(value: u32, width: usize, out: &mut Vec<u8>) {
    if width > 8 {
        let length = value.checked_ilog10().map_or(1, |log| log as usize + 1);
        out.resize(out.len() + width.saturating_sub(length.max(8)), b'0');
    }
    write_first(value.into(), width.min(8), 0, out);
}

/// `value` has `scale` of its digits after the mark.
#[inline(always)]
pub fn write_decimal(value: i128, scale: usize, mark: u8, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
    let magnitude = value.unsigned_abs();
    if magnitude >= (EIGHT_DIGITS * EIGHT_DIGITS).into() || scale >= 8 {
        return write_long(magnitude, scale, mark, out);
    }
    let last = write_first(magnitude as u64, 1, scale, out);
    if scale > 0 {
        append((last >> (64 - 8 * scale)) << 8 | u64::from(mark), scale + 1, out);
    }
}

fn write_long(magnitude: u128, scale: usize, mark: u8, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(magnitude).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(mark);
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::number::POWERS_OF_TEN;

    fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = b"|".to_vec();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn every_four_digits_come_out_right_in_each_half() {
        for value in (0..10_000).flat_map(|part| [part, part * 10_000 + 9_999, 99_990_000 + part]).chain([u32::MAX]) {
            for width in [1, 2, 9] {
                assert_eq!(written(|out| write_padded(value, width, out)), format!("|{value:0width$}"));
            }
        }
    }

    #[test]
    fn decimals_of_every_length_and_scale_agree_with_plain_division() {
        let around = |power: i128| [power - 1, power, power / 7 * 5, -power, 1 - power];
        for value in POWERS_OF_TEN.into_iter().flat_map(around).chain([i128::MIN, i64::MIN.into()]) {
            for (scale, unit) in POWERS_OF_TEN.into_iter().enumerate() {
                let sign = if value < 0 { "-" } else { "" };
                let magnitude = value.unsigned_abs();
                let unit = unit as u128;
                let fraction = if scale > 0 { format!(",{:0scale$}", magnitude % unit) } else { String::new() };
                let expected = format!("|{sign}{}{fraction}", magnitude / unit);
                assert_eq!(written(|out| write_decimal(value, scale, b',', out)), expected);
            }
        }
    }
}
