//! Finding text in text, and comparing two.

use std::cmp::Ordering;

use super::arguments::{Arguments, flag, size};
use super::text::split;
use super::{Function, plain};
use crate::value::{Outcome, Problem};

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    plain("Contains(text, part) -> flag", "Whether the part is in it.", "Contains('lighthouse', 'thou') = 1", |a| flag(a.text(0).contains(a.text(1)))),
    plain("StartsWith(text, part) -> flag", "Whether it starts so.", "StartsWith('lighthouse', 'house') = 0", |a| flag(a.text(0).starts_with(a.text(1)))),
    plain("EndsWith(text, part) -> flag", "Whether it ends so.", "EndsWith('lighthouse', 'house') = 1", |a| flag(a.text(0).ends_with(a.text(1)))),
    plain("Index|IndexOfSubstring1(text, part[, occurrence: integer]) -> integer", "Where the part comes for that time, from 1, or 0.",
        "Index('a-b-c', '-', 2) = 4", |a| Ok((position(a) + 1).into())),
    plain("IndexOfSubstring|OffsetOfSubstring(text, part[, occurrence: integer]) -> integer", "The same from 0, or -1.",
        "IndexOfSubstring('a-b-c', '-', 2) = 3", |a| Ok(position(a).into())),
    plain("Count(text, part[, apart: integer]) -> integer", "How often the part comes. Occurrences may overlap, unless `apart` is 1.",
        "Count('banana', 'ana') = 2", |a| match (a.text(1), a.whole(2)) {
            ("", _) => size(a.text(0).chars().count()),
            (part, 0) => size(occurrences(a.text(0), part).count()),
            (part, _) => size(a.text(0).matches(part).count()),
        }),
    plain("Compare|StrCmp(text, other[, justification]) -> flag",
        "-1, 0 or 1, as the first sorts before, with or after the other. With `R`, runs of digits compare as numbers.", "Compare('B9', 'B10', 'R') = -1",
        |a| match a.text_or(2, "L") {
            "L" | "l" => sign(a.text(0).cmp(a.text(1))),
            "R" | "r" => sign(runs(a.text(0)).cmp(runs(a.text(1)))),
            other => Err(Problem::invalid(other, "is neither L nor R")),
        }),
    plain("CompareNoCase(text, other) -> flag", "The same, ignoring case.", "CompareNoCase('Pier', 'PIER') = 0", |a| caseless(a, usize::MAX)),
    plain("CompareNum(text, other, count: integer) -> flag", "The same, for the first characters.", "CompareNum('pier', 'pine', 2) = 0",
        |a| sign(split(a.text(0), a.count(2)).0.cmp(split(a.text(1), a.count(2)).0))),
    plain("CompareNumNoCase(text, other, count: integer) -> flag", "The same, for the first characters and ignoring case.",
        "CompareNumNoCase('Pier', 'pine', 3) = -1", |a| caseless(a, a.count(2))),
];

fn sign(order: Ordering) -> Outcome<'static> {
    Ok((order as i64).into())
}

fn caseless(a: Arguments<'_>, count: usize) -> Outcome<'static> {
    let folded = |at| a.text(at).chars().take(count).flat_map(char::to_lowercase);
    sign(folded(0).cmp(folded(1)))
}

/// The byte at which each starts, also where they overlap.
fn occurrences<'a>(text: &'a str, part: &'a str) -> impl Iterator<Item = usize> + 'a {
    // A search for one character needs no setting up.
    let single = part.parse::<char>().ok();
    let find = move |rest: &str| single.map_or_else(|| rest.find(part), |character| rest.find(character));
    let next = move |from: usize| find(text.get(from..)?).map(|at| from + at);
    std::iter::successors(next(0), move |at| next(at + text[*at..].chars().next()?.len_utf8()))
}

fn position(a: Arguments<'_>) -> i64 {
    let text = a.text(0);
    let earlier = usize::try_from(a.whole_or(2, 1).saturating_sub(1));
    earlier
        .ok()
        .and_then(|earlier| occurrences(text, a.text(1)).nth(earlier))
        .map_or(-1, |at| text[..at].chars().count() as i64)
}

/// Runs of digits and of other characters, in a form that sorts digits by their value.
fn runs(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
    text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| {
        let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
        if run[0].is_ascii_digit() { (digits.len(), digits) } else { (usize::MAX, run) }
    })
}
