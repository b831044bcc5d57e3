//! What a source's own SQL leaves behind and which tables it names, as far as its words tell.

use super::scan::{Kind, Token, is_any, is_word, tokens};
use crate::driver::Syntax;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Footprint {
    /// It changes only what every session sees once it is committed.
    Shared,
    /// It changes a setting of the session, and may be repeated.
    Setting,
    /// It makes, alters or drops something that a read may name.
    Definition { made: Option<Name>, is_temporary: bool },
    /// It may do any of these, as a procedure does.
    Unknown,
}

/// The name of a table in a statement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    /// As it is written.
    pub sql: String,
    /// Without their quotes.
    pub parts: Vec<String>,
}

impl Name {
    /// Without its schema, and in lower case.
    pub fn folded(&self) -> String {
        self.parts.last().map(|part| part.to_lowercase()).unwrap_or_default()
    }
}

/// A statement without its white space and comments.
pub struct Words<'a> {
    sql: &'a str,
    tokens: Vec<Token<'a>>,
    syntax: Syntax,
}

impl<'a> Words<'a> {
    pub fn of(sql: &'a str, syntax: Syntax) -> Self {
        let is_code = |token: &Token| matches!(token.kind, Kind::Code | Kind::Quoted) && !token.text.starts_with("/*");
        Self { sql, tokens: tokens(sql, syntax).filter(is_code).collect(), syntax }
    }

    fn is(&self, position: usize, known: &str) -> bool {
        is_any(self.tokens.get(position).map(|token| &token.text), known)
    }

    /// `known` has spaces between its words, here and below.
    pub fn starts_with(&self, known: &str) -> bool {
        self.is(0, known)
    }

    pub fn has(&self, known: &str) -> bool {
        self.find(known).is_some()
    }

    fn find(&self, known: &str) -> Option<usize> {
        (0..self.tokens.len()).find(|position| self.is(*position, known))
    }

    fn skip(&self, start: usize, known: &str) -> usize {
        (start..self.tokens.len()).find(|position| !self.is(*position, known)).unwrap_or(self.tokens.len())
    }

    /// Where CREATE, ALTER or DROP says what kind of thing it is about.
    fn kind_position(&self) -> usize {
        self.skip(1, "or replace global local private temp temporary unlogged materialized recursive virtual unique")
    }

    pub fn footprint(&self) -> Footprint {
        const SHARED: &str = "analyze comment delete grant insert lock merge optimize refresh reindex replace revoke \
            truncate update vacuum with";
        let kind = self.kind_position();
        let defines = self.starts_with("create alter drop");
        let selects = self.starts_with("select");
        if self.starts_with("set") && self.is(1, "constraints default global password persist statement") {
            Footprint::Unknown
        } else if self.starts_with("set reset use pragma attach detach")
            || (self.starts_with("alter") && self.is(1, "session"))
            || (selects && self.is(self.skip(1, "pg_catalog ."), "set_config"))
        {
            Footprint::Setting
        } else if defines && self.is(kind, "table view schema function type domain") {
            let makes_rows = self.starts_with("create") && self.is(kind, "table view");
            let made = self.name_at(self.skip(kind + 1, "if not exists")).filter(|_| makes_rows).map(|(name, _)| name);
            let is_temporary = (1..kind).any(|position| self.is(position, "temp temporary"))
                && !(1..kind).any(|position| self.is(position, "global"));
            Footprint::Definition { made, is_temporary }
        } else if let Some(into) = self.find("into").filter(|into| selects && !self.is(into + 1, "@ outfile dumpfile"))
        {
            let made = self.name_at(self.skip(into + 1, "temp temporary unlogged table")).map(|(name, _)| name);
            Footprint::Definition { made, is_temporary: self.is(into + 1, "temp temporary #") }
        } else if (self.starts_with(SHARED) || (defines && self.is(kind, "index"))) && !self.has("set_config @") {
            Footprint::Shared
        } else {
            Footprint::Unknown
        }
    }

    /// Whether it makes a table that a commit drops or empties.
    pub fn ends_with_the_transaction(&self) -> bool {
        (0..self.tokens.len())
            .any(|at| self.is(at, "on") && self.is(at + 1, "commit") && self.is(at + 2, "drop delete"))
    }

    /// Whether it tells the database who reads, or lets it hide rows: by a role, a custom variable or a procedure.
    pub fn chooses_rows(&self) -> bool {
        match self.footprint() {
            Footprint::Setting => {
                self.has("set_config role authorization row_security") || {
                    let name = self.name_at(self.skip(1, "session local"));
                    name.is_some_and(|(name, _)| name.parts.len() > 1 || name.sql.contains('.'))
                }
            }
            Footprint::Unknown => true,
            Footprint::Shared | Footprint::Definition { .. } => false,
        }
    }

    /// A CREATE TABLE as one of a temporary table, which commits nothing on MariaDB.
    pub fn as_temporary_table(&self) -> Option<String> {
        let kind = self.kind_position();
        let table = self.tokens.get(kind).filter(|_| self.starts_with("create") && self.is(kind, "table"))?;
        Some(format!("CREATE TEMPORARY {}", &self.sql[table.start..]))
    }

    /// PostgreSQL's CREATE TABLE AS, such that it does not run its query.
    pub fn without_data(&self) -> Option<String> {
        let kind = self.kind_position();
        let (_, after_name) = self.name_at(self.skip(kind + 1, "if not exists"))?;
        let is_filled = self.starts_with("create") && self.is(kind, "table") && self.is(after_name, "as");
        (is_filled && !self.is(self.tokens.len() - 1, "data")).then(|| format!("{}\nWITH NO DATA", self.sql))
    }

    /// The names that stand where a table does. Some may be those of a WITH clause, or of a column.
    pub fn tables(&self) -> Vec<Name> {
        const BEFORE_A_LIST: &str = "from update into using table truncate delete lock";
        const AFTER_A_LIST: &str = "select where set values group having order window union intersect except minus limit \
            returning ;";
        let mut tables = Vec::new();
        // For the statement and each bracket that is open, whether a comma there goes on with a list of tables.
        let mut are_lists = vec![false];
        let mut is_table_next = false;
        for at in 0..self.tokens.len() {
            let is_table = std::mem::take(&mut is_table_next);
            let depth = are_lists.len() - 1;
            if self.is(at, "(") {
                // A bracket in a table's place has either a query or joined tables.
                are_lists.push(is_table);
                is_table_next = is_table;
            } else if self.is(at, ")") {
                are_lists.truncate(depth.max(1));
            } else if self.is(at, AFTER_A_LIST) {
                are_lists[depth] = false;
            } else if self.is(at, BEFORE_A_LIST) || self.is(at, "join apply") {
                are_lists[depth] = true;
                is_table_next = true;
            } else if self.is(at, ",") {
                is_table_next = are_lists[depth];
            } else if is_table && self.is(at, "only lateral if exists") {
                is_table_next = true;
            } else if is_table {
                tables.extend(self.name_at(at).map(|(name, _)| name));
            }
        }
        tables
    }

    /// The functions that it calls by a name with a schema.
    pub fn qualified_calls(&self) -> Vec<Name> {
        let starts = (0..self.tokens.len()).filter(|at| *at == 0 || !self.is(at - 1, "."));
        let names = starts.filter_map(|at| self.name_at(at));
        names.filter(|(name, after)| name.parts.len() > 1 && self.is(*after, "(")).map(|(name, _)| name).collect()
    }

    /// The dotted name that starts at this token, and the position that follows it.
    fn name_at(&self, start: usize) -> Option<(Name, usize)> {
        // SQL Server's temporary tables start with a sign.
        let mut next = self.skip(start, "#");
        let mut parts = vec!["#".repeat(next.saturating_sub(start)) + &self.unquoted(next)?];
        while self.is(next + 1, ".") {
            // SQL Server lets a part be empty, as in `sales..orders`.
            let empty_parts = usize::from(self.is(next + 2, "."));
            let Some(part) = self.unquoted(next + 2 + empty_parts) else { break };
            parts.extend(std::iter::repeat_n(String::new(), empty_parts).chain([part]));
            next += 2 + empty_parts;
        }
        let first = self.tokens.get(start)?;
        let last = self.tokens.get(next)?;
        let sql = self.sql[first.start..last.start + last.text.len()].to_owned();
        Some((Name { sql, parts }, next + 1))
    }

    /// Whether the bracket that it starts with closes at its end, and no sooner.
    pub fn is_enclosed(&self) -> bool {
        let mut depth = 0;
        let closes = |token: &Token| {
            depth += i32::from(token.text == "(") - i32::from(token.text == ")");
            depth == 0
        };
        self.tokens.iter().position(closes).is_some_and(|position| position + 1 == self.tokens.len())
    }

    /// Whether a table of this name, in any schema, follows FROM or JOIN in a subquery.
    pub fn selects_from(&self, table: &str) -> bool {
        let Some(select) = self.find("select") else { return false };
        let names =
            (select..self.tokens.len()).filter(|at| self.is(*at, "from join")).filter_map(|at| self.name_at(at + 1));
        names.map(|(name, _)| name.folded()).any(|name| name == table.to_lowercase())
    }

    /// All that may be the name of something, without its quotes.
    pub fn names(&self) -> impl Iterator<Item = String> {
        (0..self.tokens.len()).filter_map(|position| self.unquoted(position))
    }

    fn unquoted(&self, position: usize) -> Option<String> {
        let text = self.tokens.get(position)?.text;
        match text.bytes().next()? {
            b'"' if self.syntax.backslash_escapes => None,
            b'[' => text.get(1..text.len() - 1).map(|name| name.replace("]]", "]")),
            b'"' | b'`' => text.get(1..text.len() - 1).map(str::to_owned),
            first => is_word(first).then(|| text.to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn words(sql: &str) -> Words<'_> {
        Words::of(sql, Syntax::POSTGRES)
    }

    #[test]
    fn the_first_words_tell_what_is_left_behind() {
        for sql in ["update queue set state = 'set'", "/* set */ TRUNCATE t", "create unique index i on t (a)"] {
            assert_eq!(words(sql).footprint(), Footprint::Shared, "{sql}");
        }
        for sql in ["set app.tenant = 'a'", "alter session set x = 1", "select pg_catalog.set_config('a.b', '', false)"]
        {
            assert_eq!(words(sql).footprint(), Footprint::Setting, "{sql}");
        }
        for sql in ["call p()", "select f()", "set global x = 1", "update t set a = set_config('a.b', a, false)"] {
            assert_eq!(words(sql).footprint(), Footprint::Unknown, "{sql}");
        }
        for (sql, name, temporary) in [
            ("create temp table if not exists s.\"A b\" as select 1", "s.\"A b\"", true),
            ("create global temporary table t (a int)", "t", false),
            ("select * into #t from u", "#t", true),
        ] {
            let Footprint::Definition { made, is_temporary } = words(sql).footprint() else { panic!("{sql}") };
            assert_eq!((made.unwrap().sql.as_str(), is_temporary), (name, temporary));
        }
    }

    #[test]
    fn only_some_settings_choose_rows() {
        let settings = ["set app.tenant = 1", "set local role north", "set work_mem = '1GB'", "set search_path = a"];
        assert_eq!(settings.map(|sql| words(sql).chooses_rows()), [true, true, false, false]);
    }

    #[test]
    fn tables_are_found_in_lists_and_subqueries() {
        let sql = "delete from only s.\"Outbox\" where id in (select id from a x, b as y, c join d on 'from e' = f)";
        let mut tables: Vec<_> = words(sql).tables().iter().map(Name::folded).collect();
        tables.dedup();
        assert_eq!(tables, ["outbox", "a", "b", "c", "d"]);
        for (sql, expected) in [
            ("select x, y from a with (nolock, index(i)), b order by x, y", "a b"),
            ("select 1 from ((a join b on 1 = 1)), c", "a b c"),
            ("select 1 from a join b on f(a.x, y) = b.x, c where x in (1, y)", "a b c"),
            ("select 1 from (select x, y from a) q, b cross apply c(x, y) group by x, y", "a b c"),
            ("update a set x = 1, y = 2 from hr..b, [c]]d]", "a b c]d"),
        ] {
            let tables = Words::of(sql, Syntax { transact_sql: true, ..Syntax::SQLITE }).tables();
            assert_eq!(Vec::from_iter(tables.iter().map(Name::folded)).join(" "), expected);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_words_can_be_asked_about(sql in "(create |table |from |into |select |set |as |[é\".#,\\[ ]){0,8}") {
            let words = Words::of(&sql, Syntax::SQLITE);
            let _ = (words.chooses_rows(), words.as_temporary_table(), words.without_data());
            prop_assert!(words.tables().iter().all(|name| sql.contains(&name.sql)));
        }
    }
}
