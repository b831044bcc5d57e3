//! How names match each other, and what to offer when one matches nothing.

use std::borrow::Cow;
use std::collections::HashMap;

/// Finds names exactly, else ignoring case and surrounding blanks.
pub struct NameIndex {
    exact: HashMap<String, usize>,
    /// `None` where several names fold to the same one.
    folded: HashMap<String, Option<usize>>,
}

impl NameIndex {
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut index = Self { exact: HashMap::new(), folded: HashMap::new() };
        for (position, name) in names.into_iter().enumerate() {
            index.exact.entry(name.as_ref().to_owned()).or_insert(position);
            index.folded.entry(fold(name.as_ref())).and_modify(|only| *only = None).or_insert(Some(position));
        }
        index
    }

    /// The position of `name`. A name that loosely matches several matches none.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied().or_else(|| *self.folded.get(&fold(name))?)
    }
}

pub fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The candidate that `wrong` is most likely a slip for.
pub fn nearest<T: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    // Edit distance is quadratic, and no slip is this long.
    const LONGEST: usize = 200;
    let wrong = fold(wrong);
    candidates
        .into_iter()
        .filter(|candidate| wrong.len().max(candidate.as_ref().len()) <= LONGEST)
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&wrong, &fold(candidate.as_ref())), candidate))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Help for an unknown name: the nearest candidate, else the choices.
pub fn suggest(wrong: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    match nearest(wrong, &candidates) {
        Some(candidate) => format!("did you mean {:?}?", candidate.as_ref()),
        None if candidates.is_empty() => "there is none to choose from".to_owned(),
        None => format!("choose from: {}", list(&candidates)),
    }
}

/// Names for a message, cut short where there are very many.
pub fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 30;
    let mut names = names.into_iter();
    let shown = names.by_ref().take(SHOWN).map(|name| name.as_ref().to_owned()).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// How a quoted value ends where it was cut short.
pub(crate) const CUT: &str = "\"...";

/// A value for a message: in quotes, with control characters escaped, and cut short where it is long. SQL, commands
/// and addresses go through [`crate::secret::quote`] instead.
pub fn quote_value(value: &str) -> String {
    const SHOWN: usize = 80;
    match value.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &value[..end]),
        None => format!("{value:?}"),
    }
}

pub fn steers_terminal(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
}

/// Text that cannot steer a terminal. Line breaks and tabs stay, and other control characters are escaped as JSON and
/// YAML escape them, so that such a document keeps its meaning.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return Cow::Borrowed(text);
    }
    let escaped = |c: char| if steers_terminal(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    Cow::Owned(text.replace("\r\n", "\n").chars().map(escaped).collect())
}

/// A count with its noun, as in "1 row" and "2 rows".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exact_name_wins_and_an_unclear_one_matches_nothing() {
        let index = NameIndex::new(["Id", "ID", " City "]);
        assert_eq!([index.find("ID"), index.find("id"), index.find("city")], [Some(1), None, Some(2)]);
    }

    #[test]
    fn only_a_near_name_is_offered() {
        assert_eq!(suggest("delimeter", ["quote", "delimiter"]), "did you mean \"delimiter\"?");
        assert_eq!(suggest("zzz", ["quote", "delimiter"]), "choose from: quote, delimiter");
    }
}
