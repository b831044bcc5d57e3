//! Oracle's connector gives a link's columns the items of a SELECT by their names, and else by their order.

use std::collections::HashSet;
use std::sync::LazyLock;

use longshore_model::names::fold;
use regex::{Match, Regex};

static TOKEN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?s)--[^\n]*|/\*.*?\*/|(?:'[^']*')+|"[^"]*"|\$\{[^}]*\}|[\w$#]+|\S"#).ok());

/// The tokens of each item of the outermost SELECT, less those in brackets.
fn items(query: &str) -> Option<Vec<Vec<Match<'_>>>> {
    let mut items = Vec::<Vec<_>>::new();
    let mut depth = 0_usize;
    let is_comment = |token: &Match| token.as_str().starts_with("--") || token.as_str().starts_with("/*");
    for token in TOKEN.as_ref()?.find_iter(query).filter(|token| !is_comment(token)) {
        match (token.as_str().to_ascii_lowercase().as_str(), items.last_mut()) {
            ("(", _) => depth += 1,
            (")", _) if depth > 1 => depth -= 1,
            (")", item) => (depth, _) = (0, item.map(|item| item.push(token))),
            _ if depth > 0 => {}
            ("select", None) | (",", Some(_)) => items.push(Vec::new()),
            ("from", Some(_)) => break,
            ("distinct" | "unique" | "all", _) | (_, None) => {}
            (_, Some(item)) => item.push(token),
        }
    }
    Some(items)
}

/// Its alias, or the column that it is.
fn name_of<'a>(item: &[Match<'a>]) -> Option<&'a str> {
    let texts: Vec<_> = item.iter().map(Match::as_str).collect();
    let (last, before) = texts.split_last()?;
    let is_word = last.starts_with(|c: char| c.is_alphabetic() || c == '"') && !last.eq_ignore_ascii_case("end");
    let is_column = before.chunks(2).all(|pair| pair.get(1) == Some(&"."));
    let is_alias = before.last().is_some_and(|own| !"+-*/|.".contains(own));
    (is_word && (is_column || is_alias)).then(|| last.trim_matches('"'))
}

/// The query with an alias for each item that needs one, and the new names of those that have another.
/// `None` if the query has all `columns`, or does not show what it has.
pub fn named<'a>(query: &str, columns: &[&'a str]) -> Option<(String, Vec<(String, &'a str)>)> {
    let items = items(query)?;
    let is_open =
        |item: &Vec<Match>| item.last().is_none_or(|own| own.as_str() == "*" || own.as_str().starts_with("${"));
    let given: HashSet<_> = items.iter().filter_map(|item| name_of(item)).map(fold).collect();
    let wanted: HashSet<_> = columns.iter().map(|column| fold(column)).collect();
    if items.iter().any(is_open) || wanted.is_subset(&given) {
        return None;
    }
    let spare = items.iter().filter(|item| name_of(item).is_none_or(|name| !wanted.contains(&fold(name))));
    let mut text = String::new();
    let mut done = 0;
    let mut renamed = Vec::new();
    for (item, column) in spare.zip(columns.iter().filter(|column| !given.contains(&fold(column)))) {
        match (name_of(item), item.last()?.end()) {
            (Some(name), _) => renamed.push((name.to_owned(), *column)),
            (None, end) => (text, done) = (text + &query[done..end] + &format!(" as \"{column}\""), end),
        }
    }
    Some((text + &query[done..], renamed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_without_a_column_of_their_name_go_by_order() {
        let query = "with q as (select 1 x from t) select distinct b, max(f(a, 1)) -- c, d\n, q.z, 'x,' || b from q";
        let (text, renamed) = named(query, &["A", "C", "B", "D"]).unwrap();
        assert_eq!(text, query.replace("1))", "1)) as \"A\"").replace("|| b", "|| b as \"D\""));
        assert_eq!(renamed, [("z".to_owned(), "C")]);
    }

    #[test]
    fn a_query_that_names_its_columns_or_hides_them_stays() {
        for query in [
            "select t.b, count(*) a from t",
            "select 1 as \"A\", b from t",
            "select t.* from t",
            "select ${list} from t",
        ] {
            assert_eq!(named(query, &["a", "b"]), None, "{query}");
        }
    }
}
