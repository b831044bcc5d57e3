//! A default or a check in the SQL of the table's copy.
//!
//! The same kind of database takes the text as it is, with the copy's names for the columns. For another kind only what
//! means the same everywhere is translated: constants, the present time, and comparisons of columns and constants.

use chrono_tz::Tz;
use longshore_model::watermark::standard;
use longshore_model::{Column, DataType};

use super::{Expression, Original};
use crate::ddl::{Ddl, Kind};
use crate::driver::{Dialect, Syntax};
use crate::sql::pieces::{Piece, after_group, pieces};
use crate::{Table, TableColumn};

const KEYWORDS: [&str; 7] = ["AND", "OR", "NOT", "IN", "BETWEEN", "IS", "NULL"];
const SYMBOLS: [&str; 13] = ["(", ")", ",", "=", "<>", "!=", "<", "<=", ">", ">=", "+", "-", "*"];
const PRESENT_TIME: [&str; 7] =
    ["CURRENT_TIMESTAMP", "LOCALTIMESTAMP", "NOW", "SYSDATE", "SYSTIMESTAMP", "TRANSACTION_TIMESTAMP", "GETDATE"];
const PRESENT_DAY: [&str; 2] = ["CURRENT_DATE", "CURDATE"];
/// Where the source has a sequence, a function of its own or another table, the copy's database may have none.
const OF_ITS_DATABASE: [&str; 3] = ["NEXTVAL", "NEXT", "CURRVAL"];

/// PostgreSQL spells out the casts that it has added. Those to these types change no value.
const TEXT_TYPES: [&str; 3] = ["text", "bpchar", "character varying"];
const NUMBER_TYPES: [&str; 6] = ["numeric", "smallint", "integer", "bigint", "real", "double precision"];

#[derive(Debug, Clone, PartialEq)]
enum Term {
    /// A keyword, or a name.
    Word {
        text: String,
        is_quoted: bool,
    },
    Number(String),
    /// It `is_typed` if it was cast to something that need not compare as text does.
    String {
        text: String,
        is_typed: bool,
    },
    Symbol(String),
    /// It follows the name of a column that is cast to text, or else to a number.
    Cast {
        to_text: bool,
    },
}

impl Term {
    fn is_any(&self, words: &[&str]) -> bool {
        matches!(self, Self::Word { text, is_quoted: false } | Self::Symbol(text)
            if words.iter().any(|word| word.eq_ignore_ascii_case(text)))
    }
}

pub struct Translator<'a> {
    pub original: &'a Original,
    pub copy: &'a Table,
    pub dialect: &'a dyn Dialect,
    pub zone: Tz,
}

impl Translator<'_> {
    fn ddl(&self) -> &'static dyn Ddl {
        self.dialect.write_rules().ddl
    }

    fn syntax(&self) -> Syntax {
        self.original.database.dialect().syntax()
    }

    pub fn is_same_kind(&self) -> bool {
        self.original.database.dialect().write_rules().ddl.kind() == self.ddl().kind()
    }

    /// The column of the original that `name` means, and that of the copy if it has one.
    fn columns_named(&self, name: &str, is_quoted: bool) -> Option<(&TableColumn, Option<&TableColumn>)> {
        let name = if is_quoted { self.original.database.dialect().catalog_name(name) } else { name.to_owned() };
        let columns = || self.original.table.columns.iter();
        // PostgreSQL quotes every name that is not in lower case, so any other word is one of its own.
        let is_caseless = self.original.database.dialect().write_rules().ddl.kind() != Kind::Postgres;
        let in_any_case = || columns().find(|own| is_caseless && own.column.name.eq_ignore_ascii_case(&name));
        let own = columns().find(|own| own.column.name == name).or_else(in_any_case)?;
        Some((own, self.original.position_in_copy(&own.column.name).map(|position| &self.copy.columns[position])))
    }

    /// `sql` for the same kind of database. `None` if it has a column that the copy lacks, or holds in another type.
    pub fn with_copys_names(&self, sql: &str) -> Option<String> {
        let pieces = pieces(sql, self.syntax());
        let mut rewritten = String::new();
        let mut done = 0;
        for (at, piece) in pieces.iter().enumerate().filter(|(_, piece)| piece.is_name()) {
            // A name before a dot is that of the original or its schema.
            if piece.is_any(&OF_ITS_DATABASE) || pieces.get(at + 1).is_some_and(|next| next.is(".")) {
                return None;
            }
            let is_type_or_function =
                (at > 0 && pieces[at - 1].is(":")) || pieces.get(at + 1).is_some_and(|next| next.is("("));
            let columns = self.columns_named(&piece.value(self.syntax()), piece.is_quoted);
            let Some((own, copy)) = columns.filter(|_| !is_type_or_function) else { continue };
            let copy = copy.filter(|copy| own.column.native.is_none() || copy.sql_type == own.sql_type)?;
            // A bare word may be a keyword, and as a name it finds its column in any letter case.
            let is_found = !piece.is_quoted && self.ddl().kind() != Kind::Postgres && piece.is(&copy.column.name);
            if copy.column.name != own.column.name && !is_found {
                rewritten.extend([&sql[done..piece.start], &self.dialect.quote(&copy.column.name)]);
                done = piece.end();
            }
        }
        Some(rewritten + &sql[done..])
    }

    fn natively(&self, expression: &Expression) -> Option<String> {
        self.with_copys_names(&expression.sql).filter(|_| self.is_same_kind() && !expression.needs_own_objects)
    }

    /// Whether it says nothing, as `DEFAULT NULL` does, and Oracle's check for a column that is NOT NULL.
    pub fn is_idle(&self, expression: &Expression) -> bool {
        match terms(&expression.sql, self.syntax()).as_deref().map(without_brackets) {
            Some([only]) => only.is_any(&["NULL"]),
            Some([Term::Word { text, is_quoted }, is, not, null]) => {
                let column = self.columns_named(text, *is_quoted);
                is.is_any(&["IS"])
                    && not.is_any(&["NOT"])
                    && null.is_any(&["NULL"])
                    && column.is_some_and(|(_, copy)| copy.is_none_or(|copy| !copy.column.nullable))
            }
            _ => false,
        }
    }

    /// The default of `column`, which is the copy's.
    pub fn default(&self, expression: &Expression, column: &TableColumn) -> Option<String> {
        let terms = terms(&expression.sql, self.syntax());
        let translated = || match without_brackets(terms.as_deref()?) {
            [Term::String { text, .. } | Term::Number(text)] => self.constant(text, &column.column),
            [sign, Term::Number(digits)] if sign.is_any(&["-"]) => self.constant(&format!("-{digits}"), &column.column),
            [word @ Term::Word { text, .. }] if word.is_any(&["TRUE", "FALSE"]) => {
                let digit = if text.eq_ignore_ascii_case("TRUE") { "1" } else { "0" };
                self.constant(digit, &column.column)
            }
            // SQLite takes a name for a string here.
            [word @ Term::Word { text, .. }]
                if self.syntax().bracket_names
                    && !word.is_any(&["CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME"]) =>
            {
                self.constant(text, &column.column)
            }
            [function, size @ ..] if is_size(size) && column.column.data_type.has_date() => {
                let data_type = if function.is_any(&PRESENT_DAY) { DataType::Date } else { column.column.data_type };
                let is_present = function.is_any(&PRESENT_DAY) || function.is_any(&PRESENT_TIME);
                is_present.then(|| self.ddl().present(data_type).to_owned())
            }
            _ => None,
        };
        // Only PostgreSQL's copies have exactly the types of their originals, which a default must fit.
        match self.ddl().kind() == Kind::Postgres {
            true => self.natively(expression).or_else(translated),
            false => translated().or_else(|| self.natively(expression).map(|sql| format!("({sql})"))),
        }
    }

    fn constant(&self, text: &str, column: &Column) -> Option<String> {
        match column.data_type {
            DataType::Binary => None,
            data_type if data_type.is_text() => self.ddl().string(text, self.dialect).ok(),
            data_type => {
                let text = standard(text, column, self.zone).ok()?;
                let is_digits = data_type.is_number() && text.ends_with(|last: char| last.is_ascii_digit());
                if is_digits { Some(text) } else { Some(format!("({})", self.dialect.literal(data_type, &text).ok()?)) }
            }
        }
    }

    pub fn condition(&self, expression: &Expression) -> Option<String> {
        self.natively(expression).or_else(|| self.translated_condition(&terms(&expression.sql, self.syntax())?))
    }

    fn translated_condition(&self, terms: &[Term]) -> Option<String> {
        let terms = with_in_lists(terms)?;
        let has_constants = terms.iter().any(|term| matches!(term, Term::Number(_) | Term::String { .. }));
        let is_sign = |before: &Term| before.is_any(&KEYWORDS) || (before.is_any(&SYMBOLS) && !before.is_any(&[")"]));
        let has_arithmetic = terms.windows(2).any(|pair| pair[1].is_any(&["+", "-", "*"]) && !is_sign(&pair[0]));
        let mut words = Vec::new();
        for (at, term) in terms.iter().enumerate() {
            words.push(match term {
                Term::Word { text, .. } if term.is_any(&KEYWORDS) => text.to_ascii_uppercase(),
                Term::Word { text, is_quoted } if !terms.get(at + 1).is_some_and(|next| next.is_any(&["("])) => {
                    let (own, copy) = self.columns_named(text, *is_quoted)?;
                    let copy = copy.filter(|copy| compares_alike(own, copy, has_constants))?;
                    let data_type = copy.column.data_type;
                    let is_converted = matches!(terms.get(at + 1), Some(Term::Cast { to_text })
                        if if *to_text { !data_type.is_text() } else { !data_type.is_number() });
                    let keeps_spaces = matches!(data_type, DataType::Char(_)) && !self.dialect.pads_char();
                    // SQLite computes with decimals as with floats, for which 0.1 + 0.2 is not 0.3.
                    let is_inexact = self.ddl().kind() == Kind::Sqlite && has_arithmetic && !data_type.is_integer();
                    if is_converted || keeps_spaces || is_inexact {
                        return None;
                    }
                    self.dialect.quote(&copy.column.name)
                }
                Term::Cast { .. } => continue,
                Term::Number(digits) => digits.clone(),
                Term::String { text, is_typed: false } => self.ddl().string(text, self.dialect).ok()?,
                Term::Symbol(symbol) if term.is_any(&SYMBOLS) => symbol.clone(),
                _ => return None,
            });
        }
        Some(words.join(" "))
    }
}

/// Whether a comparison of `copy` comes out as that of `own` does. Each database spells a constant date in its own way.
fn compares_alike(own: &TableColumn, copy: &TableColumn, has_constants: bool) -> bool {
    let data_type = own.column.data_type;
    // SQLite compares the decimals that it keeps as text by their characters.
    data_type.family() == copy.column.data_type.family()
        && own.column.native.is_none()
        && !copy.sql_type.starts_with("decimal_text")
        && (data_type.is_number() || data_type.is_text() || !has_constants)
}

fn without_brackets(mut terms: &[Term]) -> &[Term] {
    while let [opener, inner @ .., closer] = terms
        && opener.is_any(&["("])
        && closer.is_any(&[")"])
    {
        terms = inner;
    }
    terms
}

/// Whether `terms` are at most the brackets of a call, with the digits of a second.
fn is_size(terms: &[Term]) -> bool {
    matches!(without_brackets(terms), [] | [Term::Number(_)])
}

/// PostgreSQL stores `IN (a, b)` as `= ANY (ARRAY[a, b])`, and NOT IN as `<> ALL`.
fn with_in_lists(terms: &[Term]) -> Option<Vec<Term>> {
    let word = |text: &str| Term::Word { text: text.to_owned(), is_quoted: false };
    let mut plain = Vec::new();
    let mut rest = terms;
    while let [first, after @ ..] = rest {
        let quantifier = after.first();
        let is_in = first.is_any(&["="]) && quantifier.is_some_and(|word| word.is_any(&["ANY"]));
        let is_not_in = first.is_any(&["<>"]) && quantifier.is_some_and(|word| word.is_any(&["ALL"]));
        if !is_in && !is_not_in {
            plain.push(first.clone());
            rest = after;
            continue;
        }
        let brackets = after[1..].iter().take_while(|term| term.is_any(&["("])).count();
        let [array, opener, items @ ..] = &after[1 + brackets..] else { return None };
        let end = items.iter().position(|term| term.is_any(&["]"]));
        let end = end.filter(|_| array.is_any(&["ARRAY"]) && opener.is_any(&["["]))?;
        plain.extend(is_not_in.then(|| word("NOT")));
        plain.extend([word("IN"), Term::Symbol("(".into())]);
        plain.extend(items[..end].iter().cloned().chain([Term::Symbol(")".into())]));
        rest = items.get(end + 1 + brackets..)?;
    }
    Some(plain)
}

/// `None` if `sql` has a kind of constant or a cast that is not understood.
fn terms(sql: &str, syntax: Syntax) -> Option<Vec<Term>> {
    let pieces = pieces(sql, syntax);
    let mut terms = Vec::new();
    let mut at = 0;
    while let Some(piece) = pieces.get(at) {
        let adjoins = |at: usize| pieces.get(at).filter(|next| next.start == pieces[at - 1].end());
        let is_part_of_number = |piece: &Piece| piece.is(".") || piece.text.bytes().all(|byte| byte.is_ascii_digit());
        at += 1;
        if piece.is(":") && adjoins(at).is_some_and(|next| next.is(":")) {
            at = after_cast(&pieces, at + 1, &mut terms)?;
        } else if piece.is_string() {
            terms.push(Term::String { text: piece.value(syntax), is_typed: false });
        } else if piece.is_name() && adjoins(at).is_some_and(Piece::is_string) {
            // Such a prefix only names the string's character set. Any other makes it bits or bytes.
            (piece.is("N") || piece.text.starts_with("_utf8") || piece.is("_latin1")).then_some(())?;
        } else if piece.is_name() {
            terms.push(Term::Word { text: piece.value(syntax), is_quoted: piece.is_quoted });
        } else if is_part_of_number(piece) {
            while adjoins(at).is_some_and(is_part_of_number) {
                at += 1;
            }
            let digits = &sql[piece.start..pieces[at - 1].end()];
            terms.push(Term::Number(digits.parse::<f64>().ok().map(|_| digits.to_owned())?));
        } else {
            let is_comparison = |piece: &Piece| piece.is_any(&["<", ">", "=", "!"]);
            while is_comparison(piece) && adjoins(at).is_some_and(is_comparison) {
                at += 1;
            }
            terms.push(Term::Symbol(sql[piece.start..pieces[at - 1].end()].to_owned()));
        }
    }
    Some(terms)
}

/// The position after the type that starts at `start`, which the end of the `terms` so far is cast to.
fn after_cast(pieces: &[Piece], start: usize, terms: &mut Vec<Term>) -> Option<usize> {
    const LATER_WORDS: [&str; 7] = ["varying", "precision", "with", "without", "time", "zone", "."];
    let mut end = start + usize::from(pieces.get(start)?.is_name());
    while pieces.get(end).is_some_and(|next| next.is_any(&LATER_WORDS) || pieces[end - 1].is(".")) {
        end += 1;
    }
    let name = Vec::from_iter(pieces[start..end].iter().map(|piece| piece.text)).join(" ");
    let has_size = pieces.get(end).is_some_and(|next| next.is("("));
    if has_size {
        end = after_group(pieces, end);
    }
    while pieces.get(end).is_some_and(|next| next.is("[")) && pieces.get(end + 1).is_some_and(|next| next.is("]")) {
        end += 2;
    }
    let is_text = TEXT_TYPES.contains(&name.as_str());
    let is_number = name == "numeric" || name == "double precision";
    // Only a single value may stand in the brackets before the cast.
    let is_enclosed = matches!(&terms[..], [.., opener, _, closer] if opener.is_any(&["("]) && closer.is_any(&[")"]));
    let is_list = matches!(&terms[..], [.., end, closer] if end.is_any(&["]"]) && closer.is_any(&[")"]));
    let operand = terms.len().checked_sub(1 + usize::from(is_enclosed))?;
    let last = &mut terms[operand];
    match last {
        _ if last.is_any(&["NULL"]) || (is_list && is_text) => {}
        _ if has_size => return None,
        Term::String { text, .. } if NUMBER_TYPES.contains(&name.as_str()) => {
            *last = Term::Number(text.parse::<f64>().ok().filter(|number| number.is_finite()).map(|_| text.clone())?);
        }
        Term::String { is_typed, .. } => *is_typed |= !is_text,
        Term::Number(_) if is_number || name == "bigint" => {}
        Term::Word { .. } if is_text || is_number => terms.insert(operand + 1, Term::Cast { to_text: is_text }),
        _ => return None,
    }
    Some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(sql: &str, syntax: Syntax) -> Option<String> {
        let spell = |term: Term| match term {
            Term::Word { text, .. } | Term::Number(text) | Term::Symbol(text) => text,
            Term::Cast { .. } => "cast".to_owned(),
            Term::String { text, is_typed } => format!("'{text}'{}", if is_typed { "!" } else { "" }),
        };
        Some(Vec::from_iter(with_in_lists(&terms(sql, syntax)?)?.into_iter().map(spell)).join(" "))
    }

    #[test]
    fn only_casts_that_change_nothing_are_left_out() {
        for (sql, expected) in [
            ("(price >= (0.5)::numeric)", Some("( price >= ( 0.5 ) )")),
            ("(n <> '-1'::integer)", Some("( n <> -1 )")),
            (
                "((s)::text <> ALL ((ARRAY['a'::character varying, 'b'::character varying])::text[]))",
                Some("( ( s cast ) NOT IN ( 'a' , 'b' ) )"),
            ),
            ("'G'::public.rating", Some("'G'!")),
            ("((price)::integer > 0)", None),
            ("('abc'::character varying(2))", None),
            ("(a = ANY (b))", None),
            ("((a + b))::text", None),
            ("x::", None),
        ] {
            assert_eq!(spelled(sql, Syntax::POSTGRES).as_deref(), expected, "{sql}");
        }
    }

    #[test]
    fn a_prefix_may_only_name_a_character_set() {
        assert_eq!(spelled("`a` != _utf8mb4'x'", Syntax::MARIADB).unwrap(), "a != 'x'");
        assert_eq!(spelled("b'10'", Syntax::MARIADB), None);
    }
}
