//! Regular expressions, and the patterns that become one.

use std::sync::Arc;

use longshore_model::Error;
use longshore_model::rejects::code;
use longshore_model::text::Pattern;
use regex::Regex;

use super::arguments::{Arguments, Fallible, flag};
use super::{Function, plain};
use crate::Value;
use crate::value::{Outcome, Problem};

pub static LIKE: Function =
    plain("Like(text, pattern: like) -> flag", "", "", |a| flag(a.regex(1, like)?.is_match(a.text(0))));

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    plain("RegexMatch(text, regex: whole_regex) -> flag", "Whether all of it matches.", "RegexMatch('AB-12', '[A-Z]+-\\d+') = 1",
        |a| flag(a.regex(1, whole_regex)?.is_match(a.text(0)))),
    plain("RegexSearch(text, regex) -> integer", "Where the first match starts, from 0, or -1.", "RegexSearch('dock 12', '\\d') = 5",
        |a| Ok(a.regex(1, regex)?.find(a.text(0)).map_or(-1, |found| a.text(0)[..found.start()].chars().count() as i64).into())),
    plain("RegexReplace(text, regex, new) -> text", "Replaces each match. `$1` stands for its first group, and `$$` for a dollar sign.",
        "RegexReplace('Lee, Ann', '(.*), (.*)', '$2 $1') = Ann Lee", replace_matches),
    plain("MatchField(text, pattern: fields, place: integer) -> text",
        "What one item of a pattern matches, or empty text unless all of it matches. An item is a count with `N` (digits), `A` (letters) or `X` (anything), where 0 is any count and `2-4` a range; `...`; or text in quotes.",
        "MatchField('AB1234', '2A0N', 2) = 1234", |a| {
            let found = a.regex(1, fields)?.captures(a.text(0)).and_then(|found| found.get(a.count(2).max(1)));
            Ok(found.map_or("", |found| found.as_str()).into())
        }),
];

fn replace_matches(a: Arguments<'_>) -> Outcome<'_> {
    let text = a.text(0);
    let regex = a.regex(1, regex)?;
    let new = a.text(2);
    let mut result = String::with_capacity(text.len() + new.len());
    let mut done = 0;
    if new.contains('$') {
        let new = replacement(new, &regex)?;
        for found in regex.captures_iter(text) {
            result += &text[std::mem::replace(&mut done, found.get_match().end())..found.get_match().start()];
            found.expand(&new, &mut result);
            a.check_size(result.len())?;
        }
    } else {
        // Finding a match takes a fraction of the time that finding its groups does.
        for found in regex.find_iter(text) {
            result += &text[std::mem::replace(&mut done, found.end())..found.start()];
            result += new;
            a.check_size(result.len())?;
        }
    }
    Ok((result + &text[done..]).into())
}

/// `new` with braces around each group. Left to itself, the library reads `$1_` as a group of that name, and gives
/// empty text for one that does not exist.
fn replacement(new: &str, regex: &Regex) -> Fallible<String> {
    let mut text = String::new();
    let mut rest = new;
    while let Some((before, after)) = rest.split_once('$') {
        let is_number = after.starts_with(|c: char| c.is_ascii_digit());
        let is_of_name = |c: char| c.is_ascii_digit() || (!is_number && (c.is_ascii_alphabetic() || c == '_'));
        let braced = after.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        let group;
        (group, rest) = braced.unwrap_or_else(|| after.split_at(after.find(|c| !is_of_name(c)).unwrap_or(after.len())));
        text += before;
        if group.is_empty() {
            text += "$$";
            rest = after.strip_prefix('$').unwrap_or(after);
        } else if group.parse().is_ok_and(|number: usize| number < regex.captures_len())
            || regex.capture_names().any(|name| name == Some(group))
        {
            text.extend(["${", group, "}"]);
        } else {
            return Err(Problem::invalid(new, &format!("has ${group}, which is no group; write $$ for a dollar sign")));
        }
    }
    Ok(text + rest)
}

pub fn date_format(text: &str) -> Fallible<Pattern> {
    text.parse().map_err(|error: Error| Problem::new(code::INVALID_VALUE, error.to_string()))
}

pub fn format(text: &str) -> Outcome<'static> {
    date_format(text).map(Value::Format)
}

pub fn regex(text: &str) -> Outcome<'static> {
    Regex::new(text).map(|regex| Value::Regex(Arc::new(regex))).map_err(|error| {
        let cause = error.to_string();
        Problem::invalid(
            text,
            &format!("is not a regular expression: {}", cause.rsplit("error: ").next().unwrap_or_default()),
        )
    })
}

pub fn whole_regex(text: &str) -> Outcome<'static> {
    // By itself first, so that a stray bracket cannot pair with those around it.
    regex(text).and_then(|_| regex(&format!(r"\A(?:{text})\z")))
}

/// `%` is any text and `_` any character, unless a backslash comes before.
pub fn like(pattern: &str) -> Outcome<'static> {
    let mut characters = pattern.chars();
    let mut text = "(?s)".to_owned();
    while let Some(character) = characters.next() {
        text += &match character {
            '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            '\\' => regex::escape(&characters.next().unwrap_or('\\').to_string()),
            other => regex::escape(&other.to_string()),
        };
    }
    whole_regex(&text)
}

pub fn fields(pattern: &str) -> Outcome<'static> {
    let mut rest = pattern;
    let mut text = "(?s)".to_owned();
    while let Some(first) = rest.chars().next() {
        let (count, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '-').unwrap_or(rest.len()));
        let class = [('N', "[0-9]"), ('A', r"\p{Alphabetic}"), ('X', ".")]
            .into_iter()
            .find(|(letter, _)| after.starts_with([*letter, letter.to_ascii_lowercase()]));
        let quoted = rest.strip_prefix(['\'', '"']).and_then(|inner| inner.split_once(first));
        let item;
        (item, rest) = match (class.filter(|_| first.is_ascii_digit()), quoted) {
            (Some((_, class)), _) if count == "0" => {
                (format!("{class}*{}", if class == "." { "?" } else { "" }), &after[1..])
            }
            (Some((_, class)), _) => (format!("{class}{{{}}}", count.replace('-', ",")), &after[1..]),
            (_, Some((literal, after))) => (regex::escape(literal), after),
            _ if rest.starts_with("...") => (".*?".to_owned(), &rest[3..]),
            _ => (regex::escape(&first.to_string()), &rest[first.len_utf8()..]),
        };
        text += &format!("({item})");
    }
    whole_regex(&text).map_err(|_| Problem::invalid(pattern, "is not a pattern of fields"))
}
