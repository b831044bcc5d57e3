//! The text that the server would change in silence, even in strict mode.

use std::collections::HashSet;

use longshore_model::rejects::code;

pub enum Limit<'a> {
    /// The server takes a number for a position in the list, and other text for any member that collates the same.
    Enum(HashSet<String>),
    /// The server takes a number for a mask of members.
    Set(HashSet<String>),
    /// The server cuts white space off the end of text that is too long for a `TEXT` type.
    Bytes { most: usize, character_set: &'a str },
}

impl<'a> Limit<'a> {
    pub fn of(sql_type: &'a str) -> Option<Self> {
        if let Some(list) = sql_type.strip_prefix("enum(") {
            return Some(Self::Enum(members(list)));
        }
        if let Some(list) = sql_type.strip_prefix("set(") {
            return Some(Self::Set(members(list)));
        }
        let (name, character_set) = sql_type.split_once(" CHARACTER SET ")?;
        let most = match name {
            "tinytext" => 0xff,
            "text" => 0xffff,
            "mediumtext" => 0xff_ffff,
            _ => return None,
        };
        Some(Self::Bytes { most, character_set })
    }

    /// The reject's code, and the words that go on from the value.
    pub fn complaint(&self, text: &str) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Enum(members) => {
                (!is_member(members, text)).then_some((code::INVALID_VALUE, "is not one of the values of the ENUM"))
            }
            Self::Set(members) => {
                let fits = text.is_empty() || text.split(',').all(|part| is_member(members, part));
                (!fits).then_some((code::INVALID_VALUE, "is not a list of the values of the SET"))
            }
            Self::Bytes { most, character_set } => {
                let is_cut = text.ends_with(char::is_whitespace) && stored_bytes(text, character_set) > *most;
                is_cut.then_some((code::TOO_LONG, "has more bytes than the column holds"))
            }
        }
    }
}

/// The catalog shows a character beyond U+FFFF as a question mark, so the server alone can judge which one is meant.
fn is_member(members: &HashSet<String>, text: &str) -> bool {
    members.contains(text) || members.contains(&text.replace(|character| character > '\u{ffff}', "?"))
}

/// For the East Asian character sets it is an upper bound.
fn stored_bytes(text: &str, character_set: &str) -> usize {
    match character_set {
        "utf8" | "utf8mb3" | "utf8mb4" => text.len(),
        "ucs2" | "utf16" | "utf16le" => 2 * text.encode_utf16().count(),
        "utf32" => 4 * text.chars().count(),
        "big5" | "cp932" | "eucjpms" | "euckr" | "gb18030" | "gb2312" | "gbk" | "sjis" | "ujis" => {
            text.chars().map(|character| if character.is_ascii() { 1 } else { 4 }).sum()
        }
        _ => text.chars().count(),
    }
}

/// `list` is as in `'a','it''s')`.
fn members(list: &str) -> HashSet<String> {
    let mut members = HashSet::new();
    let mut characters = list.chars().peekable();
    while characters.any(|character| character == '\'') {
        let mut member = String::new();
        while let Some(character) = characters.next() {
            member.push(match character {
                '\'' if characters.next_if_eq(&'\'').is_none() => break,
                '\\' => match characters.next() {
                    Some('0') => '\0',
                    Some('n') => '\n',
                    Some('r') => '\r',
                    other => other.unwrap_or('\\'),
                },
                plain => plain,
            });
        }
        members.insert(member);
    }
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fits(sql_type: &str, text: &str) -> bool {
        Limit::of(sql_type).is_none_or(|limit| limit.complaint(text).is_none())
    }

    #[test]
    fn only_a_member_fits() {
        let declared = r"enum('a''b','c\\d','?','x,y','n\nl','','10')";
        assert!(["a'b", "c\\d", "😀", "x,y", "n\nl", "", "10"].iter().all(|text| fits(declared, text)));
        assert!(["1", "a", "A'B", "x", ",", "10 "].iter().all(|text| !fits(declared, text)));
        assert_eq!(
            ["", "b,a", "3", "a,", "A"].map(|text| fits("set('a','b')", text)),
            [true, true, false, false, false]
        );
    }

    #[test]
    fn text_is_measured_in_its_character_set() {
        let text = "é".repeat(200) + " ";
        assert!(fits("tinytext CHARACTER SET latin1", &text));
        assert!(!fits("tinytext CHARACTER SET utf8mb4", &text));
        assert!(fits("text CHARACTER SET utf8mb4", &text));
    }
}
