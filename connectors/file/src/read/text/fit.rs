//! Bending a value to its column, where the options ask for that.

use longshore_model::text::TextFormat;
use longshore_model::{Column, DataType};

use crate::read::ReadFile;

impl ReadFile {
    /// A field's value under `empty_text` and `cut_excess`.
    pub(super) fn fitted<'a>(
        &self,
        value: Option<&'a str>,
        column: &Column,
        text_format: &TextFormat,
    ) -> Option<&'a str> {
        let Some(text) = value else {
            return (self.empty_text && !column.nullable && column.data_type.is_text()).then_some("");
        };
        let end = match column.data_type {
            _ if !self.cut_excess => None,
            DataType::Char(length) | DataType::Varchar(length) if text.len() > length as usize => {
                text.char_indices().nth(length as usize).map(|(at, _)| at)
            }
            DataType::Decimal(_, scale) => {
                let mark = text_format.decimal_mark.map_or('.', |mark| mark.byte().into());
                let (whole, places) = text.trim_end().split_once(mark).unwrap_or_default();
                let is_plain = places.bytes().all(|byte| byte.is_ascii_digit());
                match whole.len() + 1 + usize::from(scale) {
                    _ if !is_plain || places.len() <= scale.into() => None,
                    _ if scale == 0 && !whole.ends_with(|c: char| c.is_ascii_digit()) => return Some("0"),
                    end => Some(end - usize::from(scale == 0)),
                }
            }
            _ => None,
        };
        Some(end.map_or(text, |end| &text[..end]))
    }
}
