//! `:column` in the statement of the method `sql`.

use longshore_model::{Error, Result, Schema};

use super::scan::{Kind, is_word, tokens};
use crate::driver::Syntax;

/// The statement with `placeholder(number, position, is_tested)` for each `:column`, and the position of each in
/// `input`. One is tested where `IS` follows, so that nothing tells its type.
pub fn bind(
    statement: &str,
    syntax: Syntax,
    input: &Schema,
    placeholder: impl Fn(usize, usize, bool) -> String,
) -> Result<(String, Vec<usize>)> {
    let mut sql = String::new();
    let mut positions = Vec::new();
    let mut tokens = tokens(statement, syntax).peekable();
    while let Some(token) = tokens.next() {
        // Straight after a value, a colon belongs to a cast, a slice or a label.
        let before = statement.as_bytes()[..token.start].last();
        let may_bind = token.text == ":" && !before.is_some_and(|byte| is_word(*byte) || b":)]'\"".contains(byte));
        let is_plain = |text: &str| text.starts_with(|c: char| c.is_alphabetic() || c == '_');
        let name = match tokens.next_if(|next| may_bind && next.kind == Kind::Code && is_plain(next.text)) {
            Some(word) => word.text.to_owned(),
            None => {
                let quoted = std::iter::from_fn(|| tokens.next_if(|next| may_bind && next.text.starts_with('"')));
                quoted.map(|part| part.text.trim_matches('"')).collect::<Vec<_>>().join("\"")
            }
        };
        if name.is_empty() {
            sql += token.text;
            continue;
        }
        let position = input.positions([name]).map_err(|error| error.context("in the input"))?[0];
        positions.push(position);
        let rest = tokens.peek().map_or("", |next| &statement[next.start..]);
        let is_tested = rest.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("is"));
        sql += &placeholder(positions.len(), position, is_tested);
    }
    if positions.is_empty() {
        return Err(Error::new("the SQL uses no column of the input")
            .help("write :name for a column's value; a statement that is to run once belongs in `after_sql`"));
    }
    Ok((sql, positions))
}

#[cfg(test)]
mod tests {
    use longshore_model::{Column, DataType};

    use super::super::tests::POSTGRES;
    use super::*;

    #[test]
    fn only_a_colon_that_starts_a_value_binds() {
        let input = Schema::new(["id", "unit \"price\""].map(|name| Column::new(name, DataType::Text)).into()).unwrap();
        let bound = |sql| bind(sql, POSTGRES, &input, |number, _, _| format!("${number}"));
        let (sql, positions) = bound(r#"x := :ID::text, a[1:id], ':id', :"unit ""price"""+:id -- :id"#).unwrap();
        assert_eq!((sql.as_str(), positions), ("x := $1::text, a[1:id], ':id', $2+$3 -- :id", vec![0, 1, 0]));
        assert!(bound("select :idd").unwrap_err().help_text().unwrap().contains("\"id\""));
        assert!(bound("select 1").unwrap_err().message().contains("no column"));
    }
}
