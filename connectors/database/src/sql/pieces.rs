//! The words, names and brackets of SQL that a catalog gives: a table's definition, a default or a check.

use std::ops::Range;

use super::scan::{Kind, tokens};
use crate::driver::Syntax;

/// A token that is neither a space nor a comment. A doubled quote does not end one that is quoted.
#[derive(Debug, Clone, Copy)]
pub struct Piece<'a> {
    pub start: usize,
    pub text: &'a str,
    pub is_quoted: bool,
}

impl Piece<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is this keyword or symbol.
    pub fn is(&self, word: &str) -> bool {
        !self.is_quoted && self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn is_string(&self) -> bool {
        self.is_quoted && self.text.starts_with('\'')
    }

    /// Whether it could be the name of a column.
    pub fn is_name(&self) -> bool {
        match self.is_quoted {
            true => self.text.starts_with(['"', '`', '[']),
            false => self.text.starts_with(|first: char| first.is_alphabetic() || first == '_'),
        }
    }

    /// What it stands for, without its quotes and escapes.
    pub fn value(&self, syntax: Syntax) -> String {
        let mut characters = self.text.chars();
        if !self.is_quoted {
            return self.text.to_owned();
        }
        characters.next();
        let closer = characters.next_back();
        let mut value = String::new();
        while let Some(character) = characters.next() {
            value.extend(match character {
                '\\' if syntax.backslash_escapes && self.is_string() => characters.next().map(unescaped),
                _ if Some(character) == closer => characters.next(),
                plain => Some(plain),
            });
        }
        value
    }
}

fn unescaped(letter: char) -> char {
    match letter {
        '0' => '\0',
        'b' => '\x08',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'Z' => '\x1a',
        other => other,
    }
}

pub fn pieces(sql: &str, syntax: Syntax) -> Vec<Piece<'_>> {
    let mut pieces = Vec::<Piece>::new();
    for token in tokens(sql, syntax).filter(|token| matches!(token.kind, Kind::Code | Kind::Quoted)) {
        let is_quoted = token.kind == Kind::Quoted;
        let goes_on = |last: &Piece| {
            is_quoted && last.is_quoted && last.end() == token.start && last.text.get(..1) == token.text.get(..1)
        };
        match pieces.last_mut().filter(|last| goes_on(last)) {
            Some(last) => last.text = &sql[last.start..token.start + token.text.len()],
            None => pieces.push(Piece { start: token.start, text: token.text, is_quoted }),
        }
    }
    pieces
}

/// The position of the piece after that at `at`, or after its closing bracket if it is an opening one.
pub fn after_group(pieces: &[Piece], at: usize) -> usize {
    let mut depth = 0;
    for (position, piece) in pieces.iter().enumerate().skip(at) {
        depth += i32::from(piece.is("(")) - i32::from(piece.is(")"));
        if depth <= 0 {
            return position + 1;
        }
    }
    pieces.len()
}

/// The bytes of the SQL from the first of `pieces` to the last.
pub fn span(pieces: &[Piece]) -> Range<usize> {
    pieces.first().zip(pieces.last()).map_or(0..0, |(first, last)| first.start..last.end())
}

/// A CREATE TABLE statement, taken apart.
pub struct Definition<'a> {
    /// The columns and constraints between its brackets.
    pub parts: Vec<Vec<Piece<'a>>>,
    /// What follows the brackets.
    pub options: Vec<Piece<'a>>,
    syntax: Syntax,
}

impl<'a> Definition<'a> {
    pub fn of(create: &'a str, syntax: Syntax) -> Self {
        let pieces = pieces(create, syntax);
        let mut parts = Vec::new();
        let mut at = pieces.iter().position(|piece| piece.is("(")).map_or(pieces.len(), |opener| opener + 1);
        let mut start = at;
        while let Some(piece) = pieces.get(at) {
            if !piece.is_any(&[",", ")"]) {
                at = after_group(&pieces, at);
                continue;
            }
            parts.push(pieces[start..at].to_vec());
            at += 1;
            start = at;
            if piece.is(")") {
                break;
            }
        }
        Self { parts, options: pieces[at..].to_vec(), syntax }
    }

    /// The name of the column that `part` defines, unless it is a constraint or an index.
    pub fn column_of(&self, part: &[Piece]) -> Option<String> {
        // MariaDB quotes every name, and has more words that start a part.
        let is_keyword = |first: &Piece| {
            first.is_any(&["CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"])
                || (self.syntax.backtick_names && !first.is_quoted)
        };
        part.first().filter(|first| !is_keyword(first)).map(|first| first.value(self.syntax))
    }

    /// The part that defines the column of this name.
    pub fn column(&self, name: &str) -> Option<&[Piece<'a>]> {
        self.parts.iter().map(Vec::as_slice).find(|part| self.column_of(part).is_some_and(|own| own == name))
    }
}

/// Those of `pieces`, which start with a type, that name it and give its size. A collation is not among them.
pub fn leading_type<'a, 'b>(pieces: &'b [Piece<'a>]) -> &'b [Piece<'a>] {
    let mut end = pieces.len().min(1);
    while pieces.get(end).is_some_and(|piece| piece.is_any(&["(", "varying", "precision", "unsigned", "zerofill"])) {
        end = after_group(pieces, end);
    }
    &pieces[..end]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_is_cut_at_its_own_commas() {
        let create = r#"CREATE TABLE "a(b" ("x ""y""" numeric (9, 2) DEFAULT 'it''s, so', -- a, b
                        key text, CONSTRAINT c CHECK (key IN ('a', ')'))) STRICT"#;
        let definition = Definition::of(create, Syntax::SQLITE);
        let columns = Vec::from_iter(definition.parts.iter().map(|part| definition.column_of(part)));
        assert_eq!(columns, [Some("x \"y\"".to_owned()), Some("key".to_owned()), None]);
        let first = definition.column("x \"y\"").unwrap();
        assert_eq!(&create[span(leading_type(&first[1..]))], "numeric (9, 2)");
        assert_eq!(first.last().unwrap().value(Syntax::SQLITE), "it's, so");
        assert!(definition.options[0].is("strict"));
    }

    #[test]
    fn a_string_loses_the_escapes_of_its_dialect() {
        let value = |syntax| pieces(r"'a\nb''c\\'", syntax)[0].value(syntax);
        assert_eq!(value(Syntax::MARIADB), "a\nb'c\\");
        assert_eq!(value(Syntax::SQLITE), r"a\nb'c\\");
    }

    #[test]
    fn a_definition_that_is_cut_short_has_the_parts_so_far() {
        for (create, parts) in [("", 0), ("CREATE TABLE t (", 0), ("CREATE TABLE t (a, b (", 1), ("x (,'", 1)] {
            assert_eq!(Definition::of(create, Syntax::SQLITE).parts.len(), parts, "{create}");
        }
    }
}
