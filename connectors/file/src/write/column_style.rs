//! What the options of delimited text say about single columns.

use longshore_model::text::DecimalMark;
use longshore_model::{Column, DataType, Result, Schema};

use super::options::{Quoting, WriteFile};

pub struct ColumnStyle {
    /// It never gets quotes.
    pub is_raw: bool,
    pub null_text: Vec<u8>,
    pub rejects_null: bool,
    pub padding: Option<Padding>,
}

#[derive(Clone, Copy)]
pub struct Padding {
    whole_digits: usize,
    mark: u8,
}

impl ColumnStyle {
    pub fn of_each(options: &WriteFile, schema: &Schema) -> Result<Vec<Self>> {
        let mark = options.decimal_mark.map_or(b'.', DecimalMark::byte);
        let usual = |column: &Column| Self {
            is_raw: options.quoting == Some(Quoting::Raw),
            null_text: options.null_text.clone().unwrap_or_default().into_bytes(),
            rejects_null: options.reject_nulls && options.null_text.is_none(),
            padding: match column.data_type {
                DataType::Decimal(precision, scale) if options.pad_decimals => {
                    Some(Padding { whole_digits: usize::from(precision - scale), mark })
                }
                _ => None,
            },
        };
        let mut column_styles: Vec<_> = schema.columns().iter().map(usual).collect();
        for at in schema.positions(&options.unquoted).map_err(|error| error.at("unquoted"))? {
            column_styles[at].is_raw = true;
        }
        let with_own_text = schema.positions(options.null_texts.keys()).map_err(|error| error.at("null_texts"))?;
        for (at, text) in with_own_text.into_iter().zip(options.null_texts.values()) {
            (column_styles[at].null_text, column_styles[at].rejects_null) = (text.clone().into_bytes(), false);
        }
        Ok(column_styles)
    }
}

/// Turns the `12.50` or `-7` that ends `out` into ` 00012.50` or `-0007.`.
pub fn pad_decimal(out: &mut Vec<u8>, start: usize, Padding { whole_digits, mark }: Padding) {
    if out.get(start) != Some(&b'-') {
        out.insert(start, b' ');
    }
    let digits = start + 1;
    let written = out[digits..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    if digits + written == out.len() {
        out.push(mark);
    }
    // A number below 1 comes with a zero, for which a decimal(2,2) has no place.
    let surplus = written.saturating_sub(whole_digits);
    out.splice(digits..digits + surplus, std::iter::repeat_n(b'0', whole_digits.saturating_sub(written)));
}
