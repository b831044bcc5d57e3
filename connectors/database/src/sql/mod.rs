//! The user's SQL, with its parameters filled in.

mod bind;
mod derived;
mod effects;
mod footprint;
pub mod pieces;
mod scan;
mod statements;

use std::path::Path;

pub use bind::bind;
pub use derived::{DerivedTable, has_own_order};
use effects::check_keeps_transaction;
pub use effects::{inserts_or_merges, is_ddl, only_adds_rows, runs_a_procedure};
pub use footprint::{Footprint, Name, Words};
use longshore_model::context::Context;
use longshore_model::parameters::{ParameterType, Parameters, Sql};
use longshore_model::{DataType, Error, Result};
use scan::{Kind, tokens};
use statements::statements;

use crate::driver::{Dialect, Syntax};

/// One statement or condition, with no semicolon to end it.
pub fn render(template: &Sql, dialect: &dyn Dialect, context: &Context) -> Result<String> {
    only(split(&template.0, dialect, context)?)
}

/// The statements of `option`, or of the file that the option of that name with `_file` gives.
pub fn script(
    option: &str,
    given: &[Sql],
    file: Option<&Path>,
    dialect: &dyn Dialect,
    context: &Context,
) -> Result<Vec<String>> {
    let checked = |template: &str| {
        let statements = split(template, dialect, context)?;
        statements.iter().try_for_each(|statement| check_keeps_transaction(statement, dialect.syntax()))?;
        Ok::<_, Error>(statements)
    };
    let Some(file) = file.map(|file| context.path(file)) else {
        let parts = given.iter().map(|template| checked(&template.0)).collect::<Result<Vec<_>>>();
        return Ok(parts.map_err(|error| error.at(option))?.concat());
    };
    context.files.add_definition(&file, "a file of SQL").map_err(|error| error.at(format!("{option}_file")))?;
    let statements = match std::fs::read_to_string(&file) {
        _ if !given.is_empty() => Err(Error::new("the SQL is given twice").help(format!("remove `{option}`"))),
        Ok(text) => checked(text.trim_start_matches('\u{feff}')).map_err(|error| error.context(file.display())),
        Err(error) => Err(Error::new(format!("cannot read {}: {error}", file.display()))),
    };
    statements.map_err(|error| error.at(format!("{option}_file")))
}

pub fn only(statements: Vec<String>) -> Result<String> {
    match <[String; 1]>::try_from(statements) {
        Ok([statement]) => Ok(statement),
        Err(none) if none.is_empty() => Err(Error::new("the SQL is empty")),
        Err(_) => Err(Error::new("the SQL has several statements").help("give only one")),
    }
}

fn split(template: &str, dialect: &dyn Dialect, context: &Context) -> Result<Vec<String>> {
    let literal = |data_type, text: &str| dialect.literal(data_type, text);
    statements(&fill(template, &context.parameters, dialect.syntax(), literal)?, dialect.syntax())
}

/// Turns each `${name}` outside comments into a value.
fn fill(
    template: &str,
    parameters: &Parameters,
    syntax: Syntax,
    literal: impl Fn(DataType, &str) -> Result<String>,
) -> Result<String> {
    let mut sql = String::new();
    let mut rest = template;
    // What is scanned is the result so far, because a parameter of type sql can open a quote too.
    let mut last_token = 0;
    while let Some((before, after)) = rest.split_once("${") {
        sql.push_str(before);
        let last = tokens(&sql[last_token..], syntax).last();
        let inside = last.filter(|token| token.is_open).map(|token| token.kind);
        last_token += last.map_or(0, |token| token.start);
        rest = after;
        if matches!(inside, Some(Kind::LineComment | Kind::BlockComment)) {
            sql.push_str("${");
            continue;
        }
        if before.ends_with('$') {
            sql.push('{');
            continue;
        }
        let unclosed = || Error::new("a ${ is never closed").help("add the }, or write $${ for a literal ${");
        let reference;
        (reference, rest) = after.split_once('}').ok_or_else(unclosed)?;
        let parameter = parameters.resolve(reference)?;
        match parameter.kind {
            ParameterType::Identifier | ParameterType::Sql => sql.push_str(&parameter.text),
            ParameterType::Value(_) if inside.is_some() => return Err(in_quotes(reference)),
            ParameterType::Value(data_type) => {
                let value = literal(data_type, &parameter.text);
                let value = value.map_err(|error| error.context(format!("parameter {reference:?}")))?;
                // Blanks keep the value from fusing with a neighbour, as x and '41' would.
                let blank = |neighbour: Option<char>| match neighbour {
                    None | Some(' ' | '\n' | '(' | ')' | ',') => "",
                    Some(_) => " ",
                };
                sql.extend([blank(sql.chars().next_back()), &value, blank(rest.chars().next())]);
            }
        }
    }
    sql.push_str(rest);
    Ok(sql)
}

fn in_quotes(reference: &str) -> Error {
    Error::new(format!("${{{reference}}} stands inside SQL quotes")).help(
        "a parameter is a whole value: remove the quotes, and join it to other text with ||; \
         for the name of a table or column, declare it with the type identifier",
    )
}

#[cfg(test)]
mod tests {
    use longshore_model::parameters::Parameter;
    use longshore_model::{Column, Schema};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    pub const POSTGRES: Syntax = Syntax::POSTGRES;
    pub const SQLITE: Syntax = Syntax::SQLITE;
    pub const ORACLE: Syntax = Syntax::ORACLE;
    pub const MARIADB: Syntax = Syntax::MARIADB;

    const SCRAPS: &str =
        r#"([ \n;:'"`\[\]\\/*#$!{}é1eq-]|--|/\*|\*/|\$\$|\$\{v\}|:v|begin |end|if |case |create trigger ){0,20}"#;

    fn syntaxes() -> impl Strategy<Value = Syntax> {
        prop::sample::select(vec![POSTGRES, SQLITE, ORACLE, MARIADB, Syntax::SQL_SERVER])
    }

    fn rendered(template: &str, syntax: Syntax) -> Result<String> {
        let declared =
            [("v", "text", "a';${v}"), ("t", "identifier", "mart.t"), ("open", "sql", "'"), ("two", "sql", ";2")];
        let parameters = declared.map(|(name, kind, text)| {
            (name.to_owned(), Parameter::new(name, kind.parse().unwrap(), text, "UTC".parse().unwrap()).unwrap())
        });
        let literal = |_, text: &str| Ok(format!("'{}'", text.replace('\'', "''")));
        only(statements(&fill(template, &Parameters(parameters.into_iter().collect()), syntax, literal)?, syntax)?)
    }

    #[test]
    fn a_parameter_is_one_value() {
        for (template, syntax, sql) in [
            ("select ${v} from ${t};", SQLITE, "select 'a'';${v}' from mart.t"),
            ("x${v}${v}", SQLITE, "x 'a'';${v}' 'a'';${v}'"),
            ("'it''s', '${t}', '$${v}', ${v}", SQLITE, "'it''s', 'mart.t', '${v}', 'a'';${v}'"),
            ("1 -- ${gone} ' ${\n/* ${v}; */ ; ; -- end", SQLITE, "1 -- ${gone} ' ${\n/* ${v}; */"),
            ("1 /* /* */ ${gone} */", POSTGRES, "1 /* /* */ ${gone} */"),
            ("E'\\';', $é$;'$é$, a$b$, $1, a[${v} ]", POSTGRES, "E'\\';', $é$;'$é$, a$b$, $1, a[ 'a'';${v}' ]"),
            ("date'\\', [a;'], `b;`", SQLITE, "date'\\', [a;'], `b;`"),
            ("date'\\'", POSTGRES, "date'\\'"),
            ("q'[it's;]', nq'é';é', ${v}", ORACLE, "q'[it's;]', nq'é';é', 'a'';${v}'"),
            ("'\\';', `';` # ${gone};", MARIADB, "'\\';', `';` # ${gone};"),
        ] {
            assert_eq!(rendered(template, syntax).unwrap(), sql);
        }
    }

    #[test]
    fn faulty_sql_names_its_fault() {
        for (template, syntax, complaint) in [
            ("like '%${v}%'", SQLITE, "inside SQL quotes"),
            ("\"${v}\"", SQLITE, "inside SQL quotes"),
            ("[${v}]", SQLITE, "inside SQL quotes"),
            ("$q$ ${v} $q$", POSTGRES, "inside SQL quotes"),
            ("E'\\' ${v}'", POSTGRES, "inside SQL quotes"),
            ("${open} ${v} ${open}", SQLITE, "inside SQL quotes"),
            ("q'[' ${v} ]'", ORACLE, "inside SQL quotes"),
            ("'\\' ${v} '", MARIADB, "inside SQL quotes"),
            ("select 1; select 2", SQLITE, "several statements"),
            ("select 1${two}", SQLITE, "several statements"),
            ("select 'a", SQLITE, "never closed"),
            ("select E'a\\", POSTGRES, "never closed"),
            ("1 /* /* */", POSTGRES, "never closed"),
            ("${v", SQLITE, "never closed"),
            ("${gone}", SQLITE, "no parameter"),
            (" -- nothing\n;", SQLITE, "empty"),
        ] {
            assert!(rendered(template, syntax).unwrap_err().message().contains(complaint), "{template}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_is_scanned_whole(sql in SCRAPS, syntax in syntaxes()) {
            prop_assert_eq!(&tokens(&sql, syntax).map(|token| token.text).collect::<String>(), &sql);
            let input = Schema::new(vec![Column::new("v", DataType::Text)]).unwrap();
            if let Ok((bound, _)) = bind(&sql, syntax, &input, |_, _, _| "?\0".to_owned()) {
                let mut placeholders = tokens(&bound, syntax).filter(|token| token.text.contains('\0'));
                prop_assert!(placeholders.all(|token| token.kind == Kind::Code));
            }
            for statement in statements(&sql, syntax).unwrap_or_default() {
                prop_assert!(!statement.is_empty() && sql.contains(&statement));
                let DerivedTable { with, select } = DerivedTable::of(&statement, syntax, true);
                prop_assert!([with, &select].concat().starts_with(&statement));
            }
        }

        #[test]
        fn a_parameter_never_becomes_code(template in SCRAPS, syntax in syntaxes()) {
            let value = Parameter::new("v", "text".parse().unwrap(), "", "UTC".parse().unwrap()).unwrap();
            let parameters = Parameters([("v".to_owned(), value)].into_iter().collect());
            if let Ok(sql) = fill(&template, &parameters, syntax, |_, _| Ok("'\0;--'".to_owned())) {
                let mut values = tokens(&sql, syntax).filter(|token| token.text.contains('\0'));
                prop_assert!(values.all(|token| token.text == "'\0;--'"), "{sql:?}");
            }
        }

        #[test]
        fn quotes_and_comments_hide_any_text(texts in prop::collection::vec(SCRAPS, 1..4), syntax in syntaxes()) {
            let statement = |text: &String| {
                let escaped = if syntax.backslash_escapes { text.replace('\\', "\\\\") } else { text.clone() };
                format!("select -- {}\n'{}'", text.replace('\n', ""), escaped.replace('\'', "''"))
            };
            let expected: Vec<_> = texts.iter().map(statement).collect();
            prop_assert_eq!(statements(&expected.join(";\n"), syntax).unwrap(), expected);
        }
    }
}
