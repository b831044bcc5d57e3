//! Which characters the database can store. It replaces the others without a word.

use std::fmt::Write;

use encoding_rs::Encoding;
use longshore_database::TableColumn;

use crate::types::is_national;

/// Ends the type of a column that holds more characters than the database's character set has. Bound text passes
/// through that set, so such a column gets its values as the escapes of UNISTR.
const NATIONAL_MARK: &str = " CHARACTER SET NCHAR_CS";

pub fn takes_escapes(column: &TableColumn) -> bool {
    column.sql_type.ends_with(NATIONAL_MARK)
}

#[derive(Clone)]
pub struct Charset {
    pub name: String,
    repertoire: Repertoire,
}

#[derive(Clone)]
enum Repertoire {
    UpTo(char),
    Of(&'static Encoding),
    /// Without the characters that the encoding has from 0x80 to 0x9f.
    IsoPartOf(&'static Encoding),
}

impl Charset {
    /// One that is not known is trusted with ASCII alone.
    pub fn new(name: &str) -> Self {
        let after = |sign: &str, prefix: &str| name.split_once(sign).map(|(_, number)| format!("{prefix}{number}"));
        let label = match name {
            "JA16SJIS" | "JA16SJISTILDE" => Some("shift_jis".to_owned()),
            "JA16EUC" | "JA16EUCTILDE" => Some("euc-jp".to_owned()),
            "ZHS16GBK" => Some("gbk".to_owned()),
            "ZHT16MSWIN950" => Some("big5".to_owned()),
            _ => after("MSWIN", "windows-").or_else(|| after("ISO8859P", "iso-8859-")),
        };
        let repertoire = match (name, label.and_then(|label| Encoding::for_label(label.as_bytes()))) {
            ("AL32UTF8" | "UTF8" | "ZHS32GB18030", _) => Repertoire::UpTo(char::MAX),
            ("WE8ISO8859P1", _) => Repertoire::UpTo('\u{ff}'),
            // Browsers, and so the library, take this one for Windows-1254.
            ("WE8ISO8859P9", Some(encoding)) => Repertoire::IsoPartOf(encoding),
            (_, encoding) => encoding.map_or(Repertoire::UpTo('\u{7f}'), Repertoire::Of),
        };
        Self { name: name.to_owned(), repertoire }
    }

    /// The most bytes that one character takes. Oracle's names have the bits of a usual one after the region.
    pub fn widest_character(&self) -> usize {
        match self.name.trim_start_matches(char::is_alphabetic) {
            _ if self.name == "UTF8" || self.name.starts_with("JA16EUC") => 3,
            bits if bits.starts_with("32") => 4,
            bits if bits.starts_with("16") => 2,
            _ => 1,
        }
    }

    /// Marks those for which [`takes_escapes`] is to hold. UNISTR takes no LOB.
    pub fn mark_national(&self, columns: &mut [TableColumn]) {
        if matches!(self.repertoire, Repertoire::UpTo(char::MAX)) {
            return;
        }
        for column in columns.iter_mut().filter(|column| is_national(column) && column.sql_type != "NCLOB") {
            column.sql_type.push_str(NATIONAL_MARK);
        }
    }

    /// The argument for which UNISTR gives `text`.
    pub fn escaped(&self, text: &str) -> String {
        if !text.contains('\\') && self.holds(text) {
            return text.to_owned();
        }
        let mut escaped = String::new();
        for character in text.chars() {
            if character != '\\' && self.holds(character.encode_utf8(&mut [0; 4])) {
                escaped.push(character);
                continue;
            }
            for unit in character.encode_utf16(&mut [0; 2]) {
                // Writing to a string cannot fail.
                let _ = write!(escaped, "\\{unit:04X}");
            }
        }
        escaped
    }

    pub fn holds(&self, text: &str) -> bool {
        match self.repertoire {
            Repertoire::UpTo(last) => last == char::MAX || text.chars().all(|character| character <= last),
            // The Japanese encoders put a look-alike in place of some characters.
            Repertoire::Of(encoding) => encoding.decode_without_bom_handling(&encoding.encode(text).0).0 == text,
            Repertoire::IsoPartOf(encoding) => {
                let (bytes, _, has_lost) = encoding.encode(text);
                !has_lost && !bytes.iter().any(|byte| (0x80..0xa0).contains(byte))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_character_set_has_its_own_characters() {
        let held = |name| ["a", "é", "€", "ж"].map(|text| u8::from(Charset::new(name).holds(text)));
        assert_eq!(held("AL32UTF8"), [1, 1, 1, 1]);
        assert_eq!(held("WE8MSWIN1252"), [1, 1, 1, 0]);
        assert_eq!(held("WE8ISO8859P1"), [1, 1, 0, 0]);
        assert_eq!(held("CL8ISO8859P5"), [1, 0, 0, 1]);
        assert_eq!(held("WE8ISO8859P9"), [1, 1, 0, 0]);
        assert_eq!(held("US7ASCII"), [1, 0, 0, 0]);
        assert_eq!(["円", "¥"].map(|text| Charset::new("JA16SJIS").holds(text)), [true, false]);
    }

    #[test]
    fn only_a_backslash_and_what_the_set_lacks_are_escaped() {
        assert_eq!(Charset::new("WE8ISO8859P1").escaped("é\\ж😀"), r"é\005C\0436\D83D\DE00");
    }

    #[test]
    fn the_name_tells_the_widest_character() {
        let names = ["US7ASCII", "WE8MSWIN1252", "ZHS16GBK", "JA16EUC", "UTF8", "AL32UTF8"];
        assert_eq!(names.map(|name| Charset::new(name).widest_character()), [1, 1, 2, 3, 3, 4]);
    }
}
