//! Rewriting values whose own bytes would not compare as they should.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder, StringArray};
use arrow::datatypes::{DataType as Arrow, Float32Type, Float64Type};
use longshore_model::DataType;
use longshore_model::key::SortKey;
use longshore_model::text::ebcdic::FROM_LATIN1;

#[derive(Clone, Copy)]
pub enum NormalForm {
    AsItIs,
    Real,
    Double,
    Digits,
    Text { unpadded: bool, caseless: bool, ebcdic: bool },
}

impl NormalForm {
    /// Where a side `is_padded`, trailing blanks count on none.
    pub fn of(data_type: DataType, key: &SortKey, is_padded: bool) -> Self {
        match data_type {
            DataType::Real => Self::Real,
            DataType::Double => Self::Double,
            DataType::AnyDecimal => Self::Digits,
            _ if data_type.is_text() && (is_padded || key.caseless || key.ebcdic) => {
                Self::Text { unpadded: is_padded, caseless: key.caseless, ebcdic: key.ebcdic }
            }
            _ => Self::AsItIs,
        }
    }

    pub fn arrow(self, data_type: DataType) -> Arrow {
        if matches!(self, Self::Digits | Self::Text { .. }) { Arrow::Binary } else { data_type.arrow() }
    }

    pub fn apply(self, values: ArrayRef) -> ArrayRef {
        // Adding zero takes the sign off -0, and there is one NaN, above all numbers.
        match self {
            Self::AsItIs => values,
            Self::Real => {
                let normal = |value: f32| if value.is_nan() { f32::NAN } else { value + 0.0 };
                Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(normal))
            }
            Self::Double => {
                let normal = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
                Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(normal))
            }
            Self::Digits => rewritten(values.as_string(), write_number),
            Self::Text { unpadded, caseless, ebcdic } => rewritten(values.as_string(), |text, bytes| {
                write_text(if unpadded { text.trim_end_matches(' ') } else { text }, caseless, ebcdic, bytes);
            }),
        }
    }
}

fn rewritten(texts: &StringArray, write: impl Fn(&str, &mut Vec<u8>)) -> ArrayRef {
    let mut values = BinaryBuilder::new();
    let mut bytes = Vec::new();
    for text in texts {
        bytes.clear();
        values.append_option(text.map(|text| write(text, &mut bytes)).map(|()| &bytes));
    }
    Arc::new(values.finish())
}

fn write_text(text: &str, caseless: bool, ebcdic: bool, bytes: &mut Vec<u8>) {
    if !ebcdic && (!caseless || text.is_ascii()) {
        bytes.extend_from_slice(text.as_bytes());
        if caseless {
            bytes.make_ascii_lowercase();
        }
        return;
    }
    let mut push = |character: char| {
        let ranked = FROM_LATIN1.get(character as usize).filter(|_| ebcdic).map_or(character, |rank| char::from(*rank));
        bytes.extend_from_slice(ranked.encode_utf8(&mut [0; 4]).as_bytes());
    };
    for character in text.chars() {
        if caseless {
            // By way of the capital, so that both small sigmas are one letter.
            longshore_model::key::caseless(character).for_each(&mut push);
        } else {
            push(character);
        }
    }
}

/// A class, the place of the first digit, and the digits without zeros at either end.
fn write_number(text: &str, bytes: &mut Vec<u8>) {
    let (is_negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let significant = digits.trim_matches(['0', '.']);
    let class = match (is_negative, significant) {
        (true, "Infinity") => return bytes.push(0),
        (_, "") => return bytes.push(2),
        (_, "Infinity") => return bytes.push(4),
        (_, "NaN") => return bytes.push(5),
        (true, _) => 1,
        (false, _) => 3,
    };
    let point = digits.find('.').unwrap_or(digits.len()) as i64;
    let first = (digits.len() - digits.trim_start_matches(['0', '.']).len()) as i64;
    bytes.push(class);
    bytes.extend(((point - first) ^ i64::MIN).to_be_bytes());
    bytes.extend(significant.bytes().filter(u8::is_ascii_digit).chain([0]));
    if is_negative {
        bytes[1..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}
