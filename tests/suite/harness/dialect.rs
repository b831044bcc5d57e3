//! Tests write the SQL that SQLite and PostgreSQL share. This respells it for the others.
//!
//! Only lower-case words outside quotes change, so a test that means a database's own word writes it in upper case.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const QUOTED: &str = r#"'[^']*'|"[^"]*""#;

pub static MARIADB: LazyLock<Dialect> = LazyLock::new(|| {
    Dialect::new(&[
        ("text primary key", "varchar(255) primary key"),
        ("text default", "varchar(255) default"),
        ("as text", "as char"),
        ("text", "longtext"),
        ("timestamp", "datetime(6)"),
        ("bytea", "longblob"),
        ("length", "char_length"),
    ])
});

pub static ORACLE: LazyLock<Dialect> = LazyLock::new(|| {
    Dialect::new(&[
        ("text", "varchar2(4000 char)"),
        ("bigint", "number(19)"),
        ("double precision", "binary_double"),
        ("bytea", "blob"),
    ])
});

/// What Oracle lacks before release 23. It applies after [`ORACLE`].
pub static ORACLE_12: LazyLock<Dialect> =
    LazyLock::new(|| Dialect::new(&[("boolean", "number(1)"), ("true", "1"), ("false", "0")]));

pub struct Dialect {
    spellings: &'static [(&'static str, &'static str)],
    finder: Regex,
}

impl Dialect {
    fn new(spellings: &'static [(&'static str, &'static str)]) -> Self {
        let words: Vec<_> = spellings.iter().map(|(common, _)| *common).collect();
        Self { spellings, finder: Regex::new(&format!(r"{QUOTED}|\b(?:{})\b", words.join("|"))).unwrap() }
    }

    pub fn respell(&self, sql: &str) -> String {
        let own = |found: &Captures| {
            let spelling = self.spellings.iter().find(|(common, _)| *common == &found[0]);
            spelling.map_or(&found[0], |(_, own)| own).to_owned()
        };
        self.finder.replace_all(sql, own).into_owned()
    }
}

/// As in SQL*Plus, a semicolon ends a statement, and a line with only `/` ends a PL/SQL block.
pub fn oracle_statements(script: &str) -> Vec<&str> {
    static NEXT: LazyLock<Regex> = LazyLock::new(|| {
        let block = r"(?:begin\s|declare\s|create\s+(?:or\s+replace\s+)?(?:procedure|function|package|trigger)\s).*?";
        Regex::new(&format!(r"(?is)\s*(?:({block})(?:\n/(?:\n|$)|$)|((?:{QUOTED}|[^;])+))")).unwrap()
    });
    let found = NEXT.captures_iter(script).filter_map(|found| found.get(1).or(found.get(2)));
    found.map(|statement| statement.as_str().trim()).filter(|statement| !statement.is_empty()).collect()
}
