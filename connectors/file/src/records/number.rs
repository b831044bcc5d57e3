//! Numbers as COBOL stores them. Each is a whole number here: the scale is the field's.

use super::charset::Charset;
use super::options::{Sign, Storage};

/// The last digit of a signed number in ASCII, as it comes when an EBCDIC file has been converted as text.
const OVERPUNCHED: [&[u8; 10]; 2] = [b"{ABCDEFGHI", b"}JKLMNOPQR"];

#[derive(Clone, Copy)]
pub struct Codec {
    pub storage: Storage,
    pub sign: Sign,
    pub charset: Charset,
}

/// The position of the byte that is wrong, and what it should have been.
pub type Flaw = (usize, &'static str);

fn is_negative(nibble: u8) -> Option<bool> {
    (nibble >= 0xa).then_some(matches!(nibble, 0xb | 0xd))
}

impl Codec {
    /// `bytes` is not empty, and has at most 38 digits or 8 binary bytes.
    #[inline]
    pub fn read(self, bytes: &[u8]) -> Result<i128, Flaw> {
        let last = bytes.len() - 1;
        let (is_negative, size) = match self.storage {
            Storage::Packed => {
                let (mut size, digit) =
                    (0, |nibble: u8, at| if nibble < 10 { Ok(nibble) } else { Err((at, "two digits")) });
                for (at, byte) in bytes[..last].iter().enumerate() {
                    size = size * 100 + i128::from(digit(byte >> 4, at)? * 10 + digit(byte & 15, at)?);
                }
                let end = is_negative(bytes[last] & 15).zip(digit(bytes[last] >> 4, last).ok());
                end.map(|(is_negative, digit)| (is_negative, size * 10 + i128::from(digit)))
                    .ok_or((last, "a digit and a sign"))?
            }
            Storage::Binary | Storage::LittleEndian => {
                let add = |value: i128, byte: &u8| value << 8 | i128::from(*byte);
                let value = if self.storage == Storage::Binary {
                    bytes.iter().fold(0, add)
                } else {
                    bytes.iter().rfold(0, add)
                };
                let unused = 128 - 8 * bytes.len();
                return Ok(if self.sign == Sign::None { value } else { value << unused >> unused });
            }
            _ => self.read_zoned(bytes)?,
        };
        match (is_negative && size != 0, self.sign) {
            (true, Sign::None) => Err((last, "unsigned")),
            (is_negative, _) => Ok(if is_negative { -size } else { size }),
        }
    }

    #[inline]
    fn read_zoned(self, bytes: &[u8]) -> Result<(bool, i128), Flaw> {
        let zero = self.charset.code(b'0');
        let mut size = 0_i128;
        let sign_at = if matches!(self.sign, Sign::Leading | Sign::LeadingSeparate) { 0 } else { bytes.len() - 1 };
        let (negative, signed_digit) = match bytes[sign_at] {
            byte if matches!(self.sign, Sign::LeadingSeparate | Sign::TrailingSeparate) => {
                let sign = b"+-".iter().position(|sign| self.charset.code(*sign) == byte);
                (sign.ok_or((sign_at, "a sign"))? == 1, None)
            }
            byte => {
                let (negative, digit) = self.read_signed_digit(byte).ok_or((sign_at, "a digit"))?;
                (negative, Some(digit))
            }
        };
        let blanks = bytes.iter().take_while(|byte| **byte == self.charset.blank()).count();
        for (at, byte) in bytes.iter().enumerate().skip(blanks) {
            let digit = match byte.wrapping_sub(zero) {
                _ if at == sign_at => signed_digit,
                digit @ 0..10 => Some(digit),
                _ => return Err((at, "a digit")),
            };
            size = digit.map_or(size, |digit| size * 10 + i128::from(digit));
        }
        Ok((negative, size))
    }

    fn read_signed_digit(self, byte: u8) -> Option<(bool, u8)> {
        let overpunched = |negative: bool| {
            Some((negative, OVERPUNCHED[usize::from(negative)].iter().position(|own| *own == byte)? as u8))
        };
        match byte {
            _ if self.charset.is_ebcdic() => is_negative(byte >> 4).zip(Some(byte & 15).filter(|digit| *digit < 10)),
            b'0'..=b'9' => Some((false, byte & 15)),
            // As compilers for Unix write it.
            b'p'..=b'y' => Some((true, byte & 15)),
            _ => overpunched(false).or_else(|| overpunched(true)),
        }
    }

    /// Fills `out`. False if the value does not fit.
    pub fn write(self, value: i128, out: &mut [u8]) -> bool {
        let negative = value < 0;
        let last = out.len() - 1;
        let sign = if self.sign == Sign::None { 0xf } else { 0xc + u8::from(negative) };
        let mut buffer = itoa::Buffer::new();
        let mut digits = buffer.format(value.unsigned_abs()).bytes().rev().map(|digit| digit & 15).fuse();
        let mut next = || digits.next().unwrap_or(0);
        match (self.storage, self.sign) {
            (_, Sign::None) if negative => return false,
            (Storage::Binary | Storage::LittleEndian, _) => {
                out.copy_from_slice(&value.to_le_bytes()[..=last]);
                if self.storage == Storage::Binary {
                    out.reverse();
                }
                return self.read(out) == Ok(value);
            }
            (Storage::Packed, _) => {
                out[last] = next() << 4 | sign;
                out[..last].iter_mut().rev().for_each(|byte| *byte = next() | next() << 4);
            }
            (_, place) => {
                let sign_at = if matches!(place, Sign::Leading | Sign::LeadingSeparate) { 0 } else { last };
                for (at, byte) in out.iter_mut().enumerate().rev() {
                    *byte = match place {
                        _ if at != sign_at || place == Sign::None => self.charset.code(b'0' + next()),
                        Sign::LeadingSeparate | Sign::TrailingSeparate => {
                            self.charset.code(if negative { b'-' } else { b'+' })
                        }
                        _ if self.charset.is_ebcdic() => sign << 4 | next(),
                        _ => OVERPUNCHED[usize::from(negative)][usize::from(next())],
                    };
                }
            }
        }
        digits.next().is_none()
    }
}
