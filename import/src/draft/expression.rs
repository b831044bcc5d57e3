//! Expressions. Ours are DataStage's but for their names, and for conversions, which must be asked for.

use std::borrow::Borrow;

use indexmap::IndexMap;
use longshore_expr::{Narrowing, Scope, Supplied};
use longshore_model::expression::Expression;
use longshore_model::parameters::{escape, is_plain_word};
use longshore_model::{Column, DataType};

use super::references::leading_reference;
use super::where_clause::with_nulls_in_order;
use super::{Attempt, Draft, Gap, Piece, pieces};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Transformer { has_loop: bool },
    Filter { nulls_last: bool },
    Sequence,
}

/// What a name stands for.
pub enum Term {
    Column(Column),
    /// Text that goes in as it is.
    Value(String, DataType),
}

pub struct Vocabulary<'a> {
    pub dialect: Dialect,
    pub find: &'a dyn Fn(&str) -> Option<Term>,
}

pub struct Checked {
    pub text: String,
    /// The type of its value.
    pub result: Column,
    /// The columns and variables that it names.
    pub reads: Vec<Column>,
}

const KEYWORDS: [&str; 13] =
    ["if", "then", "else", "and", "or", "not", "is", "between", "in", "like", "null", "true", "false"];

fn is_keyword(word: &str) -> bool {
    KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(word))
}

pub fn quoted_name(name: &str) -> String {
    if is_plain_word(name) && !is_keyword(name) { name.to_owned() } else { format!("`{name}`") }
}

pub fn literal(text: &str) -> String {
    format!("'{}'", escape(text).replace('\'', "''"))
}

/// True also where some are NULL.
pub fn none_of(conditions: &[impl Borrow<str>]) -> String {
    format!("If ({}) Then false Else true", conditions.join(") Or ("))
}

/// A word of an expression, in our spelling.
pub struct Word {
    pub text: String,
    pub follows_a_blank: bool,
    pub may_be_null: bool,
}

/// While an expression is checked, each value stands as a column of its type, so that nothing takes it for a constant.
#[derive(Default)]
struct Mentions {
    columns: IndexMap<String, Column>,
    values: IndexMap<String, Column>,
}

impl Mentions {
    fn add(&mut self, term: Term) -> (String, bool) {
        match term {
            Term::Column(own) => (quoted_name(&own.name), self.columns.entry(own.name.clone()).or_insert(own).nullable),
            Term::Value(text, data_type) => {
                let name = format!("\u{1}{}\u{1}", self.values.get_index_of(&text).unwrap_or(self.values.len()));
                self.values.insert(text, Column::new(&name, data_type).with_nullable(false));
                (format!("`{name}`"), false)
            }
        }
    }
}

impl Draft<'_> {
    /// `target` is the type that its value goes to.
    pub fn expression(&mut self, source: &str, vocabulary: &Vocabulary, target: Option<DataType>) -> Attempt<Checked> {
        let quoting = |gap: Gap| Gap::new(gap.what, format!("{} ({})", source.trim(), gap.original));
        let mut mentions = Mentions::default();
        let mut words = self.words(source.trim(), vocabulary, &mut mentions).map_err(quoting)?;
        if let Dialect::Filter { nulls_last } = vocabulary.dialect {
            words = with_nulls_in_order(words, nulls_last).map_err(quoting)?;
        }
        let text: String =
            words.iter().flat_map(|word| [if word.follows_a_blank { " " } else { "" }, &word.text]).collect();
        let has_loop = vocabulary.dialect == Dialect::Transformer { has_loop: true };
        self.checked(&text, mentions, has_loop, target, Narrowing::Round).map_err(quoting)
    }

    /// `text` is in our language, and names only `column`. Places that do not fit are cut, as outside a Transformer.
    pub fn conversion(&self, text: &str, column: &Column, target: Option<DataType>) -> Attempt<Checked> {
        let mut mentions = Mentions::default();
        mentions.add(Term::Column(column.clone()));
        self.checked(text, mentions, false, target, Narrowing::Cut)
    }

    fn checked(
        &self,
        text: &str,
        Mentions { columns, values }: Mentions,
        has_loop: bool,
        target: Option<DataType>,
        narrowing: Narrowing,
    ) -> Attempt<Checked> {
        use Supplied::{GetSavedInputRecord, InRowNum, Iteration, LastRow, LastRowInGroup, NumPartitions, OutRowNum};
        let known: Vec<_> = columns.values().chain(values.values()).cloned().collect();
        let scope = Scope::new(&self.setting.context, &known).cutting_text(true);
        let scope =
            scope.supplying(&[InRowNum, OutRowNum, LastRow, LastRowInGroup(0), Supplied::PartitionNum, NumPartitions]);
        let scope =
            scope.supplying(if has_loop { &[Iteration, Supplied::SaveInputRecord, GetSavedInputRecord] } else { &[] });
        let compile = || {
            let text = Expression::new(scope.with_conversions(&Expression::new(text), target, narrowing)?);
            let compiled = match target {
                Some(DataType::Boolean) => scope.condition(&text),
                Some(to) => scope.value(&text).or_else(|_| scope.assignment(&text, &Column::new("", to))),
                None => scope.value(&text),
            }?;
            target.map(|to| scope.assignment(&text, &Column::new("value", to))).transpose()?;
            Ok((text.text, compiled.column("")))
        };
        let (text, result) = compile().map_err(|error: longshore_model::Error| {
            match error.message().strip_prefix("there is no function ") {
                Some(name) => Gap::new(format!("the function {name}"), "it is not built in"),
                None => Gap::new("an expression that does not check", error.message()),
            }
        })?;
        let text = values.iter().fold(text, |text, (value, own)| text.replace(&format!("`{}`", own.name), value));
        Ok(Checked { text, result, reads: columns.into_values().collect() })
    }

    fn term(&mut self, name: &str, vocabulary: &Vocabulary) -> Attempt<Term> {
        let text = |value: &str| Ok(Term::Value(value.to_owned(), DataType::Text));
        match ((vocabulary.find)(name), name) {
            (Some(term), _) => Ok(term),
            (_, "DSJobStartDate") => text("DateToString(CurrentDate())"),
            (_, "DSJobStartTime") => text("TimeToString(CurrentTime())"),
            (_, "DSJobStartTimestamp") => text("TimestampToString(CurrentTimestamp())"),
            (_, "DSJobName") => text(&literal(&self.job.name)),
            (_, "DSStageName") => text(&literal(self.stage.map_or("", |stage| &stage.name))),
            _ => self.parameter(name).map(|(reference, data_type)| Term::Value(reference, data_type)),
        }
    }

    fn words(&mut self, source: &str, vocabulary: &Vocabulary, mentions: &mut Mentions) -> Attempt<Vec<Word>> {
        let mut words = Vec::new();
        let mut rest = source;
        while let Some(first) = rest.trim_start().chars().next() {
            let follows_a_blank = !rest.starts_with(first);
            rest = rest.trim_start();
            let run =
                |is_part: fn(char) -> bool| rest.find(|c| !is_part(c)).unwrap_or(rest.len()).max(first.len_utf8());
            let (length, (text, may_be_null)) = if first == '"' || first == '\'' {
                let length = rest[1..]
                    .find(first)
                    .ok_or_else(|| Gap::new("an expression that does not check", "a quote is open"))?;
                (length + 2, (self.text_constant(&rest[1..=length], vocabulary, mentions)?, false))
            } else if let Some(name) = leading_reference(rest) {
                (name.len() + 2, mentions.add(self.term(name, vocabulary)?))
            } else if first.is_alphabetic() || "_$@".contains(first) {
                let word = &rest[..run(|c| c.is_alphanumeric() || "_$#.@".contains(c))];
                let is_call = rest[word.len()..].trim_start().starts_with('(') && (vocabulary.find)(word).is_none();
                let is_ours = is_keyword(word) || is_call || (first == '@' && (vocabulary.find)(word).is_none());
                let own =
                    if is_ours { (word.replace('.', "_"), false) } else { mentions.add(self.term(word, vocabulary)?) };
                (word.len(), own)
            } else {
                let length = match first {
                    '0'..='9' | '.' => run(|c| c.is_ascii_digit() || ".eE".contains(c)),
                    '<' | '>' | '=' | '!' => run(|c| "<>=!".contains(c)),
                    _ => first.len_utf8(),
                };
                (length, (rest[..length].to_owned(), false))
            };
            words.push(Word { text, follows_a_blank, may_be_null });
            rest = &rest[length..];
        }
        Ok(words)
    }

    /// Only a where clause has parameters inside its quotes.
    fn text_constant(&mut self, text: &str, vocabulary: &Vocabulary, mentions: &mut Mentions) -> Attempt<String> {
        let all = pieces(text);
        if !matches!(vocabulary.dialect, Dialect::Filter { .. }) || matches!(all[..], [] | [Piece::Text(_)]) {
            return Ok(literal(text));
        }
        let piece = |piece| match piece {
            Piece::Text(text) => Ok(literal(text)),
            Piece::Reference(name) => self.term(name, vocabulary).map(|term| mentions.add(term).0),
        };
        Ok(all.into_iter().map(piece).collect::<Attempt<Vec<_>>>()?.join(" : "))
    }
}
