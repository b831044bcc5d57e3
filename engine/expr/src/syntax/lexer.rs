//! The words of an expression.

use std::ops::Range;

use longshore_model::expression::Expression;
use longshore_model::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Number,
    /// These three have their text without the quotes.
    Text,
    QuotedName,
    Parameter,
    Word,
    System,
    Sign,
    End,
}

#[derive(Debug, Clone)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Range<usize>,
}

const LONG_SIGNS: [&str; 9] = ["||", "<=", ">=", "<>", "!=", "><", "=<", "=>", "=="];

/// The last is [`Kind::End`].
pub fn tokens(expression: &Expression) -> Result<Vec<Token<'_>>> {
    let text = expression.text.as_str();
    let mut tokens = Vec::new();
    let mut start = 0;
    loop {
        let rest = text[start..].trim_start();
        start = text.len() - rest.len();
        let word = |skip: usize| {
            skip + rest[skip..].find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len() - skip)
        };
        let enclosed = |kind, opener: usize, closer: char| {
            let unclosed = || {
                expression
                    .locate(Error::new(format!("this {} is never closed", &rest[..opener])), start..start + opener)
            };
            rest[opener..]
                .find(closer)
                .map(|length| (kind, opener..opener + length, opener + length + 1))
                .ok_or_else(unclosed)
        };
        let whole = |kind, length| (kind, 0..length, length);
        let (kind, inner, length) = match rest.chars().next() {
            None => whole(Kind::End, 0),
            Some(quote @ ('\'' | '"')) => {
                // A doubled quote stands for one, and is made single when the text is used.
                let (kind, mut inner, mut length) = enclosed(Kind::Text, 1, quote)?;
                while let Some(more) = rest[length..].strip_prefix(quote).and_then(|after| after.find(quote)) {
                    (inner.end, length) = (length + 1 + more, length + 2 + more);
                }
                (kind, inner, length)
            }
            Some('`') => enclosed(Kind::QuotedName, 1, '`')?,
            Some('$') if rest.starts_with("${") => enclosed(Kind::Parameter, 2, '}')?,
            Some('@') => (Kind::System, 1..word(1), word(1)),
            Some(_)
                if rest.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit())
                    && !rest.starts_with("..") =>
            {
                whole(Kind::Number, number_length(rest))
            }
            Some(first) if first.is_alphabetic() || first == '_' => whole(Kind::Word, word(0)),
            Some(first) => whole(
                Kind::Sign,
                if LONG_SIGNS.iter().any(|sign| rest.starts_with(sign)) { 2 } else { first.len_utf8() },
            ),
        };
        tokens.push(Token { kind, text: &rest[inner], span: start..start + length });
        if kind == Kind::End {
            return Ok(tokens);
        }
        start += length;
    }
}

fn number_length(text: &str) -> usize {
    let digits = |from: usize| from + text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let mut end = digits(0);
    if text[end..].starts_with('.') {
        end = digits(end + 1);
    }
    let exponent = text[end..].strip_prefix(['e', 'E']).map(|rest| end + 1 + usize::from(rest.starts_with(['+', '-'])));
    exponent.filter(|start| digits(*start) > *start).map_or(end, digits)
}
