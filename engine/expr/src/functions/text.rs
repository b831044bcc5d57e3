//! Cutting, trimming, padding and recasing text. Positions and lengths count characters.

use longshore_model::text::ebcdic::FROM_LATIN1;

use super::arguments::{Arguments, flag, size};
use super::{Function, plain};
use crate::Value;
use crate::value::{Outcome, Problem};

const BLANKS: [char; 2] = [' ', '\t'];

pub static UNPADDED: Function = plain("Unpadded(text) -> text", "", "", |a| Ok(a.text(0).trim_end_matches(' ').into()));

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    plain("Len|Length(text) -> integer", "The count of characters.", "Len('quay') = 4", |a| size(a.text(0).chars().count())),
    plain("Left|StringNumCopy(text, count: integer) -> text", "The first characters.", "Left('harbour', 4) = harb",
        |a| Ok(split(a.text(0), a.count(1)).0.into())),
    plain("Right(text, count: integer) -> text", "The last characters, as `text[count]`.", "Right('harbour', 3) = our",
        |a| Ok(split(a.text(0), a.text(0).chars().count().saturating_sub(a.count(1))).1.into())),
    plain("Substrings|Substrings1(text, start: integer, length: integer) -> text",
        "The characters from `start`, which counts from 1, as `text[start, length]`.", "Substrings('harbour', 2, 3) = arb",
        |a| Ok(split(split(a.text(0), a.count(1).saturating_sub(1)).1, a.count(2)).0.into())),
    plain("UpCase|Upper(text) -> text", "In capitals.", "UpCase('Köln') = KÖLN", |a| Ok(a.text(0).to_uppercase().into())),
    plain("DownCase|Lower(text) -> text", "In small letters.", "DownCase('KÖLN') = köln", |a| Ok(a.text(0).to_lowercase().into())),
    plain("Reverse(text) -> text", "Backwards.", "Reverse('keel') = leek", |a| Ok(reversed(a.text(0)).into())),
    plain("Trim(text[, character, option]) -> text",
        "Removes blanks, or the character, at both ends, and makes each run of them one. The options are `R` (that), `A` (all), `L` (leading), `T` (trailing) and `B` (both ends); `D`, `F` and `E` are `R`, `L` and `T` for blanks.",
        "Trim('  two   words ') = two words", trim),
    plain("TrimF(text) -> text", "Removes leading blanks.", "TrimF('  a') = a", |a| Ok(a.text(0).trim_start_matches(BLANKS).into())),
    plain("TrimB(text) -> text", "Removes trailing blanks.", "TrimB('a  ') : '|' = a|", |a| Ok(a.text(0).trim_end_matches(BLANKS).into())),
    plain("TrimLeadingTrailing(text) -> text", "Removes blanks at both ends.", "TrimLeadingTrailing(' a  b ') = a  b",
        |a| Ok(a.text(0).trim_matches(BLANKS).into())),
    plain("CompactWhiteSpace(text) -> text", "Makes each run of white space one blank.", "CompactWhiteSpace('a   b') = a b", |a| {
        let mut characters: Vec<_> = a.text(0).chars().map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
        characters.dedup_by(|a, b| *a == ' ' && *b == ' ');
        Ok(String::from_iter(characters).into())
    }),
    plain("StripWhiteSpace(text) -> text", "Removes all white space.", "StripWhiteSpace('DE 12 34') = DE1234",
        |a| Ok(a.text(0).split_whitespace().collect::<String>().into())),
    plain("Str(text, count: integer) -> text", "The text, that many times.", "Str('-=', 2) = -=-=", |a| repeated(a, "", a.text(0), a.count(1))),
    plain("Space(count: integer) -> text", "That many blanks.", "Len(Space(3)) = 3", |a| repeated(a, "", " ", a.count(0))),
    plain("PadString(text, pad, count: integer) -> text", "Appends the first character of `pad` that many times.", "PadString('7', '0', 2) = 700",
        |a| repeated(a, a.text(0), split(a.text(1), 1).0, a.count(2))),
    plain("StringNumConcatenate(text, other, count: integer) -> text", "Appends the first characters of the other.",
        "StringNumConcatenate('sea', 'ways', 3) = seaway", |a| Ok([a.text(0), split(a.text(1), a.count(2)).0].concat().into())),
    plain("DQuote(text) -> text", "In double quotes.", "DQuote('a') = \"a\"", |a| Ok(format!("\"{}\"", a.text(0)).into())),
    plain("SQuote(text) -> text", "In single quotes.", "SQuote('a') = 'a'", |a| Ok(format!("'{}'", a.text(0)).into())),
    plain("Fmt(text, mask) -> text",
        "Puts the characters into the places of a mask, from the left. A place that stays empty is 0 for `%`, a blank for `#` and a star for `*`.",
        "Fmt('4711', '%%-%%%') = 47-110", masked),
    plain("Alpha(text) -> flag", "Whether it has only letters, and at least one.", "Alpha('Åland') = 1", |a| only(a, char::is_alphabetic)),
    plain("AlNum(text) -> flag", "Whether it has only letters and digits, and at least one.", "AlNum('B 52') = 0", |a| only(a, char::is_alphanumeric)),
    plain("Soundex(text) -> text", "The American Soundex code.", "Soundex('Tymczak') = T522", |a| Ok(soundex(a.text(0)).into())),
    plain("Char|UniChar(code: integer) -> text", "The character with this code point.", "Char(8364) = €", |a| {
        let character = u32::try_from(a.whole(0)).ok().and_then(char::from_u32);
        Ok(character.ok_or_else(|| Problem::invalid(&a.whole(0).to_string(), "is not the code of a character"))?.to_string().into())
    }),
    plain("Seq|UniSeq(text) -> integer", "The code point of the first character, or 0.", "Seq('€') = 8364", |a| code_at(a.text(0), 0)),
    plain("SeqAt(text, index: integer) -> integer", "The code point at an index from 0, or 0.", "SeqAt('abc', 2) = 99", |a| code_at(a.text(0), a.whole(1))),
    plain("Ebcdic(text) -> text", "Replaces each Latin-1 character by the one whose code point is its code in code page 037.", "Seq(Ebcdic('A')) = 193",
        |a| recoded(a.text(0), |code| FROM_LATIN1.get(code).copied())),
    plain("Ascii(text) -> text", "Undoes `Ebcdic`.", "Ascii(Char(193)) = A",
        |a| recoded(a.text(0), |code| FROM_LATIN1.iter().position(|own| usize::from(*own) == code).map(|at| at as u8))),
];

/// The first `count` characters, and the rest.
pub fn split(text: &str, count: usize) -> (&str, &str) {
    match text.split_at_checked(count) {
        Some((start, rest)) if start.is_ascii() => (start, rest),
        _ => text.split_at(text.char_indices().nth(count).map_or(text.len(), |(at, _)| at)),
    }
}

fn reversed(text: &str) -> String {
    match text.is_ascii() {
        true => String::from_utf8(text.bytes().rev().collect()).unwrap_or_default(),
        false => text.chars().rev().collect(),
    }
}

fn only(a: Arguments<'_>, test: fn(char) -> bool) -> Outcome<'static> {
    flag(!a.text(0).is_empty() && a.text(0).chars().all(test))
}

fn repeated(a: Arguments<'_>, start: &str, unit: &str, count: usize) -> Outcome<'static> {
    a.check_size(unit.len().saturating_mul(count))?;
    Ok((start.to_owned() + &unit.repeat(if unit.is_empty() { 0 } else { count })).into())
}

fn code_at(text: &str, index: i64) -> Outcome<'static> {
    size(
        usize::try_from(index).ok().and_then(|index| text.chars().nth(index)).map_or(0, |character| character as usize),
    )
}

fn recoded(text: &str, code: impl Fn(usize) -> Option<u8>) -> Outcome<'static> {
    let recoded: Option<String> = text.chars().map(|character| code(character as usize).map(char::from)).collect();
    recoded.map(Value::from).ok_or_else(|| Problem::invalid(text, "has a character outside Latin-1"))
}

fn trim(a: Arguments<'_>) -> Outcome<'_> {
    let text = a.text(0);
    let option = a.text_or(2, "R");
    let letter = option.parse().map_or(' ', |letter: char| letter.to_ascii_uppercase());
    let own = a.text(1).chars().next().filter(|_| !matches!(letter, 'D' | 'E' | 'F'));
    let is_trimmed = |character: char| own.map_or(BLANKS.contains(&character), |own| character == own);
    Ok(match letter {
        'A' => text.replace(is_trimmed, "").into(),
        'L' | 'F' => text.trim_start_matches(is_trimmed).into(),
        'T' | 'E' => text.trim_end_matches(is_trimmed).into(),
        'B' => text.trim_matches(is_trimmed).into(),
        'R' | 'D' => {
            let text = text.trim_matches(is_trimmed);
            let kept = || {
                let mut was_trimmed = false;
                text.chars().filter(move |c| !(std::mem::replace(&mut was_trimmed, is_trimmed(*c)) && was_trimmed))
            };
            if kept().count() == text.chars().count() { text.into() } else { kept().collect::<String>().into() }
        }
        _ => return Err(Problem::invalid(option, "is not one of the options A, B, D, E, F, L, R and T")),
    })
}

fn masked(a: Arguments<'_>) -> Outcome<'_> {
    let mut rest = a.text(0).chars();
    let place = |place| match place {
        '%' => rest.next().unwrap_or('0'),
        '#' => rest.next().unwrap_or(' '),
        '*' => rest.next().unwrap_or('*'),
        other => other,
    };
    let filled: String = a.text(1).chars().map(place).collect();
    if rest.next().is_some() {
        Err(Problem::invalid(a.text(0), "has more characters than the mask has places"))
    } else {
        Ok(filled.into())
    }
}

fn soundex(text: &str) -> String {
    // For each letter: 0 separates equal codes, and - does not.
    const CODES: &[u8; 26] = b"0123012-02245501262301-202";
    let mut letters = text.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_uppercase());
    let Some(first) = letters.next() else { return String::new() };
    let mut codes: Vec<_> =
        [first].into_iter().chain(letters).map(|letter| CODES[usize::from(letter - b'A')]).collect();
    codes = [codes[0]].into_iter().chain(codes[1..].iter().copied().filter(|code| *code != b'-')).collect();
    codes.dedup();
    let digits = codes[1..].iter().filter(|code| **code != b'0').chain(b"000").take(3);
    [first].iter().chain(digits).map(|byte| char::from(*byte)).collect()
}
