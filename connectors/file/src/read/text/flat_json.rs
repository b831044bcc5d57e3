//! The shortcut for a line of JSON that is a flat object with the same keys as the line before, as nearly all are.
//!
//! It takes only what is sure to be valid, and leaves any other line to the parser, which also finds its faults.

use std::ops::Range;

use wide::u8x16;

/// Puts the place of each value into `values`, if `record` is an object with just these `keys`, in this order. Each key
/// is as it stands between its quotes. A string's escapes are not checked.
#[inline]
pub fn find_values<'k>(
    record: &[u8],
    keys: impl Iterator<Item = &'k [u8]>,
    values: &mut Vec<Range<usize>>,
) -> Option<()> {
    values.clear();
    let mut at = 0;
    for key in keys {
        at = after(record, at, if values.is_empty() { b'{' } else { b',' })?;
        let [b'"', rest @ ..] = record.get(at..)? else { return None };
        let (found, [b'"', ..]) = rest.split_at_checked(key.len())? else { return None };
        found.iter().eq(key).then_some(())?;
        let start = after(record, at + key.len() + 2, b':')?;
        at = end_of_value(record, start)?;
        values.push(start..at);
    }
    (!values.is_empty() && after(record, at, b'}')? == record.len()).then_some(())
}

/// The place after `mark`, which must stand at `at`, and after one space that may follow it.
#[inline(always)]
fn after(record: &[u8], at: usize, mark: u8) -> Option<usize> {
    (*record.get(at)? == mark).then(|| at + 1 + usize::from(record.get(at + 1) == Some(&b' ')))
}

#[inline(always)]
fn end_of_value(record: &[u8], start: usize) -> Option<usize> {
    match record.get(start..)? {
        [b'"', ..] => end_of_string(record, start + 1),
        [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => Some(start + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(start + 5),
        [b'-', ..] => end_of_number(record, start + 1),
        _ => end_of_number(record, start),
    }
}

/// The number has no sign. An exponent is left to the parser.
#[inline(always)]
fn end_of_number(record: &[u8], start: usize) -> Option<usize> {
    let end_of_digits = |start: usize| {
        let count = record.get(start..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let end = end_of_digits(start).filter(|end| record[start] != b'0' || *end == start + 1)?;
    if record.get(end) == Some(&b'.') { end_of_digits(end + 1) } else { Some(end) }
}

/// The place after the closing quote.
#[inline(always)]
fn end_of_string(record: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += count_plain(record.get(at..)?);
        match record.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => return None,
        }
    }
}

/// How many bytes come before the first quote, backslash or control character.
#[inline(always)]
fn count_plain(bytes: &[u8]) -> usize {
    let (blocks, rest) = bytes.as_chunks::<16>();
    for (number, block) in blocks.iter().enumerate() {
        let block = u8x16::from_array(*block);
        let is_control = block.min(u8x16::splat(0x1f)).simd_eq(block);
        let marks = (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\')) | is_control).to_bitmask();
        if marks != 0 {
            return number * 16 + marks.trailing_zeros() as usize;
        }
    }
    blocks.len() * 16 + rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..=0x1f)).count()
}

#[cfg(test)]
mod tests {
    use indexmap::IndexMap;
    use longshore_fuzz::{matching, search};
    use serde_json::value::RawValue;

    use super::*;

    fn values_of(record: &str) -> Option<Vec<&str>> {
        let mut values = Vec::new();
        find_values(record.as_bytes(), [&b"a"[..], b"bc"].into_iter(), &mut values)?;
        Some(values.into_iter().map(|value| &record[value]).collect())
    }

    #[test]
    fn it_takes_the_usual_lines() {
        assert_eq!(values_of(r#"{"a":-0.50,"bc":null}"#), Some(vec!["-0.50", "null"]));
        assert_eq!(
            values_of(r#"{"a": "a long \" string, and more", "bc": true}"#),
            Some(vec![r#""a long \" string, and more""#, "true"])
        );
    }

    #[test]
    fn what_it_takes_the_parser_takes_alike() {
        const VALUE: &str = r#"(null|true|false|nul|[-0-1.e]{0,4}|"([aé\t,]|\\"|\\\\|x{15}){0,5}"?|\[1\])"#;
        let record = format!(r#"\{{ ?"ab?": {{0,2}}{VALUE},{{1,2}} ?"bc":{VALUE}\}}?[ x]?"#);
        search(5000, matching(&record), |record| {
            let Some(values) = values_of(&record) else { return };
            let parsed: IndexMap<String, &RawValue> = serde_json::from_str(&record).unwrap();
            assert!(parsed.keys().eq(["a", "bc"]) && parsed.values().map(|value| value.get()).eq(values));
        });
    }
}
