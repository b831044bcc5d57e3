//! A user's query as a derived table, where a database does not take every query for one.

use super::scan::{Kind, Token, is_any, tokens};
use crate::driver::Syntax;

pub struct DerivedTable<'a> {
    /// The WITH clause that must start the whole statement, if any.
    pub with: &'a str,
    /// What goes in the brackets.
    pub select: String,
}

impl<'a> DerivedTable<'a> {
    /// Keeping the query's own order may cost a copy of its rows, so it is done only where `needs_order`.
    pub fn of(query: &'a str, syntax: Syntax, needs_order: bool) -> Self {
        let outer = outer_tokens(query, syntax);
        let words: Vec<_> = outer.iter().map(|token| token.text).collect();
        let starts_select = |at: &usize| is_any(words.get(*at), "select") || words[at - 1..=*at] == [")", "("];
        let has_with = syntax.outer_with && is_any(words.first(), "with");
        let start = (1..words.len()).find(starts_select).filter(|_| has_with).map_or(0, |at| outer[at].start);
        let (with, select) = query.split_at(start);
        let limit = match has_bare_order(&words) {
            true if syntax.transact_sql => "\nOFFSET 0 ROWS",
            true if syntax.drops_inner_order && needs_order => "\nLIMIT 18446744073709551615",
            _ => "",
        };
        Self { with, select: format!("{select}{limit}") }
    }
}

/// Whether a query has an ORDER BY of its own, outside all brackets.
pub fn has_own_order(query: &str, syntax: Syntax) -> bool {
    let words: Vec<_> = outer_tokens(query, syntax).iter().map(|token| token.text).collect();
    words.windows(2).any(|pair| is_any(pair.first(), "order") && is_any(pair.get(1), "by"))
}

/// The code that is in no brackets, and the outermost brackets themselves.
fn outer_tokens(query: &str, syntax: Syntax) -> Vec<Token<'_>> {
    let mut depth = 0_usize;
    let is_outer = |token: &Token<'_>| {
        depth = depth.saturating_sub(usize::from(token.text == ")"));
        let is_outer = depth == 0;
        depth += usize::from(token.text == "(");
        is_outer
    };
    tokens(query, syntax).filter(|token| token.kind == Kind::Code).filter(is_outer).collect()
}

/// Whether a query ends in an ORDER BY, and has no limit on its rows.
fn has_bare_order(words: &[&str]) -> bool {
    let has_pair =
        |first, second| words.windows(2).position(|pair| is_any(pair.first(), first) && is_any(pair.get(1), second));
    let Some(order) = has_pair("order", "by") else { return false };
    // In a union, TOP belongs to one of its parts.
    let is_union = words.iter().any(|word| is_any(Some(word), "union except intersect"));
    let has_top = has_pair("select all distinct", "top").is_some() && !is_union;
    !has_top && !words[order..].iter().any(|word| is_any(Some(word), "limit offset fetch for lock"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(query: &str, syntax: Syntax) -> String {
        let DerivedTable { with, select } = DerivedTable::of(query, syntax, true);
        format!("{with}<{select}>")
    }

    #[test]
    fn sql_server_takes_neither_with_nor_a_bare_order() {
        for (query, expected) in [
            (
                "with a (x) as (select 1), b as (select 2) select x from a",
                "with a (x) as (select 1), b as (select 2) <select x from a>",
            ),
            ("WITH a AS (select 1 x) (select x from a)", "WITH a AS (select 1 x) <(select x from a)>"),
            ("select x from t order by x -- last", "<select x from t order by x -- last\nOFFSET 0 ROWS>"),
            (
                "select top 1 x from t union select 2 order by 1",
                "<select top 1 x from t union select 2 order by 1\nOFFSET 0 ROWS>",
            ),
        ] {
            assert_eq!(nested(query, Syntax::SQL_SERVER), expected);
        }
        for query in [
            "select distinct top (5) x from t order by x",
            "select x from t order by x offset 1 rows",
            "select rank() over (order by x) r, 'order by' s from t with (nolock)",
            ") with",
        ] {
            assert_eq!(nested(query, Syntax::SQL_SERVER), format!("<{query}>"));
        }
    }

    #[test]
    fn other_databases_get_only_what_they_need() {
        let query = "with a as (select 1 x) select x from a order by x";
        assert_eq!(nested(query, Syntax::POSTGRES), format!("<{query}>"));
        assert_eq!(nested(query, Syntax::MARIADB), format!("<{query}\nLIMIT 18446744073709551615>"));
        assert_eq!(DerivedTable::of(query, Syntax::MARIADB, false).select, query);
    }
}
