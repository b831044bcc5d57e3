//! Text in an encoding other than UTF-8.

use std::fmt::{self, Display};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::code_page::CodePage;

/// The name of an encoding, such as `utf-8`, `windows-1252`, `utf-16le` or `cp037`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct TextEncoding(pub &'static Encoding, pub Option<&'static CodePage>);

impl Default for TextEncoding {
    fn default() -> Self {
        Self(UTF_8, None)
    }
}

impl TryFrom<String> for TextEncoding {
    type Error = Error;

    fn try_from(label: String) -> Result<Self> {
        let ebcdic = CodePage::named(&label).map(|page| Self(encoding_rs::X_USER_DEFINED, Some(page)));
        ebcdic.or_else(|| Some(Self(Encoding::for_label_no_replacement(label.as_bytes())?, None))).ok_or_else(|| {
            Error::new(format!("{label:?} is not an encoding"))
                .help("use a name such as utf-8, utf-16le, windows-1252 or shift_jis; EBCDIC is cp037, cp500, cp1047 or cp1140")
        })
    }
}

impl Display for TextEncoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            Some(page) => write!(f, "cp{:03}", page.number),
            None => f.write_str(self.0.name()),
        }
    }
}

impl TextEncoding {
    pub fn is_ebcdic(self) -> bool {
        self.1.is_some()
    }

    pub fn is_utf16(self) -> bool {
        self.0 == UTF_16LE || self.0 == UTF_16BE
    }

    pub fn carries_all(self) -> bool {
        self.0.output_encoding() == UTF_8
    }

    /// By reading it back, because some encodings put a similar character in the place of one that they lack.
    pub fn carries(self, text: &str) -> bool {
        match self.1 {
            // The second line end would come back as a line feed.
            Some(page) => text.chars().all(|character| character != '\u{85}' && page.code(character).is_some()),
            None => self.carries_all() || self.0.decode_without_bom_handling(&self.0.encode(text).0).0 == text,
        }
    }

    /// Goes on from `text`, if it has a character that the encoding lacks.
    pub fn complaint(self, text: &str) -> Option<String> {
        if self.carries(text) {
            return None;
        }
        let lacking = text.chars().find(|character| !self.carries(character.encode_utf8(&mut [0; 4])))?;
        Some(format!("has the character {lacking:?}, which {self} lacks"))
    }

    /// `text` is UTF-8, and has been checked.
    pub fn encode(self, text: Vec<u8>) -> Result<Vec<u8>> {
        if self.0 == UTF_8 {
            return Ok(text);
        }
        let text = simdutf8::basic::from_utf8(&text).map_err(Error::internal)?;
        if self.is_utf16() {
            let bytes = if self.0 == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(text.encode_utf16().flat_map(bytes).collect());
        }
        let bytes = match self.1 {
            Some(page) => text.chars().map(|character| page.code(character)).collect(),
            None => {
                Some(self.0.encode(text)).filter(|(.., lacks_one)| !lacks_one).map(|(bytes, ..)| bytes.into_owned())
            }
        };
        bytes.ok_or_else(|| Error::internal(format!("a character that {self} lacks was not rejected")))
    }
}
