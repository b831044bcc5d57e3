//! Just enough of SQL's grammar to tell code from quotes and comments.

use crate::driver::Syntax;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Code,
    Blank,
    Quoted,
    LineComment,
    BlockComment,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub start: usize,
    pub text: &'a str,
    /// Whether the SQL ends inside it.
    pub is_open: bool,
}

pub fn tokens(sql: &str, syntax: Syntax) -> impl Iterator<Item = Token<'_>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next;
        let rest = &sql[next..];
        let (kind, length) = first_token(rest, syntax)?;
        next += length.unwrap_or(rest.len());
        Some(Token { kind, start, text: &sql[start..next], is_open: length.is_none() })
    })
}

/// Its kind and, if it ends, its length. A doubled quote reads as two quoted tokens, which comes to the same.
fn first_token(sql: &str, syntax: Syntax) -> Option<(Kind, Option<usize>)> {
    let through = |opener: usize, closer: &str| sql[opener..].find(closer).map(|at| opener + at + closer.len());
    Some(match sql.as_bytes() {
        [] => return None,
        [b'-', b'-', next, ..] if syntax.mysql_comments && *next > b' ' => (Kind::Code, Some(1)),
        [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] if syntax.mysql_comments => {
            let version = sql.bytes().skip_while(|byte| *byte != b'!').skip(1).take_while(u8::is_ascii_digit).count();
            (Kind::Code, sql.find('!').map(|mark| mark + 1 + version))
        }
        [b'-', b'-', ..] => (Kind::LineComment, through(2, "\n")),
        [b'/', b'*', ..] if syntax.nested_comments => (Kind::BlockComment, nested_comment(sql.as_bytes())),
        [b'/', b'*', ..] => (Kind::BlockComment, through(2, "*/")),
        [b'#', ..] if syntax.mysql_comments => (Kind::LineComment, through(1, "\n")),
        [b'\'' | b'"', ..] if syntax.backslash_escapes => (Kind::Quoted, escape_string(sql.as_bytes(), 0)),
        [b'\'' | b'"', ..] => (Kind::Quoted, through(1, &sql[..1])),
        [b'`', ..] if syntax.bracket_names || syntax.backtick_names => (Kind::Quoted, through(1, "`")),
        [b'[', ..] if syntax.transact_sql => (Kind::Quoted, bracketed(sql)),
        [b'[', ..] if syntax.bracket_names => (Kind::Quoted, through(1, "]")),
        [b'e' | b'E', b'\'', ..] if syntax.escape_strings => (Kind::Quoted, escape_string(sql.as_bytes(), 1)),
        [b'q' | b'Q', b'\'', ..] if syntax.q_quotes => (Kind::Quoted, q_quote(sql, 2)),
        [b'n' | b'N', b'q' | b'Q', b'\'', ..] if syntax.q_quotes => (Kind::Quoted, q_quote(sql, 3)),
        [b'$', ..] => match dollar_tag(sql).filter(|_| syntax.dollar_quotes) {
            Some(tag) => (Kind::Quoted, through(tag.len(), tag)),
            None => (Kind::Code, Some(1)),
        },
        [first, ..] if is_word(*first) => {
            (Kind::Code, Some(sql.bytes().take_while(|byte| is_word(*byte) || *byte == b'$').count()))
        }
        [first, ..] => (if first.is_ascii_whitespace() { Kind::Blank } else { Kind::Code }, Some(1)),
    })
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// Whether `word` is one of `known`, which has blanks between them.
pub fn is_any(word: Option<&&str>, known: &str) -> bool {
    word.is_some_and(|word| known.split(' ').any(|known| known.eq_ignore_ascii_case(word)))
}

/// In Transact-SQL a doubled closing bracket is a part of the name.
fn bracketed(sql: &str) -> Option<usize> {
    let mut end = sql.find(']')? + 1;
    while sql[end..].starts_with(']') {
        end += sql[end + 1..].find(']')? + 2;
    }
    Some(end)
}

fn dollar_tag(sql: &str) -> Option<&str> {
    let name = sql.bytes().skip(1).take_while(|byte| is_word(*byte)).count();
    sql.get(..name + 2).filter(|tag| tag.ends_with('$') && !tag.as_bytes()[1].is_ascii_digit())
}

fn nested_comment(sql: &[u8]) -> Option<usize> {
    let mut at = 2;
    let mut depth = 1;
    while depth > 0 {
        (at, depth) = match sql.get(at..at + 2)? {
            b"/*" => (at + 2, depth + 1),
            b"*/" => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

/// `opener` is the position of the quote.
fn escape_string(sql: &[u8], opener: usize) -> Option<usize> {
    let quote = sql[opener];
    let mut at = opener + 1;
    loop {
        at += match sql.get(at..)? {
            [b'\\', ..] => 2,
            [first, second, ..] if [*first, *second] == [quote; 2] => 2,
            [first, ..] if *first == quote => return Some(at + 1),
            _ => 1,
        };
    }
}

/// `opener` is the position of the delimiter.
fn q_quote(sql: &str, opener: usize) -> Option<usize> {
    let delimiter = sql[opener..].chars().next()?;
    let pair = [('[', ']'), ('(', ')'), ('{', '}'), ('<', '>')].into_iter().find(|pair| pair.0 == delimiter);
    let start = opener + delimiter.len_utf8();
    let closer = format!("{}'", pair.map_or(delimiter, |pair| pair.1));
    sql[start..].find(&closer).map(|at| start + at + closer.len())
}
