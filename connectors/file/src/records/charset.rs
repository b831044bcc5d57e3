//! The encoding of the bytes that fields are cut from.

use std::borrow::Cow;

use encoding_rs::UTF_8;

use crate::code_page::BLANK;
use crate::format::TextEncoding;

#[derive(Clone, Copy)]
pub struct Charset(pub TextEncoding);

impl Charset {
    pub fn is_ebcdic(self) -> bool {
        self.0.is_ebcdic()
    }

    pub fn blank(self) -> u8 {
        if self.is_ebcdic() { BLANK } else { b' ' }
    }

    pub fn code(self, ascii: u8) -> u8 {
        self.0.1.and_then(|page| page.code(ascii.into())).unwrap_or(ascii)
    }

    /// `None` unless all of it is ASCII.
    pub fn as_ascii(self, bytes: &[u8]) -> Option<Vec<u8>> {
        let text = self
            .0
            .1
            .map_or_else(|| bytes.to_vec(), |page| bytes.iter().map(|byte| page.ascii[usize::from(*byte)]).collect());
        text.is_ascii().then_some(text)
    }

    /// `None` if the bytes are not text in this encoding.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self.0.1 {
            Some(page) => Some(page.decode(bytes).collect()),
            None => self.0.0.decode_without_bom_handling_and_without_replacement(bytes),
        }
    }

    /// `None` if it lacks a character.
    #[inline]
    pub fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self.0.1 {
            Some(page) => text.chars().map(|character| page.code(character)).collect(),
            None if self.0.0 == UTF_8 || text.is_ascii() => Some(text.as_bytes().into()),
            None => self.0.carries(text).then(|| self.0.0.encode(text).0),
        }
    }
}
