//! The grammar. From loose to tight: `or`, `and`, `not`, comparisons, `:`, `+ -`, `* /`, the sign, and brackets.

use longshore_model::expression::Expression;
use longshore_model::{Error, Result, names};

use super::lexer::{Kind, Token, tokens};
use super::{Form, MAX_DEPTH, Tree};
use crate::operators::{Arithmetic, Comparison};

const KEYWORDS: [&str; 10] = ["if", "then", "else", "and", "or", "not", "is", "between", "in", "like"];

pub fn parse(expression: &Expression) -> Result<Tree> {
    let mut parser = Parser { expression, tokens: tokens(expression)?, next: 0, depth: 0 };
    let tree = parser.any()?;
    match parser.peek().kind {
        Kind::End => Ok(tree),
        _ => Err(match parser.unexpected("an operator") {
            error if error.help_text().is_some() => error,
            error => error.help("join text with :, and put backticks around a name that has blanks"),
        }),
    }
}

struct Parser<'a> {
    expression: &'a Expression,
    tokens: Vec<Token<'a>>,
    next: usize,
    depth: usize,
}

type Rule<'a> = fn(&mut Parser<'a>) -> Result<Tree>;

impl<'a> Parser<'a> {
    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.next.min(self.tokens.len() - 1)]
    }

    /// Takes the next token if it is one of these words or signs.
    fn take(&mut self, choices: &[&str]) -> bool {
        let Token { kind, text, .. } = self.peek();
        let is_there =
            matches!(kind, Kind::Word | Kind::Sign) && choices.iter().any(|choice| choice.eq_ignore_ascii_case(text));
        self.next += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        if self.take(&[word]) { Ok(()) } else { Err(self.unexpected(word)) }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let Token { kind, span, .. } = self.peek();
        let found = match kind {
            Kind::End => "the expression ends".to_owned(),
            _ => format!("{} stands", names::quote_value(&self.expression.text[span.clone()])),
        };
        let text = &self.expression.text;
        let error = Error::new(format!("{found} where {wanted} should be"));
        let help = crate::habits::for_syntax(&text[..span.start], &text[span.clone()]);
        self.expression.locate(help.into_iter().fold(error, Error::help), span.clone())
    }

    /// A tree that runs from `start` to the last token taken.
    fn tree(&self, start: usize, form: Form) -> Tree {
        Tree { form, span: start..self.tokens[self.next.saturating_sub(1).min(self.tokens.len() - 1)].span.end }
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth <= MAX_DEPTH {
            return Ok(());
        }
        let error = Error::new(format!("the expression nests deeper than {MAX_DEPTH} levels"));
        Err(self.expression.locate(error.help("move parts of it into variables"), self.peek().span.clone()))
    }

    fn nested(&mut self, rule: Rule<'a>) -> Result<Tree> {
        let depth = self.depth;
        self.descend()?;
        rule(self).inspect(|_| self.depth = depth)
    }

    fn chain(&mut self, signs: &[&str], rule: Rule<'a>, form: fn(Vec<Tree>) -> Form) -> Result<Tree> {
        let first = rule(self)?;
        if !self.take(signs) {
            return Ok(first);
        }
        let start = first.span.start;
        let mut parts = vec![first, rule(self)?];
        while self.take(signs) {
            parts.push(rule(self)?);
        }
        Ok(self.tree(start, form(parts)))
    }

    fn any(&mut self) -> Result<Tree> {
        self.chain(&["or"], |parser| parser.chain(&["and", "&"], Self::negation, Form::All), Form::Any)
    }

    fn negation(&mut self) -> Result<Tree> {
        let start = self.peek().span.start;
        if !self.take(&["not"]) {
            return self.comparison();
        }
        self.nested(Self::negation).map(|inner| self.tree(start, Form::Not(inner.into())))
    }

    fn comparison(&mut self) -> Result<Tree> {
        const SIGNS: [(&[&str], Comparison); 6] = [
            (&["=", "=="], Comparison::Equal),
            (&["<>", "!=", "><", "#"], Comparison::NotEqual),
            (&["<"], Comparison::Less),
            (&["<=", "=<"], Comparison::LessOrEqual),
            (&[">"], Comparison::Greater),
            (&[">=", "=>"], Comparison::GreaterOrEqual),
        ];
        let left = self.concatenation()?;
        match SIGNS.iter().find(|(signs, _)| self.take(signs)) {
            Some((_, comparison)) => {
                let start = left.span.start;
                let right = self.concatenation()?;
                Ok(self.tree(start, Form::Compare(*comparison, [left, right].into())))
            }
            None => self.predicate(left),
        }
    }

    fn predicate(&mut self, left: Tree) -> Result<Tree> {
        let start = left.span.start;
        let is = self.take(&["is"]);
        let is_negated = self.take(&["not"]);
        let form = if is {
            self.expect("null").map(|()| Form::IsNull(left.into()))?
        } else if self.take(&["between"]) {
            let low = self.concatenation()?;
            self.expect("and")?;
            Form::Between([left, low, self.concatenation()?].into())
        } else if self.take(&["in"]) {
            self.expect("(")?;
            Form::In([vec![left], self.list(")")?].concat())
        } else if self.take(&["like"]) {
            Form::Like([left, self.concatenation()?].into())
        } else {
            return if is_negated { Err(self.unexpected("between, in or like")) } else { Ok(left) };
        };
        let tree = self.tree(start, form);
        Ok(if is_negated { self.tree(start, Form::Not(tree.into())) } else { tree })
    }

    fn concatenation(&mut self) -> Result<Tree> {
        self.chain(&[":", "||"], Self::sum, Form::Concatenate)
    }

    fn sum(&mut self) -> Result<Tree> {
        self.arithmetic([("+", Arithmetic::Add), ("-", Arithmetic::Subtract)], |parser| {
            parser.arithmetic([("*", Arithmetic::Multiply), ("/", Arithmetic::Divide)], Self::signed)
        })
    }

    fn arithmetic(&mut self, signs: [(&str, Arithmetic); 2], rule: Rule<'a>) -> Result<Tree> {
        let depth = self.depth;
        let mut left = rule(self)?;
        while let Some((_, operator)) = signs.iter().find(|(sign, _)| self.take(&[sign])) {
            self.descend()?;
            let start = left.span.start;
            let right = rule(self)?;
            left = self.tree(start, Form::Arithmetic(*operator, [left, right].into()));
        }
        self.depth = depth;
        Ok(left)
    }

    fn signed(&mut self) -> Result<Tree> {
        let start = self.peek().span.start;
        let depth = self.depth;
        if self.take(&["-"]) {
            return self.nested(Self::signed).map(|inner| self.tree(start, Form::Negate(inner.into())));
        }
        self.take(&["+"]);
        let mut tree = self.operand()?;
        while self.take(&["["]) {
            self.descend()?;
            let parts = [vec![tree], self.list("]")?].concat();
            tree = self.tree(start, Form::Substring(parts));
        }
        self.depth = depth;
        Ok(tree)
    }

    /// At least one item, and then `closer`.
    fn list(&mut self, closer: &str) -> Result<Vec<Tree>> {
        let mut items = vec![self.nested(Self::any)?];
        while self.take(&[","]) {
            items.push(self.nested(Self::any)?);
        }
        self.expect(closer).map(|()| items)
    }

    fn operand(&mut self) -> Result<Tree> {
        let Token { kind, text, span } = self.peek().clone();
        let is = |word: &str| kind == Kind::Word && text.eq_ignore_ascii_case(word);
        if self.take(&["("]) {
            let inner = self.nested(Self::any)?;
            return self.expect(")").map(|()| self.tree(span.start, inner.form));
        }
        if is("if") {
            return self.conditional().map(|parts| self.tree(span.start, Form::If(parts)));
        }
        if matches!(kind, Kind::Sign | Kind::End) || KEYWORDS.into_iter().any(is) {
            return Err(self.unexpected("a value"));
        }
        self.next += 1;
        let form = match kind {
            Kind::Number => Form::Number(text.to_owned()),
            Kind::Text => {
                let quote = &self.expression.text[span.start..=span.start];
                Form::Text(text.replace(&quote.repeat(2), quote))
            }
            Kind::Parameter => Form::Parameter(text.to_owned()),
            Kind::System => Form::System(text.to_owned()),
            Kind::Word if self.take(&["("]) => {
                let distinct = self.take(&["distinct"]);
                let has_none = self.take(&[")"]) || (self.take(&["*"]) && self.expect(")").map(|()| true)?);
                let arguments = if has_none { Vec::new() } else { self.list(")")? };
                Form::Call { name: text.to_owned(), name_span: span.clone(), distinct, arguments }
            }
            _ if is("null") => Form::Null,
            _ if is("true") || is("false") => Form::Boolean(is("true")),
            _ => Form::Name(text.to_owned()),
        };
        Ok(self.tree(span.start, form))
    }

    fn conditional(&mut self) -> Result<Vec<Tree>> {
        let mut parts = Vec::new();
        while self.take(&["if"]) {
            parts.push(self.nested(Self::any)?);
            self.expect("Then")?;
            parts.push(self.nested(Self::any)?);
            self.expect("Else").map_err(|error| error.help("every If has an Else; SetNull() gives NULL"))?;
        }
        parts.push(self.nested(Self::any)?);
        Ok(parts)
    }
}
