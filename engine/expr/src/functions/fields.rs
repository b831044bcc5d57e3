//! Delimited fields, and replacing parts of a text.

use super::arguments::{Arguments, Fallible, size};
use super::text::split;
use super::{Function, plain};
use crate::value::Outcome;

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    plain("Field(text, delimiter, place: integer[, count: integer]) -> text",
        "The field at that place from 1, or that many from there. Only the first character of a delimiter counts.", "Field('a;b;c', ';', 2) = b", field),
    plain("DCount(text, delimiter) -> integer", "The count of fields. Empty text has none.", "DCount('a;b;', ';') = 3",
        |a| size(match (a.text(0), delimiter(a).as_bytes()) {
            ("", _) => 0,
            (text, [own]) => 1 + text.bytes().filter(|byte| byte == own).count(),
            _ => ends(a).count(),
        })),
    plain("FieldStore(text, delimiter, place: integer, count: integer, new) -> text",
        "Replaces that many fields by as many of the new ones. With 0 it inserts them all, and with a negative count it puts them all in place of that many.",
        "FieldStore('a;b;c', ';', 2, 1, 'x') = a;x;c", store),
    plain("Change|FindReplace(text, old, new[, count: integer, first: integer]) -> text",
        "Replaces the old part: all occurrences, or that many from the `first`.", "Change('1 000 000', ' ', '') = 1000000",
        |a| if a.text(1).is_empty() { Ok(a.text(0).into()) } else { change(a) }),
    plain("Ereplace(text, old, new[, count: integer, first: integer]) -> text", "As `Change`, but an empty old part puts the new one in front.",
        "Ereplace('42', '', '#') = #42", |a| if a.text(1).is_empty() { Ok([a.text(2), a.text(0)].concat().into()) } else { change(a) }),
    plain("SubstituteString(text, old, new, occurrence: integer[, from_the_end: integer, exact_case: integer]) -> text",
        "Replaces one occurrence, or all for 0. With 0 for `exact_case`, ASCII letters match in either case.", "SubstituteString('a.b.c', '.', '/', 1, 1) = a.b/c", substitute),
    plain("Convert(old, new, text) -> text", "Replaces each character of `old` by the one at its place in `new`, or removes it if there is none.",
        "Convert(',.', '.', '1.234,5') = 1234.5", |a| {
            let old = a.text(0);
            let new = a.text(1);
            let mut result = String::with_capacity(a.text(2).len());
            let converted = |c| old.chars().position(|old| old == c).map_or(Some(c), |at| new.chars().nth(at));
            result.extend(a.text(2).chars().filter_map(converted));
            Ok(result.into())
        }),
];

fn delimiter(a: Arguments<'_>) -> &str {
    split(a.text(1), 1).0
}

/// The byte at which each field ends.
fn ends(a: Arguments<'_>) -> impl Iterator<Item = usize> {
    let own = delimiter(a).chars().next();
    own.into_iter().flat_map(move |own| a.text(0).match_indices(own).map(|(at, _)| at)).chain([a.text(0).len()])
}

fn field(a: Arguments<'_>) -> Outcome<'_> {
    let text = a.text(0);
    let mut ends = ends(a);
    let start = a.count(2).checked_sub(2).map_or(Some(0), |earlier| Some(ends.nth(earlier)? + delimiter(a).len()));
    let end = ends.take(a.count(3).max(1)).last();
    Ok(start.zip(end).map_or("", |(start, end)| &text[start..end]).into())
}

fn store(a: Arguments<'_>) -> Outcome<'_> {
    let delimiter = delimiter(a);
    let start = a.count(2).max(1) - 1;
    let count = a.whole(3);
    let replaced = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
    a.check_size(start.saturating_add(a.count(3)).saturating_mul(size_of::<String>()))?;
    let fields = |text: &'_ str| text.split(|c| delimiter.starts_with(c)).map(str::to_owned).collect::<Vec<_>>();
    let mut all = fields(a.text(0));
    let mut new = fields(a.text(4));
    if count > 0 {
        new.resize(replaced, String::new());
    }
    all.resize(all.len().max(start), String::new());
    all.splice(start..start.saturating_add(replaced).min(all.len()), new);
    Ok(all.join(delimiter).into())
}

/// Puts the third argument in place of the second at each of `starts`.
fn replaced(a: Arguments<'_>, starts: impl Iterator<Item = usize>) -> Fallible<String> {
    let text = a.text(0);
    let mut result = String::new();
    let mut done = 0;
    for start in starts {
        result.extend([&text[done..start], a.text(2)]);
        done = start + a.text(1).len();
        a.check_size(result.len())?;
    }
    Ok(result + &text[done..])
}

fn change(a: Arguments<'_>) -> Outcome<'_> {
    let starts = a.text(0).match_indices(a.text(1)).map(|(at, _)| at).skip(a.count(4).saturating_sub(1));
    Ok(replaced(a, starts.take(if a.count(3) == 0 { usize::MAX } else { a.count(3) }))?.into())
}

fn substitute(a: Arguments<'_>) -> Outcome<'_> {
    let [text, old] =
        [0, 1].map(|at| if a.whole_or(5, 1) == 0 { a.text(at).to_ascii_lowercase() } else { a.text(at).to_owned() });
    let mut starts = text.match_indices(&old).map(|(at, _)| at).filter(|_| !old.is_empty());
    let chosen = match (a.count(3).checked_sub(1), a.whole(4)) {
        (None, _) => starts.collect(),
        (Some(earlier), 0) => Vec::from_iter(starts.nth(earlier)),
        (Some(later), _) => Vec::from_iter(starts.collect::<Vec<_>>().into_iter().nth_back(later)),
    };
    Ok(replaced(a, chosen.into_iter())?.into())
}
